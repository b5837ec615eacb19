"""The predictions in one event, and how they compare with those that a round holds."""

import math
from typing import NamedTuple

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.rowops import fill
from hedgerow.learning.validation import vet
from hedgerow.ledger.round_id import mix, mix_number
from hedgerow.rules.interface import Round
from hedgerow.rules.losses import Loss
from hedgerow.schema.arrays import Columns, Floats, Ints


class Said(NamedTuple):
    """A value of NaN was not said."""

    lane: int
    columns: Columns
    values: Floats  # [columns, components]


@inlined
def vet_said(loss: Loss, said: Said, padded: bool, faults: Ints) -> None:
    """Make the values fit to use. Unless the event is `padded`, a NaN was said, and is unusable."""
    for place in range(0 if loss.point and padded else len(said.columns)):
        values = said.values[place]
        if not loss.point:
            faults[said.columns[place]] = vet(loss, values)
        if math.isnan(values[0]) and not padded:
            fill(values, math.inf)


@inlined
def says_nothing(said: Said) -> bool:
    place = 0
    while place < len(said.columns) and math.isnan(said.values[place, 0]):
        place += 1
    return place == len(said.columns)


@kernel
def clear(round: Round) -> None:
    for component in range(round.predictions.shape[0]):
        for expert in range(round.predictions.shape[1]):
            round.predictions[component, expert] = math.nan


@kernel
def write_into(round: Round, said: Said) -> None:
    for component in range(said.values.shape[1]):
        predictions = round.predictions[component]
        for place in range(len(said.columns)):
            value = said.values[place, component]
            if not math.isnan(value):
                predictions[said.columns[place]] = value


@kernel
def add_newcomers(round: Round, said: Said) -> None:
    """Write only the experts whom `round.presence` does not mark."""
    for component in range(said.values.shape[1]):
        for place in range(len(said.columns)):
            value = said.values[place, component]
            if not (math.isnan(value) or round.presence[said.columns[place]]):
                round.predictions[component, said.columns[place]] = value


@kernel
def already_in(round: Round, said: Said) -> bool:
    for component in range(said.values.shape[1]):
        for place in range(len(said.columns)):
            value = said.values[place, component]
            if not math.isnan(value) and value != round.predictions[component, said.columns[place]]:
                return False
    return True


@kernel
def fingerprint_of(said: Said) -> int:
    """Never zero, and the same for any order of the experts."""
    total = 0
    for place in range(len(said.columns)):
        if not math.isnan(said.values[place, 0]):
            state = mix(said.lane, said.columns[place] << 32)
            for component in range(said.values.shape[1]):
                state = mix_number(state, said.values[place, component])
            total += state
    return total | 1
