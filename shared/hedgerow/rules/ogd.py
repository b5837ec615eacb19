"""Online gradient descent (Zinkevich, 2003), projected on the simplex.

As in R's opera, step t moves by the gradient over its largest norm so far, times t ** -alpha.
"""

import math

from hedgerow.jit.decorators import inlined
from hedgerow.jit.scalars import FAR, larger
from hedgerow.jit.simd import across
from hedgerow.rules.blending import blend, regret_of
from hedgerow.rules.interface import Lesson, Round, Rule, Setup, State
from hedgerow.rules.losses import slope_of
from hedgerow.schema.arrays import Floats

_WEIGHT = 0  # Read only after the first step; until then the weights are the priors.
_STEPS, _LARGEST_NORM = 0, 1
_DEFAULT_ALPHA = 0.5


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    weights = own.by_expert[_WEIGHT]
    for expert in across(weights):
        weight = weights[expert]
        round.weights[expert] = weight if round.presence[expert] > 0.0 else 0.0
    blend(round)
    return 0.0


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    weights, shared, prior = own.by_expert[_WEIGHT], own.shared, setup.prior
    if not shared[_STEPS]:
        for expert in across(weights):
            weights[expert] = prior[expert] / setup.experts
    shared[_STEPS] = setup.forget * shared[_STEPS] + 1.0

    # An expert's gradient is the forecast's own less its regret; a sleeper's is the forecast's.
    ours = _own_gradient(setup, round, lesson)
    squares = 0.0
    for expert in across(weights):
        gradient = ours - regret_of(lesson.own_cost, lesson.costs[expert], round.presence[expert])
        squares += gradient * gradient if prior[expert] > 0.0 else 0.0
    shared[_LARGEST_NORM] = max(setup.forget * shared[_LARGEST_NORM], math.sqrt(squares))
    if shared[_LARGEST_NORM] > 0.0:
        alpha = _DEFAULT_ALPHA if math.isnan(setup.alpha) else setup.alpha
        step = shared[_STEPS] ** -alpha / shared[_LARGEST_NORM]
        for expert in across(weights):
            regret = regret_of(lesson.own_cost, lesson.costs[expert], round.presence[expert])
            weights[expert] += step * regret
        _project(weights, prior)
    return 0.0


@inlined
def _own_gradient(setup: Setup, round: Round, lesson: Lesson) -> float:
    total = lesson.own_cost
    for component in range(len(round.forecast) if setup.loss.gradient else 0):
        value = round.forecast[component]
        total += value * slope_of(setup.loss, component, value, lesson.outcome)
    return total


@inlined
def _project(weights: Floats, prior: Floats) -> None:
    """Michelot's method: raise the threshold until no more weights fall below it."""
    threshold, before = -FAR, len(weights) + 1
    while True:
        total, count = 0.0, 0
        for expert in across(weights):
            weight = weights[expert]
            above = (prior[expert] > 0.0) & (weight > threshold)
            total += weight if above else 0.0
            count += above
        if not 0 < count < before:
            break
        threshold, before = (total - 1.0) / count, count
    for expert in across(weights):
        weight = larger(weights[expert] - threshold, 0.0)
        weights[expert] = weight if prior[expert] > 0.0 else 0.0


RULE = Rule(predict, update, shared=2, by_expert=1)
