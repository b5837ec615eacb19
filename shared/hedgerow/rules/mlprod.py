"""MLprod (Gaillard, Stoltz and van Erven, 2014): each weight is multiplied by 1 + rate * regret.

The rates are those of R's opera. They depend on the data's units while regrets are below 1.
"""

import math
from typing import NamedTuple

from hedgerow.jit import across, inlined, larger, logarithm, named_rows, smaller
from hedgerow.rules.blending import blend, exponential_weights, kept, log_experts, regret_of
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats


class _Rows(NamedTuple):
    log_weight: Floats
    squares: Floats  # The summed squared regret.
    largest: Floats  # The largest regret of one round, in size.


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    (log_weight, squares, largest), weights = named_rows(_Rows, own.rows), round.weights
    exponential_weights(1.0, log_weight, round.presence, weights)
    choices = log_experts(setup)
    for expert in across(weights):
        weights[expert] *= _rate(choices, squares[expert], largest[expert])
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    (log_weight, squares, largest), choices = named_rows(_Rows, own.rows), log_experts(setup)
    for expert in across(log_weight):
        keep = kept(setup.forget, round.presence[expert])
        new = regret_of(feedback.own_cost, feedback.costs[expert], round.presence[expert])
        before = _rate(choices, squares[expert], largest[expert])
        squares[expert] = keep * squares[expert] + new * new
        largest[expert] = larger(keep * largest[expert], abs(new))
        rate = _rate(choices, squares[expert], largest[expert])
        # Forgetting can raise the rate, which must not amplify the past.
        carried = keep * smaller(rate / before, 1.0) * log_weight[expert]
        log_weight[expert] = carried + logarithm(1.0 + rate * new)


@inlined
def _rate(choices: float, squares: float, largest: float) -> float:
    return smaller(0.5 / largest, math.sqrt(choices / (1.0 + squares)))


RULE = Rule(predict, update, rows=len(_Rows._fields))
