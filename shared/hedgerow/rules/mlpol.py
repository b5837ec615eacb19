"""MLpol: weights in proportion to positive regret, with a rate for each expert.

The rule is from Gaillard, Stoltz and van Erven (2014). The largest squared regret stands in for
the paper's constant 1, as in R's opera, which makes the weights independent of the data's units.
"""

from hedgerow.arrays import Floats
from hedgerow.kernels import vector_kernel
from hedgerow.learning.vectors import larger
from hedgerow.rules.interface import Lesson, Round, Rule, State, blend

_REGRET, _SQUARES = 0, 1
_LARGEST_SQUARE = 0


@vector_kernel
def predict(settings: Floats, own: State, pooled: State, round: Round) -> float:
    regret, squares = own.by_expert[_REGRET], own.by_expert[_SQUARES]
    largest = own.shared[_LARGEST_SQUARE]
    for expert in range(len(regret)):
        scale = squares[expert] + largest
        trusted = round.awake[expert] & (regret[expert] > 0.0) & (scale > 0.0)
        round.weights[expert] = regret[expert] / scale if trusted else 0.0
    blend(round)
    return 0.0


@vector_kernel
def update(settings: Floats, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    regret, squares = own.by_expert[_REGRET], own.by_expert[_SQUARES]
    largest = own.shared[_LARGEST_SQUARE]
    for expert in range(len(regret)):
        square = lesson.regrets[expert] * lesson.regrets[expert]
        regret[expert] += lesson.regrets[expert]
        squares[expert] += square
        largest = larger(largest, square)
    own.shared[_LARGEST_SQUARE] = largest
    return 0.0


RULE = Rule(predict, update, shared=1, by_expert=2)
