"""The numbers by which the kernels know experts, series, horizons and names of context."""

import sys
from collections.abc import Callable, Iterable
from typing import TypeAlias

import msgspec

from hedgerow.errors import InputError
from hedgerow.jit import padded_width
from hedgerow.learning.learners import rule_of
from hedgerow.schema import limits
from hedgerow.schema.context import FIRST_NAMED, check_name_count
from hedgerow.schema.events import check_name
from hedgerow.schema.labels import Labels
from hedgerow.schema.settings import Settings

# A series and horizon. An outcome is for every horizon, and has None.
Key: TypeAlias = tuple[str, str | None]

KEY_SHIFT = 32


class _Additions(msgspec.Struct, omit_defaults=True):
    experts: list[str] = []
    keys: list[Key] = []
    context: list[str] = []


class Symbols:
    """Numbers are given in order of first appearance, and never taken back.

    Add names through `Store`, which makes room for them.
    """

    def __init__(self, settings: Settings, most_open: Callable[[], int]) -> None:
        self._settings, self._most_open = settings, most_open
        self.labels = Labels(settings)
        self._rule = rule_of(settings)
        self.experts: list[str] = []
        self.columns: dict[str, int] = {}
        self.keys: list[tuple[str, str]] = [("", "")]  # Key 0 stands for the whole task.
        self.series_of_keys = [0]
        self.series: list[str] = []
        self.series_numbers: dict[str, int] = {}
        # By horizon and then series: the key's number, shifted, and the series' number.
        self.codes: dict[str | None, dict[str, int]] = {None: self.series_numbers}
        self.horizons: list[str] = []
        self.context: dict[str, int] = {}  # Each name's place among them.
        self._unsaved = _Additions()
        self.add_experts(settings.experts)

    def add_experts(self, names: Iterable[str]) -> None:
        """Add those that are new: all of them, or none."""
        new = [name for name in names if name not in self.columns]
        for name in new:
            check_name("an expert's name", name)
        self.check_count(len(self.experts) + len(new))
        if new:
            sizes = len(self.keys) - 1, len(self.series), self._most_open()
            self._check_room(len(self.experts) + len(new), *sizes)
        for name in new:
            self.columns[name] = len(self.experts)
            self.experts.append(name)
        self._unsaved.experts += new

    def check_count(self, experts: int) -> None:
        if experts > self._settings.max_experts:
            raise InputError(f"too many experts: max_experts is {self._settings.max_experts:,}")

    def add_keys(self, keys: Iterable[Key]) -> None:
        """Add those that are new: all of them, or none."""
        codes = self.codes
        new = [key for key in dict.fromkeys(keys) if key[0] not in codes.get(key[1], ())]
        self._check_keys(new)
        for series, horizon in new:
            number = self.series_numbers.setdefault(series, len(self.series))
            if number == len(self.series):
                self.series.append(series)
            if horizon is not None:
                if horizon not in codes:
                    codes[horizon] = {}
                    self.horizons.append(horizon)
                codes[horizon][series] = len(self.keys) << KEY_SHIFT | number
                self.keys.append((series, horizon))
                self.series_of_keys.append(number)
        self._unsaved.keys += new

    def add_context(self, names: Iterable[str]) -> None:
        """Add those that are new: all of them, or none."""
        new = [name for name in names if name not in self.context]
        for name in new:
            check_name("a name of context", name)
        check_name_count(len(self.context) + len(new))
        for name in new:
            self.context[name] = len(self.context)
        self._unsaved.context += new

    def key_of(self, series: str, horizon: str) -> int:
        """0 if there is none."""
        return self.codes.get(horizon, {}).get(series, 0) >> KEY_SHIFT

    def check_settings(self, settings: Settings) -> tuple[int, int]:
        """Raise InputError unless the names so far fit under other settings.

        Returns the bytes that all the learners, and that one open round, would then take.
        """
        other = Symbols(settings, self._most_open)
        other.labels = self.labels
        other.add_experts(self.experts)
        other.context = self.context
        other._check_room(
            len(self.experts), len(self.keys) - 1, len(self.series), len(self.horizons)
        )
        experts = len(self.experts)
        return other._learnt_bytes(experts, len(self.keys), len(self.series)), other._round_bytes(
            experts
        )

    def change_settings(self, settings: Settings) -> None:
        self._settings, self._rule = settings, rule_of(settings)

    def room_for_open_rounds(self) -> int:
        return max(1, self._settings.table_bytes // self._round_bytes(len(self.experts)))

    def changes(self) -> dict[int, bytes]:
        """The names added since the last call, under a number that grows."""
        if not (self._unsaved.experts or self._unsaved.keys or self._unsaved.context):
            return {}
        added, self._unsaved = self._unsaved, _Additions()
        count = len(self.experts) + len(self.series) + len(self.keys) + len(self.context)
        return {count: msgspec.msgpack.encode(added)}

    def restore(self, parts: dict[int, bytes]) -> None:
        """Load what `changes` gave, even if it now takes more room than when it was saved."""
        settings = self._settings
        self._settings = msgspec.structs.replace(settings, table_bytes=sys.maxsize)
        for number in sorted(parts):
            added = msgspec.msgpack.decode(parts[number], type=_Additions)
            self.add_experts(added.experts)
            self.add_keys(added.keys)
            self.add_context(added.context)
        self._settings, self._unsaved = settings, _Additions()

    def _check_keys(self, new: list[Key]) -> None:
        series = {name for name, _ in new if name not in self.series_numbers}
        horizons = [horizon for _, horizon in new if horizon is not None]
        new_horizons = {horizon for horizon in horizons if horizon not in self.codes}
        for name in series:
            check_name("series", name, optional=True)
        for name in new_horizons:
            check_name("horizon", name, optional=True)
        most = self._settings.max_series
        if max(len(self.series) + len(series), len(self.keys) - 1 + len(horizons)) > most:
            raise InputError(f"too many series: max_series is {most:,}, counting each horizon")
        if len(self.horizons) + len(new_horizons) > limits.HORIZONS:
            raise InputError(f"too many horizons: a task holds at most {limits.HORIZONS:,}")
        rounds = len(self.horizons) + len(new_horizons)
        keys = len(self.keys) - 1 + len(horizons)
        self._check_room(len(self.experts), keys, len(self.series) + len(series), rounds)

    def _check_room(self, experts: int, keys: int, series: int, open_rounds: int) -> None:
        """Limits that are each reasonable could together ask for more memory than there is."""
        for rows, size, what in (
            (keys, self._learnt_bytes(experts, keys, series), "series"),
            (open_rounds, open_rounds * self._round_bytes(experts), "open rounds"),
        ):
            if size > self._settings.table_bytes:
                raise InputError(f"{experts:,} experts over {rows:,} {what} would pass table_bytes")

    def _learnt_bytes(self, experts: int, keys: int, series: int) -> int:
        rule, width = self._rule, padded_width(experts)
        of_key = 8 * (width * (rule.rows + width * rule.pairs)) + rule.scalars.itemsize + width
        of_series = 8 * width * rule.of_series.rows + rule.of_series.scalars.itemsize
        return (1 if self._settings.pool else keys) * of_key + series * of_series

    def _round_bytes(self, experts: int) -> int:
        rule, components = self._rule, self.labels.components
        by_expert = padded_width(experts) * (components + 1 + rule.expert_memo)
        memo = rule.memo_size(components, FIRST_NAMED + len(self.context))
        return 8 * (by_expert + components + memo)
