"""The plain average of the experts who are awake."""

from hedgerow.arrays import Floats
from hedgerow.kernels import kernel
from hedgerow.rules.interface import Lesson, Round, Rule, State, blend


@kernel
def predict(settings: Floats, own: State, pooled: State, round: Round) -> float:
    for expert in range(len(round.weights)):
        round.weights[expert] = 1.0 if round.awake[expert] else 0.0
    blend(round)
    return 0.0


@kernel
def update(settings: Floats, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    return 0.0


RULE = Rule(predict, update)
