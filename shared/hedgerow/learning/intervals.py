"""Prediction intervals, by tracking a quantile of the errors on each side of the forecast.

A side's width is a multiplier times a weighted mean of guesses at the round's error: the key's
typical and recent errors, and the typical one scaled by the experts' spread and by the forecast's
level. The task shares both. The multiplier grows with each miss and shrinks with each hit, so that
the two balance at the coverage asked for (Angelopoulos, Candès and Tibshirani, 2023). A guess gains
weight if it is large in misses and small in hits. The round's bins then widen or narrow the whole.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow.jit import Struct, across, any_order, inlined, kernel, larger, smaller
from hedgerow.rules.blending import weighted_mean
from hedgerow.rules.interface import NO_BIN, OUTLIERS, Round
from hedgerow.schema.arrays import Flags, Floats, Ints, Record, Records, float_fields


class _Guesses(NamedTuple):
    typical: float
    recent: float
    by_spread: float
    by_size: float
    by_height: float  # Above the key's usual level,
    by_depth: float  # and below it.
    spread: float


_FIRST_WEIGHTS = _Guesses(1.0, 1.0, 1.0, 1.5, 0.3, 0.3, 0.3)
_GUESSES = len(_FIRST_WEIGHTS)
_WHOLE_TASK = 0

_SLOW = 0.003  # How much of a key's past each round replaces,
_FAST = 0.1  # and of its recent error.
_EARLY = 1.0  # Few errors say little, so this over their count is added.
_BORROWED = 1.8  # A new series' intervals are this much wider.
_MOST_CALM = 4.0  # A bad spell is forgotten once errors are this many times smaller again.
_SPREAD_NOISE, _SIZE_NOISE = 0.15, 0.5  # In typical errors.
_EXACT = 0.001  # An error under this share of the typical one counts as none.
_MOST_GROWTH = 10.0  # One error counts for at most this many typical ones.

_SLOWNESS = 50.0  # At 90%, a miss grows a multiplier by about one part in this many,
_PER_LAG = 1.5  # and this much more for each outcome that came since its forecast.
_APART = 0.5  # How fast the weights move, beside the multiplier.
_APART_AT_FIRST = 50.0
_LEAST, _MOST = 0.01, 100.0  # Multipliers, so that a long run of hits or misses is soon made up.
_LEAST_WEIGHT = 0.001
_LOPSIDED = 0.05  # A side this much the narrower leaves its share of misses to the other.

_IMAGINED_IN_BIN = 10.0  # Rounds of ordinary errors.
_BIN_RATE = 0.001

# What moves slowly is learnt from one round in eight, once it has had this many.
_SIZES_SETTLE, _WEIGHTS_SETTLE, _SAMPLE = 1 / _SLOW, 3000.0, 8.0
_TINY = 1e-300

# For each key, and first for the whole task. Rounds that were forecast exactly are left out.
ERRORS = float_fields(
    *("count", "error", "recent", "spread", "size", "level", "deviation"),
    *("typical", "per_spread", "per_size", "per_height"),  # Worked out from those, to save time.
)
SIDES = float_fields(
    *("started", "rounds"),
    "ratio",  # Of errors to widths, on average.
    *("lower", "upper"),  # The multipliers,
    ("below", _GUESSES),  # and the weights, which sum to 1.
    ("above", _GUESSES),
)


class Intervals(Struct):
    """`PooledTables` owns the arrays."""

    coverage: float  # 0 for none.
    pace: float  # Rarer misses need longer steps.
    finds_outliers: bool
    errors: Records
    changed_errors: Flags
    sides: Record
    changed_sides: Flags
    bins: Records
    places: Ints  # The bins of the round in hand.


def first_sides(coverage: float) -> Records:
    """What normal errors would need, and a little more, since the last guesses are often small."""
    sides = np.zeros(1, SIDES)
    width = 1.1 * NormalDist().inv_cdf((1 + coverage) / 2) * math.sqrt(math.pi / 2)
    sides["lower"] = sides["upper"] = width
    sides["below"] = sides["above"] = np.divide(_FIRST_WEIGHTS, sum(_FIRST_WEIGHTS))
    return sides


def pace_for(coverage: float) -> float:
    return max(1.0, math.sqrt(0.1 / (1 - coverage)))


@inlined
def add_interval(intervals: Intervals, key: int, round: Round, binned: bool) -> None:
    """It keeps within the bounds that the extras hold. Before any outcome there is none."""
    extras, forecast, sides = round.extras, round.forecast[0], intervals.sides
    if not (intervals.coverage and sides.started):
        extras.lower = extras.upper = math.nan
        return
    guesses = _guess(intervals, key, round)
    widening = _widening(intervals) if binned else 1.0
    extras.lower = larger(
        forecast - widening * sides.lower * _mean(sides.below, guesses), extras.lower
    )
    extras.upper = smaller(
        forecast + widening * sides.upper * _mean(sides.above, guesses), extras.upper
    )


@inlined
def learn(
    intervals: Intervals, key: int, round: Round, outcome: float, lag: int, binned: bool
) -> None:
    """`lag` outcomes came after the forecast; with many in flight, full steps would overshoot."""
    extras, forecast, sides, own = (
        round.extras,
        round.forecast[0],
        intervals.sides,
        intervals.errors[key],
    )
    error = abs(outcome - forecast)
    sides.started, intervals.changed_sides[0] = 1.0, True
    if extras.restarted:  # This forecast was still made for the series as it was.
        own.count, intervals.changed_errors[key] = 0.0, True
        return
    if (
        intervals.finds_outliers
        and weighted_mean(round.expert_memo[OUTLIERS], round.presence) == 1.0
    ):
        return  # Every prediction was wild.
    typical = own.error if own.count else 0.0
    if error <= max(1e-12 * abs(outcome), _EXACT * typical, 1e-150):
        return  # A quiet spell says nothing of the next error's size.
    sides.rounds += 1.0
    # The golden ratio picks rounds evenly, whatever the cycles of the data.
    sampled = ((int(sides.rounds) & 0x7FFFFFFF) * 0x9E3779B1) & 0xE0000000 == 0
    if own.count and not math.isnan(extras.lower):
        below, above = forecast - extras.lower, extras.upper - forecast
        tail, step = 0.5 - 0.5 * intervals.coverage, intervals.pace / (_SLOWNESS + _PER_LAG * lag)
        # An end that rests on zero could not have been missed, whatever the width.
        rests = extras.lower == 0.0 and outcome >= 0.0
        low = (outcome < extras.lower) - tail * (1.0 + (above < _LOPSIDED * below))
        high = (outcome > extras.upper) - tail * (1.0 + (below < _LOPSIDED * above and not rests))
        low = 0.0 if rests else low
        sides.lower, sides.upper = _grown(sides.lower, step * low), _grown(sides.upper, step * high)
        if binned:
            _learn_widening(intervals, key, round, error)
        if sampled or sides.rounds < _WEIGHTS_SETTLE:
            step *= 1.0 if sides.rounds < _WEIGHTS_SETTLE else 0.5 * _SAMPLE
            _learn_weights(intervals, key, round, step * low, step * high)
    if own.count < _SIZES_SETTLE or sampled:
        _learn_sizes(intervals, key, round, error)
    else:
        _add_error(own, error, _SLOW, _FAST)
    intervals.changed_errors[key] = True


@inlined
def _spread(intervals: Intervals, round: Round) -> float:
    """The experts' typical distance from the forecast."""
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
def _guess(intervals: Intervals, key: int, round: Round) -> _Guesses:
    own, forecast, spread = intervals.errors[key], round.forecast[0], _spread(intervals, round)
    if not own.count:  # A new series borrows the task's errors, in the units of its own spread.
        task = intervals.errors[_WHOLE_TASK]
        guess = task.typical * (spread / task.spread if spread and task.spread else 1.0)
        guess *= _BORROWED
        return _Guesses(guess, guess, guess, guess, guess, guess, guess)
    typical, height = own.typical, own.per_height * (forecast - own.level)
    return _Guesses(
        typical,
        own.recent,
        typical * (1.0 + (spread - own.spread) * own.per_spread),
        typical * (1.0 + (abs(forecast) - own.size) * own.per_size),
        larger(height, 0.0),
        larger(-height, 0.0),
        spread,
    )


@any_order
def _mean(weights: Floats, guesses: _Guesses) -> float:
    summed = 0.0
    for index in range(_GUESSES):
        summed += weights[index] * guesses[index]
    return summed


@inlined
def _grown(multiplier: float, step: float) -> float:
    return smaller(larger(multiplier * (1.0 + step + 0.5 * step * step), _LEAST), _MOST)


@kernel
def _learn_weights(intervals: Intervals, key: int, round: Round, low: float, high: float) -> None:
    sides, guesses = intervals.sides, _guess(intervals, key, round)
    apart = _APART + _APART_AT_FIRST / (1.0 + sides.rounds / 50.0)
    _reweigh(sides.below, guesses, apart * low)
    _reweigh(sides.above, guesses, apart * high)


@inlined
def _reweigh(weights: Floats, guesses: _Guesses, step: float) -> None:
    total, scale = 0.0, 1.0 / (_mean(weights, guesses) + _TINY)
    for index in range(_GUESSES):
        excess = smaller(scale * guesses[index], 1e3) - 1.0
        change = smaller(larger(step * excess / (1.0 + 0.5 * abs(excess)), -0.5), 0.5)
        weights[index] = larger(weights[index] * (1.0 + change + 0.5 * change**2), _LEAST_WEIGHT)
        total += weights[index]
    for index in range(_GUESSES):
        weights[index] *= 1.0 / total


@inlined
def _widening(intervals: Intervals) -> float:
    product = 1.0
    for place in intervals.places:
        product *= 1.0 if place == NO_BIN else 1.0 + intervals.bins[place].widening
    return product


@kernel
def _learn_widening(intervals: Intervals, key: int, round: Round, error: float) -> None:
    """A bin is widened until its errors are as large beside its widths as the others' are."""
    sides, used = intervals.sides, 0.0
    guesses = _guess(intervals, key, round)
    width = sides.lower * _mean(sides.below, guesses) + sides.upper * _mean(sides.above, guesses)
    ratio = min(error / (width + _TINY), _MOST_GROWTH)
    sides.ratio += max(1.0 / sides.rounds, _SLOW) * (ratio - sides.ratio) if sides.ratio else ratio
    excess = min(ratio / (sides.ratio * _widening(intervals) + _TINY), _MOST_GROWTH) - 1.0
    for place in intervals.places:
        used += place != NO_BIN
    for place in intervals.places:
        if place != NO_BIN:
            own = intervals.bins[place]
            own.rounds += 1.0
            step = excess * max(1.0 / (own.rounds + _IMAGINED_IN_BIN * used), _BIN_RATE)
            own.widening = min(max(own.widening + (1.0 + own.widening) * step, -0.9), 9.0)


@kernel
def _learn_sizes(intervals: Intervals, key: int, round: Round, error: float) -> None:
    forecast, spread = round.forecast[0], _spread(intervals, round)
    intervals.changed_errors[_WHOLE_TASK] = True
    for index in (key, _WHOLE_TASK):
        own = intervals.errors[index]
        plain = 1.0 / (own.count + 1.0)
        slow = larger(plain, _SLOW)
        rate = slow if own.count < _SIZES_SETTLE or index == _WHOLE_TASK else slow * _SAMPLE
        counted = min(spread, _MOST_GROWTH**2 * (own.spread + own.recent)) if own.count else spread
        _add_error(own, error, slow, larger(plain, _FAST))
        own.spread += rate * (counted - own.spread)
        own.size += rate * (abs(forecast) - own.size)
        own.level += rate * (forecast - own.level)
        own.deviation += rate * (abs(forecast - own.level) - own.deviation)
        if abs(forecast) > 0.5 * own.size:  # So errors are not small only for being at a low level.
            own.error = min(own.error, _MOST_CALM * own.recent)
        own.typical = own.error * (1.0 + _EARLY * plain)
        # A spread or a level that is lost in the errors says little about them.
        own.per_spread = 1.0 / (own.spread + _SPREAD_NOISE * own.error)
        own.per_size = 1.0 / (own.size + _SIZE_NOISE * own.error)
        own.per_height = 2.0 * own.typical / (own.deviation + own.error)


@inlined
def _add_error(own: Record, error: float, slow: float, fast: float) -> None:
    if own.count:
        error = smaller(error, _MOST_GROWTH * larger(own.error, own.recent))
    own.count += 1.0
    own.error += slow * (error - own.error)
    own.recent += fast * (error - own.recent)
