"""Fixed share (Herbster and Warmuth, 1998): exponential weights that give back a share `alpha`.

For a setting that is not given, a grid of members runs side by side, weighted by AdaHedge on the
losses of their forecasts. Their rates are set against the typical regret, so units do not matter.
"""

import math

from hedgerow.jit import across, fill, inlined, named_fields, padded_width, sum_of
from hedgerow.jit.scalars import decay, logarithm, smaller
from hedgerow.rules.blending import (
    blend,
    exponential_weights,
    highest,
    lowest,
    regret_of,
    weighted_mean,
)
from hedgerow.rules.ewa import charge_for_gaps, log_awake
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.rules.losses import loss_of
from hedgerow.schema.arrays import Floats, Record, float_fields, size_of

_RATES, _ALPHAS = (0.01, 0.05, 0.25, 1.25), (0.001, 0.01, 0.1)
_MEMBERS = len(_RATES) * len(_ALPHAS)
_WIDTH = padded_width(_MEMBERS)  # The members are themselves weighed like experts.

# Each member has a row of the state, with ln(weight / prior) for each expert, and a row of the
# expert memo, with its weights as issued.
_SCALARS = float_fields(("member_regrets", _WIDTH), "gap", "squares", "count")
_MEMO = float_fields(("trust", _WIDTH), ("in_play", _WIDTH), ("costs", _WIDTH))


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    weights, members = round.weights, _members(setup)
    scalars, memo = named_fields(_SCALARS, own.scalars), named_fields(_MEMO, round.memo)
    trust, in_play = memo.trust, memo.in_play
    for member in across(in_play):
        in_play[member] = 1.0 if member < members else 0.0
    rate = log_awake(in_play) / scalars.gap
    all_trust = exponential_weights(rate, scalars.member_regrets, in_play, trust)
    fill(weights, 0.0)
    for member in range(members):
        theirs = round.expert_memo[member]
        total = exponential_weights(1.0, own.rows[member], round.presence, theirs)
        trust[member] /= all_trust
        for expert in across(weights):
            weights[expert] += trust[member] / total * theirs[expert]
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    scalars, members, squares = (
        named_fields(_SCALARS, own.scalars),
        _members(setup),
        setup.scratch[0],
    )
    for index in range(len(own.scalars)):
        own.scalars[index] *= setup.forget
    for expert in across(squares):
        squares[expert] = (
            regret_of(feedback.own_cost, feedback.costs[expert], round.presence[expert]) ** 2
        )
    scalars.squares += weighted_mean(squares, round.presence)
    scalars.count += 1.0
    per_regret = math.sqrt(scalars.count / scalars.squares) if scalars.squares > 1e-290 else 0.0

    tunes_eta, tunes_alpha = math.isnan(setup.eta), math.isnan(setup.alpha)
    for member in range(members):
        eta = _RATES[member % len(_RATES)] * per_regret if tunes_eta else setup.eta
        alpha = _ALPHAS[member % len(_ALPHAS)] if tunes_alpha else setup.alpha
        _learn(setup, own.rows[member], eta, round.presence, feedback)
        _share(setup, own.rows[member], alpha)
    if members > 1:
        _score_members(setup, scalars, round, feedback.outcome)


@inlined
def _members(setup: Setup) -> int:
    """The grid's sides have no common factor, so counting round both covers every pair."""
    rates = len(_RATES) if math.isnan(setup.eta) else 1
    return rates * len(_ALPHAS) if math.isnan(setup.alpha) else rates


@inlined
def _learn(setup: Setup, logs: Floats, eta: float, presence: Floats, feedback: Feedback) -> None:
    least = lowest(feedback.costs, presence)
    for expert in across(logs):
        cost, awake = feedback.costs[expert], presence[expert] > 0.0
        past = setup.forget * logs[expert] if awake else logs[expert]
        logs[expert] = past - eta * ((cost if awake else feedback.own_cost) - least)


@inlined
def _share(setup: Setup, logs: Floats, alpha: float) -> None:
    """Scale the weights to sum to one, and hand a share of them back by the priors."""
    lead = highest(logs, setup.prior)
    mean = exponential_weights(1.0, logs, setup.prior, setup.scratch[0]) / setup.experts
    for expert in across(logs):
        behind = smaller(logs[expert] - lead, 0.0)  # The spare column must not lead.
        shared = logarithm(alpha + (1.0 - alpha) * decay(behind) / mean + 1e-300)
        logs[expert] = shared if alpha > 0.0 else behind - logarithm(mean)


@inlined
def _score_members(setup: Setup, scalars: Record, round: Round, outcome: float) -> None:
    memo = named_fields(_MEMO, round.memo)
    in_play, costs = memo.in_play, memo.costs
    fill(costs, 0.0)
    for member in range(_members(setup)):
        for component in range(len(round.forecast)):
            value = _forecast(
                round.predictions[component], round.presence, round.expert_memo[member]
            )
            costs[member] += loss_of(setup.loss, component, value, outcome)
    # Members that differ only by rounding must not set the rate.
    least, most = lowest(costs, in_play), highest(costs, in_play)
    if most - least > 1e-9 * abs(most) and not math.isnan(sum_of(costs)):
        rate = log_awake(in_play) / scalars.gap
        regrets = scalars.member_regrets
        gaps = charge_for_gaps(rate, regrets, in_play, memo.trust, False, costs, 0.0)
        scalars.gap += gaps.issued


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
    _SCALARS,
    rows=_MEMBERS,
    memo=lambda *_: size_of(_MEMO),
    expert_memo=_MEMBERS,
    scratch=1,
)
