"""A task's past as it really happened, but with each outcome as it was last corrected."""

import math
from typing import Final

import numpy as np

from hedgerow.jit.decorators import entry, kernel
from hedgerow.jit.rowops import copy
from hedgerow.jit.structs import pinned
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.ledger.open_rounds import FREE, NO_ROW, OpenRounds, take_key
from hedgerow.ledger.round_id import Key, mix, new_key
from hedgerow.ledger.store import Store
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats, Ints, Records

NEVER: Final = 2**62

# One for each series, horizon and round. Times are positions in the history.
ITEM = np.dtype(
    [
        ("issued", "<i8"),
        ("settled", "<i8"),  # When it was first learnt from, or NEVER.
        ("settled_ms", "<i8"),
        ("outcome", "<f8"),
        ("tag", "<i8"),
        ("record", "<i8"),  # Its newest version, and its part in that,
        ("part", "<i8"),
        ("row", "<i4"),  # or else its open row.
        ("lane", "<i4"),
        ("experts_at_issue", "<i4"),  # How many the task had.
        ("experts_at_outcome", "<i4"),
    ]
)


def settled_items(store: Store, since: int = 0, *, expired: bool = False) -> Records:
    """The rounds first settled from this position on, in order, without those since voided.

    With `expired`, also those that left the open rounds and still have no outcome.
    """
    arguments = pinned(store.history.history), pinned(new_key()), since, expired
    items = np.empty(_list_filed(*arguments, np.empty(0, ITEM)), ITEM)
    return items[: _list_filed(*arguments, items)] if len(items) else items


def open_items(store: Store) -> Records:
    open = store.open.open
    rows = np.flatnonzero(open.rows["state"] != FREE)
    rows = rows[np.argsort(open.rows["order"][rows])]
    items = np.zeros(len(rows), ITEM)
    items["row"], items["settled"], items["outcome"] = rows, NEVER, np.nan
    _describe_open(pinned(open), pinned(new_key()), items)
    return items


@entry
def _list_filed(history: History, key: Key, since: int, expired: bool, items: Records) -> int:
    """Given no room for items, it only counts the most that there can be."""
    base, count = history.log.base, 0
    record = max(since, history.log.tail) - base
    while record < history.log.head - base:
        parts = 0 if log.is_mark(history, record) else log.part_count(history, record)
        if not len(items):
            count += parts
        elif parts:
            newest = log.newest_version(history, record, key)
            outcome = log.outcome_of(history, newest)
            for number in range(parts):
                learning = log.learning_of(history, log.part_at(history, record, number))
                unsettled = expired and learning == log.UNLEARNT and record == newest
                if unsettled or (learning == log.LEARNT_HERE and not math.isnan(outcome)):
                    item, part = items[count], log.part_at(history, newest, number)
                    item.record, item.part, item.row, item.outcome = newest, part, NO_ROW, outcome
                    item.issued, item.experts_at_issue = log.issue_of(history, newest, part)
                    item.settled = NEVER if unsettled else base + record
                    item.settled_ms = log.time_of(history, record)
                    item.experts_at_outcome = log.experts_of(history, record)
                    item.lane = log.lane_of(history, part)
                    item.tag = mix(key.info.hash, item.lane)
                    count += 1
        record = log.end_of(history, record)
    return count


@entry
def _describe_open(open: OpenRounds, key: Key, items: Records) -> None:
    for place in range(len(items)):
        item = items[place]
        row = open.rows[item.row]
        take_key(open, item.row, key)
        item.issued, item.experts_at_issue, item.lane = row.issued_head, row.experts, row.lane
        item.tag = mix(key.info.hash, item.lane)


@kernel
def read_item(history: History, open: OpenRounds, items: Records, place: int, round: Round) -> None:
    """Copy out the predictions and the forecast that was issued. `round` may be narrower."""
    item = items[place]
    if item.row == NO_ROW:
        log.read_part(history, item.record, item.part, round)
    else:
        copy(open.forecast[item.row], round.forecast)
        width = round.predictions.shape[1]
        for component in range(len(round.forecast)):
            copy(open.predictions[item.row, component, :width], round.predictions[component])


@entry
def read_items(
    history: History,
    open: OpenRounds,
    items: Records,
    round: Round,
    predictions: Floats,
    forecasts: Floats,
) -> None:
    """`predictions` is by item, expert and component."""
    for place in range(len(items)):
        read_item(history, open, items, place, round)
        copy(round.forecast, forecasts[place])
        for expert in range(predictions.shape[1]):
            for component in range(predictions.shape[2]):
                predictions[place, expert, component] = round.predictions[component, expert]


@entry
def read_ids(history: History, open: OpenRounds, key: Key, items: Records, words: Ints) -> int:
    """Write each id's words and then a zero, if there is room. Returns how many words that is."""
    used = 0
    for place in range(len(items)):
        if items[place].row == NO_ROW:
            log.take_key(history, items[place].record, key)
        else:
            take_key(open, items[place].row, key)
        for word in range(key.info.size if len(words) else 0):
            words[used + word] = key.words[word]
        used += key.info.size + 1
    return used
