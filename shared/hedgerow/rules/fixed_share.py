"""Fixed share (Herbster and Warmuth, 1998): exponential weights that give back a share `alpha`.

For a setting that is not given, a grid of members runs side by side, weighted by AdaHedge on the
losses of their forecasts. Their rates are set against the typical regret, so units do not matter.
"""

import math

from hedgerow.jit.decorators import inlined
from hedgerow.jit.rowops import fill, sum_of
from hedgerow.jit.scalars import decay, logarithm, smaller
from hedgerow.jit.simd import across, padded_width
from hedgerow.rules.blending import (
    blend,
    exponential_weights,
    highest,
    lowest,
    regret_of,
    weighted_mean,
)
from hedgerow.rules.ewa import charge_for_gap, tuned_rate
from hedgerow.rules.interface import Lesson, Round, Rule, Setup, State
from hedgerow.rules.losses import loss_of
from hedgerow.schema.arrays import Floats

_RATES, _ALPHAS = (0.01, 0.05, 0.25, 1.25), (0.001, 0.01, 0.1)
_MEMBERS = len(_RATES) * len(_ALPHAS)
_PLACES = padded_width(_MEMBERS)  # The members are themselves weighed like experts.

# For each member, `by_expert` has a row of ln(weight / prior), and `shared` its regret. As issued,
# `marks` has its weights, and `memo` its share.
_GAP, _SQUARES, _COUNT = range(_PLACES, _PLACES + 3)
_WORK = 0
_PRESENCE, _COSTS = _PLACES, 2 * _PLACES  # Working space in the memo.


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    weights, members = round.weights, _members(setup)
    trust, in_play = round.memo[:_PLACES], round.memo[_PRESENCE:_COSTS]
    for member in across(in_play):
        in_play[member] = 1.0 if member < members else 0.0
    rate = tuned_rate(own.shared[_GAP], in_play)
    all_trust = exponential_weights(rate, own.shared[:_PLACES], in_play, trust)
    fill(weights, 0.0)
    for member in range(members):
        theirs = round.marks[member]
        total = exponential_weights(1.0, own.by_expert[member], round.presence, theirs)
        trust[member] /= all_trust
        for expert in across(weights):
            weights[expert] += trust[member] / total * theirs[expert]
    blend(round)
    return 0.0


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    shared, members, squares = own.shared, _members(setup), setup.scratch[_WORK]
    for place in range(len(shared)):
        shared[place] *= setup.forget
    for expert in across(squares):
        squares[expert] = (
            regret_of(lesson.own_cost, lesson.costs[expert], round.presence[expert]) ** 2
        )
    shared[_SQUARES] += weighted_mean(squares, round.presence)
    shared[_COUNT] += 1.0
    per_regret = math.sqrt(shared[_COUNT] / shared[_SQUARES]) if shared[_SQUARES] > 1e-290 else 0.0

    tunes_eta, tunes_alpha = math.isnan(setup.eta), math.isnan(setup.alpha)
    for member in range(members):
        eta = _RATES[member % len(_RATES)] * per_regret if tunes_eta else setup.eta
        alpha = _ALPHAS[member % len(_ALPHAS)] if tunes_alpha else setup.alpha
        _teach(setup, own.by_expert[member], eta, round.presence, lesson)
        _share(setup, own.by_expert[member], alpha)
    if members > 1:
        _judge_members(setup, shared, round, lesson.outcome)
    return 0.0


@inlined
def _members(setup: Setup) -> int:
    """The grid's sides have no common factor, so counting round both covers every pair."""
    rates = len(_RATES) if math.isnan(setup.eta) else 1
    return rates * len(_ALPHAS) if math.isnan(setup.alpha) else rates


@inlined
def _teach(setup: Setup, logs: Floats, eta: float, presence: Floats, lesson: Lesson) -> None:
    least = lowest(lesson.costs, presence)
    for expert in across(logs):
        cost, awake = lesson.costs[expert], presence[expert] > 0.0
        past = setup.forget * logs[expert] if awake else logs[expert]
        logs[expert] = past - eta * ((cost if awake else lesson.own_cost) - least)


@inlined
def _share(setup: Setup, logs: Floats, alpha: float) -> None:
    """Scale the weights to sum to one, and hand a share of them back by the priors."""
    lead = highest(logs, setup.prior)
    mean = exponential_weights(1.0, logs, setup.prior, setup.scratch[_WORK]) / setup.experts
    for expert in across(logs):
        behind = smaller(logs[expert] - lead, 0.0)  # The spare column must not lead.
        shared = logarithm(alpha + (1.0 - alpha) * decay(behind) / mean + 1e-300)
        logs[expert] = shared if alpha > 0.0 else behind - logarithm(mean)


@inlined
def _judge_members(setup: Setup, shared: Floats, round: Round, outcome: float) -> None:
    in_play, costs = round.memo[_PRESENCE:_COSTS], round.memo[_COSTS:]
    fill(costs, 0.0)
    for member in range(_members(setup)):
        for component in range(len(round.forecast)):
            value = _forecast(round.predictions[component], round.presence, round.marks[member])
            costs[member] += loss_of(setup.loss, component, value, outcome)
    # Members that differ only by rounding must not set the rate.
    least, most = lowest(costs, in_play), highest(costs, in_play)
    if most - least > 1e-9 * abs(most) and not math.isnan(sum_of(costs)):
        rate = tuned_rate(shared[_GAP], in_play)
        shared[_GAP] += charge_for_gap(
            rate, shared[:_PLACES], in_play, round.memo[:_PLACES], costs, 0.0
        )


@inlined
def _forecast(values: Floats, presence: Floats, weights: Floats) -> float:
    total = summed = 0.0
    for expert in across(values):
        value, weight, awake = values[expert], weights[expert], presence[expert] > 0.0
        total += weight if awake else 0.0
        summed += weight * value if awake else 0.0
    return summed / total


RULE = Rule(
    predict,
    update,
    shared=_COUNT + 1,
    by_expert=_MEMBERS,
    memo=_COSTS + _PLACES,
    marks=_MEMBERS,
    scratch=1,
)
