"""Finds the latest rounds of some series in the history, which has no index by series."""

from typing import Final

import numpy as np

from hedgerow.jit.decorators import entry
from hedgerow.jit.rowops import copy
from hedgerow.jit.structs import pinned
from hedgerow.learning.answers import VALUES_AT
from hedgerow.learning.state import Learning
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.rules.interface import RADIUS, STEP
from hedgerow.schema.arrays import Floats, Ints

# Columns of what `read_parts` gives.
OUTCOME_AT, RADIUS_AT, STEP_AT, ISSUED_AT, ID_FROM, ID_TO, FORECAST_AT = range(7)
_UNWANTED: Final = -1


class Scan:
    """Remembers how far it has read, so that asking again costs only what was added since."""

    def __init__(self, lanes: list[int], most: int) -> None:
        self._rows = np.full(max(lanes, default=0) + 1, _UNWANTED)
        self._rows[lanes] = np.arange(len(lanes))
        self._found = np.zeros((len(lanes), most, 2), np.int64)  # A ring for each lane.
        self._counts = np.zeros(len(lanes), np.int64)
        self._position = 0

    def advance(self, history: History) -> None:
        _scan(pinned(history), self._position, self._rows, self._found, self._counts)
        self._position = int(history.log["head"])

    def latest(self, history: History, lane: int, most: int) -> Ints:
        """Where a lane's last records and their parts now are, oldest first."""
        ring, count = self._found[self._rows[lane]], self._counts[self._rows[lane]]
        found = ring[np.arange(count - min(count, most, len(ring)), count) % len(ring)]
        places: Ints = found[found[:, 0] >= history.log["tail"]] - history.log["base"]
        return places


@entry
def _scan(history: History, position: int, rows: Ints, found: Ints, counts: Ints) -> None:
    base = history.log.base
    record = max(position, history.log.tail) - base
    while record < history.log.head - base:
        for number in range(log.part_count(history, record)):
            part = log.part_at(history, record, number)
            lane = log.lane_of(history, part)
            if lane < len(rows) and rows[lane] != _UNWANTED:
                place = found[rows[lane], counts[rows[lane]] % found.shape[1]]
                place[0], place[1] = base + record, base + part
                counts[rows[lane]] += 1
        record = log.end_of(history, record)


@entry
def read_parts(
    history: History,
    learning: Learning,
    places: Ints,
    facts: Floats,
    predictions: Floats,
    weights: Floats,
) -> None:
    """Copy out these parts. `predictions` and `weights` may have no rows."""
    round = learning.spare
    for row in range(len(places)):
        record, out = places[row, 0], facts[row]
        out[ISSUED_AT] = log.read_part(history, record, places[row, 1], round)[1]
        out[OUTCOME_AT] = log.outcome_of(history, record)
        out[RADIUS_AT], out[STEP_AT] = round.notes[RADIUS], round.notes[STEP]
        out[ID_FROM], out[ID_TO] = record + log.HEADER_WORDS, log.body_of(history, record)
        copy(round.forecast, out[FORECAST_AT:])
        if len(predictions):
            copy(round.weights, weights[row])
            start, stop = log.answer_span(history, record, places[row, 1])
            copy(history.numbers[start + VALUES_AT + len(round.forecast) : stop], weights[row])
            for component in range(len(round.forecast)):
                copy(round.predictions[component], predictions[row, component])
