"""Turns raw columns into `Cells`: finds their roles, then parses numbers, names and times."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.arrays import Flags
from hedgerow.schema.texts import Texts, coded, grouped
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse import dates, header, numbers, zones
from hedgerow.tables.parse.cells import (
    CONTEXT_NUMBERS,
    CONTEXT_TEXTS,
    OUTCOME_TEXT,
    WRITTEN_KEY,
    BadRow,
    BadRowsError,
    Cells,
    Origin,
    quoted,
)
from hedgerow.tables.parse.columns import (
    any_has,
    as_text,
    nfc,
    null_where,
    repeating_texts,
    text_or_numbers,
    unescaped,
)
from hedgerow.tables.parse.header import CONTEXT, IGNORED, NUMERIC, PREDICTIONS, ROLES, TIMES, plain
from hedgerow.tables.parse.roles import assign_roles, context_columns
from hedgerow.tables.sources.raw import RawRows, column_names, errors_from

_TRUTHS = {"true": "1", "false": "0"}
_TOTALS = ("total", "totals", "sum", "grand total")


def to_cells(
    raw: RawRows, state: ReaderState, options: ReadOptions, *, last: bool = False
) -> Cells:
    """The rows as cells. Updates the state, and raises BadRowsError unless those are skipped."""
    with errors_from(raw.source):
        return _Normaliser(raw, state, options).run(last)


class _Normaliser:
    def __init__(self, raw: RawRows, state: ReaderState, options: ReadOptions) -> None:
        self.raw, self.state, self.options = raw, state, options
        names = column_names(raw.header)
        self.written = dict(zip(names, raw.columns, strict=True))
        self.columns: dict[str, pl.Series] = {}
        # Each holds for as long as its column stays the same object.
        self.coded: dict[str, tuple[pl.Series, Texts]] = {}
        self.keys: dict[str, Texts] = {}  # By role.
        read = _from_csv if state.form == "delimited" else text_or_numbers
        for name, column in self.written.items():
            if (texts := repeating_texts(column, read)) is None:
                self.columns[name] = read(column)
            else:
                self.columns[name] = texts.column
                self.coded[name] = self.columns[name], texts
        self.problems = {row: ("", problem) for row, problem in raw.unreadable.items()}
        self.count = len(raw.line_numbers)
        self.sources = raw.source, *raw.more_sources
        one_source = np.broadcast_to(np.int64(0), self.count)
        self.source_of = one_source if raw.source_of is None else raw.source_of
        self.bad = np.zeros(self.count, bool)  # Every bad row. `problems` may list only the first.
        self.failures: dict[str, pl.Series] = {}  # By column of predictions, which cells are bad.

    def run(self, last: bool) -> Cells:
        state, options = self.state, self.options
        used = self._used_rows()
        self._add_constants()
        texts = self._texts(list(self.columns))
        self.columns |= {name: dates.starts_of_spans(column) for name, column in texts.items()}
        assign_roles(self.columns, state, options)
        roles = {name: state.roles.get(name, PREDICTIONS) for name in self.columns}
        if self.raw.keep_blank and "round" not in roles.values():
            used[:] = True
        self._infer_decimal([name for name, role in roles.items() if role in (*NUMERIC, CONTEXT)])
        self._infer_day_first([name for name, role in roles.items() if role in ("round", *TIMES)])
        made = self._by_role(roles)
        for name, column in context_columns(self.columns, options).items():
            made |= self._context(name, column, roles[column])
        if options.timezone and "round" in self.keys:
            self._put_in_zone(made, used, options.timezone)
        if options.keeps_keys:
            keys = (name for name in roles if roles[name] in (*header.KEYS, "issued_at"))
            made |= {WRITTEN_KEY + name: self.written[name] for name in keys}
        if used.any():
            self._check_totals(made, roles, used, last)
        counted = self._issue_times(made, used)
        spoilt = set(self.problems)
        for name, bad in self.failures.items():
            self._flag(name, bad, "is not a number")

        known = state.roles if state.form == "json" else {}  # A piece may lack some keys.
        origins = tuple(Origin(source, self.raw.unit, known | roles) for source in self.sources)
        bad_rows = None
        if self.problems and not options.skip_bad_rows:
            self.bad[list(self.problems)] = True
            row, (column, problem) = min(self.problems.items())
            first = self._bad_row(origins, row, column, problem)
            raise BadRowsError(first, np.flatnonzero(self.bad))
        if self.problems:
            bad_rows = np.full(self.count, None)
            for row, (column, problem) in self.problems.items():
                bad_rows[row] = self._bad_row(origins, row, column, problem)
                if row not in spoilt:
                    bad_rows[row] = self._blamed(bad_rows[row], row, made, roles)
        cells = Cells(
            {**self.keys, **made},
            origins,
            self.source_of,
            self.raw.line_numbers,
            np.cumsum(used) + (state.rows - 1),
            bad_rows,
            convention=state.convention,
            guessed_keys=state.guessed_keys,
            numeric_times=state.numeric_times,
            counted=counted,
            open_ended=state.form == "json",
        ).filter(used)
        state.rows += len(cells)
        return cells

    def _add_constants(self) -> None:
        own = set(map(plain, self.columns))
        for name, value in self.state.constants.items():
            if plain(name) not in own:
                column = pl.repeat(value, self.count, dtype=pl.String, eager=True)
                self.columns[name] = self.written[name] = column

    def _put_in_zone(self, made: dict[str, pl.Series], used: Flags, zone: str) -> None:
        earlier, later = zones.in_zone(rounds := self.keys["round"].column, zone)
        if (skipped := earlier.is_null() & rounds.is_not_null()).any():
            numeric = (name for name in made if name not in TIMES and made[name].dtype.is_float())
            given = np.zeros(self.count, bool)
            for name in numeric:
                given |= made[name].is_not_null().to_numpy()
            used &= given | ~skipped.to_numpy()  # Some exports have an empty row for that hour.
            self._flag(self._round_column(), skipped & pl.Series(given), f"is no time in {zone}")
        others = (*header.KEYS, "expert", *header.LABELS, *header.HUB)
        columns = made | {role: texts.column for role, texts in self.keys.items()}
        keys = pl.DataFrame({name: columns[name] for name in others if name in columns})
        self.keys["round"] = Texts(zones.by_turns(earlier, later, keys, self.state.repeated_hour))

    def _round_column(self) -> str:
        return next(name for name in self.columns if self.state.roles.get(name) == "round")

    def _check_totals(
        self, made: dict[str, pl.Series], roles: dict[str, str], used: Flags, last: bool
    ) -> None:
        """Flag a spreadsheet's last row of sums, which would be learnt as one enormous round."""
        state, end = self.state, len(used) - 1 - int(used[::-1].argmax())
        columns = {n: made[n] for n in made if n == "outcome" or roles.get(n) == PREDICTIONS}
        if not columns:
            return
        for name, column in columns.items():
            state.sums[name] = state.sums.get(name, 0.0) + _finite(column.sum())
        first = next(iter(columns.values()))
        before = max(state.largest, _finite(first[:end].abs().max()))
        state.largest = max(before, abs(_finite(first[end])))
        adds_up = all(
            math.isclose(2 * (column[end] or 0), state.sums[name], rel_tol=1e-6)
            for name, column in columns.items()
        )
        label = next((self.columns[n][end] for n in roles if roles[n] in ("round", IGNORED)), None)
        # One column alone may add up by chance, as 1, 2, 3, 6 does.
        convincing = state.rows + used.sum() > 3 and (len(columns) > 1 or label is None)
        by_sums = adds_up and convincing and state.largest > before
        if last and (by_sums or str(label).lower().rstrip(":") in _TOTALS):
            self.problems[end] = "", "this is a row of totals; remove it"

    def _used_rows(self) -> Flags:
        """The rows that are neither blank nor a repeat of the header."""
        columns = self.columns
        if any(c.dtype != pl.String and not c.has_nulls() for c in columns.values()):
            return np.ones(self.count, bool)
        used = np.zeros(self.count, bool)
        if columns:
            frame = pl.DataFrame(list(columns.values()), [str(n) for n in range(len(columns))])
            used |= frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        named = {name: column for name, column in columns.items() if name.strip()}
        if named and all(column.dtype == pl.String for column in named.values()):
            again = pl.DataFrame([(c == name).alias(name) for name, c in named.items()])
            repeats = again.fill_null(False).select(pl.all_horizontal(pl.all())).to_series()
            if repeats.any():
                used &= ~repeats.to_numpy()
                self.columns = {name: null_where(c, repeats) for name, c in columns.items()}
        used[list(self.problems)] = True
        return used

    def _texts(self, names: list[str]) -> dict[str, pl.Series]:
        return {name: self.columns[name] for name in names if self.columns[name].dtype == pl.String}

    def _infer_decimal(self, names: list[str]) -> None:
        state, texts = self.state, self._texts(names)
        state.decimal = state.decimal or self.options.decimal
        if not state.decimal and state.form == "delimited":
            read = (self.columns[name].head(1000) for name in names if name not in texts)
            state.decimal = "." if any((some != some.round()).any() for some in read) else None
        state.decimal = state.decimal or numbers.decimal_mark(texts.values())
        for mark in ",." if not state.decimal else "":
            for name, column in texts.items():
                if not (unsure := numbers.is_ambiguous(column, mark)).any():
                    continue
                if mark == "." and state.separator != ";":
                    state.decimal = "."
                    return
                raise InputError(f"{self._cell(name, unsure)} {numbers.AMBIGUOUS}")

    def _infer_day_first(self, names: list[str]) -> None:
        state = self.state
        if state.day_first is None:
            state.day_first = self.options.day_first
        if state.day_first is not None:
            return
        texts = ((name, self._as_texts(name).coded.distinct) for name in self._texts(names))
        found = {name: dates.day_or_month(one) for name, one in texts if any_has(one, "[-/]")}
        for name, unclear in found.items():
            if len(unclear):
                state.day_first = dates.day_comes_first(pl.concat(found.values()))
                if state.day_first is None:
                    raise InputError(
                        f"{self._cell(name, self.columns[name] == unclear[0])} may have the day or"
                        " the month first; give --day-first or --month-first"
                    )
                return

    def _cell(self, name: str, which: pl.Series) -> str:
        row = which.arg_true()[0]
        place = f"{self.raw.unit} {self.raw.line_numbers[row]}"
        if (source := self.sources[self.source_of[row]]) != self.raw.source:
            place += f" of {source}"
        return f"{place}, column {name}: {quoted(self.columns[name][row])}"

    def _by_role(self, roles: dict[str, str]) -> dict[str, pl.Series]:
        made: dict[str, pl.Series] = {}
        if "value" in roles.values() and PREDICTIONS in roles.values():
            raise InputError(
                "it has a value column but no expert; name it with --column expert=NAME"
            )
        for name, role in roles.items():
            parts = [other for other in roles if roles[other] == role] if role in ROLES else [name]
            if role in (IGNORED, CONTEXT) or name != parts[0]:
                continue
            if len(parts) > 1 and role in NUMERIC:
                raise InputError(f"{' and '.join(parts)} cannot both be the {role}")
            if role == "outcome":
                made |= self._outcomes(name)
            elif role == PREDICTIONS and name in ROLES and name not in ("expert", "value"):
                raise InputError(f"an expert cannot be named {name!r}; rename that column")
            elif role in NUMERIC:
                made[name if role == PREDICTIONS else role] = self._values(name)
            elif role in TIMES:
                made[role] = self._times(parts, role)
            else:
                self.keys[role] = self._names(parts, role)
        for role, given in self.options.columns:  # The round may be one of the times too.
            parts = [
                name for name in roles if plain(name) == plain(given) and roles[name] == "round"
            ]
            if parts and role in TIMES and role not in made:
                made[role] = self._times(parts, role)
        return made

    def _numbers(self, column: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        """The numbers, and which cells hold something else."""
        markers, bad = self.options.missing, None
        decimal = self.state.decimal or "."
        if column.dtype == pl.String:
            read = numbers.read_numbers(column, decimal, typed=self.raw.typed)
            if read.null_count() > column.null_count():
                unread = null_where(column, read.is_not_null())
                bad = numbers.without_markers(unread, markers).is_not_null()
            column = read
        column = column.cast(pl.Float64)
        if not markers and not math.isnan(column.sum()):
            return column, bad
        blank = column.is_nan()
        if markers:
            given = pl.Series(markers)
            codes = given.cast(float, strict=False).fill_null(numbers.read_numbers(given, decimal))
            blank |= column.is_in(codes.drop_nulls().to_list())
        return null_where(column, blank), bad

    def _values(self, name: str) -> pl.Series:
        values, bad = self._numbers(self.columns[name])
        if bad is None or not bad.any():
            return values
        self.failures[name] = bad = bad.fill_null(False)
        return values.set(bad, math.inf)  # Which is an answer that cannot be used.

    def _blamed(
        self, found: BadRow, row: int, made: dict[str, pl.Series], roles: dict[str, str]
    ) -> BadRow:
        """For a row whose only faults are predictions. It counts if another expert's is good."""
        if "value" in made:
            expert = self.keys["expert"][row : row + 1].column[0] if "expert" in self.keys else None
            return msgspec.structs.replace(found, experts=(expert,) if expert else ())
        failed = tuple(name for name, bad in self.failures.items() if bad[row])
        others = (made[n][row] for n in made if roles.get(n) == PREDICTIONS and n not in failed)
        is_kept = any(value is not None for value in others)
        return msgspec.structs.replace(found, experts=failed, is_kept=is_kept)

    def _outcomes(self, name: str) -> dict[str, pl.Series]:
        column = self.columns[name]
        if column.dtype != pl.String:
            return {"outcome": self._numbers(column)[0]}
        values, bad = self._numbers(column)
        if bad is not None and bad.any():
            values = values.fill_null(_truths(column))
        marked = column.is_in(self.options.missing)
        if self.options.missing and bad is not None:
            marked |= values.is_null() & ~bad & column.cast(float, strict=False).is_finite()
        elif self.options.missing:
            marked |= values.is_null()
        return {"outcome": values, OUTCOME_TEXT: nfc(null_where(column, marked))}

    def _context(self, name: str, source: str, role: str) -> dict[str, pl.Series]:
        """Each cell is a number or a category by itself, so that every piece reads it alike."""
        if role in ("outcome", "known_at"):
            raise InputError(f"{source} is the {role}, which is not known in time to be context")
        column = self.columns[source]
        values, is_text = self._numbers(column)
        self._flag(source, values.abs() > limits.MAGNITUDE, "is out of range")
        if is_text is None or not is_text.any():
            return {CONTEXT_NUMBERS + name: values}
        values = values.fill_null(_truths(column))
        texts = nfc(null_where(column, ~is_text | values.is_not_null()))
        self._flag(source, texts.str.len_chars() > limits.NAME_CHARACTERS, "is too long")
        return {CONTEXT_NUMBERS + name: values, CONTEXT_TEXTS + name: texts}

    def _as_texts(self, name: str) -> Texts:
        column = self.columns[name]
        if column.dtype != pl.String:
            return Texts(coded(column)).respelt(as_text)
        if name not in self.coded or self.coded[name][0] is not column:
            self.coded[name] = column, Texts(column)
        return self.coded[name][1]

    def _joined(self, parts: list[str], separator: str) -> Texts:
        if len(parts) == 1:
            return self._as_texts(parts[0])
        flagged = [plain(name) for _, name in self.options.columns]
        order = [*flagged, "date", "time", *header.CALENDAR, *header.TEAMS]
        parts = sorted(parts, key=lambda name: [*order, plain(name)].index(plain(name)))
        texts = [pl.lit(as_text(self.columns[name])) for name in parts]
        joined = pl.select(pl.concat_str(texts, separator=separator, ignore_nulls=True))
        return Texts(joined.to_series().replace("", None))

    def _names(self, parts: list[str], role: str) -> Texts:
        teams = [name for name in parts if plain(name) in header.TEAMS and self.state.guessed_keys]
        texts = self._joined(
            [n for n in parts if n not in teams] or parts, " " if role == "round" else "/"
        )
        if self.state.convention == "hub" and role in ("round", "horizon"):
            texts = texts.respelt(lambda some: numbers.without_markers(some, ()))
        if any_has(texts.coded.distinct, r"[^0-9A-Za-z_:]"):
            if role == "round":
                texts = texts.respelt(lambda some: dates.in_iso(some, self.state.day_first))
            if teams and role == "round":
                texts = Texts(texts.column + " " + self._joined(teams, " v ").column)
            texts = texts.respelt(nfc)
            nul = texts.coded.distinct.str.contains("\0", literal=True)
            self._flag_distinct(parts[0], texts, nul, "contains a NUL character")
        long = texts.coded.distinct.str.len_chars() > limits.NAME_CHARACTERS
        self._flag_distinct(parts[0], texts, long, "is too long")
        return texts

    def _times(self, parts: list[str], role: str) -> pl.Series:
        state, column, texts = self.state, self.columns[parts[0]], None
        if column.dtype == pl.String or len(parts) > 1 or state.numeric_times is False:
            texts = self._joined(parts, " ")
            column = numbers.without_markers(texts.coded.distinct, self.options.missing)
        if state.numeric_times is None and column.count():
            plain_numbers = self._numbers(column.drop_nulls().head(9))[0]
            state.numeric_times = 2 * plain_numbers.count() > len(plain_numbers)
        if state.numeric_times:
            read, problem = self._numbers(column)[0], "is not a number, as the first time is"
        else:
            spelt = dates.in_iso(as_text(column), state.day_first)
            if self.options.timezone:  # In the repeated hour, neither reading may bring news early.
                spelt = zones.in_zone(spelt, self.options.timezone)[role == "known_at"]
            read = dates.iso_seconds(spelt)
            problem = "is not a time such as 2024-01-31 or 2024-01-31 18:00"
        bad = column.is_not_null() & ~read.is_finite().fill_null(False)
        self._flag_distinct(parts[0], texts, bad, problem)
        return read if texts is None else read.gather(texts.coded.places)

    def _issue_times(self, made: dict[str, pl.Series], used: Flags) -> bool:
        """Make up issued_at for a table with a --delay but no times. True if it counts rounds."""
        delay, state = self.options.parsed_delay(), self.state
        if not delay or "issued_at" in made or self.options.of_outcomes or not (made or self.keys):
            return False
        state.numeric_times = not delay.in_seconds
        rounds = self.keys.get("round")
        if rounds is None and (delay.in_seconds or "expert" in self.keys):
            raise InputError("this --delay needs a round column, or issued_at")
        if rounds is not None and delay.in_seconds:
            made["issued_at"] = rounds.map(dates.round_seconds)
            name = self._round_column()
            problem = "is not a date; give --delay as a number of rounds"
            self._flag(name, made["issued_at"].is_null() & rounds.column.is_not_null(), problem)
            return False
        made["issued_at"] = _round_numbers(None if rounds is None else rounds.column, used, state)
        return True

    def _flag_distinct(self, name: str, texts: Texts | None, bad: pl.Series, problem: str) -> None:
        if bad.any():
            self._flag(name, bad if texts is None else bad.gather(texts.coded.places), problem)

    def _flag(self, name: str, bad: pl.Series | None, problem: str) -> None:
        if bad is not None and bad.any():
            rows = bad.arg_true()
            self.bad[rows.to_numpy()] = True
            rows = rows if self.options.skip_bad_rows else rows[:1]
            for row, cell in zip(rows, self.columns[name].gather(rows), strict=True):
                self.problems.setdefault(row, (name, f"{quoted(cell)} {problem}"))

    def _bad_row(self, origins: Sequence[Origin], row: int, column: str, problem: str) -> BadRow:
        if self.raw.text and self.options.skip_bad_rows:
            text = self.raw.text(row)
        else:
            text = msgspec.json.encode({n: c[row] for n, c in self.columns.items()}).decode()
        origin = origins[int(self.source_of[row])]
        return origin.bad_row(int(self.raw.line_numbers[row]), column, problem, text)


def _round_numbers(rounds: pl.Series | None, used: Flags, state: ReaderState) -> pl.Series:
    """Each line's round, numbered by first appearance, going on from the piece before."""
    ranks = np.cumsum(used) - 1 + state.rows
    if rounds is not None and len(given := rounds.drop_nulls()):
        rounds = rounds.fill_null(strategy="forward").fill_null(given[0])
        ranks, firsts = grouped(rounds)
        ranks += state.rounds - (given[0] == state.last_round)
        state.rounds, state.last_round = int(ranks.max()) + 1, rounds[int(firsts[-1])]
    return pl.Series(ranks, dtype=pl.Float64)


def _truths(texts: pl.Series) -> pl.Series:
    """1 for true and 0 for false, or null."""
    return texts.str.to_lowercase().replace_strict(_TRUTHS, default=None).cast(pl.Float64)


def _finite(number: object) -> float:
    return number if isinstance(number, float) and math.isfinite(number) else 0.0


def _from_csv(column: pl.Series) -> pl.Series:
    return unescaped(text_or_numbers(column))
