"""Bernstein online aggregation (Wintenberger, 2017), with the constants of R's opera.

Exponential weights with a rate for each expert, on regrets less a penalty for their variance.
"""

import math

from hedgerow.jit.decorators import inlined
from hedgerow.jit.scalars import FAR, decay, larger, smaller
from hedgerow.jit.simd import across
from hedgerow.rules.blending import blend, kept, regret_of
from hedgerow.rules.interface import Lesson, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats

_SCORE, _SQUARES = 0, 1


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    weigh(own.by_expert, round.presence, round.weights)
    blend(round)
    return 0.0


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    learn(own.by_expert, setup.forget, round.presence, lesson)
    return 0.0


@inlined
def weigh(sums: Floats, presence: Floats, weights: Floats) -> None:
    """An expert with no regret yet keeps its prior, and the others share theirs."""
    score, squares = sums[_SCORE], sums[_SQUARES]
    lead, share, total = -FAR, 0.0, 0.0
    for expert in across(weights):
        rate, prior = _rate(squares[expert]), presence[expert]
        exponent = rate * score[expert]
        weights[expert] = rate
        lead = larger(lead, exponent if (rate > 0.0) & (prior > 0.0) else -FAR)
        share += prior if rate > 0.0 else 0.0
    for expert in across(weights):
        rate = weights[expert]
        weight = presence[expert] * rate * decay(smaller(rate * score[expert] - lead, 0.0))
        weights[expert] = weight
        total += weight
    scale = share / total if total > 0.0 else 0.0
    for expert in across(weights):
        weight, prior = scale * weights[expert], presence[expert]
        weights[expert] = weight if squares[expert] > 0.0 else prior


@inlined
def learn(sums: Floats, forget: float, presence: Floats, lesson: Lesson) -> None:
    score, squares = sums[_SCORE], sums[_SQUARES]
    for expert in across(score):
        keep = kept(forget, presence[expert])
        new = regret_of(lesson.own_cost, lesson.costs[expert], presence[expert])
        squares[expert] = summed = keep * squares[expert] + new * new
        score[expert] = keep * score[expert] + new - _rate(summed) * new * new


@inlined
def _rate(squares: float) -> float:
    rate = 1.0 / math.sqrt(2.2 * squares)
    return rate if squares > 0.0 else 0.0


RULE = Rule(predict, update, by_expert=2)
