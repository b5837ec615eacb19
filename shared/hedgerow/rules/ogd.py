"""Online gradient descent (Zinkevich, 2003), projected on the simplex.

As in R's opera, step t moves by the gradient over its largest norm so far, times t ** -alpha.
"""

import math
from typing import NamedTuple

from hedgerow.jit import FAR, across, inlined, larger, named_fields, named_rows
from hedgerow.rules.blending import blend, regret_of
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.rules.losses import slope_of
from hedgerow.schema.arrays import Floats, float_fields

_DEFAULT_ALPHA = 0.5
_SCALARS = float_fields("steps", "largest_norm")


class _Rows(NamedTuple):
    weights: Floats  # All zero until the first step, so that `blend` uses the priors.


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    weights = named_rows(_Rows, own.rows).weights
    for expert in across(weights):
        weight = weights[expert]
        round.weights[expert] = weight if round.presence[expert] > 0.0 else 0.0
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    weights, prior = named_rows(_Rows, own.rows).weights, setup.prior
    scalars = named_fields(_SCALARS, own.scalars)
    if not scalars.steps:
        for expert in across(weights):
            weights[expert] = prior[expert] / setup.experts
    scalars.steps = setup.forget * scalars.steps + 1.0

    # An expert's gradient is the forecast's own less its regret; a sleeper's is the forecast's.
    ours = _own_gradient(setup, round, feedback)
    squares = 0.0
    for expert in across(weights):
        gradient = ours - regret_of(
            feedback.own_cost, feedback.costs[expert], round.presence[expert]
        )
        squares += gradient * gradient if prior[expert] > 0.0 else 0.0
    scalars.largest_norm = max(setup.forget * scalars.largest_norm, math.sqrt(squares))
    if scalars.largest_norm > 0.0:
        alpha = _DEFAULT_ALPHA if math.isnan(setup.alpha) else setup.alpha
        step = scalars.steps**-alpha / scalars.largest_norm
        for expert in across(weights):
            regret = regret_of(feedback.own_cost, feedback.costs[expert], round.presence[expert])
            weights[expert] += step * regret
        _project(weights, prior)


@inlined
def _own_gradient(setup: Setup, round: Round, feedback: Feedback) -> float:
    total = feedback.own_cost
    for component in range(len(round.forecast) if setup.loss.gradient else 0):
        value = round.forecast[component]
        total += value * slope_of(setup.loss, component, value, feedback.outcome)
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


RULE = Rule(predict, update, _SCALARS, len(_Rows._fields))
