"""The losses and their slopes. A vector forecast's loss is the mean over its components."""

import math
from typing import NamedTuple

from hedgerow import limits
from hedgerow.arrays import Floats
from hedgerow.kernels import inlined
from hedgerow.references import by_reference
from hedgerow.settings import LOSSES

_SQUARE, _ABSOLUTE, _PERCENTAGE = map(LOSSES.index, ("square", "absolute", "percentage"))
_NEAR_ZERO = 1 / limits.MAGNITUDE


@by_reference
class Loss(NamedTuple):
    """Which loss a task uses, and how."""

    code: int  # Its place in LOSSES.
    levels: Floats  # The pinball level of each component.
    gradient: bool  # Whether rules learn from the loss's tangent at the forecast.


@inlined
def can_score(loss: Loss, outcome: float) -> bool:
    """There is no percentage of zero."""
    return loss.code != _PERCENTAGE or abs(outcome) >= _NEAR_ZERO


@inlined
def loss_of(code: int, level: float, value: float, outcome: float) -> float:
    error = value - outcome
    if code == _SQUARE:
        return error * error
    if code == _ABSOLUTE:
        return abs(error)
    if code == _PERCENTAGE:
        return abs(error) / abs(outcome)
    return error * ((error > 0.0) - level)


@inlined
def slope_of(code: int, level: float, value: float, outcome: float) -> float:
    error = value - outcome
    sign = math.copysign(1.0, error) if error else 0.0
    if code == _SQUARE:
        return 2.0 * error
    if code == _ABSOLUTE:
        return sign
    if code == _PERCENTAGE:
        return sign / abs(outcome)
    return (error > 0.0) - level
