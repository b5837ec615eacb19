"""MLpol: weights in proportion to positive regret, with a rate for each expert.

The rule is from Gaillard, Stoltz and van Erven (2014). The largest squared regret stands in for
the paper's constant 1, as in R's opera, which makes the weights independent of the data's units.
"""

from hedgerow.jit.decorators import inlined
from hedgerow.jit.scalars import larger
from hedgerow.jit.simd import across
from hedgerow.rules.blending import blend, kept, regret_of
from hedgerow.rules.interface import Lesson, Round, Rule, Setup, State
from hedgerow.schema.arrays import Floats

REGRET, SQUARES = 0, 1
_LARGEST_SQUARE = 0


@inlined
def predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    weigh(own.by_expert, own.shared[_LARGEST_SQUARE], 0.0, round.presence, round.weights)
    blend(round)
    return 0.0


@inlined
def update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    largest = own.shared[_LARGEST_SQUARE]
    own.shared[_LARGEST_SQUARE] = learn(
        own.by_expert, largest, setup.forget, round.presence, lesson.own_cost, lesson.costs
    )
    return 0.0


@inlined
def weigh(sums: Floats, largest: float, start: float, presence: Floats, weights: Floats) -> None:
    """`start` is added to each positive part. The weights are not scaled, and may all be zero."""
    regret, squares = sums[REGRET], sums[SQUARES]
    for expert in across(weights):
        scale = squares[expert] + largest
        score = presence[expert] * (larger(regret[expert], 0.0) + start) / scale
        weights[expert] = score if scale > 0.0 else 0.0


@inlined
def learn(
    sums: Floats, largest: float, forget: float, presence: Floats, own_cost: float, costs: Floats
) -> float:
    """Returns the largest squared regret."""
    regret, squares = sums[REGRET], sums[SQUARES]
    largest *= forget
    for expert in across(costs):
        keep = kept(forget, presence[expert])
        new = regret_of(own_cost, costs[expert], presence[expert])
        regret[expert] = keep * regret[expert] + new
        squares[expert] = keep * squares[expert] + new * new
        largest = larger(largest, new * new)
    return largest


RULE = Rule(predict, update, shared=1, by_expert=2, light=True)
