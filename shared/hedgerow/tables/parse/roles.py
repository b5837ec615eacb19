"""Decides each column's role: by the options, then by its name, then by its contents."""

import math
import re
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse import header
from hedgerow.tables.parse.dates import are_dates
from hedgerow.tables.parse.expert_names import columns_of
from hedgerow.tables.parse.header import ALIASES, CONTEXT, IGNORED, KEYS, PREDICTIONS, TIMES, plain
from hedgerow.tables.parse.numbers import with_either_mark, without_markers

_SAMPLE = 1000
_OUTCOME_ROLES = ("outcome", *KEYS, "known_at")
_ID_OR_DATE = re.compile(
    r"(.*_)?(id|uuid|key|code|no|number|date|time|timestamp|datetime|weekday)|.*_at|(id|date)_.*"
)
_NAMELESS = re.compile(r"(unnamed:_\d+|_index_level_\d+_)?")  # The header of a pandas or R index.
_OLD_HUB = {"type": "output_type", "quantile": "output_type_id", "target": "target"}
# `y` and `target` may be forecasts, so their values decide.
_NEVER_EXPERTS = {*header.RESERVED, *ALIASES["outcome"]} - {"y", "target"}
_KEY_NAMES = {
    *header.CALENDAR,
    *header.COUNTERS,
    *(name for role in KEYS + TIMES for name in ALIASES[role]),
}


def names_a_key(name: str) -> bool:
    """Whether a column of this name is likely to be an id or a date."""
    return plain(name) in _KEY_NAMES or bool(_ID_OR_DATE.fullmatch(plain(name)))


def context_columns(columns: Collection[str], options: ReadOptions) -> dict[str, str]:
    """The column for each name of context that has one. It may have another role as well."""
    spelt = {plain(name): name for name in columns} if options.context else {}
    found = {name: name if name in columns else spelt.get(plain(name)) for name in options.context}
    return {name: column for name, column in found.items() if column is not None}


def assign_roles(
    columns: Mapping[str, pl.Series], state: ReaderState, options: ReadOptions
) -> None:
    """Give a role to each column that has none. Raises InputError if that would be a guess."""
    if any(name not in state.roles for name in columns):
        _RoleAssigner(columns, state, options).run()
        in_column_order = {name: state.roles[name] for name in columns if name in state.roles}
        state.roles = in_column_order | state.roles


class _RoleAssigner:
    """Runs the rules in order of certainty. `free` maps unassigned columns to canonical names."""

    def __init__(
        self, columns: Mapping[str, pl.Series], state: ReaderState, options: ReadOptions
    ) -> None:
        self.columns, self.state, self.options = columns, state, options
        self.roles = state.roles
        self.free = {name: plain(name) for name in columns if name not in self.roles}
        self.samples: dict[str, pl.Series] = {}
        self.context = set(context_columns(columns, options).values())

    def run(self) -> None:
        self._by_flags()
        # Giving a series or an hour as context must not take it out of the keys.
        self._take_context(unless={*_KEY_NAMES, *header.RESERVED})
        self._by_convention()
        for role in _OUTCOME_ROLES if self.options.of_outcomes else header.RESERVED:
            self._take_named(role, [role])
        if not self.options.of_outcomes and self._lacks(PREDICTIONS):
            self._long_roles()
        self._by_aliases()
        self._by_times()
        self._take_context()
        self._by_contents()

    def _take_context(self, unless: Collection[str] = ()) -> None:
        for name, spelt in list(self.free.items()):
            if name in self.context and spelt not in unless:
                self._assign(name, CONTEXT)

    def _assign(self, name: str, role: str) -> None:
        self.roles[name] = role
        self.free.pop(name, None)

    def _lacks(self, role: str) -> bool:
        return role not in self.roles.values()

    def _named(self, names: list[str]) -> list[str]:
        return [name for wanted in names for name, its in self.free.items() if its == wanted]

    def _take_named(self, role: str, names: list[str]) -> None:
        if self._lacks(role) and (found := self._named(names)):
            if len(twins := self._named([self.free[found[0]]])) > 1:
                raise InputError(f"{len(twins)} columns are named {self.free[found[0]]!r}")
            self._assign(found[0], role)

    def _by_flags(self) -> None:
        options = self.options
        flagged = [
            *options.columns,
            *((PREDICTIONS, name) for name in options.experts),
            *((IGNORED, name) for name in options.ignore),
        ]
        for role, given in flagged:
            if options.of_outcomes and role not in (*_OUTCOME_ROLES, IGNORED):
                continue
            names = [given] if given in self.columns else self._named([plain(given)])
            for name in names + columns_of(given, self.columns) * (role in (PREDICTIONS, IGNORED)):
                if name in self.free:
                    self._assign(name, role)

    def _by_convention(self) -> None:
        names = set(map(plain, self.columns))
        if names >= {"output_type", "output_type_id"}:
            self.state.convention = "hub"
        elif names >= {*_OLD_HUB, "target_end_date", "value"} and not self.options.of_outcomes:
            self.state.convention = "hub"
            for name, role in _OLD_HUB.items():
                self._take_named(role, [name])
        if self.state.convention == "hub" or self.options.of_outcomes:
            for role in header.HUB:
                if not any(map(self._has_numbers, self._named([role]))) or role != "target":
                    self._take_named(role, [role])

    def _by_times(self) -> None:
        """What the names of the round and the times say, once those are known."""
        if self.options.of_outcomes:
            return
        named = {role: name for name, role in self.roles.items()}
        spelt = {role: plain(name) for role, name in named.items()}
        if self.state.convention == "hub":
            if spelt.get("round") in ALIASES["issued_at"] and "horizon" in named:
                self.roles[named["round"]] = "issued_at"  # No horizon's target is its origin.
        elif "issued_at" not in named:
            if (
                spelt.get("known_at") == "as_of"
                and "outcome" not in named
                and self.state.form != "json"
            ):
                self.roles[named["known_at"]] = "issued_at"
        elif "round" in named:
            flags = {(role, plain(name)) for role, name in self.options.columns}
            by_cutoff = spelt["issued_at"] == "cutoff" and (
                "known_at" not in named or spelt["round"] == "ds"
            )
            if by_cutoff or ("known_at", spelt["round"]) in flags:
                self.state.convention = "nixtla"

    def _long_roles(self) -> None:
        experts = self._named(["expert"]) or [
            name
            for name in self._named(ALIASES["expert"])
            if self._is_text(name) or names_a_key(name)
        ]
        values = self._named(["value", *ALIASES["value"]])
        has_expert = experts or not self._lacks("expert") or self.state.convention == "hub"
        if has_expert and (values or not self._lacks("value")):
            self._take_named("expert", [self.free[name] for name in experts])
            for role in header.LONG[1:]:
                self._take_named(role, [role, *ALIASES.get(role, ())])

    def _by_aliases(self) -> None:
        if self._lacks("outcome") and self.state.convention != "hub":
            found = [name for name in self._named(ALIASES["outcome"]) if not self._is_text(name)]
            if len(found) > 1:
                raise InputError(
                    f"the outcome may be {' or '.join(found)}; say which with --column outcome=NAME"
                )
            self._take_named("outcome", [self.free[name] for name in found])
        self._take_named("outcome", ["ftr"] * self.options.odds)  # The full-time result of a match.
        if self.options.of_outcomes or self.options.bare:
            self._take_named("outcome", [*ALIASES["outcome"], "value", "result"])
        had_round = not self._lacks("round")
        for role in _OUTCOME_ROLES[1:] if self.options.of_outcomes else KEYS + TIMES:
            found = self._named(ALIASES[role])
            if role not in ("round", *TIMES):
                found = [name for name in found if not self._has_fractions(name)]
            self._take_named(role, [self.free[name] for name in found])
        if not had_round:
            self._round_from_parts()
            self._add_teams()
            self.state.guessed_keys |= not self._lacks("round")

    def _round_from_parts(self) -> None:
        taken = [plain(name) for name, role in self.roles.items() if role == "round"]
        dated = [name for name in self.free if self._holds_dates(name)]
        if taken:
            parts = self._named(["time", "hour", "minute"]) if taken == ["date"] else []
        elif len(dated) == 1:
            parts = dated
        elif not self._lacks("value"):
            parts = self._named(
                [*header.CALENDAR]
            )  # An id there may be the line's, not the round's.
        else:
            row_names = [n for n in self.free if _NAMELESS.fullmatch(self.free[n])][:1]
            parts = self._named([*header.CALENDAR]) or self._named([*header.COUNTERS[:3]])[:1]
            parts = parts or [name for name in row_names if self._is_text(name)]
        if not taken and self.context.issuperset(parts):  # An hour alone tells no rounds apart.
            return
        for name in parts:
            if not self._has_fractions(name):
                self._assign(name, "round")

    def _add_teams(self) -> None:
        """Matches share their dates. Only a wide table of classes is known to hold matches."""
        outcomes = [name for name, role in self.roles.items() if role == "outcome"]
        of_classes = self._is_text(outcomes[0]) if outcomes else False
        unplayed = self.options.odds and not any(map(len, map(self._sample, outcomes)))
        teams = [name for name in self._named([*header.TEAMS]) if self._is_text(name)]
        wide = self._lacks("value") and not self.options.of_outcomes
        if wide and (of_classes or unplayed) and len(teams) == 2 and not self._lacks("round"):
            for name in teams:
                self._assign(name, "round")

    def _by_contents(self) -> None:
        options = self.options
        wide = self._lacks("value") and not (options.experts or options.of_outcomes)
        lone_outcome = self._lacks("outcome") and (options.bare or options.of_outcomes)
        numeric, doubtful = [], []
        for name, spelt in list(self.free.items()):
            if wide and spelt in header.LABELS:
                raise InputError(
                    f"column {name!r} belongs in a long table, beside expert and value"
                )
            if not (wide or lone_outcome) or self._cannot_be_expert(name):
                self._assign(name, IGNORED)
                if lone_outcome and spelt.endswith("_time") and not self._is_text(name):
                    doubtful.append(name)  # A lone response_time is the outcome, not a timestamp.
                self.state.guessed_keys |= wide and not _NAMELESS.fullmatch(spelt)
            elif len(self._sample(name)):
                numeric.append(name)
        if lone_outcome and len(numeric or doubtful) == 1 and self._lacks(PREDICTIONS):
            self._assign((numeric or doubtful).pop(), "outcome")
        for name in numeric:
            if wide and self._is_counter(name):
                raise InputError(
                    f"column {name!r} looks like an id or a date, not an expert; say which with"
                    f" --ignore, --column round=NAME or --experts"
                )
            self._assign(name, PREDICTIONS if wide else IGNORED)

    def _cannot_be_expert(self, name: str) -> bool:
        spelt = self.free[name]
        if _NAMELESS.fullmatch(spelt):
            if name != next(iter(self.columns)) and self._has_fractions(name):
                raise InputError("a column of numbers has no name")
            return True
        if spelt in _NEVER_EXPERTS or name in self.state.constants:
            return True
        return self._is_text(name) or (names_a_key(name) and not self._has_fractions(name))

    def _sample(self, name: str) -> pl.Series:
        """The first cells that hold anything."""
        if name not in self.samples:
            cells = self.columns[name].drop_nulls()
            for some in (cells.head(_SAMPLE), cells):
                if some.dtype == pl.String:
                    some = self._unmarked(some)
                self.samples[name] = some.drop_nulls().head(_SAMPLE)
                if len(self.samples[name]):
                    break
        return self.samples[name]

    def _unmarked(self, texts: pl.Series) -> pl.Series:
        """Nulls the missing-value markers. Plain numbers are just cast, which is far quicker."""
        numbers = texts.cast(pl.Float64, strict=False)
        if self.options.missing or numbers.has_nulls() or math.isnan(numbers.sum()):
            return without_markers(texts, self.options.missing)
        return numbers

    def _numbers(self, name: str) -> pl.Series:
        sample = self._sample(name)
        numbers = sample.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            numbers = with_either_mark(sample)
        return numbers.drop_nulls()

    def _has_numbers(self, name: str) -> bool:
        return len(self._numbers(name)) > 0

    def _has_fractions(self, name: str) -> bool:
        """Whether it has fractions, as no id or date does."""
        numbers = self._numbers(name)
        return bool((numbers != numbers.round()).any())

    def _holds_dates(self, name: str) -> bool:
        sample = self._sample(name)
        return sample.dtype == pl.String and 2 * are_dates(sample).sum() > len(sample)

    def _is_text(self, name: str) -> bool:
        """Whether it is text. Garbled numbers, such as `12 kg`, are not: they are an error."""
        sample = self._sample(name)
        if not sample.cast(pl.Float64, strict=False).has_nulls():
            return False
        if self._holds_dates(name):
            return True
        truths = sample.str.to_lowercase().is_in(["true", "false"]).all()
        if truths and self.free[name] in ALIASES["outcome"]:
            return False
        garbled = sample.str.contains(r"^(#|[-+]?[\d.,]+( ?\pL{1,3})?$)").all()
        numbers = len(self._numbers(name))
        one_marker = numbers and sample.filter(~sample.str.contains(r"\d")).n_unique() == 1
        return not (garbled or one_marker) and 10 * numbers < len(sample)

    def _is_counter(self, name: str) -> bool:
        """Whether it counts rows, days or seconds, and the outcome does not do the same."""
        numbers = self._numbers(name).to_numpy()
        if len(numbers) < 5 or (numbers != numbers.round()).any():
            return False
        with np.errstate(invalid="ignore"):
            steps = np.diff(numbers)
        if not (steps >= 0).all() or np.count_nonzero(steps) < 4:
            return False
        days = numbers[0] >= 19000101 and numbers[-1] <= 21001231 and (numbers % 100 <= 31).all()
        if not (days or numbers[0] >= 1e9 or (steps <= 1).all()):
            return False
        named = [other for other in self.columns if self.roles.get(other) == "outcome"]
        outcomes = self._numbers(named[0]).to_numpy()[: len(numbers)] if named else numbers[:0]
        gaps = np.abs(numbers[: len(outcomes)] - outcomes)
        return not len(gaps) or bool(np.median(gaps) > max(2, 0.1 * np.median(np.abs(numbers))))
