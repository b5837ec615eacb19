"""Three ways to correct a point forecast, each a member of `auto`.

NONE      leaves the blend alone
DEBIASED  takes off each expert's own recent bias, and weighs what is left afresh by pooled MLpol
FITTED    adds the blend's recent and lasting bias, and a pooled ridge regression on how far the
          last outcome (u) and the recent level (v) lie from the blend

FITTED follows the loss's slope, so under the pinball loss it moves the forecast to its level.
"""

import math

from hedgerow.jit import across, copy, inlined, kernel, sum_of
from hedgerow.rules.auto import state
from hedgerow.rules.auto.state import DEBIASED, FITTED, MEDIUM, NONE, SHORT, Auto
from hedgerow.rules.auto.weightings import learn_pooled, polynomial
from hedgerow.rules.blending import blend
from hedgerow.rules.interface import Round
from hedgerow.rules.losses import Loss, least_loss, loss_of, slope_of
from hedgerow.schema.arrays import Floats, Record

_PENALTY = 2000.0  # Heavy, so that no one round sways the ridge. Many series soon outweigh it.
_EXPERT_BIAS_RATE = 0.05
_LARGEST_STEP = 2.0  # In typical errors, for what is meant to follow quickly.


@inlined
def correct(auto: Auto, round: Round) -> None:
    """Move the round's weights and forecast from the blend to the corrections' blend."""
    memo, series, trusted, shares = auto.memo, auto.series, auto.trusted, auto.scratch.shares
    values, biases, weights = round.predictions[0], auto.expert_memo.biases, auto.scratch.work
    copy(auto.rows.biases, biases)
    polynomial(auto.debiased, auto.pooled.debiased_peak, trusted, weights)
    total, offset, bias, before = sum_of(weights), 0.0, 0.0, memo.blend
    for expert in across(weights):
        gap = values[expert] - before
        offset += weights[expert] * (gap if trusted[expert] > 0.0 else 0.0)
        bias += weights[expert] * biases[expert]
    memo.no_shift, memo.debiased_shift = 0.0, (offset + bias) / total
    memo.fitted_shift = _fit(series, auto.pooled, memo) + 0.5 * (
        series.slow_bias + series.fast_bias
    )
    if series.count:
        all_shares = shares[NONE] + shares[DEBIASED] + shares[FITTED]
        share = shares[DEBIASED] / all_shares
        for expert in across(weights):
            round.weights[expert] += share * (weights[expert] / total - round.weights[expert])
        blend(round)
        fitted = shares[FITTED] / all_shares * memo.fitted_shift
        round.extras.correction = share * bias / total + fitted
        round.forecast[0] += round.extras.correction
    memo.issued = round.forecast[0]


@kernel
def score(loss: Loss, memo: Record, outcome: float, losses: Floats, gains: Floats) -> None:
    """Write each correction's loss, and its gain over their blend."""
    least, issued = least_loss(loss, outcome), loss_of(loss, 0, memo.issued, outcome)
    shifts = memo.no_shift, memo.debiased_shift, memo.fitted_shift
    for member in range(NONE, state.MEMBERS):
        own = loss_of(loss, 0, memo.blend + shifts[member - NONE], outcome)
        losses[member], gains[member] = abs(own - least), issued - own


@inlined
def learn_debiased(
    loss: Loss, auto: Auto, values: Floats, outcome: float, unit: float, keep: float
) -> None:
    costs, issued, biases, pooled = (
        auto.costs,
        auto.expert_memo.biases,
        auto.rows.biases,
        auto.pooled,
    )
    forecast = auto.memo.blend + auto.memo.debiased_shift
    slope, rate = slope_of(loss, 0, forecast, outcome), _bias_rate(auto.series, _EXPERT_BIAS_RATE)
    for expert in across(costs):
        costs[expert] = slope * (values[expert] + issued[expert] - forecast)
    if auto.series.count > 1.0 and not math.isnan(slope):
        peak = pooled.debiased_peak
        pooled.debiased_peak = learn_pooled(auto, auto.debiased, peak, 0.0, costs, unit, keep)
    for expert in across(costs):
        step = rate * (outcome - values[expert] - biases[expert])
        biases[expert] += step if auto.trusted[expert] > 0.0 else 0.0


@kernel
def learn_fitted(
    loss: Loss,
    series: Record,
    pooled: Record,
    memo: Record,
    outcome: float,
    rate: float,
    keep: float,
) -> None:
    at_blend = slope_of(loss, 0, memo.blend, outcome)
    at_slow = slope_of(loss, 0, memo.blend + series.slow_bias, outcome)
    at_fast = slope_of(loss, 0, memo.blend + series.fast_bias, outcome)
    at_fitted = slope_of(loss, 0, memo.blend + memo.fitted_shift, outcome)
    if math.isnan(at_fitted):  # A user's function has failed.
        return
    # `step` turns a slope into a distance. Under the square loss that distance is the error.
    series.slope += rate * (abs(at_blend) - series.slope)
    step = series.error / series.slope if series.slope > 1e-150 else 0.0
    most = _LARGEST_STEP * series.error
    series.slow_bias -= _bias_rate(series, MEDIUM) * step * at_slow
    series.fast_bias -= _bias_rate(series, SHORT) * min(max(step * at_fast, -most), most)
    series.level += max(SHORT, 1.0 / series.count) * (outcome - series.level)

    u, v, z = memo.u, memo.v, memo.fit - min(max(step * at_fitted, -most), most)
    # This weight keeps any one round from outweighing the rest.
    weight = 1.0 / (series.error**2 + (u * u + v * v + z * z) / state.OUTLYING**2 + state.TINY)
    pooled.uu = keep * pooled.uu + weight * (u * u)
    pooled.uv = keep * pooled.uv + weight * (u * v)
    pooled.vv = keep * pooled.vv + weight * (v * v)
    pooled.uz = keep * pooled.uz + weight * (u * z)
    pooled.vz = keep * pooled.vz + weight * (v * z)


@inlined
def _fit(series: Record, pooled: Record, memo: Record) -> float:
    u, v = (series.last - memo.blend, series.level - memo.blend) if series.count else (0.0, 0.0)
    uu, uv, vv = pooled.uu + _PENALTY, pooled.uv, pooled.vv + _PENALTY
    on_u, on_v = vv * pooled.uz - uv * pooled.vz, uu * pooled.vz - uv * pooled.uz
    fit = (on_u * u + on_v * v) / (uu * vv - uv * uv)
    memo.u, memo.v, memo.fit = u, v, fit
    return fit


@inlined
def _bias_rate(series: Record, rate: float) -> float:
    """Early on a bias is a plain average: shrunk towards zero, unless the level has shifted."""
    return max(rate, 1.0 / (series.count + 1.0 - series.shifted))
