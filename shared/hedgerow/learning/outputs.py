"""A forecast as one row of numbers, on its way from the kernels to Python.

A row has the interval and the correction, then the components, then the weights if there is room.
"""

import math
from typing import Final, NamedTuple

from hedgerow.jit import copy, inlined, kernel, named_fields
from hedgerow.learning.roles import BACKTEST, ROLE
from hedgerow.learning.state import Learning
from hedgerow.learning.validation import usable
from hedgerow.rules.interface import OUTLIERS, Round
from hedgerow.schema.arrays import Floats, as_records, float_fields, size_of

_HEAD = float_fields("lower", "upper", "correction")
HEAD_SIZE: Final = size_of(_HEAD)
OUTLIER_WEIGHT: Final = -math.inf  # For an expert who was set aside. One who was asleep has NaN.


class Outputs(NamedTuple):
    """Views of the parts of some rows."""

    lowers: Floats
    uppers: Floats
    corrections: Floats
    values: Floats  # [rows, components]
    weights: Floats  # [rows, experts], or no columns


def split_outputs(rows: Floats, components: int) -> Outputs:
    heads, rest = as_records(rows[:, :HEAD_SIZE], _HEAD), rows[:, HEAD_SIZE:]
    values, weights = rest[:, :components], rest[:, components:]
    return Outputs(heads["lower"], heads["upper"], heads["correction"], values, weights)


@inlined
def write_output(learning: Learning, round: Round, output: Floats) -> None:
    size = write_forecast(round, output)
    if len(output) > size:
        write_weights(learning, round, output[size:])


@inlined
def write_forecast(round: Round, output: Floats) -> int:
    """Write all but the weights, and return where those go."""
    head, extras = named_fields(_HEAD, output), round.extras
    head.lower, head.upper, head.correction = extras.lower, extras.upper, extras.correction
    copy(round.forecast, output[HEAD_SIZE:])
    return HEAD_SIZE + len(round.forecast)


@inlined
def read_forecast(output: Floats, round: Round) -> None:
    head, extras = named_fields(_HEAD, output), round.extras
    extras.lower, extras.upper, extras.correction = head.lower, head.upper, head.correction
    copy(output[HEAD_SIZE : HEAD_SIZE + len(round.forecast)], round.forecast)


@kernel
def write_weights(learning: Learning, round: Round, weights: Floats) -> None:
    for expert in range(len(weights)):
        value, weight = round.predictions[0, expert], round.weights[expert]
        # An action stays in the distribution even if its loss never came.
        weights[expert] = weight if usable(value) or weight > 0.0 else math.nan
    for expert in range(len(weights) if learning.finds_outliers else 0):
        if round.expert_memo[OUTLIERS, expert] and usable(round.predictions[0, expert]):
            weights[expert] = OUTLIER_WEIGHT
    for expert in range(len(weights) if len(round.control) else 0):
        if round.control[ROLE, expert] == BACKTEST:
            weights[expert] = math.nan
