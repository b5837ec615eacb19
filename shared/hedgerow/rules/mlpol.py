"""MLpol: weights in proportion to positive regret, with a rate for each expert.

The rule is from Gaillard, Stoltz and van Erven (2014). The largest squared regret stands in for
the paper's constant 1, as in R's opera, which makes the weights independent of the data's units.
"""

from typing import NamedTuple

from hedgerow.jit import across, inlined, larger, named_fields, named_rows
from hedgerow.rules.blending import blend, kept, regret_of
from hedgerow.rules.interface import Feedback, Pooled, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats, float_fields

_SCALARS = float_fields("largest_square")


class Rows(NamedTuple):
    regret: Floats
    squares: Floats  # The summed squared regret.


@inlined
def predict(setup: Setup, own: State, pooled: Pooled, round: Round) -> None:
    largest = named_fields(_SCALARS, own.scalars).largest_square
    weigh(named_rows(Rows, own.rows), largest, 0.0, round.presence, round.weights)
    blend(round)


@inlined
def update(setup: Setup, own: State, pooled: Pooled, round: Round, feedback: Feedback) -> None:
    rows, scalars = named_rows(Rows, own.rows), named_fields(_SCALARS, own.scalars)
    scalars.largest_square = learn(
        rows,
        scalars.largest_square,
        setup.forget,
        round.presence,
        feedback.own_cost,
        feedback.costs,
    )


@inlined
def weigh(rows: Rows, largest: float, start: float, presence: Floats, weights: Floats) -> None:
    """`start` is added to each positive part. The weights are not scaled, and may all be zero."""
    regret, squares = rows
    for expert in across(weights):
        scale = squares[expert] + largest
        score = presence[expert] * (larger(regret[expert], 0.0) + start) / scale
        weights[expert] = score if scale > 0.0 else 0.0


@inlined
def learn(
    rows: Rows, largest: float, forget: float, presence: Floats, own_cost: float, costs: Floats
) -> float:
    """Returns the largest squared regret."""
    regret, squares = rows
    largest *= forget
    for expert in across(costs):
        keep = kept(forget, presence[expert])
        new = regret_of(own_cost, costs[expert], presence[expert])
        regret[expert] = keep * regret[expert] + new
        squares[expert] = keep * squares[expert] + new * new
        largest = larger(largest, new * new)
    return largest


RULE = Rule(predict, update, _SCALARS, len(Rows._fields), light=True)
