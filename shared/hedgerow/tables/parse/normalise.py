"""Turns columns as a source has them into cells: by role, as numbers, names and times."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.arrays import Flags
from hedgerow.schema.texts import grouped
from hedgerow.tables.options import Reading
from hedgerow.tables.parse import dates, numbers
from hedgerow.tables.parse.cells import OUTCOME_TEXT, BadLines, BadRow, Cells, Origin, shown
from hedgerow.tables.parse.columns import any_has, as_text, blanked, composed, text_or_numbers
from hedgerow.tables.parse.header import (
    CALENDAR,
    IGNORED,
    NUMERIC,
    PREDICTIONS,
    ROLES,
    TIMES,
    plain,
)
from hedgerow.tables.parse.roles import assign_roles
from hedgerow.tables.parse.totals_row import ends_in_totals
from hedgerow.tables.reader_state import Layout
from hedgerow.tables.sources.raw import Raw, column_names, naming

_TRUTHS = {"true": "1", "false": "0"}


def tidy(raw: Raw, layout: Layout, reading: Reading, *, last: bool = False) -> Cells:
    """The rows as cells. Updates the layout, and raises BadLines unless those are to be skipped."""
    with naming(raw.source):
        return _Tidying(raw, layout, reading).run(last)


class _Tidying:
    def __init__(self, raw: Raw, layout: Layout, reading: Reading) -> None:
        self.raw, self.layout, self.reading = raw, layout, reading
        self.columns = dict(
            zip(column_names(raw.header), map(text_or_numbers, raw.columns), strict=True)
        )
        self.problems = {row: ("", problem) for row, problem in raw.unreadable.items()}
        self.count = len(raw.places)
        self.sources = raw.source, *raw.more_sources
        self.source_of = (
            np.broadcast_to(np.int64(0), self.count) if raw.source_of is None else raw.source_of
        )
        self.bad = np.zeros(self.count, bool)  # Unless they are skipped, few get a `problem`.

    def run(self, last: bool) -> Cells:
        layout, reading = self.layout, self.reading
        used = self._used_rows()
        assign_roles(self.columns, layout, reading)
        roles = {name: layout.roles.get(name, PREDICTIONS) for name in self.columns}
        if self.raw.keep_blank and "round" not in roles.values():
            used[:] = True
        self._settle_decimal([name for name, role in roles.items() if role in NUMERIC])
        self._settle_day_first([name for name, role in roles.items() if role in ("round", *TIMES)])
        made = self._by_role(roles)
        if used.any():
            end = len(used) - 1 - int(used[::-1].argmax())
            summed = [
                made[n].alias(n) for n in made if n == "outcome" or roles.get(n) == PREDICTIONS
            ]
            label = next(
                (self.columns[n][end] for n in roles if roles[n] in ("round", IGNORED)), None
            )
            if ends_in_totals(summed, end, label, layout.rows + used.sum(), layout) and last:
                self.problems[end] = "", "this is a row of totals; remove it"
        counted = self._issue_times(made, used)

        known = layout.roles if layout.form == "json" else {}  # A piece may lack some keys.
        origins = tuple(Origin(source, self.raw.unit, known | roles) for source in self.sources)
        flaws = None
        if self.problems and not reading.skip_bad_rows:
            self.bad[list(self.problems)] = True
            row, (column, problem) = min(self.problems.items())
            raise BadLines(self._bad_row(origins, row, column, problem), np.flatnonzero(self.bad))
        if self.problems:
            flaws = np.full(self.count, None)
            for row, (column, problem) in self.problems.items():
                flaws[row] = self._bad_row(origins, row, column, problem)
        cells = Cells(
            pl.DataFrame(made),
            origins,
            self.source_of,
            self.raw.places,
            np.cumsum(used) + (layout.rows - 1),
            flaws,
            maker=layout.maker,
            guessed_keys=layout.guessed_keys,
            numeric_times=layout.numeric_times,
            counted=counted,
            open_ended=layout.form == "json",
        ).where(used)
        layout.rows += len(cells)
        return cells

    def _used_rows(self) -> Flags:
        """Those that are neither blank nor the header again."""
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
            header = again.fill_null(False).select(pl.all_horizontal(pl.all())).to_series()
            if header.any():
                used &= ~header.to_numpy()
                self.columns = {name: blanked(c, header) for name, c in columns.items()}
        used[list(self.problems)] = True
        return used

    def _texts(self, names: list[str]) -> dict[str, pl.Series]:
        return {name: self.columns[name] for name in names if self.columns[name].dtype == pl.String}

    def _settle_decimal(self, names: list[str]) -> None:
        layout, texts = self.layout, self._texts(names)
        layout.decimal = layout.decimal or self.reading.decimal
        if not layout.decimal and layout.form == "delimited":
            read = (self.columns[name].head(1000) for name in names if name not in texts)
            layout.decimal = "." if any((some != some.round()).any() for some in read) else None
        layout.decimal = layout.decimal or numbers.decimal_mark(texts.values())
        for mark in ",." if not layout.decimal else "":
            for name, column in texts.items():
                if not (unsure := numbers.either_way(column, mark)).any():
                    continue
                if mark == "." and layout.separator != ";":
                    layout.decimal = "."
                    return
                raise InputError(f"{self._cell(name, unsure)} {numbers.AMBIGUOUS}")

    def _settle_day_first(self, names: list[str]) -> None:
        layout = self.layout
        if layout.day_first is None:
            layout.day_first = self.reading.day_first
        if layout.day_first is not None:
            return
        texts = self._texts(names).items()
        found = {name: dates.day_or_month(one) for name, one in texts if any_has(one, "[-/]")}
        for name, unclear in found.items():
            if len(unclear):
                layout.day_first = dates.day_comes_first(pl.concat(found.values()))
                if layout.day_first is None:
                    raise InputError(
                        f"{self._cell(name, self.columns[name] == unclear[0])} may have the day or"
                        " the month first; give --day-first or --month-first"
                    )
                return

    def _cell(self, name: str, which: pl.Series) -> str:
        row = which.arg_true()[0]
        place = f"{self.raw.unit} {self.raw.places[row]}"
        if (source := self.sources[self.source_of[row]]) != self.raw.source:
            place += f" of {source}"
        return f"{place}, column {name}: {shown(self.columns[name][row])}"

    def _by_role(self, roles: dict[str, str]) -> dict[str, pl.Series]:
        made: dict[str, pl.Series] = {}
        if "value" in roles.values() and PREDICTIONS in roles.values():
            raise InputError(
                "it has a value column but no expert; name it with --column expert=NAME"
            )
        for name, role in roles.items():
            parts = [other for other in roles if roles[other] == role] if role in ROLES else [name]
            if role == IGNORED or name != parts[0]:
                continue
            if len(parts) > 1 and role in NUMERIC:
                raise InputError(f"{' and '.join(parts)} cannot both be the {role}")
            if role == "outcome":
                made |= self._outcomes(name)
            elif role == PREDICTIONS and name in ROLES and name not in ("expert", "value"):
                raise InputError(f"an expert cannot be named {name!r}; rename that column")
            elif role in NUMERIC:
                made[name if role == PREDICTIONS else role] = self._values(name, role)
            elif role in TIMES:
                made[role] = self._times(parts)
            else:
                made[role] = self._names(parts, role)
        return made

    def _numbers(self, column: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        """The numbers, and which cells hold something else."""
        markers, bad = self.reading.missing, None
        decimal = self.layout.decimal or "."
        if column.dtype == pl.String:
            read = numbers.read_numbers(column, decimal, typed=self.raw.typed)
            if read.null_count() > column.null_count():
                unread = blanked(column, read.is_not_null())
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
        return blanked(column, blank), bad

    def _values(self, name: str, role: str) -> pl.Series:
        column = self.columns[name]
        if role == "quantile" and column.dtype == pl.Float32:  # Widened, 0.1 is no longer 0.1.
            column = column.cast(pl.String)
        values, bad = self._numbers(column)
        self._flag(name, bad, "is not a number")
        if self.reading.odds and role != "quantile":
            self._flag(name, values < 1, "is not decimal odds, which are at least 1")
            return 1 / values
        return values

    def _outcomes(self, name: str) -> dict[str, pl.Series]:
        column = self.columns[name]
        if column.dtype != pl.String:
            return {"outcome": self._numbers(column)[0]}
        values, bad = self._numbers(column)
        if bad is not None and bad.any():
            truths = column.str.to_lowercase().replace_strict(_TRUTHS, default=None)
            values = values.fill_null(truths.cast(pl.Float64))
        marked = column.is_in(self.reading.missing)
        if self.reading.missing and bad is not None:
            marked |= values.is_null() & ~bad & column.cast(float, strict=False).is_finite()
        elif self.reading.missing:
            marked |= values.is_null()
        return {"outcome": values, OUTCOME_TEXT: composed(blanked(column, marked))}

    def _joined(self, parts: list[str], separator: str) -> pl.Series:
        if len(parts) == 1:
            return as_text(self.columns[parts[0]])
        order = [*(plain(name) for _, name in self.reading.columns), "date", "time", *CALENDAR]
        parts = sorted(parts, key=lambda name: [*order, plain(name)].index(plain(name)))
        texts = [pl.lit(as_text(self.columns[name])) for name in parts]
        joined = pl.select(pl.concat_str(texts, separator=separator, ignore_nulls=True))
        return joined.to_series().replace("", None)

    def _names(self, parts: list[str], role: str) -> pl.Series:
        texts = self._joined(parts, " " if role == "round" else "/")
        if self.layout.maker == "hub" and role in ("round", "horizon"):
            texts = numbers.without_markers(texts, ())
        if any_has(texts, r"[^0-9A-Za-z_:]"):
            texts = composed(
                dates.in_iso(texts, self.layout.day_first) if role == "round" else texts
            )
            nul = texts.str.contains("\0", literal=True)
            self._flag(parts[0], nul, "contains a NUL character")
        self._flag(parts[0], texts.str.len_chars() > limits.NAME_CHARACTERS, "is too long")
        return texts

    def _times(self, parts: list[str]) -> pl.Series:
        layout, column = self.layout, self.columns[parts[0]]
        if column.dtype == pl.String or len(parts) > 1:
            column = numbers.without_markers(self._joined(parts, " "), self.reading.missing)
        if layout.numeric_times is None and column.count():
            plain_numbers = self._numbers(column.drop_nulls().head(9))[0]
            layout.numeric_times = 2 * plain_numbers.count() > len(plain_numbers)
        if layout.numeric_times:
            read, problem = self._numbers(column)[0], "is not a number, as the first time is"
        else:
            read = dates.iso_seconds(dates.in_iso(as_text(column), layout.day_first))
            problem = "is not a time such as 2024-01-31 or 2024-01-31 18:00"
        self._flag(parts[0], column.is_not_null() & ~read.is_finite().fill_null(False), problem)
        return read

    def _issue_times(self, made: dict[str, pl.Series], used: Flags) -> bool:
        """Give issue times to a table that has a delay but none. Says whether they are counts."""
        delay, layout = self.reading.wait(), self.layout
        if not delay or "issued_at" in made or self.reading.of_outcomes or not made:
            return False
        layout.numeric_times = not delay.in_seconds
        if "round" not in made and (delay.in_seconds or "expert" in made):
            raise InputError("this --delay needs a round column, or issued_at")
        if delay.in_seconds:
            made["issued_at"] = dates.iso_seconds(made["round"])
            name = next(name for name, role in layout.roles.items() if role == "round")
            problem = "is not a date; give --delay as a number of rounds"
            self._flag(name, made["issued_at"].is_null() & made["round"].is_not_null(), problem)
            return False
        made["issued_at"] = _round_numbers(made.get("round"), used, layout)
        return True

    def _flag(self, name: str, bad: pl.Series | None, problem: str) -> None:
        if bad is not None and bad.any():
            rows = bad.arg_true()
            self.bad[rows.to_numpy()] = True
            rows = rows if self.reading.skip_bad_rows else rows[:1]
            for row, cell in zip(rows, self.columns[name].gather(rows), strict=True):
                self.problems.setdefault(row, (name, f"{shown(cell)} {problem}"))

    def _bad_row(self, origins: Sequence[Origin], row: int, column: str, problem: str) -> BadRow:
        if self.raw.text and self.reading.skip_bad_rows:
            text = self.raw.text(row)
        else:
            text = msgspec.json.encode({n: c[row] for n, c in self.columns.items()}).decode()
        origin = origins[int(self.source_of[row])]
        return origin.bad_row(int(self.raw.places[row]), column, problem, text)


def _round_numbers(rounds: pl.Series | None, used: Flags, layout: Layout) -> pl.Series:
    """Each line's round, numbered by first appearance, going on from the piece before."""
    ranks = np.cumsum(used) - 1 + layout.rows
    if rounds is not None and len(given := rounds.drop_nulls()):
        rounds = rounds.fill_null(strategy="forward").fill_null(given[0])
        ranks, firsts = grouped(rounds.to_frame())
        ranks += layout.rounds - (given[0] == layout.last_round)
        layout.rounds, layout.last_round = int(ranks.max()) + 1, rounds[int(firsts[-1])]
    return pl.Series(ranks, dtype=pl.Float64)
