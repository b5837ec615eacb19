"""Follow the regularised leader: the weights of least past loss plus entropy, within limits.

Those are exponential weights, scaled and clipped. Without `eta`, the rate falls with the summed
squares of each round's range of losses, so it does not depend on the data's units.
"""

import math
from typing import NamedTuple

from hedgerow.jit import across, copy, fill, inlined, named_fields, named_rows, sum_of
from hedgerow.jit.scalars import larger, smaller
from hedgerow.rules.blending import blend, exponential_weights, highest, log_experts, lowest
from hedgerow.rules.ewa import Rows, charge, discount
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats, float_fields

_SCALARS = float_fields("squared_ranges")


class _Scratch(NamedTuple):
    free: Floats  # The priors of the experts whose weights are not yet fixed at a limit.
    shares: Floats


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    eta, weights = setup.eta, round.weights
    if math.isnan(eta):
        eta = 2.0 * math.sqrt(
            log_experts(setup) / named_fields(_SCALARS, own.scalars).squared_ranges
        )
    least = most = 0.0
    for expert in across(weights):
        awake = round.presence[expert] > 0.0
        least += setup.lower[expert] if awake else 0.0
        most += setup.upper[expert] if awake else 0.0
    if least < 1.0 < most:
        _within_limits(setup, eta, named_rows(Rows, own.rows).regret, round.presence, weights)
    else:  # Those who are awake cannot meet their limits, so they share in proportion to them.
        limit = setup.lower if least >= 1.0 else setup.upper
        for expert in across(weights):
            weights[expert] = limit[expert] if round.presence[expert] > 0.0 else 0.0
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    regret, presence = named_rows(Rows, own.rows).regret, round.presence
    discount(setup.forget, regret, presence)
    least = lowest(feedback.costs, presence)
    charge(regret, presence, feedback.costs, feedback.own_cost, least)
    spread = highest(feedback.costs, presence) - least
    scalars = named_fields(_SCALARS, own.scalars)
    scalars.squared_ranges = setup.forget * scalars.squared_ranges + spread * spread


@inlined
def _within_limits(
    setup: Setup, eta: float, regret: Floats, presence: Floats, weights: Floats
) -> None:
    """Share out what is left, then fix the side that breaks its limits most (Bitran and Hax)."""
    free, shares = named_rows(_Scratch, setup.scratch)
    copy(presence, free)
    fill(weights, 0.0)
    while sum_of(free):
        total = exponential_weights(eta, regret, free, shares)
        scale, excess, shortfall = max(0.0, 1.0 - sum_of(weights)) / total, 0.0, 0.0
        for expert in across(weights):
            shares[expert] = share = scale * shares[expert]
            excess += larger(share - setup.upper[expert], 0.0)
            shortfall += larger(setup.lower[expert] - share, 0.0) if free[expert] > 0.0 else 0.0
        for expert in across(weights):
            share, lower, upper = shares[expert], setup.lower[expert], setup.upper[expert]
            broken = share > upper if excess > shortfall else share < lower
            fixed = (free[expert] > 0.0) & (broken | (excess == shortfall))
            weights[expert] += smaller(larger(share, lower), upper) if fixed else 0.0
            free[expert] = 0.0 if fixed else free[expert]


RULE = Rule(predict, update, _SCALARS, len(Rows._fields), scratch=len(_Scratch._fields))
