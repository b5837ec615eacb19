"""Prediction intervals, by tracking a quantile of the errors on each side of the forecast.

A side's width is a weighted sum of guesses at the round's error: the key's typical and recent
errors, and the typical one scaled by the experts' spread and by the forecast's level. The task
shares the weights. Each miss raises them and each hit lowers them, so that the two balance at the
coverage asked for (Angelopoulos, Candès and Tibshirani, 2023), and the guesses that were largest
move most. The round's bins then widen or narrow the whole.
"""

import math
from statistics import NormalDist

import numpy as np

from hedgerow.jit import Struct, across, inlined, kernel, larger, smaller
from hedgerow.rules.interface import NO_BIN, OUTLIERS, Round
from hedgerow.schema.arrays import LANES, Flags, Floats, Ints, Record, Records, float_fields

_TYPICAL, _RECENT, _BY_SPREAD, _BY_SIZE, _ABOVE, _BELOW, _SPREAD = range(7)
_FIRST_WEIGHTS = np.array([1.0, 1.0, 1.0, 1.5, 0.3, 0.3, 0.3, 0.0])
_WHOLE_TASK = 0
_SLOW = 0.003  # How much of a key's past each round replaces,
_FAST = 0.1  # and of its recent error.
_EARLY = 0.5  # Few errors say little, so this over their count is added.
_MOST_GROWTH = 10.0  # One error counts for at most this many typical ones.
_SLOWNESS = 50.0  # A miss grows a side by about one part in this many.
_PER_LAG = 1.5
_APART = 0.5  # How far the weights move apart, beside how far they move together.
_APART_AT_FIRST = 50.0
_IMAGINED_IN_BIN = 10.0  # Rounds of ordinary errors.
_BIN_RATE = 0.001
_LEAST, _MOST = 1e-3, 100.0  # Weights, so that a long run of hits or misses is soon made up.
_LOPSIDED = 0.05  # A side this much the narrower leaves its share of misses to the other.
_TINY = 1e-300

# For each key, and first for the whole task. Rounds that were forecast exactly are left out.
ERRORS = float_fields("count", "error", "recent", "spread", "size", "level", "deviation")
SIDES = float_fields(
    *("started", "rounds"),
    "ratio",  # Of errors to widths, on average.
    ("below", LANES),
    ("above", LANES),
)


class Intervals(Struct):
    """`Learners` owns the arrays."""

    coverage: float  # 0 for none.
    finds_outliers: bool
    errors: Records
    changed_errors: Flags
    sides: Record
    changed_sides: Flags
    bins: Records
    places: Ints  # The bins of the round in hand.
    guesses: Floats  # Scratch.


def first_sides(coverage: float) -> Records:
    """What normal errors would need."""
    sides = np.zeros(1, SIDES)
    width = NormalDist().inv_cdf((1 + coverage) / 2) * math.sqrt(math.pi / 2)
    sides["below"] = sides["above"] = width * _FIRST_WEIGHTS / _FIRST_WEIGHTS.sum()
    return sides


@inlined
def add_interval(intervals: Intervals, key: int, round: Round, binned: bool) -> None:
    """It keeps within the bounds that the extras hold. With no error yet there is none."""
    extras, forecast = round.extras, round.forecast[0]
    if not (intervals.coverage and intervals.sides.started):
        extras.lower = extras.upper = math.nan
        return
    _guess(intervals, key, forecast, _spread(intervals, round))
    below, above = _widths(intervals)
    widening = _widening(intervals) if binned else 1.0
    extras.lower = max(forecast - widening * below, extras.lower)
    extras.upper = min(forecast + widening * above, extras.upper)


@inlined
def learn(
    intervals: Intervals, key: int, round: Round, outcome: float, lag: int, binned: bool
) -> None:
    """`lag` outcomes came after the forecast; with many in flight, full steps would overshoot."""
    extras, forecast, sides = round.extras, round.forecast[0], intervals.sides
    error, spread = abs(outcome - forecast), _spread(intervals, round)
    sides.started, intervals.changed_sides[0] = 1.0, True
    if error <= 1e-12 * abs(outcome):  # A quiet spell says nothing of the next error's size.
        return
    sides.rounds += 1.0
    if extras.restarted:  # This forecast was still made in the old units.
        intervals.errors[key].count = 0.0
    elif intervals.errors[key].count and not math.isnan(extras.lower):
        _guess(intervals, key, forecast, spread)
        below, above = _widths(intervals)
        tail = 0.5 - 0.5 * intervals.coverage
        step = math.sqrt(0.05 / tail) / (_SLOWNESS + _PER_LAG * lag)
        # An end that rests on zero could not have been missed, whatever the width.
        if extras.lower != 0.0 or outcome < 0.0:
            _track(
                intervals,
                sides.below,
                below,
                step * ((outcome < extras.lower) - tail * (1.0 + (above < _LOPSIDED * below))),
            )
        _track(
            intervals,
            sides.above,
            above,
            step * ((outcome > extras.upper) - tail * (1.0 + (below < _LOPSIDED * above))),
        )
        if binned:
            _learn_widening(intervals, error / (below + above + _TINY))
    _add_error(intervals.errors[key], error, forecast, spread)
    _add_error(intervals.errors[_WHOLE_TASK], error, forecast, spread)
    intervals.changed_errors[key] = intervals.changed_errors[_WHOLE_TASK] = True


@inlined
def _spread(intervals: Intervals, round: Round) -> float:
    values, presence = round.predictions[0], round.presence
    centre, total, summed = round.forecast[0] - round.extras.correction, 0.0, 0.0
    for expert in across(values):
        prior, gap = presence[expert], abs(values[expert] - centre)
        if intervals.finds_outliers:
            prior *= 1.0 - round.expert_memo[OUTLIERS, expert]
        total += prior
        summed += prior * (gap if prior > 0.0 else 0.0)
    return summed / (total + _TINY)


@inlined
def _guess(intervals: Intervals, key: int, forecast: float, spread: float) -> None:
    own, guesses = intervals.errors[key], intervals.guesses
    if not own.count:  # A new series borrows the task's errors, in the units of its own spread.
        task = intervals.errors[_WHOLE_TASK]
        guess = (1.0 + _EARLY) * task.error * _ratio(spread, task.spread if spread else 0.0)
        for index in across(guesses):
            guesses[index] = guess
        return
    early = 1.0 + _EARLY / own.count
    error, height = early * own.error, forecast - own.level
    per_deviation = 2.0 * error / (own.deviation + own.error)
    guesses[_TYPICAL], guesses[_RECENT], guesses[_SPREAD] = (
        error,
        early * own.recent,
        spread,
    )
    guesses[_BY_SPREAD] = error * _ratio(spread, own.spread)
    guesses[_BY_SIZE] = error * _ratio(abs(forecast), own.size)
    guesses[_ABOVE] = per_deviation * larger(height, 0.0)
    guesses[_BELOW] = per_deviation * larger(-height, 0.0)


@inlined
def _ratio(value: float, typical: float) -> float:
    return smaller(value / typical, 1e6) if typical > 0.0 else 1.0


@inlined
def _widths(intervals: Intervals) -> tuple[float, float]:
    below = above = 0.0
    for index in across(intervals.guesses):
        below += intervals.sides.below[index] * intervals.guesses[index]
        above += intervals.sides.above[index] * intervals.guesses[index]
    return below, above


@inlined
def _track(intervals: Intervals, weights: Floats, width: float, step: float) -> None:
    """At first the weights move apart quickly, to find which guesses matter."""
    total, apart = (
        0.0,
        _APART + _APART_AT_FIRST / (1.0 + intervals.sides.rounds / 50.0),
    )
    for index in across(weights):
        total += weights[index]
    scale = total / (width + _TINY)
    for index in across(weights):
        above_average = smaller(scale * intervals.guesses[index], 1e3) - 1.0
        change = step * (1.0 + apart * above_average / (1.0 + 0.5 * abs(above_average)))
        change = smaller(larger(change, -0.5), 0.5)
        grown = weights[index] * (1.0 + change + 0.5 * change * change)
        weights[index] = smaller(larger(grown, _LEAST if weights[index] > 0.0 else 0.0), _MOST)


@inlined
def _widening(intervals: Intervals) -> float:
    product = 1.0
    for place in intervals.places:
        product *= 1.0 if place == NO_BIN else 1.0 + intervals.bins[place].widening
    return product


@kernel
def _learn_widening(intervals: Intervals, ratio: float) -> None:
    """A bin is widened until its errors are as large beside its widths as the others' are."""
    sides, used = intervals.sides, 0.0
    ratio = min(ratio, _MOST_GROWTH)
    sides.ratio += max(1.0 / sides.rounds, 0.002) * (ratio - sides.ratio) if sides.ratio else ratio
    excess = min(ratio / (sides.ratio * _widening(intervals)), _MOST_GROWTH) - 1.0
    for place in intervals.places:
        used += place != NO_BIN
    for place in intervals.places:
        if place != NO_BIN:
            bin = intervals.bins[place]
            bin.rounds += 1.0
            step = excess * max(1.0 / (bin.rounds + _IMAGINED_IN_BIN * used), _BIN_RATE)
            bin.widening = min(max(bin.widening + (1.0 + bin.widening) * step, -0.9), 9.0)


@inlined
def _add_error(own: Record, error: float, forecast: float, spread: float) -> None:
    if own.count:
        error = smaller(error, _MOST_GROWTH * larger(own.error, own.recent))
        spread = smaller(spread, _MOST_GROWTH**2 * (own.spread + own.recent))
    own.count += 1.0
    plain = 1.0 / own.count
    slow = larger(plain, _SLOW)
    own.recent += larger(plain, _FAST) * (error - own.recent)
    own.error += slow * (error - own.error)
    own.spread += slow * (spread - own.spread)
    own.size += slow * (abs(forecast) - own.size)
    own.level += slow * (forecast - own.level)
    own.deviation += slow * (abs(forecast - own.level) - own.deviation)
