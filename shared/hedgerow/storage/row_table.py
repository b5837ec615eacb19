"""Tables that remember which rows changed, so that saving one follows the batch, not the table."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.schema.arrays import Flags, Ints, aligned_zeros
from hedgerow.storage.packed_array import PackedArray

# Old copies of rows are swept up once they outnumber the rows by this much.
_STALE_RATIO = 3
_FEW = 64  # Numbers, which Python counts sooner than numpy has begun.
_SEGMENT_BYTES = 2**26  # A larger one is split, since Redis limits the size of a value.


class _Segment(msgspec.Struct, omit_defaults=True):
    rows: PackedArray
    columns: dict[str, PackedArray]
    # The columns' ids, as the first and last of each run. In format 1 they never moved.
    experts: list[tuple[int, int]] | None = None


def enlarged(array: NDArray[Any], shape: tuple[int, ...], fill: float = 0) -> NDArray[Any]:
    """The array padded to at least this shape, or itself if it is large enough."""
    shape = tuple(map(max, shape, array.shape))
    if shape == array.shape:
        return array
    larger = aligned_zeros(shape, array.dtype)
    if fill:
        larger.fill(fill)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def _rearranged(array: NDArray[Any], columns: list[int], width: int, axes: int) -> NDArray[Any]:
    """These columns of the last axes, then copies of the last one, which is always spare."""
    if not array.shape[-1]:
        return array
    index = np.full(width, array.shape[-1] - 1)
    index[: len(columns)] = columns
    for axis in range(array.ndim - axes, array.ndim):
        target = aligned_zeros((*array.shape[:axis], width, *array.shape[axis + 1 :]), array.dtype)
        array = array.take(index, axis, target, "wrap")  # With "raise" it would take a copy.
    return array


@lru_cache(maxsize=8)  # All of a task's tables ask in turn.
def _runs_in(packed: bytes) -> list[tuple[int, int]]:
    ids = np.frombuffer(packed, np.int64)
    firsts, lasts = ids[np.diff(ids, prepend=-2) > 1], ids[np.diff(ids, append=2**62) > 1]
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def _counted(numbers: Ints) -> Iterable[tuple[int, int]]:
    if len(numbers) < _FEW:
        return Counter(numbers.tolist()).items()
    return zip(*(each.tolist() for each in np.unique(numbers, return_counts=True)), strict=True)


class RowTable:
    """Arrays that share their first axis. Kernels set `changed` for each row that they write.

    A save writes the changed rows as one numbered segment. A segment is deleted when every row
    in it has a newer copy. `vacant` tells from the first column which rows are out of use;
    the other columns of those are not saved.

    The columns in `by_expert` have an item for each expert along that many last axes. A segment
    names them by id, so it need not be written again when experts come and go.
    """

    def __init__(
        self,
        columns: dict[str, NDArray[Any]],
        by_expert: Mapping[str, int] | None = None,
        fills: Mapping[str, float] | None = None,
        vacant: Callable[[Any], Flags] | None = None,
    ) -> None:
        self.columns = columns
        self._by_expert, self._fills = by_expert or {}, fills or {}
        self._experts = np.zeros(0, np.int64)
        self._runs: list[tuple[int, int]] | None = [] if by_expert else None
        self.changed = np.zeros(len(next(iter(columns.values()))), np.bool_)
        self._home = np.zeros(len(self), np.int64)  # The segment with the row's newest copy.
        self._vacant = vacant
        self._sizes: dict[int, int] = {}
        self._live: dict[int, int] = {}
        self._stored = self._newest = self._sweep = 0

    def __len__(self) -> int:
        return len(self.changed)

    def reserve(self, rows: int) -> None:
        """Make room for this many rows."""
        if rows <= len(self):
            return
        rows = max(rows, 2 * len(self))
        self.changed = enlarged(self.changed, (rows,))
        self._home = enlarged(self._home, (rows,))
        for name in self.columns:
            self._enlarge(name, (rows, *self.columns[name].shape[1:]))

    def widen(self, width: int, name: str) -> None:
        """Lengthen the axis of a column that follows the rows."""
        rows, _, *others = self.columns[name].shape
        self._enlarge(name, (rows, width, *others))

    def set_experts(self, ids: Ints, width: int) -> None:
        """Give columns to exactly these ids, which rise. A new one starts as the spare column."""
        before, self._experts = self._experts, ids
        if not self._by_expert or ids is before:
            return
        self._runs = _runs_in(ids.tobytes())
        for name, axes in self._by_expert.items():
            self.columns[name] = self._for_experts(self.columns[name], before, width, axes)

    def clear(self, rows: Ints) -> None:
        for column in self.columns.values():
            column[rows] = 0
        self.changed[rows] = True

    def changes(self) -> dict[int, bytes | None]:
        """Segments to write, and as None those to delete. The rows then count as saved."""
        rows = self.changed.nonzero()[0]
        if not len(rows):
            return {}
        self.changed[rows] = False
        if self._stored > _STALE_RATIO * len(self):
            swept = (self._sweep + np.arange(len(rows))) % len(self)
            self._sweep = (self._sweep + len(rows)) % len(self)
            rows = np.union1d(rows, swept[self._home[swept] > 0])
        if self._vacant is None:
            return self._save(rows, self.columns)
        vacant = self._vacant(next(iter(self.columns.values())).take(rows, 0))
        in_use = self._save(rows[~vacant], self.columns)
        return in_use | self._save(rows[vacant], list(self.columns)[:1])

    def pack(self, rows: Ints, names: Iterable[str] | None = None) -> bytes:
        """These rows as a segment, with these columns or all."""
        columns = {
            name: PackedArray.of(self.columns[name].take(rows, 0)) for name in names or self.columns
        }
        return msgspec.msgpack.encode(_Segment(PackedArray.of(rows), columns, self._runs))

    def unpack(self, packed: bytes) -> tuple[Ints, dict[str, NDArray[Any]], Ints | None]:
        """A segment's rows, columns and experts, as `put` takes them."""
        segment = msgspec.msgpack.decode(packed, type=_Segment)
        ids = [id for first, last in segment.experts or () for id in range(first, last + 1)]
        return (
            segment.rows.array(np.dtype(np.int64)),
            {name: one.array(self.columns[name].dtype) for name, one in segment.columns.items()},
            None if segment.experts is None else np.array(ids, np.int64),
        )

    def restore(self, segments: Mapping[int, bytes]) -> None:
        """Load what `changes` gave."""
        for number in sorted(segments):
            rows, columns, experts = self.unpack(segments[number])
            self.put(rows, columns, experts)
            self._rehome(rows, number)

    def put(
        self, rows: Ints, columns: Mapping[str, NDArray[Any]], experts: Ints | None = None
    ) -> None:
        """Write rows that were made for these experts, or else for the table's first ones."""
        if not len(rows):
            return
        self.reserve(int(rows.max()) + 1)
        for name, values in columns.items():
            if axes := self._by_expert.get(name):
                theirs = self._experts[: values.shape[-1]] if experts is None else experts
                values = self._for_experts(values, theirs, self.columns[name].shape[-1], axes)
            self._enlarge(name, (len(self), *values.shape[1:]))
            column = self.columns[name]
            column[rows] = enlarged(
                values, (len(rows), *column.shape[1:]), self._fills.get(name, 0)
            )

    def take(self, rows: Ints) -> dict[str, NDArray[Any]]:
        return {name: column.take(rows, 0) for name, column in self.columns.items()}

    def saved_rows(self) -> Ints:
        return np.flatnonzero(self._home)

    def _save(self, rows: Ints, names: Iterable[str]) -> dict[int, bytes | None]:
        if not len(rows):
            return {}
        number, segment = self._newest + 1, self.pack(rows, names)
        if len(segment) <= _SEGMENT_BYTES or len(rows) == 1:
            return {**dict.fromkeys(self._rehome(rows, number)), number: segment}
        pieces = np.array_split(rows, 2 + len(segment) // _SEGMENT_BYTES)
        del segment
        return {key: part for some in pieces for key, part in self._save(some, names).items()}

    def _for_experts(self, array: NDArray[Any], ids: Ints, width: int, axes: int) -> NDArray[Any]:
        """An array with columns for these ids, as one for the table's."""
        ours = self._experts
        if array.shape[-1] == width and ours.tobytes().startswith(ids.tobytes()):
            return array
        places = {expert: place for place, expert in enumerate(ids.tolist())}
        columns = [places.get(expert, -1) for expert in ours.tolist()]
        return _rearranged(array, columns, width, axes)

    def _enlarge(self, name: str, shape: tuple[int, ...]) -> None:
        self.columns[name] = enlarged(self.columns[name], shape, self._fills.get(name, 0))

    def _rehome(self, rows: Ints, number: int) -> list[int]:
        """Record that these rows are now in a new segment. Returns the segments left empty."""
        emptied = []
        for old, moved in _counted(self._home[rows]):
            if old:
                self._live[old] -= moved
                if not self._live[old]:
                    del self._live[old]
                    self._stored -= self._sizes.pop(old)
                    emptied.append(old)
        self._home[rows] = self._newest = number
        self._sizes[number] = self._live[number] = len(rows)
        self._stored += len(rows)
        return emptied
