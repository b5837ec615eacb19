"""Four ways to weigh the experts, which are blended by the evidence for each.

MEAN     the priors
SKILL    by inverse loss, in the series and in the task, and less for those far from the rest
RECENT   by inverse loss in the series' last ten rounds or so
POLY     MLpol, pooled over the series, which finds experts whose errors cancel

An expert's loss is relative to the average expert's in the same rounds.
"""

import math

from hedgerow.jit import FAR, across, decay, fill, inlined, larger, logarithm, smaller, sum_of
from hedgerow.rules import mlpol
from hedgerow.rules.auto import evidence
from hedgerow.rules.auto.state import (
    CLIP,
    ERRORS,
    LEADER,
    MEAN,
    POLY,
    RECENT,
    SKILL,
    TINY,
    WEIGHTINGS,
    Auto,
    capped,
    learning_rate,
    part_of,
)
from hedgerow.rules.blending import exponential_weights, highest, kept, weighted_mean
from hedgerow.rules.interface import Round
from hedgerow.rules.losses import Loss, least_loss, loss_of, slope_of
from hedgerow.schema.arrays import Floats

_ROUNDING = 1e-6  # Keeps a regret that is mere rounding from taking all the weight.


@inlined
def weigh(loss: Loss, auto: Auto, round: Round) -> None:
    """Write each weighting's forecast in the memo, and their blend in the round's weights."""
    _distances(auto, round.predictions)
    _by_inverse_loss(loss, auto)
    rounds = evidence.dependence(auto.task, POLY)
    peak = rounds * auto.task.peak + _ROUNDING
    start = auto.t.pstart * math.sqrt(rounds * peak)
    mlpol.weigh(auto.poly, peak, start, auto.trusted, auto.weights[POLY])
    _share_out(auto)
    fill(round.weights, 0.0)
    for component in range(auto.components):
        _forecast(auto, round.predictions[component], component, round.weights)


@inlined
def _distances(auto: Auto, predictions: Floats) -> None:
    """Write each expert's distance from the mean in `gaps`, and the typical one in the memo."""
    gaps, trusted = auto.scratch.gaps, auto.trusted
    for component in range(auto.components):
        values = predictions[component]
        origin = highest(values, trusted)
        total = summed = 0.0
        for expert in across(gaps):
            total += trusted[expert]
            summed += trusted[expert] * (values[expert] - origin if trusted[expert] > 0.0 else 0.0)
        mean = origin + summed / total
        for expert in across(gaps):
            gap, earlier = abs(values[expert] - mean), gaps[expert]
            gaps[expert] = (earlier if component else 0.0) + (gap if trusted[expert] > 0.0 else 0.0)
    auto.memo.spread = weighted_mean(gaps, trusted) / auto.components


@inlined
def _by_inverse_loss(loss: Loss, auto: Auto) -> None:
    """A few imagined rounds of average loss keep the first real ones from counting for much."""
    own, pooled, t = auto.series_rows, auto.task_rows, auto.t
    skill, recent, gaps = auto.weights[SKILL], auto.weights[RECENT], auto.scratch.gaps
    # A loss that grows with the error, and not with its square, tells experts apart half as much.
    power = t.plin if loss.linear else t.pprob if loss.probabilities else 1.0
    keys = max(auto.series.keys, 1.0)
    breadth = max(auto.task.breadth, 1.0)
    in_task = t.kp * evidence.dependence(auto.task, ERRORS) ** t.kd * breadth**t.kb
    in_series, lately = t.ks * keys**t.ke, t.kr * keys
    scale = (
        (t.cenq if auto.components > 1 else 1.0)
        * t.cen
        / (auto.components * auto.memo.spread + TINY)
    )
    leader = auto.weights[LEADER]
    for expert in across(skill):
        of_task = _log_ratio(
            pooled.lasting[expert], pooled.lasting_average[expert], in_task, t.jp * in_task / t.kp
        )
        of_series = _log_ratio(
            own.lasting[expert], own.lasting_average[expert], in_series, t.js * keys**t.je
        )
        skill[expert] = -power * (t.pp * of_task + t.ps * of_series)
        leader[expert] = -power * (t.p5 * of_task + t.s5 * of_series)
        of_late = _log_ratio(own.recent[expert], own.recent_average[expert], lately, t.jr * keys)
        recent[expert] = -power * t.pr * of_late
    for weighting in range(SKILL, POLY):
        exponential_weights(1.0, auto.weights[weighting], auto.trusted, auto.weights[weighting])
    for expert in across(skill):
        skill[expert] /= 1.0 + (gaps[expert] * scale) ** 2


@inlined
def _log_ratio(own: float, average: float, imagined: float, noise: float) -> float:
    ratio = logarithm((own + imagined) / (average + imagined))
    sure = ratio * ratio * (average + imagined)
    return ratio * sure / (sure + noise + TINY)


@inlined
def _share_out(auto: Auto) -> None:
    """Write each weighting's share of the blend in `lanes`."""
    task, shares, most, t = auto.task, auto.scratch.lanes, -FAR, auto.t
    for claim in across(auto.memo.totals):
        prior = (
            t.omean
            if claim == MEAN
            else t.oskill
            if claim == SKILL
            else t.opoly
            if claim == POLY
            else t.o5
            if claim == LEADER
            else 0.0
        )
        odds = prior + evidence.log_odds(task, claim, t.wt, t.wl, t.wv)
        shares[claim] = odds = odds if claim < WEIGHTINGS else -FAR
        most = larger(most, odds)
        auto.memo.totals[claim] = task.totals[claim]
    for claim in across(auto.memo.totals):
        share, at_first = decay(shares[claim] - most), 1.0 if claim == MEAN else 0.0
        shares[claim] = share if task.count > 0.0 else at_first


@inlined
def _forecast(auto: Auto, values: Floats, component: int, blended: Floats) -> None:
    """Means are taken about one of the values, so that they are exact when all agree."""
    trusted, offsets, part = auto.trusted, auto.scratch.work, part_of(auto, component)
    origin, all_trust = highest(values, trusted), sum_of(trusted)
    for expert in across(values):
        offset = values[expert] - origin
        offsets[expert] = offset if trusted[expert] > 0.0 else 0.0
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
def score(loss: Loss, auto: Auto, predictions: Floats, outcome: float) -> float:
    """Returns the blend's loss above the least.

    Writes each weighting's gain over the blend in `lanes`, and MLpol's costs in `work`.
    """
    gains, costs, ours = auto.scratch.lanes, auto.scratch.work, -least_loss(loss, outcome)
    fill(gains[:ERRORS], 0.0)
    auto.scratch.inputs[0] = ours
    for component in range(auto.components):
        part, values = part_of(auto, component), predictions[component]
        of_blend = loss_of(loss, component, part.blend, outcome)
        slope, ours = slope_of(loss, component, part.blend, outcome), ours + of_blend
        for weighting in range(WEIGHTINGS):
            value = part.forecasts[weighting]
            gains[weighting] += auto.t.wlin * slope * (part.blend - value) + (1 - auto.t.wlin) * (
                of_blend - loss_of(loss, component, value, outcome)
            )
        auto.scratch.inputs[0] += loss_of(loss, component, part.forecasts[MEAN], outcome)
        poly = part.forecasts[POLY]
        slope = slope_of(loss, component, poly, outcome)
        for expert in across(costs):
            cost, earlier = slope * (values[expert] - poly), costs[expert]
            cost = cost if auto.trusted[expert] > 0.0 else 0.0
            costs[expert] = earlier + cost if component else cost
    return abs(ours)


@inlined
def learn(auto: Auto, ours: float, losses: Floats, least: float, error: float, keep: float) -> None:
    """Follows `score`. `error` is the forecast's, in typical errors."""
    series, task, t = auto.series, auto.task, auto.t
    gains, costs = auto.scratch.lanes, auto.scratch.work
    average = abs(weighted_mean(losses, auto.trusted) - least)
    # The floor keeps a blend that is right but for rounding from setting the scale.
    ours += 1e-9 * average
    apart = max(average - auto.scratch.inputs[0], 0.0)
    unit = 1.0 / (
        max(series.scale + t.cd * apart, ours / (t.wcap if series.count > t.wfirst else 1.0)) + TINY
    )
    of_experts = max(
        series.expert_scale + t.ed * apart, average / (t.wclip if series.count > t.wfirst else 1.0)
    )
    rate = learning_rate(series.count, t.rscale / series.keys)
    series.scale += rate * (capped(ours, series.scale, 1e3, series.count) - series.scale)
    rate = learning_rate(series.count, t.rescale / series.keys)
    series.expert_scale += rate * (
        capped(average, series.expert_scale, 1e3, series.count) - series.expert_scale
    )
    before = unit
    if t.wpost:
        unit = 1.0 / (series.scale + TINY)
    if t.epost:
        of_experts = max(series.expert_scale, average / t.wclip)
    for claim in across(auto.memo.totals):
        gain = error if claim == ERRORS else unit * gains[claim]
        evidence.add_gain(task, claim, gain, auto.memo.totals[claim], keep, t.wmost)
    for expert in across(costs):
        costs[expert] = evidence.clip(
            (1.0 / (series.scale + TINY) if t.ppost else before) * costs[expert]
        )
    task.peak = mlpol.learn(auto.poly, task.peak, keep, auto.trusted, 0.0, costs)
    add_losses(auto, losses, least, average, keep, of_experts)


@inlined
def add_losses(
    auto: Auto, losses: Floats, least: float, average: float, keep: float, scale: float
) -> None:
    own, pooled, t = auto.series_rows, auto.task_rows, auto.t
    # A round that is far worse than most is scaled down whole, so that it still ranks the experts.
    unit = 1.0 / (scale + TINY)
    in_task = min(keep, 1.0 - t.rp / auto.task.breadth)
    forgets = (1.0 - keep) * auto.task.breadth
    in_series = 1.0 - max(forgets, t.rs) / auto.series.keys
    lately = 1.0 - max(forgets, t.rr) / auto.series.keys
    for expert in across(losses):
        prior = auto.trusted[expert]
        loss = smaller(unit * abs(losses[expert] - least), t.wclip * CLIP) if prior > 0.0 else 0.0
        usual = unit * average if prior > 0.0 else 0.0
        _add(pooled.lasting, pooled.lasting_average, expert, kept(in_task, prior), loss, usual)
        _add(own.lasting, own.lasting_average, expert, kept(in_series, prior), loss, usual)
        _add(own.recent, own.recent_average, expert, kept(lately, prior), loss, usual)


@inlined
def _add(own: Floats, average: Floats, expert: int, keep: float, loss: float, usual: float) -> None:
    own[expert] = keep * own[expert] + loss
    average[expert] = keep * average[expert] + usual
