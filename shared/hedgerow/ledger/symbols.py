"""The numbers by which the kernels know experts, series, horizons and names of context."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

import msgspec
import numpy as np

from hedgerow.ledger.history.stretch import Names
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.schema.arrays import Ints
from hedgerow.schema.labels import Labels
from hedgerow.schema.settings import Settings

# A series and horizon. An outcome is for every horizon, and has None.
Key: TypeAlias = tuple[str, str | None]

KEY_SHIFT = 32
VACANT = "\0"  # No series has this name.
_TOKEN_MASK = 2**31 - 1


class _Whole(msgspec.Struct):
    experts: list[str]
    ids: list[int]
    joined: int
    tokens: dict[str, int]  # Those that are not the hash of the expert's name.
    series: list[str]
    keys: list[tuple[str, str]]
    horizons: list[str]
    context: list[str]


class _Changes(msgspec.Struct, omit_defaults=True):
    """Names that were added, or else all that there are."""

    experts: list[str] = []
    keys: list[Key] = []
    context: list[str] = []
    whole: _Whole | None = None


class Symbols:
    """An expert's column moves down when another is dropped, but its id never changes.

    A series or a key keeps its number until it is removed, and a later one may then take it.
    A task adds names through `admission`, which checks them and makes room for them.
    """

    columns: dict[str, int]
    series: list[str]
    series_numbers: dict[str, int]
    keys: list[tuple[str, str]]
    series_of_keys: list[int]
    _free_series: list[int]  # The lowest is last.
    _free_keys: list[int]

    def __init__(self, settings: Settings) -> None:
        self.labels = Labels(settings)
        self.context: dict[str, int] = {}  # Each name's place among them.
        self._parts: list[int] = []
        self._load(_Whole([], [], 0, {}, [], [("", "")], [], []))  # Key 0 is the whole task.
        self._unsaved: _Changes | None = _Changes()  # None if all must be saved again.
        self.add_experts(settings.experts)

    @property
    def names(self) -> Names:
        """They are not copied, so use them before any is removed."""
        labels, context = self.labels, list(self.context)
        return Names(labels.kind, labels.names, self.experts, context, self.series, self.keys)

    @property
    def key_count(self) -> int:
        return len(self.keys) - 1 - len(self._free_keys)

    def key_of(self, series: str, horizon: str) -> int:
        """0 if there is none."""
        return self.codes.get(horizon, {}).get(series, 0) >> KEY_SHIFT

    def in_order(self, experts: Iterable[str]) -> list[str]:
        """By their columns, after any who were dropped."""
        return sorted(experts, key=lambda name: self.columns.get(name, -1))

    def keys_in_use(self) -> tuple[Ints, Ints]:
        """Each key, in order, and its series."""
        keys = np.delete(np.arange(len(self.keys)), [0, *self._free_keys])
        return keys, np.array(self.series_of_keys, np.int64)[keys]

    def new_keys(self, keys: Iterable[Key]) -> list[Key]:
        codes = self.codes
        return [key for key in dict.fromkeys(keys) if key[0] not in codes.get(key[1], ())]

    def add_experts(self, names: Iterable[str]) -> None:
        new = [name for name in names if name not in self.columns]
        self.columns.update(
            zip(new, range(len(self.experts), len(self.experts) + len(new)), strict=True)
        )
        self.ids += range(self.joined, self.joined + len(new))
        self.experts += new
        self.tokens += self._tokens(new)
        self.joined += len(new)
        if self._unsaved:
            self._unsaved.experts += new

    def add_keys(self, keys: Iterable[Key]) -> tuple[list[int], list[int]]:
        """Returns the numbers of the series, and of the keys, that are new."""
        codes, new = self.codes, self.new_keys(keys)
        new_series, new_keys = [], []
        for series, horizon in new:
            if (number := self.series_numbers.get(series)) is None:
                number = self._free_series.pop() if self._free_series else len(self.series)
                self.series[number : number + 1], self.series_numbers[series] = [series], number
                new_series.append(number)
            if horizon is not None:
                if horizon not in codes:
                    codes[horizon], self.horizons[horizon] = {}, len(self.horizons)
                key = self._free_keys.pop() if self._free_keys else len(self.keys)
                self.keys[key : key + 1] = [(self.series[number], horizon)]
                self.series_of_keys[key : key + 1] = [number]
                codes[horizon][self.series[number]] = key << KEY_SHIFT | number
                new_keys.append(key)
        if self._unsaved:
            self._unsaved.keys += new
        return new_series, new_keys

    def add_context(self, names: Iterable[str]) -> None:
        new = [name for name in names if name not in self.context]
        for name in new:
            self.context[name] = len(self.context)
        if self._unsaved:
            self._unsaved.context += new

    def remove_experts(self, names: Collection[str]) -> None:
        staying = [column for column, name in enumerate(self.experts) if name not in names]
        self._set_experts([self.experts[at] for at in staying], [self.ids[at] for at in staying])
        self._unsaved = None

    def rename_expert(self, old: str, new: str) -> None:
        """It keeps its token, so that a repeat is still recognised."""
        self._kept_tokens[new] = self._tokens([old])[0]
        self._set_experts([new if name == old else name for name in self.experts], self.ids)
        self._unsaved = None

    def save_whole(self) -> None:
        """For when the settings no longer say which experts were first."""
        self._unsaved = None

    def remove_series(self, series: Sequence[int], keys: Sequence[int]) -> None:
        """`keys` must be all of theirs."""
        for key in keys:
            name, horizon = self.keys[key]
            del self.codes[horizon][name]
            self.keys[key], self.series_of_keys[key] = (VACANT, ""), 0
        for number in series:
            del self.series_numbers[self.series[number]]
            self.series[number] = VACANT
        self._free_series = sorted([*self._free_series, *series], reverse=True)
        self._free_keys = sorted([*self._free_keys, *keys], reverse=True)
        self._unsaved = None

    def keep_numbered(self) -> None:
        """For format 1, whose fingerprints knew the present experts by their columns."""
        self._kept_tokens = dict(self.columns)
        self.tokens, self._unsaved = self._tokens(self.experts), None

    def changes(self) -> dict[int, bytes | None]:
        """Parts to write, and as None those to delete."""
        unsaved, self._unsaved = self._unsaved, _Changes()
        if unsaved == self._unsaved:
            return {}
        number, stale = max(self._parts[-1:], default=0) + 1, [] if unsaved else self._parts
        self._parts = self._parts if unsaved else []
        self._parts.append(number)
        part = msgspec.msgpack.encode(unsaved) if unsaved else self.pack()
        return {**dict.fromkeys(stale), number: part}

    def pack(self) -> bytes:
        """Everything, as one part."""
        of_experts = self.experts, self.ids, self.joined, self._kept_tokens
        whole = _Whole(*of_experts, self.series, self.keys, list(self.horizons), list(self.context))
        return msgspec.msgpack.encode(_Changes(whole=whole))

    def restore(self, parts: dict[int, bytes]) -> None:
        self._parts = sorted(parts)
        for number in self._parts:
            added = msgspec.msgpack.decode(parts[number], type=_Changes)
            if added.whole:
                self._load(added.whole)
            self.add_experts(added.experts)
            self.add_keys(added.keys)
            self.add_context(added.context)
        self._unsaved = _Changes()

    def _load(self, whole: _Whole) -> None:
        self._kept_tokens = whole.tokens
        self.joined, self.series, self.keys = whole.joined, whole.series, whole.keys
        self._set_experts(whole.experts, whole.ids)
        self.context.update((name, place) for place, name in enumerate(whole.context))
        self.horizons = {name: number for number, name in enumerate(whole.horizons)}
        self.series_numbers = {name: at for at, name in enumerate(self.series) if name != VACANT}
        # By horizon and then series: the key's number, shifted, and the series' number.
        self.codes: dict[str | None, dict[str, int]] = {name: {} for name in self.horizons}
        self.codes[None] = self.series_numbers
        self.series_of_keys = [0] * len(self.keys)
        for key, (series, horizon) in enumerate(self.keys):
            if key and series != VACANT:
                number = self.series_of_keys[key] = self.series_numbers[series]
                self.codes[horizon][series] = key << KEY_SHIFT | number
        self._free_series = [at for at, name in enumerate(self.series) if name == VACANT][::-1]
        self._free_keys = [at for at, (name, _) in enumerate(self.keys) if name == VACANT][::-1]

    def _set_experts(self, names: list[str], ids: list[int]) -> None:
        self.experts, self.ids, self.tokens = names, ids, self._tokens(names)
        self.columns = {name: column for column, name in enumerate(names)}

    def _tokens(self, names: list[str]) -> list[int]:
        hashes = (name_hashes(names) & _TOKEN_MASK).tolist()
        return list(map(self._kept_tokens.get, names, hashes))
