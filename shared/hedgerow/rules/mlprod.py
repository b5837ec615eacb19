"""MLprod (Gaillard, Stoltz and van Erven, 2014): each weight is multiplied by 1 + rate * regret.

The rates are those of R's opera. They depend on the data's units while regrets are below 1.
"""

import math

from hedgerow.jit.decorators import inlined
from hedgerow.jit.scalars import larger, logarithm, smaller
from hedgerow.jit.simd import across
from hedgerow.rules.blending import blend, exponential_weights, kept, log_experts, regret_of
from hedgerow.rules.interface import Lesson, Round, Rule, Setup, State

_LOG_WEIGHT, _SQUARES, _LARGEST = range(3)


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    squares, largest, weights = own.by_expert[_SQUARES], own.by_expert[_LARGEST], round.weights
    exponential_weights(1.0, own.by_expert[_LOG_WEIGHT], round.presence, weights)
    choices = log_experts(setup)
    for expert in across(weights):
        weights[expert] *= _rate(choices, squares[expert], largest[expert])
    blend(round)
    return 0.0


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    squares, largest = own.by_expert[_SQUARES], own.by_expert[_LARGEST]
    log_weight, choices = own.by_expert[_LOG_WEIGHT], log_experts(setup)
    for expert in across(log_weight):
        keep = kept(setup.forget, round.presence[expert])
        new = regret_of(lesson.own_cost, lesson.costs[expert], round.presence[expert])
        before = _rate(choices, squares[expert], largest[expert])
        squares[expert] = keep * squares[expert] + new * new
        largest[expert] = larger(keep * largest[expert], abs(new))
        rate = _rate(choices, squares[expert], largest[expert])
        # Forgetting can raise the rate, which must not amplify the past.
        carried = keep * smaller(rate / before, 1.0) * log_weight[expert]
        log_weight[expert] = carried + logarithm(1.0 + rate * new)
    return 0.0


@inlined
def _rate(choices: float, squares: float, largest: float) -> float:
    return smaller(0.5 / largest, math.sqrt(choices / (1.0 + squares)))


RULE = Rule(predict, update, by_expert=3)
