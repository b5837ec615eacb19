"""Whether the forecasts beat a rival, allowing for losses that depend on the ones before.

The margin comes from leaving out one long period at a time (a block jackknife): periods are close
to independent even when rounds are not. What dependence is left between neighbours widens it.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import add

from hedgerow.schema.summary import Gain

_LEAST_STEPS, _LEAST_PERIODS = 30, 5
_MOST_DEPENDENCE = 0.8
_NEGLIGIBLE = 0.001  # A smaller gain is no reason to prefer either, however sure it is.
_LUCK = 10.0  # Chance is not taken to change the ratio of two losses by more than this factor.
_NORMAL = 1.959964  # Leaves 2.5% on either side.


def compare_losses(
    steps: int, ours: Sequence[float], theirs: Sequence[float], rounds: Sequence[float]
) -> Gain | None:
    """From each period's two losses and its count of rounds. None if the rival lost nothing."""
    periods = [(b - a, abs(b)) for a, b, some in zip(ours, theirs, rounds, strict=True) if some]
    return judge(steps, periods, signed=min(*ours, *theirs) < 0)


def judge(steps: int, periods: Sequence[tuple[float, float]], *, signed: bool) -> Gain | None:
    """From each period's loss avoided, and the size of the rival's. `signed` losses go below 0."""
    saved, rival = [each for each, _ in periods], [each for _, each in periods]
    if sum(rival) <= 0:
        return None
    gain = sum(saved) / sum(rival)
    if steps < _LEAST_STEPS or len(periods) < _LEAST_PERIODS:
        return Gain(gain, None, "too early")
    margin = _margin(gain, _without_each(saved), _without_each(rival))
    if not signed:
        # Leaving out a period that holds nearly all of one side's loss would hide any difference.
        ratio = max(1 - gain, 0.0)
        margin = min(margin, ratio * (_LUCK - 1 if ratio < 1 else 1 - 1 / _LUCK))
    if not math.isfinite(margin):
        return Gain(gain, None, "too early")
    if abs(gain) <= max(margin, _NEGLIGIBLE):
        return Gain(gain, margin, "no better")
    return Gain(gain, margin, "better" if gain > 0 else "worse")


def mean_margin(amounts: list[float], weights: list[float]) -> float | None:
    """Of a weighted mean, from each period's two sums. None if too few have any weight."""
    if sum(weight > 0 for weight in weights) < _LEAST_PERIODS:
        return None
    margin = _margin(sum(amounts) / sum(weights), _without_each(amounts), _without_each(weights))
    return margin if math.isfinite(margin) else None


def _without_each(amounts: list[float]) -> list[float]:
    """Taking a huge one from the total would lose the rest to rounding."""
    before, after = accumulate(amounts[:-1], initial=0.0), accumulate(amounts[:0:-1], initial=0.0)
    return list(map(add, before, reversed(list(after))))


def _margin(gain: float, saved: list[float], rival: list[float]) -> float:
    """From the sums with each period left out in turn."""
    if min(rival) <= 0:
        return math.inf
    scatter, count = [a / b - gain for a, b in zip(saved, rival, strict=True)], len(rival)
    squares = sum(each * each for each in scatter)
    if math.isinf(squares):
        return math.inf
    # With few periods the estimate of their correlation is low by about one over their number.
    linked = sum(a * b for a, b in pairwise(scatter)) / (squares or 1.0) + 1 / count
    linked = min(max(linked, 0.0), _MOST_DEPENDENCE)
    variance = squares * (count - 1) / count * (1 + linked) / (1 - linked)
    return _student(count - 1) * math.sqrt(variance)


def _student(freedom: int) -> float:
    """Student's t for 95%, by its series in the degrees of freedom. scipy is slow to import."""
    z = _NORMAL
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
