"""Rows of numbers in kernels: looping over them, naming their parts, and whole-row operations."""

from collections.abc import Iterable, Sized
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numba.extending import overload

from hedgerow.jit.decorators import inlined
from hedgerow.schema.arrays import LANES, Floats, Record, size_of

_Names = TypeVar("_Names", bound=tuple[Any, ...])


@cache
def padded_width(experts: int) -> int:
    """Columns for this many experts, and at least one to spare.

    It depends on nothing else, so sums round the same way however the events were batched.
    """
    width = LANES
    while width <= experts:
        width += LANES * max(1, width // 64)
    return width


@inlined
def across(row: Sized) -> Iterable[int]:
    """The indexes of a padded row, for a loop whose turns may run side by side.

    No turn may read or write what another turn writes. Sums made with `+=` may be taken in any
    order, and all other arithmetic is as written.
    """
    if len(row) < LANES or len(row) & (LANES - 1):
        raise IndexError("across needs a row whose length comes from padded_width")
    # The same length, in a form from which LLVM can tell that no remainder loop is needed.
    return range(max(len(row) & -LANES, LANES))


@inlined
def unsigned(index: int) -> Any:
    """An index for which numba need not allow for counting from the end."""
    return np.uint64(index)


def named_fields(fields: np.dtype[Any], row: Any) -> Record:
    """The start of a row as one record, through which it can be read and written by name."""
    return row[: size_of(fields)].view(fields)[0]


def named_rows(names: type[_Names], array: Any) -> _Names:
    """The first rows of an array, as a NamedTuple of this class."""
    return names(*array[: len(names._fields)])  # type: ignore[attr-defined]


@overload(named_fields, strict=False)  # type: ignore[untyped-decorator]
def _named_fields(fields: Any, row: Any) -> Any:
    size = fields.dtype.size // 8
    return lambda fields, row: row[:size].view(fields)[0]


@overload(named_rows, strict=False)  # type: ignore[untyped-decorator]
def _named_rows(names: Any, array: Any) -> Any:
    """A tuple's length must be spelt out for numba."""
    rows = ", ".join(f"array[{index}]" for index in range(len(names.instance_class._fields)))
    return eval(f"lambda names, array: names({rows})")


@inlined
def sum_of(values: Floats) -> float:
    total = 0.0
    for expert in across(values):
        total += values[expert]
    return total


@inlined
def add_into(source: Floats, target: Floats) -> None:
    for expert in across(source):
        target[expert] += source[expert]


@inlined
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def fill(target: Floats, value: float) -> None:
    for index in range(len(target)):
        target[index] = value
