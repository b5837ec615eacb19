"""Groups and sorts rows by small whole numbers, which is many times quicker than by text."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.schema.arrays import Floats, Ints

_SPARSEST = 4  # Possible codes for each row, beyond which sorting beats a table of them all.


class Codes(NamedTuple):
    """A number below `size` for each row. Equal rows have equal numbers."""

    numbers: Ints
    size: int


def ranks_of(values: NDArray[Any]) -> Codes:
    """Each value's place among the distinct ones, with NaN last."""
    if values.dtype.kind in "iu" and len(values):
        least = values.min()
        if (size := int(values.max()) - int(least) + 1) <= _SPARSEST * len(values):
            return _dense(np.subtract(values, least, dtype=np.int64), size)
    if 4 * np.count_nonzero(values[1:] != values[:-1]) >= len(values):
        return Codes(np.searchsorted(distinct := np.unique(values), values), len(distinct))
    starts = run_starts(values)
    distinct, places = np.unique(values[starts], return_inverse=True)
    return Codes(places.repeat(np.diff(starts, append=len(values))), len(distinct))


def combined(parts: Iterable[Codes]) -> Codes:
    """Codes for whole rows, with none unused. They sort as the parts do, the first part first."""
    numbers, size = next(rest := iter(parts))
    for part in rest:
        if size * part.size > _SPARSEST * len(numbers):
            numbers, size = _dense(numbers, size)
            if size == len(numbers):  # The rows all differ already.
                return Codes(numbers, size)
        numbers, size = numbers * part.size, size * part.size
        numbers += part.numbers
    return _dense(numbers, size)


def first_rows(codes: Codes) -> Ints:
    """For each code, its first row, or the count of rows if it is unused."""
    firsts = np.full(codes.size, len(codes.numbers))
    np.minimum.at(firsts, codes.numbers, np.arange(len(codes.numbers)))
    return firsts


def by_appearance(codes: Codes) -> tuple[Ints, Ints]:
    """Each row's group, numbered by first appearance, and each group's first row."""
    opens = np.zeros(len(codes.numbers) + 1, np.bool_)
    opens[first_rows(codes)] = True
    firsts, renumbered = np.flatnonzero(opens[:-1]), np.empty(codes.size, np.int64)
    renumbered[codes.numbers[firsts]] = np.arange(len(firsts))
    return renumbered[codes.numbers], firsts


def sorted_rows(codes: Codes) -> Ints:
    """Equal rows keep their order. numpy sorts numbers of up to 16 bits in linear time."""
    return np.argsort(codes.numbers.astype(np.min_scalar_type(codes.size)), kind="stable")


def greatest(codes: Codes, values: Floats) -> Floats:
    """For each code, the greatest of its rows' values, or NaN. The last rows may have none."""
    found = np.full(codes.size, np.nan)
    np.fmax.at(found, codes.numbers[: len(values)], values)
    return found


def run_starts(values: NDArray[Any]) -> Ints:
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def _dense(numbers: Ints, size: int) -> Codes:
    if size <= _SPARSEST * len(numbers):
        used = np.zeros(size, np.bool_)
        used[numbers] = True
        count = int(np.count_nonzero(used))
        return Codes(numbers if count == size else (np.cumsum(used) - 1)[numbers], count)
    order = slice(None) if (numbers[1:] >= numbers[:-1]).all() else np.argsort(numbers)
    rising, dense = numbers[order], np.empty(len(numbers), np.int64)
    dense[order] = np.cumsum(np.append(False, rising[1:] != rising[:-1]))[: len(numbers)]
    return Codes(dense, int(dense.max(initial=-1)) + 1)
