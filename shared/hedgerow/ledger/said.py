"""The predictions in one event, and how they compare with those that a round holds."""

import math
from typing import NamedTuple

from hedgerow.arrays import Columns, Floats
from hedgerow.kernels import inlined, kernel
from hedgerow.ledger.keys import mix, mix_number
from hedgerow.rules.interface import Round


class Said(NamedTuple):
    """A value of NaN was not said."""

    lane: int
    columns: Columns
    values: Floats  # [columns, components]


@kernel
def count_nan_as_said(said: Said) -> None:
    for place in range(len(said.columns)):
        if math.isnan(said.values[place, 0]):
            said.values[place, 0] = math.inf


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
    """Write only the experts whom `round.awake` does not mark."""
    for component in range(said.values.shape[1]):
        for place in range(len(said.columns)):
            value = said.values[place, component]
            if not (math.isnan(value) or round.awake[said.columns[place]]):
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
