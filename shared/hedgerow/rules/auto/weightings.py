"""Five ways to weigh the experts, each a member of `auto`.

MEAN     the priors
CENTRAL  less for those far from the mean: a median without ties, and one for all components
POLY     MLpol, pooled over the series
LEADER   exponential weights with a rate for each expert, pooled
RECENT   exponential weights on the series' last ten or so rounds
"""

import math

from hedgerow.jit import FAR, across, fill, inlined, kernel, larger, smaller, sum_of
from hedgerow.rules import mlpol
from hedgerow.rules.auto import state
from hedgerow.rules.auto.gates import clip
from hedgerow.rules.auto.state import BLEND, LEADER, POLY, RECENT, WEIGHTINGS, Auto, forecast_index
from hedgerow.rules.blending import exponential_weights, highest, kept
from hedgerow.rules.interface import Feedback, Round
from hedgerow.rules.losses import Loss, least_loss, loss_of, slope_of, tangent_losses
from hedgerow.schema.arrays import Floats

_RECENT_RATE = 0.5
_ROUNDING = 1e-6  # Keeps a regret that is mere rounding from taking all the weight.


@inlined
def weigh(auto: Auto, round: Round) -> None:
    """Write each weighting's forecast in the memo, and their blend in the round's weights."""
    weights, trusted, scores = auto.weights, auto.trusted, auto.scratch.work
    _central(round.predictions, trusted, weights[state.CENTRAL])
    polynomial(auto.poly, auto.pooled.poly_peak, trusted, weights[POLY])
    peak = auto.pooled.leader_peak + _ROUNDING
    for expert in across(trusted):
        scores[expert] = auto.leader.regret[expert] / math.sqrt(auto.leader.squares[expert] + peak)
    exponential_weights(1.0, scores, trusted, weights[LEADER])
    exponential_weights(_RECENT_RATE, auto.rows.recent_regrets, trusted, weights[RECENT])

    fill(round.weights, 0.0)
    for component in range(len(round.forecast)):
        _forecast(auto, round.predictions[component], component, round.weights)


@inlined
def polynomial(rows: mlpol.Rows, peak: float, trusted: Floats, weights: Floats) -> None:
    mlpol.weigh(rows, peak + _ROUNDING, _ROUNDING, trusted, weights)


@inlined
def _central(predictions: Floats, trusted: Floats, weights: Floats) -> None:
    typical, all_trust = 0.0, sum_of(trusted)
    for component in range(len(predictions)):
        values, summed, typical = predictions[component], 0.0, 0.0
        least, most = FAR, -FAR
        for expert in across(weights):
            value, prior = values[expert], trusted[expert]
            summed += prior * (value if prior > 0.0 else 0.0)
            least = smaller(least, value if prior > 0.0 else FAR)
            most = larger(most, value if prior > 0.0 else -FAR)
        mean = smaller(larger(summed / all_trust, least), most)
        for expert in across(weights):
            gap, earlier, prior = abs(values[expert] - mean), weights[expert], trusted[expert]
            weights[expert] = (earlier if component else 0.0) + (gap if prior > 0.0 else 0.0)
            typical += prior * weights[expert]
    scale = all_trust / (typical + state.TINY)
    for expert in across(weights):
        gap = weights[expert] * scale
        weights[expert] = trusted[expert] / (1.0 + gap * gap)


@inlined
def _forecast(auto: Auto, values: Floats, component: int, blended: Floats) -> None:
    """Means are taken about one of the values, so that they are exact when all agree."""
    trusted, offsets = auto.trusted, auto.scratch.work
    origin, all_trust = highest(values, trusted), sum_of(trusted)
    for expert in across(values):
        offset = values[expert] - origin
        offsets[expert] = offset if trusted[expert] > 0.0 else 0.0
    for weighting in range(WEIGHTINGS):
        weights, total, summed = auto.weights[weighting], 0.0, 0.0
        for expert in across(values):
            total += weights[expert]
            summed += weights[expert] * offsets[expert]
        auto.forecasts[forecast_index(auto, weighting, component)] = origin + summed / total
        share = auto.scratch.shares[weighting] * (all_trust / total)
        if not component:
            for expert in across(values):
                blended[expert] += share * weights[expert]


@inlined
def score(loss: Loss, auto: Auto, feedback: Feedback) -> None:
    """Write each weighting's loss, and its gain over their blend on the loss's tangent there."""
    losses, gains, outcome = auto.scratch.losses, auto.scratch.gains, feedback.outcome
    least, blend = least_loss(loss, outcome), auto.forecasts[forecast_index(auto, BLEND, 0) :]
    # This floor keeps a blend that is right but for rounding from setting the scale.
    floor = 1e-9 * (highest(feedback.losses, auto.trusted) - least)
    for member in range(state.MEMBERS):
        losses[member], gains[member] = floor - least, 0.0
    for component in range(len(blend)):
        slope = slope_of(loss, component, blend[component], outcome)
        for weighting in range(WEIGHTINGS):
            value = auto.forecasts[forecast_index(auto, weighting, component)]
            losses[weighting] += loss_of(loss, component, value, outcome)
            gains[weighting] += slope * (blend[component] - value)
    for weighting in range(WEIGHTINGS):
        losses[weighting] = abs(losses[weighting])


@inlined
def learn(
    loss: Loss, auto: Auto, round: Round, feedback: Feedback, unit: float, keep: float
) -> None:
    """Each weighting learns from the experts' regrets against its own forecast."""
    losses, costs, pooled = auto.scratch.losses, auto.costs, auto.pooled
    least, theirs = least_loss(loss, feedback.outcome), feedback.losses
    if loss.gradient:
        forecast = auto.forecasts[forecast_index(auto, POLY, 0) : forecast_index(auto, POLY + 1, 0)]
        tangent_losses(loss, round.predictions, auto.trusted, forecast, feedback.outcome, costs)
    if loss.custom and math.isnan(least + sum_of(costs)):
        return
    ours, against = (0.0, costs) if loss.gradient else (losses[POLY] + least, theirs)
    pooled.poly_peak = learn_pooled(auto, auto.poly, pooled.poly_peak, ours, against, unit, keep)
    ours, peak = losses[LEADER] + least, pooled.leader_peak
    pooled.leader_peak = learn_pooled(auto, auto.leader, peak, ours, theirs, unit, keep)
    _learn_recent(auto.rows.recent_regrets, auto.trusted, losses[RECENT] + least, theirs, unit)


@kernel
def learn_backfill(auto: Auto, feedback: Feedback) -> None:
    """The members have had this round already, so the issued forecast stands in for theirs."""
    if auto.series.scale > 0.0:
        ours, costs, unit = feedback.own_cost, feedback.costs, 1.0 / auto.series.scale
        pooled, peak = auto.pooled, auto.pooled.leader_peak
        pooled.poly_peak = learn_pooled(auto, auto.poly, pooled.poly_peak, ours, costs, unit, 1.0)
        pooled.leader_peak = learn_pooled(auto, auto.leader, peak, ours, costs, unit, 1.0)
        _learn_recent(auto.rows.recent_regrets, auto.trusted, ours, costs, unit)


@inlined
def learn_pooled(
    auto: Auto, rows: mlpol.Rows, peak: float, ours: float, costs: Floats, unit: float, keep: float
) -> float:
    """A step of MLpol on regrets in typical losses, clipped. Returns the new peak."""
    trusted, excess = auto.trusted, auto.scratch.work
    for expert in across(excess):
        clipped = clip((costs[expert] - ours) * unit)
        excess[expert] = clipped if trusted[expert] > 0.0 else 0.0
    return mlpol.learn(rows, peak, keep, trusted, 0.0, excess)


@inlined
def _learn_recent(sums: Floats, trusted: Floats, ours: float, costs: Floats, unit: float) -> None:
    for expert in across(sums):
        regret, prior = clip((ours - costs[expert]) * unit), trusted[expert]
        sums[expert] = kept(1.0 - state.SHORT, prior) * sums[expert] + (
            regret if prior > 0.0 else 0.0
        )
