"""Rounds of one series and horizon as arrays, whether they are in the history or still open."""

from typing import NamedTuple

import numpy as np

from hedgerow.jit.structs import pinned
from hedgerow.learning.answers import WILD_WEIGHT
from hedgerow.learning.metrics import recent_weights
from hedgerow.ledger.history import records as log
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.lookups import find_in_history, next_open_row
from hedgerow.ledger.open_rounds import CLOSED, FREE, NO_ROW
from hedgerow.ledger.round_id import round_ids
from hedgerow.ledger.store import Store
from hedgerow.rules.interface import RADIUS
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.views import scan

FILED, WAITING, PROVISIONAL = "filed", "waiting", "provisional"


class Rounds(NamedTuple):
    """A row for each round. Unless they were asked for, the last two have no columns."""

    ids: list[str]
    states: list[str]
    facts: Floats  # With the columns that `scan` names.
    predictions: Floats  # [rounds, components, columns]
    weights: Floats  # NaN where they are not known.

    def pick(self, rows: list[int]) -> "Rounds":
        return Rounds(
            [self.ids[row] for row in rows],
            [self.states[row] for row in rows],
            self.facts[rows],
            self.predictions[rows],
            self.weights[rows],
        )


def filed_rounds(store: Store, places: Ints, *, whole: bool) -> Rounds:
    learners, history, count = store.learners, store.history.history, len(places)
    facts = np.empty((count, scan.FORECAST_AT + learners.components))
    predictions = np.empty((count, learners.components, learners.width * whole))
    weights = np.empty((count, learners.width * whole))
    wanted = slice(count * whole)
    scan.read_parts(
        pinned(history), learners.pinned, places, facts, predictions[wanted], weights[wanted]
    )
    weights[weights == WILD_WEIGHT] = 0.0
    spans = facts[:, [scan.ID_FROM, scan.ID_TO]].astype(np.int64).tolist()
    ids = [history.words[start:stop].tobytes().rstrip(b"\0").decode() for start, stop in spans]
    return Rounds(ids, [FILED] * count, facts, predictions, weights)


def open_rounds(store: Store, rows: Ints, *, whole: bool) -> Rounds:
    open, columns = store.open.open, slice(None if whole else 0)
    facts = np.full((len(rows), scan.FORECAST_AT + store.learners.components), np.nan)
    facts[:, scan.FORECAST_AT :] = open.forecast[rows]
    facts[:, scan.RADIUS_AT] = open.notes[rows, RADIUS]
    facts[:, scan.ISSUED_AT] = open.rows["issued_head"][rows]
    return Rounds(
        round_ids(open.rounds[rows]) if len(rows) else [],
        [WAITING if state == CLOSED else PROVISIONAL for state in open.rows["state"][rows]],
        facts,
        open.predictions[rows, :, columns],
        open.weights[rows, columns],
    )


def open_rows(store: Store, lanes: list[int]) -> dict[int, Ints]:
    """Each lane's open rows, oldest first."""
    table = store.open.open.rows
    rows = np.flatnonzero(np.isin(table["lane"], lanes))
    rows = rows[table["state"][rows] != FREE]
    rows = rows[np.lexsort((table["order"][rows], table["lane"][rows]))]
    found = table["lane"][rows]
    starts, stops = np.searchsorted(found, lanes), np.searchsorted(found, lanes, "right")
    return {lane: rows[start:stop] for lane, start, stop in zip(lanes, starts, stops, strict=True)}


def one_round(ledger: Ledger, lane: int, name: str) -> Rounds:
    """Found through the indexes, so however many rounds have come since. It may have no row."""
    store, notebook = ledger.store, ledger.notebook
    history, open = store.history.history, store.open.open
    key = notebook.key(store.names.series_numbers[store.names.lanes[lane][0]], name)
    record = find_in_history(notebook.history, key, log.ROUND)
    parts = (log.part_at(history, record, n) for n in range(log.part_count(history, record)))
    places = [(record, part) for part in parts if log.lane_of(history, part) == lane]
    pinned_open, row = pinned(open), NO_ROW
    while (row := next_open_row(pinned_open, key, row)) != NO_ROW:
        if open.rows["lane"][row] == lane:
            return open_rounds(store, np.array([row]), whole=True)
    return filed_rounds(store, np.array(places, np.int64).reshape(-1, 2), whole=True)


def in_order(filed: Rounds, waiting: Rounds) -> Rounds:
    """The newest version of each round, in the order in which they were forecast."""
    both = Rounds(
        filed.ids + waiting.ids,
        filed.states + waiting.states,
        *(np.concatenate(pair) for pair in zip(filed[2:], waiting[2:], strict=True)),
    )
    newest = {name: row for row, name in enumerate(both.ids)}
    issued = both.facts[:, scan.ISSUED_AT].tolist()
    return both.pick(sorted(newest.values(), key=issued.__getitem__))


def recall_weights(store: Store, by_lane: dict[int, Rounds]) -> None:
    """Fill in the weights that the history lacks, where the learners still remember them."""
    ring = store.learners.recent
    tags = ring.tags[: ring.cursor[1]]
    steps = np.concatenate([rounds.facts[:, scan.STEP_AT] for rounds in by_lane.values()])
    rows = np.flatnonzero(np.isin(tags[:, recent_weights.STEP_AT], np.unique(steps)))
    rows = rows[np.isin(tags[rows, recent_weights.LANE_AT], list(by_lane))]
    held = dict(zip(map(tuple, tags[rows].tolist()), rows.tolist(), strict=True))
    for lane, rounds in by_lane.items():
        keys = rounds.facts[:, [scan.STEP_AT, scan.FORECAST_AT]].tolist()
        for row, (step, forecast) in enumerate(keys):
            if (lane, step, forecast) in held and np.isnan(rounds.weights[row]).all():
                rounds.weights[row] = ring.weights[held[lane, step, forecast]]
