"""Regressions that shift the blend: the task's, the series', and one for each bin of the round.

The task's fits the blend's error, and the others fit what is left. A regression's shift counts as
far as the evidence says that it helps.

They follow the loss's slope, so the same steps remove a bias, move a forecast to its quantile, and
calibrate quantiles and probabilities.
"""

import math

from hedgerow.jit import (
    across,
    decay,
    fill,
    inlined,
    larger,
    named_fields,
    named_rows,
    sum_of,
)
from hedgerow.rules.auto import evidence, inputs, kalman, state
from hedgerow.rules.auto.kalman import Prior
from hedgerow.rules.auto.state import (
    ERRORS,
    FIRST_REGRESSION,
    OF_BINS,
    OF_SERIES,
    OF_TASK,
    REGRESSION,
    TINY,
    Auto,
    RegressionRows,
    opinion_of,
    part_of,
    shift_at,
    within,
)
from hedgerow.rules.interface import (
    CALENDAR_BINS,
    MONTH,
    NO_BIN,
    WEEKDAY,
    Pooled,
    Round,
    Setup,
    State,
    state_at,
)
from hedgerow.rules.losses import Loss, slope_of, target_of
from hedgerow.schema.arrays import LANES, Floats

# The log-odds that a regression helps, before any evidence.
_FOR_TASK_OR_SERIES = -0.8
_FOR_A_BIN = 0.0
_FOR_A_FINE_BIN = -4.0  # A weekday or a month.
_FOR_QUANTILES = -2.0  # Added, since their errors run in long spells that seem to be bias.
_PER_NAME = 1.5  # The odds against a name are this power of the count of names.
_PER_GAIN = 0.3  # What a typical loss of net gain adds.
_MOST_EVIDENCE = 25.0

# Prior variances. First the task's, of the general inputs.
_OF_UNIT = 0.003
_OF_FAST_BIAS = 0.08
_OF_SLOW_BIAS = 0.02
_OF_TO_LATEST = 0.012
_OF_TO_LEVEL = 0.004
_OF_SPREAD = 0.0025
_OF_TO_MEAN = 0.05
_OF_STRETCH = 0.3
_OF_OWN_UNIT = 0.2  # The only general input of a series or a bin.
# An expert's are these over the square of the count of experts.
_OF_EXPERT_IN_TASK = 1.0
_OF_EXPERT_ELSEWHERE = 0.15
_WIDER_IN_LOG_ODDS = 8.0

_DRIFT = 2e-5  # The share of a prior variance that comes back in each step.
_LINEAR_DRIFT = 3e-4  # A linear loss's slope does not tell how far off a fit still is.
_TAILS = 30.0  # Degrees of freedom: a miss counts for less as under Student's t.
_LARGEST_MISS = 5.0  # In typical errors, as evidence.


@inlined
def shift(setup: Setup, auto: Auto, pooled: Pooled, round: Round) -> None:
    """Write each component's shift in the memo, and move the weights as far as they can show it."""
    _share_out(setup.loss, auto, pooled)
    for component in range(auto.components):
        inputs.lay_out(setup, auto, round.predictions[component], component)
        part = part_of(auto, component)
        part.shift = 0.0
        for regression in range(_count(pooled)):
            share = opinion_of(auto, regression).share
            own = kalman.fitted(auto, _state_of(pooled, regression)) if share else 0.0
            auto.parts[shift_at(auto, regression, component)] = own
            part.shift += share * own
    _move_weights(auto, pooled, round.weights)


@inlined
def _share_out(loss: Loss, auto: Auto, pooled: Pooled) -> None:
    """The more names a context has, the less is expected of each."""
    named = 0.0
    for regression in range(OF_BINS + CALENDAR_BINS, _count(pooled)):
        named += _applies(pooled, regression)
    of_kind = 0.0 if loss.point or loss.probabilities else _FOR_QUANTILES
    for regression in range(_count(pooled)):
        opinion, claim = opinion_of(auto, regression), FIRST_REGRESSION + regression
        opinion.total, opinion.share = auto.task.totals[claim], 0.0
        if _applies(pooled, regression):
            slot = regression - OF_BINS
            fine = WEEKDAY <= slot <= MONTH
            prior = _FOR_TASK_OR_SERIES if slot < 0 else _FOR_A_FINE_BIN if fine else _FOR_A_BIN
            odds = of_kind + prior + _PER_GAIN * evidence.net_gain(auto.task, claim)
            against, small = named**_PER_NAME if slot >= CALENDAR_BINS else 1.0, decay(-abs(odds))
            opinion.share = (
                1.0 / (1.0 + against * small) if odds > 0.0 else small / (small + against)
            )


@inlined
def _move_weights(auto: Auto, pooled: Pooled, weights: Floats) -> None:
    """A coefficient on an expert's gap is a weight. None goes below zero."""
    moves, trusted, to_mean, moved = auto.scratch.work, auto.trusted, 0.0, 0.0
    fill(moves, 0.0)
    for regression in range(_count(pooled)):
        share = opinion_of(auto, regression).share
        if share:
            fit = _state_of(pooled, regression)
            to_mean += share * named_fields(REGRESSION, fit.scalars).coefficients[state.TO_MEAN]
            coefficients = named_rows(RegressionRows, fit.rows).coefficients
            for expert in across(moves):
                move = share * coefficients[expert] if trusted[expert] > 0.0 else 0.0
                moves[expert] += move
                moved += move
    to_each = (to_mean - moved) / sum_of(trusted)
    for expert in across(moves):
        weight = (1.0 - to_mean) * weights[expert] + moves[expert] + to_each * trusted[expert]
        weights[expert] = larger(weight, 0.0)


@inlined
def learn(
    setup: Setup, auto: Auto, pooled: Pooled, round: Round, outcome: float, keep: float
) -> float:
    """Returns the error of the middle component, in typical errors."""
    loss, gains, middle = setup.loss, pooled.scratch[0], 0.0
    unit = inputs.typical_error(loss, auto)
    if not unit > 1e-100 * auto.memo.size + 1e-140:  # Its square would be lost.
        return 0.0
    fill(gains[: _count(pooled)], 0.0)
    for component in range(auto.components):
        part = part_of(auto, component)
        error, noise = _error(loss, auto, component, part.issued, outcome, unit)
        if math.isnan(error):  # A user's function has failed.
            return 0.0
        if component == auto.components // 2:
            middle = error / math.sqrt(noise)
        wanted = unit * error + (part.shift if loss.probabilities else part.issued - part.blend)
        left = within((wanted - part.shift) / unit, _LARGEST_MISS * noise)
        for regression in range(_count(pooled)):
            # Half the squared error without this regression, less that with all of it.
            own = evidence.clip(auto.parts[shift_at(auto, regression, component)] / unit)
            share = opinion_of(auto, regression).share
            gains[regression] += own * (left + (share - 0.5) * own) / (noise * auto.components)
        inputs.lay_out(setup, auto, round.predictions[component], component)
        if loss.linear:
            # Its slope does not shrink near the outcome, so late rounds would all push on past it.
            now = _shift_now(auto, pooled)
            wanted = now + unit * _error(loss, auto, component, part.blend + now, outcome, unit)[0]
        _fit_all(setup, auto, pooled, wanted, noise, unit)
    for regression in range(_count(pooled)):
        opinion, claim = opinion_of(auto, regression), FIRST_REGRESSION + regression
        if opinion.share:
            gain = gains[regression]
            evidence.add_gain(auto.task, claim, gain, opinion.total, keep, _MOST_EVIDENCE)
    return within(middle, _LARGEST_MISS)


@inlined
def _shift_now(auto: Auto, pooled: Pooled) -> float:
    summed = 0.0
    for regression in range(_count(pooled)):
        share = opinion_of(auto, regression).share
        summed += share * kalman.fitted(auto, _state_of(pooled, regression)) if share else 0.0
    return summed


@inlined
def _error(
    loss: Loss, auto: Auto, component: int, issued: float, outcome: float, unit: float
) -> tuple[float, float]:
    """How far the loss's slope would move a value, in `unit`, and the variance of that."""
    key = auto.key
    if loss.probabilities:
        chance = inputs.unsure(issued)
        noise = 1.0 / (chance * (1.0 - chance))
        return (target_of(loss, component, outcome) - issued) * noise, noise
    if loss.custom or loss.relative:  # The typical slope has to be learnt.
        slope = slope_of(loss, component, issued, outcome)
        if not math.isnan(slope):
            key.slope = state.follow(key.slope, abs(slope), key.count, 0.005, 10.0)
        return slope if math.isnan(slope) else within(-slope / (key.slope + TINY), 10.0), 1.0
    if loss.linear:
        over, under = loss.over[component], -loss.under[component]
        noise = (over + under) ** 2 / (4.0 * over * under)
        pull = under if issued < outcome else -over if issued > outcome else 0.0
        return 2.0 * noise * pull / (over + under), noise
    return (outcome - issued) / unit, 1.0


@inlined
def _fit_all(
    setup: Setup, auto: Auto, pooled: Pooled, wanted: float, caution: float, unit: float
) -> None:
    """Move each regression towards the shift that was `wanted`.

    `caution` is the variance that `_error` gave. A rare event's slope points far beyond the
    outcome, so it also shortens the longest steps.
    """
    noise = caution * auto.components * unit * unit  # The components all tell of one outcome.
    loss, breadth, awake = setup.loss, auto.task.breadth, 0.0
    for expert in across(auto.trusted):
        awake += 1.0 if auto.trusted[expert] > 0.0 else 0.0
    per_expert = (_WIDER_IN_LOG_ODDS if loss.probabilities else 1.0) / (awake * awake)
    tails = 0.0 if loss.linear or loss.probabilities else 1.0 / _TAILS
    drift = max(_LINEAR_DRIFT if loss.linear else _DRIFT, 1.0 - setup.forget) / auto.components
    rounds = evidence.dependence(auto.task, ERRORS)

    fit = _state_of(pooled, OF_TASK)
    _write_variances(loss, auto.scratch.lanes)
    prior = Prior(auto.scratch.lanes, _OF_EXPERT_IN_TASK * per_expert)
    miss = wanted - kalman.fitted(auto, fit)
    # Series that move together count once. A run of like errors in one series counts for more.
    variance = math.sqrt(rounds * min(rounds, breadth)) * (noise + tails * miss * miss)
    variance += caution * kalman.doubt(auto, fit, prior)
    kalman.step(auto, fit, prior, miss, variance, 1.0 - drift / breadth)

    # The others share what is left, each as far as it is believed.
    fill(auto.scratch.lanes[:LANES], 0.0)
    auto.scratch.lanes[state.UNIT] = _OF_OWN_UNIT
    prior = Prior(auto.scratch.lanes, _OF_EXPERT_ELSEWHERE * per_expert)
    values, doubts, all_doubts = pooled.scratch[1], pooled.scratch[2], 0.0
    for regression in range(OF_SERIES, _count(pooled)):
        if _applies(pooled, regression):
            fit, share = _state_of(pooled, regression), opinion_of(auto, regression).share
            values[regression] = kalman.fitted(auto, fit)
            doubts[regression] = kalman.doubt(auto, fit, prior)
            miss -= share * values[regression]
            all_doubts += share * doubts[regression]
    for regression in range(OF_SERIES, _count(pooled)):
        if _applies(pooled, regression):
            fit, rest = _state_of(pooled, regression), 1.0 - opinion_of(auto, regression).share
            own = miss - rest * values[regression]
            keys = auto.series.keys if regression == OF_SERIES else breadth
            variance = min(rounds, keys) * (noise + tails * own * own)
            variance += caution * (all_doubts + rest * doubts[regression])
            kalman.step(auto, fit, prior, own, variance, 1.0 - drift / keys)


@inlined
def _write_variances(loss: Loss, lanes: Floats) -> None:
    # A loss that is least away from the middle of the outcomes calls for a lasting shift.
    lopsided = loss.custom or loss.relative or (loss.point and loss.over[0] != -loss.under[0])
    lanes[state.UNIT] = _OF_OWN_UNIT if lopsided else _OF_UNIT
    lanes[state.FAST_BIAS], lanes[state.SLOW_BIAS] = _OF_FAST_BIAS, _OF_SLOW_BIAS
    lanes[state.TO_LATEST], lanes[state.TO_LEVEL] = _OF_TO_LATEST, _OF_TO_LEVEL
    lanes[state.SPREAD], lanes[state.TO_MEAN] = _OF_SPREAD, _OF_TO_MEAN
    lanes[state.STRETCH] = _OF_STRETCH


@inlined
def _count(pooled: Pooled) -> int:
    return OF_BINS + len(pooled.bins_in_hand)


@inlined
def _applies(pooled: Pooled, regression: int) -> bool:
    return regression < OF_BINS or bool(pooled.bins_in_hand[regression - OF_BINS] != NO_BIN)


@inlined
def _state_of(pooled: Pooled, regression: int) -> State:
    if regression == OF_TASK:
        return state_at(pooled.task, 0)
    if regression == OF_SERIES:
        return state_at(pooled.series, pooled.series_in_hand[0])
    return state_at(pooled.bins, pooled.bins_in_hand[regression - OF_BINS])
