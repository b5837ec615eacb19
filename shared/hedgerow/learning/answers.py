"""A forecast as one row of numbers, on its way from the kernels to Python."""

import math
from typing import Final

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.learning.state import Learning
from hedgerow.learning.validation import usable
from hedgerow.rules.interface import CORRECTION, RADIUS, WILD_PREDICTIONS, Round
from hedgerow.schema.arrays import Floats

# A row has these two, then the components, and then the weights if it has room for them.
RADIUS_AT: Final = 0
CORRECTION_AT: Final = 1
VALUES_AT: Final = 2

WILD_WEIGHT: Final = -math.inf  # For an expert who was set aside. One who was asleep has NaN.


@inlined
def write_answer(learning: Learning, round: Round, answer: Floats) -> None:
    answer[RADIUS_AT], answer[CORRECTION_AT] = round.notes[RADIUS], round.notes[CORRECTION]
    for component in range(len(round.forecast)):
        answer[VALUES_AT + component] = round.forecast[component]
    if len(answer) > VALUES_AT + len(round.forecast):
        _write_weights(learning, round, answer[VALUES_AT + len(round.forecast) :])


@kernel
def _write_weights(learning: Learning, round: Round, weights: Floats) -> None:
    for expert in range(len(weights)):
        value, weight = round.predictions[0, expert], round.weights[expert]
        # An action stays in the distribution even if its loss never came.
        weights[expert] = weight if usable(value) or weight > 0.0 else math.nan
    for expert in range(len(weights) if learning.guards else 0):
        if round.marks[WILD_PREDICTIONS, expert] and usable(round.predictions[0, expert]):
            weights[expert] = WILD_WEIGHT
