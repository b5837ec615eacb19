"""Which predictions and outcomes can be used."""

import math

from hedgerow.jit import inlined, kernel
from hedgerow.rules.losses import Loss, make_probabilities
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats

# What is wrong with an expert's values. The numbers are stored, and FAULTS has their words.
VALID, NOT_FINITE, _INCOMPLETE, _DISORDERED, _OUT_OF_RANGE, _BAD_SUM = range(6)
FAULTS = (
    None,
    f"its value was null, or not a finite number within ±{limits.MAGNITUDE:g}",
    "a quantile level was missing",
    "its quantiles were out of order",
    "a probability was outside 0 to 1, or for an unknown class",
    "its probabilities did not sum to 1",
)

_ROUNDING = 0.0501  # Enough for ten classes given in whole percentages.


@inlined
def usable(value: float) -> bool:
    return abs(value) <= limits.MAGNITUDE


@inlined
def usable_outcome(loss: Loss, outcome: float) -> bool:
    if loss.classes:
        return 0 <= outcome < len(loss.over) and outcome == math.floor(outcome)
    return 0 <= outcome <= 1 if loss.probabilities else usable(outcome)


@kernel
def validate(loss: Loss, values: Floats) -> int:
    """Make one expert's values fit to blend, or infinite, and return their fault.

    Values that are all NaN were not given, and stay so.
    """
    given, fault = 0, VALID
    for value in values:
        given += not math.isnan(value)
        fault = fault if usable(value) or math.isnan(value) else NOT_FINITE
    if not given:
        return VALID
    if fault == VALID:
        fault = _check_probabilities(loss, values) if loss.probabilities else _check_order(values)
    if fault != VALID:
        for component in range(len(values)):
            values[component] = math.inf
    return fault


@kernel
def _check_probabilities(loss: Loss, values: Floats) -> int:
    total = 0.0
    for component in range(len(values)):
        if math.isnan(values[component]):
            values[component] = 0.0
        if not -1e-9 <= values[component] <= 1.0 + 1e-9:
            return _OUT_OF_RANGE
        total += values[component]
    if loss.classes and abs(total - 1.0) > _ROUNDING:
        return _BAD_SUM
    make_probabilities(loss, values)
    return VALID


@kernel
def _check_order(values: Floats) -> int:
    for component in range(len(values)):
        if math.isnan(values[component]):
            return _INCOMPLETE
        if component and values[component] < values[component - 1]:
            return _DISORDERED
    return VALID
