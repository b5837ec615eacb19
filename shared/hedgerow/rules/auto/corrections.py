"""Three ways to correct a point forecast, each a member of `auto`.

NONE      leaves the blend alone
DEBIASED  takes off each expert's own recent bias, and weighs what is left afresh by pooled MLpol
FITTED    adds the blend's recent and lasting bias, and a pooled ridge regression on how far the
          last outcome (U) and the recent level (V) lie from the blend

FITTED follows the loss's slope, so under the pinball loss it moves the forecast to its level.
"""

import math

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.rowops import copy, sum_of
from hedgerow.jit.simd import across
from hedgerow.rules.auto import state as at
from hedgerow.rules.auto.weightings import polynomial, teach_pooled
from hedgerow.rules.blending import blend
from hedgerow.rules.interface import CORRECTION, Round, Setup, State
from hedgerow.rules.losses import Loss, least_loss, loss_of, slope_of
from hedgerow.schema.arrays import Floats

_PENALTY = 2000.0  # Heavy, so that no one round sways the ridge. Many series soon outweigh it.
_EXPERT_BIAS_RATE = 0.05
_LARGEST_STEP = 2.0  # In typical errors, for what is meant to follow quickly.


@inlined
def correct(setup: Setup, own: State, pooled: State, round: Round) -> None:
    """Move the round's weights and forecast from the blend to the members' blend."""
    memo, shares, mine = round.memo, setup.scratch[at.SHARES], own.shared
    values, biases, before = round.predictions[0], round.marks[at.ISSUED_BIASES], memo[at.BLEND]
    trusted, weights = setup.scratch[at.TRUSTED], setup.scratch[at.WORK]
    copy(own.by_expert[at.BIASES], biases)
    polynomial(pooled, at.DEBIASED_ROWS, at.DEBIASED_PEAK, trusted, weights)
    total, offset, bias = sum_of(weights), 0.0, 0.0
    for expert in across(weights):
        gap = values[expert] - before
        offset += weights[expert] * (gap if trusted[expert] > 0.0 else 0.0)
        bias += weights[expert] * biases[expert]
    fitted = _fit(mine, pooled.shared, memo) + 0.5 * (mine[at.SLOW_BIAS] + mine[at.FAST_BIAS])
    memo[at.SHIFTS + at.NONE], memo[at.SHIFTS + at.FITTED] = 0.0, fitted
    memo[at.SHIFTS + at.DEBIASED] = (offset + bias) / total
    if mine[at.COUNT]:
        all_shares = shares[at.NONE] + shares[at.DEBIASED] + shares[at.FITTED]
        share = shares[at.DEBIASED] / all_shares
        for expert in across(weights):
            round.weights[expert] += share * (weights[expert] / total - round.weights[expert])
        blend(round)
        round.notes[CORRECTION] = share * bias / total + shares[at.FITTED] / all_shares * fitted
        round.forecast[0] += round.notes[CORRECTION]
    memo[at.ISSUED] = round.forecast[0]


@kernel
def assess(loss: Loss, memo: Floats, outcome: float, losses: Floats, gains: Floats) -> None:
    """Write each correction's loss, and its gain over their blend."""
    least, issued = least_loss(loss, outcome), loss_of(loss, 0, memo[at.ISSUED], outcome)
    for member in range(at.NONE, at.MEMBERS):
        own = loss_of(loss, 0, memo[at.BLEND] + memo[at.SHIFTS + member], outcome)
        losses[member], gains[member] = abs(own - least), issued - own


@inlined
def learn_debiased(
    setup: Setup, own: State, pooled: State, round: Round, outcome: float, unit: float, keep: float
) -> None:
    trusted, costs = setup.scratch[at.TRUSTED], setup.scratch[at.CENTRAL]
    values, issued, biases = (
        round.predictions[0],
        round.marks[at.ISSUED_BIASES],
        own.by_expert[at.BIASES],
    )
    forecast = round.memo[at.BLEND] + round.memo[at.SHIFTS + at.DEBIASED]
    slope, rate = slope_of(setup.loss, 0, forecast, outcome), _young(own.shared, _EXPERT_BIAS_RATE)
    for expert in across(costs):
        costs[expert] = slope * (values[expert] + issued[expert] - forecast)
    if own.shared[at.COUNT] > 1.0 and not math.isnan(slope):
        teach_pooled(setup, pooled, at.DEBIASED_ROWS, at.DEBIASED_PEAK, 0.0, costs, unit, keep)
    for expert in across(costs):
        step = rate * (outcome - values[expert] - biases[expert])
        biases[expert] += step if trusted[expert] > 0.0 else 0.0


@kernel
def learn_fitted(
    loss: Loss, own: Floats, pooled: Floats, memo: Floats, outcome: float, rate: float, keep: float
) -> None:
    before = memo[at.BLEND]
    at_blend = slope_of(loss, 0, before, outcome)
    at_slow = slope_of(loss, 0, before + own[at.SLOW_BIAS], outcome)
    at_fast = slope_of(loss, 0, before + own[at.FAST_BIAS], outcome)
    at_fitted = slope_of(loss, 0, before + memo[at.SHIFTS + at.FITTED], outcome)
    if math.isnan(at_fitted):  # A user's function has failed.
        return
    # `step` turns a slope into a distance. Under the square loss that distance is the error.
    own[at.SLOPE] += rate * (abs(at_blend) - own[at.SLOPE])
    step = own[at.ERROR] / own[at.SLOPE] if own[at.SLOPE] > 1e-150 else 0.0
    most = _LARGEST_STEP * own[at.ERROR]
    own[at.SLOW_BIAS] -= _young(own, at.MEDIUM) * step * at_slow
    own[at.FAST_BIAS] -= _young(own, at.SHORT) * min(max(step * at_fast, -most), most)
    own[at.LEVEL] += max(at.SHORT, 1.0 / own[at.COUNT]) * (outcome - own[at.LEVEL])

    u, v, z = memo[at.U], memo[at.V], memo[at.FIT] - min(max(step * at_fitted, -most), most)
    # So weighted, no round can outweigh the rest.
    weight = 1.0 / (own[at.ERROR] ** 2 + (u * u + v * v + z * z) / at.WILD**2 + at.TINY)
    for place, product in enumerate((u * u, u * v, v * v, u * z, v * z)):
        pooled[at.UU + place] = keep * pooled[at.UU + place] + weight * product


@inlined
def _fit(own: Floats, pooled: Floats, memo: Floats) -> float:
    known, before = own[at.COUNT] > 0.0, memo[at.BLEND]
    u, v = (own[at.LAST] - before, own[at.LEVEL] - before) if known else (0.0, 0.0)
    uu, uv, vv = pooled[at.UU] + _PENALTY, pooled[at.UV], pooled[at.VV] + _PENALTY
    on_u, on_v = vv * pooled[at.UZ] - uv * pooled[at.VZ], uu * pooled[at.VZ] - uv * pooled[at.UZ]
    fit: float = (on_u * u + on_v * v) / (uu * vv - uv * uv)
    memo[at.U], memo[at.V], memo[at.FIT] = u, v, fit
    return fit


@inlined
def _young(own: Floats, rate: float) -> float:
    """A new series' bias is shrunk towards zero. After a shift it is taken at face value."""
    early: float = 1.0 / (own[at.COUNT] + 1.0 - own[at.SHIFTED])
    return max(rate, early)
