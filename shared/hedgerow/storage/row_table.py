"""Tables that remember which rows changed, so that saving one follows the batch, not the table."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.schema.arrays import Flags, Ints, aligned_zeros

# Old copies of rows are swept up once they outnumber the rows by this much.
_STALE_RATIO = 3
_SEGMENT_BYTES = 2**26  # A larger one is split, since Redis limits the size of a value.


class Copies(NamedTuple):
    """Pads an array's last axes with copies of their last items, and the others with zeros."""

    axes: int


Fill: TypeAlias = float | Copies


class PackedArray(msgspec.Struct, array_like=True):
    """An array as it is stored."""

    shape: tuple[int, ...]
    data: memoryview

    @staticmethod
    def of(array: NDArray[Any]) -> "PackedArray":
        return PackedArray(array.shape, array.reshape(-1).view(np.uint8).data)

    def array(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.frombuffer(self.data, dtype).reshape(self.shape)


class _Segment(msgspec.Struct):
    rows: PackedArray
    columns: dict[str, PackedArray]


def enlarged(array: NDArray[Any], shape: tuple[int, ...], fill: Fill = 0) -> NDArray[Any]:
    """The array padded to at least this shape, or itself if it is large enough."""
    shape = tuple(map(max, shape, array.shape))
    if shape == array.shape:
        return array
    if isinstance(fill, Copies):
        padding = [(0, new - old) for new, old in zip(shape, array.shape, strict=True)]
        padding[: -fill.axes] = [(0, 0)] * (array.ndim - fill.axes)
        array, fill = np.pad(array, padding, "edge") if array.size else array, 0
    larger = aligned_zeros(shape, array.dtype)
    if fill:
        larger.fill(fill)
    larger[tuple(map(slice, array.shape))] = array
    return larger


class RowTable:
    """Arrays that share their first axis. Kernels set `changed` for each row that they write.

    A save writes the changed rows as one numbered segment. A segment is deleted when every row
    in it has a newer copy. `vacant` tells from the first column which rows are out of use;
    the other columns of those are not saved.
    """

    def __init__(
        self,
        columns: dict[str, NDArray[Any]],
        fills: Mapping[str, Fill] | None = None,
        vacant: Callable[[Any], Flags] | None = None,
    ) -> None:
        self.columns = columns
        self._fills = fills or {}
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
        for name, column in self.columns.items():
            self._enlarge(name, (rows, *column.shape[1:]))

    def widen(self, width: int, *names: str, axes: int = 1) -> None:
        """Lengthen the last axes of these columns."""
        for name in names:
            self._enlarge(name, (*self.columns[name].shape[:-axes], *[width] * axes))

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
        vacant = self._vacant(next(iter(self.columns.values()))[rows])
        in_use = self._save(rows[~vacant], self.columns)
        return in_use | self._save(rows[vacant], list(self.columns)[:1])

    def pack(self, rows: Ints, names: Iterable[str] | None = None) -> bytes:
        """These rows as a segment, with these columns or all."""
        columns = {name: PackedArray.of(self.columns[name][rows]) for name in names or self.columns}
        return msgspec.msgpack.encode(_Segment(PackedArray.of(rows), columns))

    def restore(self, segments: Mapping[int, bytes]) -> None:
        """Load what `changes` gave."""
        for number in sorted(segments):
            segment = msgspec.msgpack.decode(segments[number], type=_Segment)
            rows = segment.rows.array(np.dtype(np.int64))
            columns = segment.columns.items()
            self.put(rows, {name: one.array(self.columns[name].dtype) for name, one in columns})
            self._rehome(rows, number)

    def put(self, rows: Ints, columns: Mapping[str, NDArray[Any]]) -> None:
        """Write these rows, which may be narrower or wider than the table."""
        self.reserve(int(rows.max()) + 1)
        for name, values in columns.items():
            self._enlarge(name, (len(self), *values.shape[1:]))
            column = self.columns[name]
            column[rows] = enlarged(
                values, (len(rows), *column.shape[1:]), self._fills.get(name, 0)
            )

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

    def _enlarge(self, name: str, shape: tuple[int, ...]) -> None:
        self.columns[name] = enlarged(self.columns[name], shape, self._fills.get(name, 0))

    def _rehome(self, rows: Ints, number: int) -> list[int]:
        """Record that these rows are now in a new segment. Returns the segments left empty."""
        emptied = []
        for old, moved in Counter(self._home[rows].tolist()).items():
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
