"""Five ways to weigh the experts, which are blended by the evidence for each.

MEAN     the priors
SKILL    by inverse loss, in the series and in the task, and less for those far from the rest
LEADER   by a high power of the inverse loss in the task
RECENT   by inverse loss in the series' last ten rounds or so
POLY     MLpol, pooled over the series, which finds experts whose errors cancel

An expert's loss is relative to the average expert's in the same rounds.
"""

import math

from hedgerow.jit import FAR, across, decay, fill, inlined, larger, logarithm, smaller, sum_of
from hedgerow.rules import mlpol
from hedgerow.rules.auto import evidence
from hedgerow.rules.auto.state import (
    ERRORS,
    LEADER,
    MEAN,
    POLY,
    RECENT,
    SKILL,
    TINY,
    WEIGHTINGS,
    Auto,
    follow,
    part_of,
)
from hedgerow.rules.blending import exponential_weights, highest, kept, weighted_mean
from hedgerow.rules.interface import Round
from hedgerow.rules.losses import Loss, least_loss, loss_of, slope_of
from hedgerow.schema.arrays import Floats

# The powers of the inverse loss.
_SKILL_IN_SERIES = 1.5
_SKILL_IN_TASK = 1.0
_LEADER_POWER = 6.0
_RECENT_POWER = 6.0
# Imagined steps of average loss, which keep the first real ones from counting for much.
_IMAGINED_IN_SERIES = 2.0
_IMAGINED_IN_TASK = 2.0
_RECENT_NOISE = 2.0  # A recent lead must stand out from about this much variance.
_NEARNESS = 0.5  # SKILL halves the weight of an expert at twice the typical distance.
_POLY_START = 0.1  # In largest regrets.

_FOR_MEAN_AND_SKILL = 2.0  # Their log-odds to begin with,
_PER_DEVIATION = 1.5  # and what each standard deviation of evidence adds.
_MOST_EVIDENCE = 300.0

# How much of the past each step replaces.
_LASTING = 0.003
_RECENT = 0.1
_SCALE = 0.0025
_EXPERT_SCALE = 0.02

_YOUNG = 20.0  # Rounds.
_MOST_APART = 0.5  # In typical losses.
_MOST_LOSS = 100.0  # In typical ones. A round that is worse than that is scaled down whole.
_ROUNDING = 1e-6  # Keeps a regret that is mere rounding from taking all the weight.


@inlined
def weigh(auto: Auto, round: Round) -> None:
    """Write each weighting's forecast in the memo, and their blend in the round's weights."""
    _find_gaps(auto, round.predictions)
    _by_inverse_loss(auto)
    rounds = evidence.dependence(auto.task, POLY)
    peak = rounds * auto.task.peak + _ROUNDING
    start = _POLY_START * math.sqrt(rounds * peak)
    mlpol.weigh(auto.poly, peak, start, auto.trusted, auto.weights[POLY])
    _share_out(auto)
    fill(round.weights, 0.0)
    for component in range(auto.components):
        _forecast(auto, round.predictions[component], component, round.weights)


@inlined
def _find_gaps(auto: Auto, predictions: Floats) -> None:
    """Write each expert's distance from the mean in `gaps`, and the typical one in the memo."""
    gaps, trusted = auto.scratch.gaps, auto.trusted
    for component in range(auto.components):
        _offsets(predictions[component], trusted, auto.scratch.work)
        mean = weighted_mean(auto.scratch.work, trusted)
        for expert in across(gaps):
            gap, earlier = abs(auto.scratch.work[expert] - mean), gaps[expert]
            gaps[expert] = (earlier if component else 0.0) + (gap if trusted[expert] > 0.0 else 0.0)
    auto.memo.spread = weighted_mean(gaps, trusted) / auto.components


@inlined
def _by_inverse_loss(auto: Auto) -> None:
    own, pooled, weights = auto.series_rows, auto.task_rows, auto.weights
    skill, leader, recent = weights[SKILL], weights[LEADER], weights[RECENT]
    keys = max(auto.series.keys, 1.0)
    in_series = _IMAGINED_IN_SERIES * keys
    in_task = _IMAGINED_IN_TASK * evidence.dependence(auto.task, ERRORS)
    for expert in across(skill):
        of_task = _lead(pooled.lasting[expert], pooled.lasting_average[expert], in_task)
        of_series = _lead(own.lasting[expert], own.lasting_average[expert], in_series)
        of_late = _lead(own.recent[expert], own.recent_average[expert], in_series)
        sure = of_late * of_late * (own.recent_average[expert] + in_series)
        skill[expert] = _SKILL_IN_TASK * of_task + _SKILL_IN_SERIES * of_series
        leader[expert] = _LEADER_POWER * of_task
        recent[expert] = _RECENT_POWER * of_late * sure / (sure + _RECENT_NOISE * keys)
    for weighting in range(SKILL, POLY):
        exponential_weights(1.0, weights[weighting], auto.trusted, weights[weighting])
    scale = _NEARNESS / (auto.components * auto.memo.spread + TINY)
    for expert in across(skill):
        gap = smaller(scale * auto.scratch.gaps[expert], 1e100)
        skill[expert] /= 1.0 + gap * gap


@inlined
def _lead(own: float, average: float, imagined: float) -> float:
    return logarithm((average + imagined) / (own + imagined))


@inlined
def _share_out(auto: Auto) -> None:
    """Write each weighting's share of the blend in `lanes`. The first forecast is the mean."""
    task, shares, most = auto.task, auto.scratch.lanes, -FAR
    for claim in across(auto.memo.totals):
        prior = _FOR_MEAN_AND_SKILL if claim <= SKILL else 0.0
        odds = prior + _PER_DEVIATION * evidence.t_statistic(task, claim)
        shares[claim] = odds = odds if claim < WEIGHTINGS else -FAR
        most = larger(most, odds)
        auto.memo.totals[claim] = task.totals[claim]
    for claim in across(auto.memo.totals):
        share, at_first = decay(shares[claim] - most), 1.0 if claim == MEAN else 0.0
        shares[claim] = share if task.count > 0.0 else at_first


@inlined
def _forecast(auto: Auto, values: Floats, component: int, blended: Floats) -> None:
    offsets, part = auto.scratch.work, part_of(auto, component)
    origin, all_trust = _offsets(values, auto.trusted, offsets), sum_of(auto.trusted)
    for weighting in range(WEIGHTINGS):
        weights, total, summed = auto.weights[weighting], 0.0, 0.0
        for expert in across(values):
            total += weights[expert]
            summed += weights[expert] * offsets[expert]
        part.forecasts[weighting] = origin + summed / total
        share = auto.scratch.lanes[weighting] * (all_trust / total)
        if not component:
            for expert in across(values):
                blended[expert] += share * weights[expert]


@inlined
def _offsets(values: Floats, trusted: Floats, offsets: Floats) -> float:
    """Returns the value that they are from. Means taken about it are exact when all agree."""
    origin = highest(values, trusted)
    for expert in across(values):
        offset = values[expert] - origin
        offsets[expert] = offset if trusted[expert] > 0.0 else 0.0
    return origin


@inlined
def learn(
    loss: Loss, auto: Auto, round: Round, outcome: float, losses: Floats, error: float, keep: float
) -> None:
    """`error` is the forecast's, in typical errors. It tells how far rounds move together."""
    series, task, least = auto.series, auto.task, least_loss(loss, outcome)
    gains, costs = auto.scratch.lanes, auto.scratch.work
    ours = _score(loss, auto, round.predictions, outcome)
    if loss.custom and math.isnan(sum_of(gains[: ERRORS + 1]) + sum_of(costs)):
        return  # A user's function has failed.
    average = weighted_mean(losses, auto.trusted)
    apart, average = max(average - (ours - gains[MEAN]), 0.0), abs(average - least)
    # The floor keeps a blend that is right but for rounding from setting the scale.
    ours = abs(ours - least) + 1e-9 * average

    unit = _unit(auto, series.scale, apart, ours)
    for expert in across(costs):
        costs[expert] = evidence.clip(unit * costs[expert])
    task.peak = mlpol.learn(auto.poly, task.peak, keep, auto.trusted, 0.0, costs)
    unit = _unit(auto, series.expert_scale, apart, average)
    add_losses(auto, losses, least, average, unit, keep)

    count, keys = series.count, series.keys
    series.scale = follow(series.scale, ours, count, _SCALE / keys, 1e3)
    series.expert_scale = follow(series.expert_scale, average, count, _EXPERT_SCALE / keys, 1e3)
    unit = 1.0 / (series.scale + TINY)
    for claim in across(auto.memo.totals):
        gain = error if claim == ERRORS else unit * gains[claim]
        evidence.add_gain(task, claim, gain, auto.memo.totals[claim], keep, _MOST_EVIDENCE)


@inlined
def _score(loss: Loss, auto: Auto, predictions: Floats, outcome: float) -> float:
    """Write each weighting's gain over the blend in `lanes`, and MLpol's costs in `work`.

    Returns the blend's loss.
    """
    gains, costs, ours = auto.scratch.lanes, auto.scratch.work, 0.0
    fill(gains[: ERRORS + 1], 0.0)
    for component in range(auto.components):
        part, values = part_of(auto, component), predictions[component]
        of_blend = loss_of(loss, component, part.blend, outcome)
        ours += of_blend
        for weighting in range(WEIGHTINGS):
            own = loss_of(loss, component, part.forecasts[weighting], outcome)
            gains[weighting] += of_blend - own
        poly = part.forecasts[POLY]
        slope = slope_of(loss, component, poly, outcome)
        for expert in across(costs):
            cost, earlier = slope * (values[expert] - poly), costs[expert]
            cost = cost if auto.trusted[expert] > 0.0 else 0.0
            costs[expert] = earlier + cost if component else cost
    return ours


@inlined
def _unit(auto: Auto, typical: float, apart: float, loss: float) -> float:
    """One over the loss that was to be expected, given how far `apart` the experts were.

    If the round's own loss had a say, rare large outcomes would count for too little.
    """
    most = _MOST_LOSS if auto.series.count > 1.0 else 1.0
    if auto.series.count > _YOUNG:  # Now such a round is known to matter more than most.
        apart = min(apart, _MOST_APART * typical)
    return 1.0 / (max(typical + 0.5 * apart, loss / most) + TINY)


@inlined
def add_losses(
    auto: Auto, losses: Floats, least: float, average: float, unit: float, keep: float
) -> None:
    own, pooled, breadth, keys = (
        auto.series_rows,
        auto.task_rows,
        auto.task.breadth,
        auto.series.keys,
    )
    forgets = (1.0 - keep) * breadth
    in_task, in_series = 1.0 - max(forgets, _LASTING) / breadth, 1.0 - max(forgets, _LASTING) / keys
    lately = 1.0 - max(forgets, _RECENT) / keys
    for expert in across(losses):
        prior = auto.trusted[expert]
        loss = smaller(unit * abs(losses[expert] - least), 1e6) if prior > 0.0 else 0.0
        usual = unit * average if prior > 0.0 else 0.0
        _add(pooled.lasting, pooled.lasting_average, expert, kept(in_task, prior), loss, usual)
        _add(own.lasting, own.lasting_average, expert, kept(in_series, prior), loss, usual)
        _add(own.recent, own.recent_average, expert, kept(lately, prior), loss, usual)


@inlined
def _add(own: Floats, average: Floats, expert: int, keep: float, loss: float, usual: float) -> None:
    own[expert] = keep * own[expert] + loss
    average[expert] = keep * average[expert] + usual
