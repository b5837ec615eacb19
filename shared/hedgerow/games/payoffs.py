"""Payoff matrices, dense or sparse: validation, and the helpers that the solvers share."""

import math
import sys
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Floats

Matrix: TypeAlias = Any  # A float64 array, or a scipy CSR array.

LARGEST_PAYOFF = 1e300  # Differences of payoffs must stay finite.
MOST_ACTIONS = 10_000_000
MOST_CELLS = 400_000_000  # Of a matrix that has to be held dense.
_SAMPLE = 1009
_FEW_CELLS = 4_000  # A matrix this small is quicker dense.


def is_sparse(matrix: object) -> bool:
    """Avoids importing scipy, which takes longer than most games do."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(matrix))


def as_matrix(given: Any, what: str = "the matrix") -> Matrix:
    """Finite float64 payoffs, which may share the caller's memory."""
    matrix = given if is_sparse(given) else _as_array(given, what)
    if 0 in matrix.shape:
        raise InputError(f"{what} is empty: each player needs at least one action")
    if matrix.ndim != 2:
        raise InputError(f"{what} must have rows and columns, not the shape {matrix.shape}")
    if max(matrix.shape) > MOST_ACTIONS:
        raise InputError(f"{what} has more than {MOST_ACTIONS:,} actions for one player")
    if matrix.dtype.kind in "cmMV":
        raise InputError(f"{what} must hold real numbers, not {matrix.dtype}")
    if is_sparse(matrix) and math.prod(matrix.shape) <= _FEW_CELLS:
        matrix = matrix.toarray()
    if is_sparse(matrix):
        from scipy.sparse import csr_array

        matrix = csr_array(matrix, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
    else:
        try:
            matrix = np.ascontiguousarray(matrix, np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{what} must hold numbers: {error}") from None
    _check_finite(matrix, what)
    return matrix


def dense(matrix: Matrix) -> Floats:
    if is_sparse(matrix):
        if math.prod(matrix.shape) > MOST_CELLS:
            raise InputError(f"this needs a dense matrix, of at most {MOST_CELLS:,} cells")
        matrix = matrix.toarray()
    return np.asarray(matrix)


def stored(matrix: Matrix) -> Floats:
    """The stored entries, as a flat view: all of a dense matrix, or a sparse one's data."""
    return np.asarray(matrix.data if is_sparse(matrix) else matrix.reshape(-1))


def is_constant_sum(first: Floats, second: Floats) -> bool:
    """Whether every cell's two payoffs have the same sum, but for that cell's own rounding."""
    sums, sizes = first + second, np.abs(first) + np.abs(second)
    surest = sums.flat[sizes.argmin()]
    return bool((np.abs(sums - surest) <= 4 * np.finfo(float).eps * sizes).all())


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a number above 0, not {value!r}")


def check_count(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) > 0):
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")


def _as_array(given: Any, what: str) -> Any:
    if np.ma.is_masked(given):
        return given.astype(np.float64).filled(np.nan)
    try:
        return np.asarray(given)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in given]
    for place, length in enumerate(lengths):
        if length != lengths[0]:
            raise InputError(
                f"{what} is ragged: row 0 has length {lengths[0]}, but row {place} has {length}"
            )
    raise InputError(f"{what} must have one number in each cell")


def _check_finite(matrix: Matrix, what: str) -> None:
    values = stored(matrix)
    if values.min(initial=0) >= -LARGEST_PAYOFF and values.max(initial=0) <= LARGEST_PAYOFF:
        return
    place = int(np.argmin(np.abs(values) <= LARGEST_PAYOFF))
    if is_sparse(matrix):
        row, column = (int(axis[place]) for axis in matrix.tocoo().coords)
    else:
        row, column = divmod(place, matrix.shape[1])
    raise InputError(
        f"{what} has {values[place]} at [{row}, {column}];"
        f" payoffs must be finite, and within ±{LARGEST_PAYOFF:g}"
    )


def pure(action: int, count: int) -> Floats:
    strategy = np.zeros(count)
    strategy[action] = 1
    return strategy


def as_strategy(weights: Floats) -> Floats:
    """The weights as probabilities, dropping any that rounding left below zero."""
    kept = np.where(weights > 0, weights, 0.0)
    total = float(kept.sum())
    return kept / total if 0 < total < math.inf else np.full(len(kept), 1 / len(kept))


def sample_of(entries: Floats) -> Floats:
    """A fixed sample, with a stride that does not line up with the rows."""
    if len(entries) <= _SAMPLE:
        return entries
    return entries[np.arange(_SAMPLE) * 2654435761 % len(entries)]


def quantile_of(entries: Floats, share: float = 0.5) -> float:
    sample = np.sort(sample_of(entries))
    return float(sample[int(len(sample) * share)])


def balancing_rates(squares: Matrix) -> tuple[Floats, Floats]:
    """Equilibration: each row's and column's squared scale, from the squared payoffs."""
    rows = _inverse(squares @ np.ones(squares.shape[1], squares.dtype))
    columns = _inverse(rows.astype(squares.dtype) @ squares)
    return _inverse(squares @ columns.astype(squares.dtype)), columns


def _inverse(sums: Floats) -> Floats:
    floor = max(quantile_of(sums) * 1e-12, 1e-30)
    filled = np.where(sums > 0, sums, sums.max()).astype(np.float64).clip(floor)
    return np.asarray(filled.min() / filled)
