"""The predictions in one event, and how they compare with those that a round holds."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.jit import fill, inlined, kernel
from hedgerow.learning.roles import PAUSED, ROLE, role_of
from hedgerow.learning.validation import validate
from hedgerow.ledger.round_id import mix, mix_number
from hedgerow.rules.interface import Round
from hedgerow.rules.losses import Loss
from hedgerow.schema.arrays import Columns, Floats, Ints
from hedgerow.schema.context import FIRST_NAMED


class EventValues(NamedTuple):
    """A value of NaN is no prediction."""

    key: int
    columns: Columns
    values: Floats  # [columns, components]
    context: Floats  # The event's row of `EventBatch.context`.


@inlined
def validate_values(loss: Loss, given: EventValues, padded: bool, faults: Ints) -> None:
    """Make the values fit to use. Unless the event is `padded`, a NaN is an unusable value."""
    for index in range(0 if loss.point and padded else len(given.columns)):
        values = given.values[index]
        if not loss.point:
            faults[given.columns[index]] = validate(loss, values)
        if math.isnan(values[0]) and not padded:
            fill(values, math.inf)


@inlined
def is_empty(given: EventValues) -> bool:
    index = 0
    while index < len(given.columns) and math.isnan(given.values[index, 0]):
        index += 1
    return index == len(given.columns)


@kernel
def write_into(round: Round, given: EventValues) -> None:
    for component in range(given.values.shape[1]):
        predictions = round.predictions[component]
        for index in range(len(given.columns)):
            value = given.values[index, component]
            if not math.isnan(value):
                predictions[given.columns[index]] = value


@inlined
def write_context(round: Round, given: Floats) -> None:
    for slot in range(FIRST_NAMED, min(len(round.context), FIRST_NAMED + len(given))):
        if not math.isnan(given[slot - FIRST_NAMED]):
            round.context[slot] = given[slot - FIRST_NAMED]


@kernel
def changes_context(round: Round, given: Floats) -> bool:
    for slot in range(FIRST_NAMED, min(len(round.context), FIRST_NAMED + len(given))):
        value = given[slot - FIRST_NAMED]
        if not math.isnan(value) and value != round.context[slot]:
            return True
    return False


@kernel
def add_newcomers(round: Round, given: EventValues) -> None:
    """Write only the experts whom `round.presence` does not mark."""
    for component in range(given.values.shape[1]):
        for index in range(len(given.columns)):
            value = given.values[index, component]
            if not (math.isnan(value) or round.presence[given.columns[index]]):
                round.predictions[component, given.columns[index]] = value


@kernel
def add_unweighted(round: Round, given: EventValues, role: int) -> None:
    """Write the experts who have not answered, in a role that leaves the forecast as it is."""
    for index in range(len(given.columns)):
        expert = given.columns[index]
        if math.isnan(round.predictions[0, expert]) and not math.isnan(given.values[index, 0]):
            round.control[ROLE, expert], round.weights[expert] = role, 0.0
            for component in range(given.values.shape[1]):
                round.predictions[component, expert] = given.values[index, component]


@kernel
def has_newcomers(round: Round, given: EventValues) -> bool:
    """Whether the event has an expert who has not answered."""
    for index in range(len(given.columns)):
        unanswered = math.isnan(round.predictions[0, given.columns[index]])
        if unanswered and not math.isnan(given.values[index, 0]):
            return True
    return False


@kernel
def all_paused(pins: Floats, given: EventValues) -> bool:
    for index in range(len(given.columns)):
        if role_of(pins[given.columns[index]]) != PAUSED and not math.isnan(given.values[index, 0]):
            return False
    return True


@kernel
def already_in(round: Round, given: EventValues) -> bool:
    for component in range(given.values.shape[1]):
        for index in range(len(given.columns)):
            value = given.values[index, component]
            held = round.predictions[component, given.columns[index]]
            if not (math.isnan(value) or is_repeat(value, held)):
                return False
    return True


@inlined
def is_repeat(value: float, held: float) -> bool:
    """The same number, or its float32: a frame of those reads differently as Parquet and as CSV."""
    rounded = np.float32(value) == held or np.float32(held) == value
    return bool(value == held or (rounded and (value % 1.0 != 0.0 or held % 1.0 != 0.0)))


@kernel
def fingerprint_of(given: EventValues, key_id: int, tokens: Ints) -> int:
    """Never zero, and the same for any order of the experts."""
    total = 0
    for index in range(len(given.columns)):
        if not math.isnan(given.values[index, 0]):
            state = mix(key_id, tokens[given.columns[index]] << 32)
            for component in range(given.values.shape[1]):
                state = mix_number(state, given.values[index, component])
            total += state
    return total | 1
