"""Five ways to weigh the experts, each a member of `auto`.

MEAN     the priors
CENTRAL  less for those far from the mean: a median without ties, and one for all components
POLY     MLpol, pooled over the series
LEADER   exponential weights with a rate for each expert, pooled
RECENT   exponential weights on the series' last ten or so rounds
"""

import math

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.rowops import fill, sum_of
from hedgerow.jit.scalars import FAR, larger, smaller
from hedgerow.jit.simd import across
from hedgerow.rules import mlpol
from hedgerow.rules.auto import state as at
from hedgerow.rules.auto.gates import clip
from hedgerow.rules.blending import exponential_weights, highest, kept
from hedgerow.rules.interface import Lesson, Round, Setup, State
from hedgerow.rules.losses import least_loss, loss_of, slope_of, tangent_losses
from hedgerow.schema.arrays import Floats

_RECENT_RATE = 0.5
_ROUNDING = 1e-6  # Keeps a regret that is mere rounding from taking all the weight.


@inlined
def weigh(setup: Setup, own: State, pooled: State, round: Round) -> None:
    """Write each weighting's forecast in the memo, and their blend in the round's weights."""
    rows = setup.scratch
    trusted, scores = rows[at.TRUSTED], rows[at.WORK]
    _central(round.predictions, trusted, rows[at.CENTRAL])
    polynomial(pooled, at.POLY_ROWS, at.POLY_PEAK, trusted, rows[at.POLY])
    regret, squares = pooled.by_expert[at.LEADER_ROWS], pooled.by_expert[at.LEADER_ROWS + 1]
    peak = pooled.shared[at.LEADER_PEAK] + _ROUNDING
    for expert in across(trusted):
        scores[expert] = regret[expert] / math.sqrt(squares[expert] + peak)
    exponential_weights(1.0, scores, trusted, rows[at.LEADER])
    exponential_weights(_RECENT_RATE, own.by_expert[at.RECENT_REGRETS], trusted, rows[at.RECENT])

    fill(round.weights, 0.0)
    for component in range(len(round.forecast)):
        _forecast(setup, round, component)


@inlined
def polynomial(pooled: State, rows: int, peak: int, trusted: Floats, weights: Floats) -> None:
    largest = pooled.shared[peak] + _ROUNDING
    mlpol.weigh(pooled.by_expert[rows:], largest, _ROUNDING, trusted, weights)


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
    scale = all_trust / (typical + at.TINY)
    for expert in across(weights):
        gap = weights[expert] * scale
        weights[expert] = trusted[expert] / (1.0 + gap * gap)


@inlined
def _forecast(setup: Setup, round: Round, component: int) -> None:
    """Means are taken about one of the values, so that they are exact when all agree."""
    values, trusted, offsets = (
        round.predictions[component],
        setup.scratch[at.TRUSTED],
        setup.scratch[at.WORK],
    )
    origin, all_trust = highest(values, trusted), sum_of(trusted)
    for expert in across(values):
        offset = values[expert] - origin
        offsets[expert] = offset if trusted[expert] > 0.0 else 0.0
    for weighting in range(at.WEIGHTINGS):
        weights, total, summed = setup.scratch[weighting], 0.0, 0.0
        for expert in across(values):
            total += weights[expert]
            summed += weights[expert] * offsets[expert]
        round.memo[at.value(round, weighting, component)] = origin + summed / total
        share = setup.scratch[at.SHARES, weighting] * (all_trust / total)
        if not component:
            for expert in across(values):
                round.weights[expert] += share * weights[expert]


@inlined
def assess(setup: Setup, round: Round, lesson: Lesson, losses: Floats, gains: Floats) -> None:
    """Write each weighting's loss, and its gain over their blend on the loss's tangent there."""
    loss, memo, outcome = setup.loss, round.memo, lesson.outcome
    least = least_loss(loss, outcome)
    # This floor keeps a blend that is right but for rounding from setting the scale.
    floor = 1e-9 * (highest(lesson.losses, setup.scratch[at.TRUSTED]) - least)
    for member in range(at.MEMBERS):
        losses[member], gains[member] = floor - least, 0.0
    for component in range(len(round.forecast)):
        blend = memo[at.value(round, at.WEIGHTINGS, component)]
        slope = slope_of(loss, component, blend, outcome)
        for weighting in range(at.WEIGHTINGS):
            value = memo[at.value(round, weighting, component)]
            losses[weighting] += loss_of(loss, component, value, outcome)
            gains[weighting] += slope * (blend - value)
    for weighting in range(at.WEIGHTINGS):
        losses[weighting] = abs(losses[weighting])


@inlined
def learn(
    setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson, unit: float, keep: float
) -> None:
    """Each weighting learns from the experts' regrets against its own forecast."""
    losses, trusted, costs = (
        setup.scratch[at.LOSSES],
        setup.scratch[at.TRUSTED],
        setup.scratch[at.CENTRAL],
    )
    least, theirs = least_loss(setup.loss, lesson.outcome), lesson.losses
    if setup.loss.gradient:
        forecast = round.memo[at.value(round, at.POLY, 0) : at.value(round, at.POLY + 1, 0)]
        tangent_losses(setup.loss, round.predictions, trusted, forecast, lesson.outcome, costs)
    if setup.loss.own_value and math.isnan(least + sum_of(costs)):
        return
    ours, against = (0.0, costs) if setup.loss.gradient else (losses[at.POLY] + least, theirs)
    teach_pooled(setup, pooled, at.POLY_ROWS, at.POLY_PEAK, ours, against, unit, keep)
    ours = losses[at.LEADER] + least
    teach_pooled(setup, pooled, at.LEADER_ROWS, at.LEADER_PEAK, ours, theirs, unit, keep)
    _teach_recent(
        own.by_expert[at.RECENT_REGRETS], trusted, losses[at.RECENT] + least, theirs, unit
    )


@kernel
def learn_of_latecomers(setup: Setup, own: State, pooled: State, lesson: Lesson) -> None:
    """The members have had this round already, so the issued forecast stands in for theirs."""
    if own.shared[at.SCALE] > 0.0:
        ours, costs, unit = lesson.own_cost, lesson.costs, 1.0 / own.shared[at.SCALE]
        teach_pooled(setup, pooled, at.POLY_ROWS, at.POLY_PEAK, ours, costs, unit, 1.0)
        teach_pooled(setup, pooled, at.LEADER_ROWS, at.LEADER_PEAK, ours, costs, unit, 1.0)
        _teach_recent(
            own.by_expert[at.RECENT_REGRETS], setup.scratch[at.TRUSTED], ours, costs, unit
        )


@inlined
def teach_pooled(
    setup: Setup,
    pooled: State,
    rows: int,
    peak: int,
    ours: float,
    costs: Floats,
    unit: float,
    keep: float,
) -> None:
    trusted, excess = setup.scratch[at.TRUSTED], setup.scratch[at.WORK]
    for expert in across(excess):
        clipped = clip((costs[expert] - ours) * unit)
        excess[expert] = clipped if trusted[expert] > 0.0 else 0.0
    sums = pooled.by_expert[rows:]
    pooled.shared[peak] = mlpol.learn(sums, pooled.shared[peak], keep, trusted, 0.0, excess)


@inlined
def _teach_recent(sums: Floats, trusted: Floats, ours: float, costs: Floats, unit: float) -> None:
    for expert in across(sums):
        regret, prior = clip((ours - costs[expert]) * unit), trusted[expert]
        sums[expert] = kept(1.0 - at.SHORT, prior) * sums[expert] + (regret if prior > 0.0 else 0.0)
