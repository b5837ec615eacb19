"""Prediction intervals by online conformal calibration.

An interval's radius is its series' recent absolute error, times a multiplier that the task
shares. That grows with each miss and shrinks with each hit, so that the two balance at the coverage
asked for (quantile tracking: Angelopoulos, Candès and Tibshirani, 2023).
"""

import math
from statistics import NormalDist

from hedgerow.jit import inlined
from hedgerow.schema.arrays import Record

_MEMORY = 30  # Rounds, of a series' errors.
_MOST_GROWTH = 10.0  # One error counts for at most this many typical ones.
_SLOWNESS = 20.0  # A miss grows the multiplier by about one part in this many.
_LEAST, _MOST = 0.01, 100.0  # Multipliers, so that a long run of hits or misses is soon made up.


def first_multiplier(coverage: float) -> float:
    """What normal errors would need."""
    return NormalDist().inv_cdf((1 + coverage) / 2) * math.sqrt(math.pi / 2)


@inlined
def radius_of(multiplier: float, key: Record, whole_task: Record) -> float:
    """A new series borrows the task's errors. With none at all there is no interval."""
    error, count = (key.error, key.errors) if key.errors else (whole_task.error, 1)
    radius = multiplier * error * (1.0 + 1.0 / count)  # Few errors say little.
    return radius if whole_task.errors else math.nan


@inlined
def add_error(key: Record, error: float) -> None:
    key.errors = min(key.errors + 1, _MEMORY)
    capped = min(error, _MOST_GROWTH * key.error) if key.error else error
    key.error += (capped - key.error) * (1.0 / key.errors)


@inlined
def next_multiplier(multiplier: float, coverage: float, missed: bool, lag: int) -> float:
    """`lag` outcomes came after the forecast; with many in flight, full steps would overshoot."""
    step = (coverage if missed else coverage - 1.0) * (1.0 / (_SLOWNESS + lag))
    return min(max(multiplier * (1.0 + step + 0.5 * step * step), _LEAST), _MOST)
