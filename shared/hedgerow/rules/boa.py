"""Bernstein online aggregation (Wintenberger, 2017), with the constants of R's opera.

Exponential weights with a rate for each expert, on regrets less a penalty for their variance.
"""

import math
from typing import NamedTuple

from hedgerow.jit import FAR, across, decay, inlined, larger, named_rows, smaller
from hedgerow.rules.blending import blend, kept, regret_of
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats


class _Rows(NamedTuple):
    score: Floats  # The regret, less its penalty.
    squares: Floats  # The summed squared regret.


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    _weigh(named_rows(_Rows, own.rows), round.presence, round.weights)
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    score, squares = named_rows(_Rows, own.rows)
    for expert in across(score):
        keep = kept(setup.forget, round.presence[expert])
        new = regret_of(feedback.own_cost, feedback.costs[expert], round.presence[expert])
        squares[expert] = summed = keep * squares[expert] + new * new
        score[expert] = keep * score[expert] + new - _rate(summed) * new * new


@inlined
def _weigh(rows: _Rows, presence: Floats, weights: Floats) -> None:
    """An expert with no regret yet keeps its prior, and the others share theirs."""
    score, squares = rows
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
def _rate(squares: float) -> float:
    rate = 1.0 / math.sqrt(2.2 * squares)
    return rate if squares > 0.0 else 0.0


RULE = Rule(predict, update, rows=len(_Rows._fields))
