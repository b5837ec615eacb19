"""Regressions that shift the blend: the task's, the series', and one for each bin of the round.

Each is a Kalman filter that keeps only the variance of each coefficient, so its cost is linear in
the experts. The task's fits the blend's error, and the others fit what is left. A regression's
shift counts as far as the evidence says that it helps.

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
from hedgerow.rules.auto import evidence, inputs, state
from hedgerow.rules.auto.state import (
    ERRORS,
    FIRST_REGRESSION,
    OF_BINS,
    OF_SERIES,
    OF_TASK,
    OPINION,
    OPINION_SIZE,
    REGRESSION,
    TINY,
    Auto,
    RegressionRows,
    opinion_of,
    part_of,
)
from hedgerow.rules.interface import CALENDAR_BINS, NO_BIN, Pooled, Round, Setup, State, state_at
from hedgerow.rules.losses import Loss, slope_of, target_of
from hedgerow.schema.arrays import LANES, Floats


@inlined
def shift(setup: Setup, auto: Auto, pooled: Pooled, round: Round) -> None:
    """Write each component's shift in the memo, and move the weights as far as they can show it."""
    moves, named = auto.scratch.work, 0.0
    for regression in range(OF_BINS + CALENDAR_BINS, _count(pooled)):
        named += _applies(auto, pooled, regression)
    fill(moves, 0.0)
    to_mean = 0.0
    for component in range(auto.components):
        inputs.lay_out(setup, auto, round.predictions[component], component)
        part = part_of(auto, component)
        part.shift = 0.0
        for regression in range(_count(pooled)):
            opinion = opinion_of(auto, regression)
            head = named_fields(OPINION, opinion)
            if not _applies(auto, pooled, regression):
                head.share = opinion[OPINION_SIZE + component] = 0.0
                continue
            fit = _state_of(pooled, regression)
            if not component:
                head.total = auto.task.totals[FIRST_REGRESSION + regression]
                head.share = share = _share(setup.loss, auto, regression, named)
                coefficients = named_rows(RegressionRows, fit.rows).coefficients
                for expert in across(moves):
                    moves[expert] += share * coefficients[expert]
                to_mean += share * named_fields(REGRESSION, fit.scalars).coefficients[state.TO_MEAN]
            opinion[OPINION_SIZE + component] = own = _fitted(auto, fit)
            part.shift += head.share * own
    _move_weights(auto, to_mean, round.weights)


@inlined
def _move_weights(auto: Auto, to_mean: float, weights: Floats) -> None:
    """A coefficient on an expert's gap is a weight. None goes below zero."""
    moves, trusted, moved = auto.scratch.work, auto.trusted, 0.0
    for expert in across(moves):
        moved += moves[expert] if trusted[expert] > 0.0 else 0.0
    to_each = (to_mean - moved) / sum_of(trusted)
    for expert in across(moves):
        weight = (1.0 - to_mean) * weights[expert] + moves[expert] + to_each * trusted[expert]
        weights[expert] = larger(weight, 0.0) if trusted[expert] > 0.0 else 0.0


@inlined
def _count(pooled: Pooled) -> int:
    return OF_BINS + len(pooled.bins_in_hand)


@inlined
def _applies(auto: Auto, pooled: Pooled, regression: int) -> bool:
    if regression < OF_BINS:
        return regression == OF_TASK or auto.task.series > 1.0
    return bool(pooled.bins_in_hand[regression - OF_BINS] != NO_BIN)


@inlined
def _state_of(pooled: Pooled, regression: int) -> State:
    if regression == OF_TASK:
        return state_at(pooled.task, 0)
    if regression == OF_SERIES:
        return state_at(pooled.series, pooled.series_in_hand[0])
    return state_at(pooled.bins, pooled.bins_in_hand[regression - OF_BINS])


@inlined
def _share(loss: Loss, auto: Auto, regression: int, named: float) -> float:
    """The more names a context has, the less is expected of each."""
    t = auto.t
    prior = t.o0 if regression == OF_TASK else t.o1 if regression == OF_SERIES else t.o2
    against = 1.0
    prior += (t.op if loss.probabilities else 0.0 if loss.point else t.oq) + (
        t.oday if regression == OF_BINS + 2 else 0.0
    )
    if regression >= OF_BINS + CALENDAR_BINS:
        prior, against = t.o3, named**t.onamed
    odds = prior + evidence.log_odds(auto.task, FIRST_REGRESSION + regression, t.ct, t.cl, t.cv)
    small = decay(-abs(odds))
    return 1.0 / (1.0 + against * small) if odds > 0.0 else small / (small + against)


@inlined
def _fitted(auto: Auto, fit: State) -> float:
    general, gaps, summed = named_fields(REGRESSION, fit.scalars), auto.scratch.gaps, 0.0
    coefficients = named_rows(RegressionRows, fit.rows).coefficients
    for index in across(general.coefficients):
        summed += general.coefficients[index] * auto.scratch.inputs[index]
    for expert in across(gaps):
        summed += coefficients[expert] * gaps[expert]
    return summed


@inlined
def _variances(loss: Loss, auto: Auto, regression: int, awake: float) -> float:
    """Write the prior variance of each general coefficient in `lanes`, and return an expert's."""
    t, lanes = auto.t, auto.scratch.lanes
    fill(lanes[:LANES], 0.0)
    lopsided = loss.custom or loss.relative or (loss.point and loss.over[0] != -loss.under[0])
    many = max(t.vmin, awake / t.many) ** t.manyp
    if loss.probabilities:
        many /= t.probx
    if regression == OF_TASK:
        lanes[state.UNIT], lanes[state.FAST_BIAS], lanes[state.SLOW_BIAS] = (
            t.sunit if lopsided else t.vunit,
            t.vfast,
            t.vslow,
        )
        lanes[state.TO_LAST], lanes[state.TO_LEVEL], lanes[state.SPREAD] = (
            t.vlast,
            t.vlevel,
            t.vspread,
        )
        lanes[state.TO_MEAN], lanes[state.STRETCH] = t.vmean, t.vstretch
        return t.vx / many
    if regression == OF_SERIES:
        lanes[state.UNIT], lanes[state.STRETCH] = t.sunit, t.sstretch
        return t.sx / many
    lanes[state.UNIT], lanes[state.STRETCH] = t.gunit, t.sstretch
    return t.gx / many


@inlined
def _doubt(auto: Auto, fit: State, of_expert: float) -> float:
    """The variance of the fitted value. It follows `_variances`."""
    general, rows = named_fields(REGRESSION, fit.scalars), named_rows(RegressionRows, fit.rows)
    scratch, summed = auto.scratch, 0.0
    for index in across(general.known):
        summed += scratch.lanes[index] * (1.0 - general.known[index]) * scratch.inputs[index] ** 2
    for expert in across(rows.known):
        summed += of_expert * (1.0 - rows.known[expert]) * scratch.gaps[expert] ** 2
    return summed


@inlined
def _step(
    auto: Auto, fit: State, of_expert: float, miss: float, variance: float, keep: float
) -> None:
    general, rows = named_fields(REGRESSION, fit.scalars), named_rows(RegressionRows, fit.rows)
    scratch, inverse = auto.scratch, 1.0 / variance
    for index in across(general.known):
        value, known = scratch.inputs[index], general.known[index]
        gain = scratch.lanes[index] * (1.0 - known) * value * inverse
        general.coefficients[index] += gain * miss
        general.known[index] = keep * (known + (1.0 - known) * gain * value)
    for expert in across(rows.known):
        value, known = scratch.gaps[expert], rows.known[expert]
        gain = of_expert * (1.0 - known) * value * inverse
        rows.coefficients[expert] += gain * miss
        rows.known[expert] = keep * (known + (1.0 - known) * gain * value)


@inlined
def residual(
    loss: Loss, auto: Auto, component: int, outcome: float, unit: float
) -> tuple[float, float]:
    """How far the loss's slope would move the issued value, and the noise in that.

    They are in typical errors, and their squares.
    """
    issued = part_of(auto, component).issued
    if loss.probabilities:
        chance = inputs.not_sure(issued)
        noise = 1.0 / (chance * (1.0 - chance))
        return (target_of(loss, component, outcome) - issued) * noise, noise
    slope = slope_of(loss, component, issued, outcome)
    if loss.linear and not loss.relative:
        over, under = loss.over[component], -loss.under[component]
        noise = (over + under) ** 2 / (4.0 * over * under)
        if issued == outcome:
            return 0.0, noise
        return (2.0 * noise / (over + under)) * (under if issued < outcome else -over), noise
    if not (loss.custom or loss.relative):
        return (outcome - issued) / unit, 1.0
    key = auto.key
    if math.isnan(slope):
        return slope, 1.0
    most = state.capped(abs(slope), key.slope, 10.0, key.count)
    key.slope += state.learning_rate(key.count, auto.t.rerr) * (most - key.slope)
    return -math.copysign(most, slope) / (key.slope + TINY), 1.0


@inlined
def learn(
    setup: Setup, auto: Auto, pooled: Pooled, round: Round, outcome: float, keep: float, unit: float
) -> float:
    """Returns the middle component's residual."""
    loss, t, task = setup.loss, auto.t, auto.task
    awake, middle = 0.0, 0.0
    if not unit > 1e-100 * auto.memo.size + 1e-140:
        return 0.0
    for expert in across(auto.trusted):
        awake += 1.0 if auto.trusted[expert] > 0.0 else 0.0
    gains = pooled.scratch[0]
    fill(gains[: _count(pooled)], 0.0)
    rounds = evidence.dependence(task, ERRORS)
    for component in range(auto.components):
        moved, noise = residual(loss, auto, component, outcome, unit)
        if math.isnan(moved):  # A user's function has failed.
            return 0.0
        if component == auto.components // 2:
            middle = moved / math.sqrt(noise)
        part = part_of(auto, component)
        # What the shift should have been.
        wanted = unit * moved + (part.shift if loss.probabilities else part.issued - part.blend)
        left = min(max((wanted - part.shift) / unit, -t.lclip * noise), t.lclip * noise)
        noise *= auto.components**t.pc
        for regression in range(_count(pooled)):
            opinion = opinion_of(auto, regression)
            own = min(max(opinion[OPINION_SIZE + component] / unit, -25.0), 25.0)
            share = named_fields(OPINION, opinion).share
            gains[regression] += own * (left + (share - 0.5) * own) / noise
        inputs.lay_out(setup, auto, round.predictions[component], component)
        _fit_all(loss, auto, pooled, wanted, noise * unit * unit, rounds, awake, keep)
    for regression in range(_count(pooled)):
        head = named_fields(OPINION, opinion_of(auto, regression))
        if head.share > 0.0:
            evidence.add_gain(
                task, FIRST_REGRESSION + regression, gains[regression], head.total, keep, t.cmost
            )
    return min(max(middle, -5.0), 5.0)


@inlined
def _fit_all(
    loss: Loss,
    auto: Auto,
    pooled: Pooled,
    wanted: float,
    noise: float,
    rounds: float,
    awake: float,
    keep: float,
) -> None:
    t, breadth = auto.t, auto.task.breadth
    fit, of_expert = _state_of(pooled, OF_TASK), _variances(loss, auto, OF_TASK, awake)
    miss, tails = (
        wanted - _fitted(auto, fit),
        0.0 if loss.linear or loss.probabilities else 1.0 / t.nu,
    )
    across_series = min(rounds, breadth)
    variance = (
        across_series**t.dx * (rounds / across_series) ** t.dt * (noise + tails * miss * miss)
    )
    per = 1.0 / auto.components
    _step(
        auto,
        fit,
        of_expert,
        miss,
        variance + _doubt(auto, fit, of_expert),
        1.0 - per * (t.qlin if loss.linear else t.qprob if loss.probabilities else t.q0) / breadth,
    )

    # The others share what is left, each as far as it is believed.
    fitted, doubts = pooled.scratch[1], pooled.scratch[2]
    all_fitted = all_doubts = 0.0
    for regression in range(OF_SERIES, _count(pooled)):
        if _applies(auto, pooled, regression):
            fit = _state_of(pooled, regression)
            of_expert = _variances(loss, auto, regression, awake)
            share = _belief(auto, regression)
            fitted[regression], doubts[regression] = (
                _fitted(auto, fit),
                _doubt(auto, fit, of_expert),
            )
            all_fitted += share * fitted[regression]
            all_doubts += share * doubts[regression]
    for regression in range(OF_SERIES, _count(pooled)):
        if _applies(auto, pooled, regression):
            fit, rest = _state_of(pooled, regression), 1.0 - _belief(auto, regression)
            of_expert = _variances(loss, auto, regression, awake)
            own = miss - all_fitted - rest * fitted[regression]
            together = auto.series.keys if regression == OF_SERIES else breadth
            variance = (
                min(rounds, together) ** t.dgx
                * (rounds / across_series) ** t.dgt
                * (noise + tails * own * own)
            )
            variance += all_doubts + rest * doubts[regression]
            q = t.qs if regression == OF_SERIES else t.qg
            _step(auto, fit, of_expert, own, variance, 1.0 - per * q / together)


@inlined
def _belief(auto: Auto, regression: int) -> float:
    return float(named_fields(OPINION, opinion_of(auto, regression)).share) ** auto.t.joint
