"""Names for the array types in use."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hedgerow.errors import InputError
from hedgerow.schema import limits

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Columns: TypeAlias = NDArray[np.uint32]  # Unsigned, so that kernels skip negative indexing.
Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]

# Structured arrays and their items. Kernels read the fields as attributes, which mypy cannot see.
Records: TypeAlias = Any
Record: TypeAlias = Any

LANES = 8  # The floats in one vector instruction. Rows of experts are padded to a multiple.
_CACHE_LINE = 64


def new_record(dtype: np.dtype[Any]) -> Record:
    """Named numbers that kernels can change in place."""
    return np.zeros(1, dtype)[0]


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that begin on a cache line, so that no vector instruction straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def as_floats(values: ArrayLike, what: str, *dimensions: int) -> Floats:
    """Convert a caller's numbers, with None as NaN."""
    try:
        array = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}") from None
    if array.ndim not in dimensions:
        raise InputError(
            f"{what} must be a {dimensions[0]}-D array, not one of shape {array.shape}"
        )
    return array


def check_outcomes(outcomes: Floats) -> None:
    """Refuse infinite and huge outcomes. NaN stands for one that is not known."""
    if len(huge := np.flatnonzero((outcomes > limits.MAGNITUDE) | (outcomes < -limits.MAGNITUDE))):
        raise InputError(f"outcome {huge[0]} is not a finite number within ±{limits.MAGNITUDE:g}")


def float_fields(*names: str | tuple[str, int]) -> np.dtype[Any]:
    """A record of floats, which names the numbers in a row. A (name, size) is a run of them."""
    return np.dtype([(n, "<f8") if isinstance(n, str) else (n[0], "<f8", (n[1],)) for n in names])


def as_records(array: Floats, fields: np.dtype[Any]) -> Records:
    """A view in which the last axis is one record."""
    return array.view(fields)[..., 0]


def size_of(fields: np.dtype[Any]) -> int:
    """The count of 64-bit numbers in a record."""
    return fields.itemsize // 8


def as_slice(rows: Ints) -> slice | Ints:
    """Consecutive rows as a slice, which selects them without a copy."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows
