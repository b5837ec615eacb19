"""Prediction intervals by online conformal calibration.

An interval's radius is its series' recent absolute error, times a stretch that the task shares.
The stretch grows with each miss and shrinks with each hit, so that the two balance at the coverage
asked for (quantile tracking: Angelopoulos, Candès and Tibshirani, 2023).
"""

import math
from statistics import NormalDist

from hedgerow.jit.decorators import inlined
from hedgerow.schema.arrays import Record

_MEMORY = 30  # Rounds, of a series' errors.
_MOST_GROWTH = 10.0  # One error counts for at most this many typical ones.
_SLOWNESS = 20.0  # A miss grows the stretch by about one part in this many.
_LEAST_STRETCH, _MOST_STRETCH = 0.01, 100.0  # So that a long run of either is soon made up.


def first_stretch(coverage: float) -> float:
    """What normal errors would need."""
    return NormalDist().inv_cdf((1 + coverage) / 2) * math.sqrt(math.pi / 2)


@inlined
def radius_of(stretch: float, lane: Record, pooled: Record) -> float:
    """A new series borrows the task's errors. With none at all there is no interval."""
    error, count = (lane.error, lane.errors) if lane.errors else (pooled.error, 1)
    radius: float = stretch * error * (1.0 + 1.0 / count)  # Few errors say little.
    return radius if pooled.errors else math.nan


@inlined
def note_error(lane: Record, error: float) -> None:
    lane.errors = min(lane.errors + 1, _MEMORY)
    capped = min(error, _MOST_GROWTH * lane.error) if lane.error else error
    lane.error += (capped - lane.error) * (1.0 / lane.errors)


@inlined
def restretched(stretch: float, coverage: float, missed: bool, lag: int) -> float:
    """`lag` outcomes came after the forecast; with many in flight, full steps would overshoot."""
    step = (coverage if missed else coverage - 1.0) * (1.0 / (_SLOWNESS + lag))
    return min(max(stretch * (1.0 + step + 0.5 * step * step), _LEAST_STRETCH), _MOST_STRETCH)
