"""Whether the forecasts beat a rival, allowing for losses that depend on the ones before.

The margin comes from leaving out one long period at a time (a block jackknife): periods are close
to independent even when rounds are not. What dependence is left between neighbours widens it.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from hedgerow.schema.summary import Gain

_LEAST_STEPS, _LEAST_PERIODS = 30, 5
_MOST_DEPENDENCE = 0.8
_NEGLIGIBLE = 0.001  # A smaller gain is no reason to prefer either, however sure it is.
_NORMAL = 1.959964  # Leaves 2.5% on either side.


def compare_losses(
    steps: int, ours: Sequence[float], theirs: Sequence[float], rounds: Sequence[float]
) -> Gain | None:
    """From each period's two losses and its count of rounds. None if the rival lost nothing."""
    periods = [(b - a, abs(b)) for a, b, some in zip(ours, theirs, rounds, strict=True) if some]
    saved, rival = sum(each for each, _ in periods), sum(each for _, each in periods)
    if not rival:
        return None
    gain, count = saved / rival, len(periods)
    if steps < _LEAST_STEPS or count < _LEAST_PERIODS or any(rival == each for _, each in periods):
        return Gain(gain, None, "too early")
    scatter = [(saved - part) / (rival - size) - gain for part, size in periods]
    squares = sum(each * each for each in scatter)
    # With few periods the estimate of their correlation is low by about one over their number.
    linked = sum(a * b for a, b in pairwise(scatter)) / (squares or 1.0) + 1 / count
    linked = min(max(linked, 0.0), _MOST_DEPENDENCE)
    variance = squares * (count - 1) / count * (1 + linked) / (1 - linked)
    margin = _student(count - 1) * math.sqrt(variance)
    if abs(gain) <= max(margin, _NEGLIGIBLE):
        return Gain(gain, margin, "no better")
    return Gain(gain, margin, "better" if gain > 0 else "worse")


def _student(freedom: int) -> float:
    """Student's t for 95%, by its series in the degrees of freedom. scipy is slow to import."""
    z = _NORMAL
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
