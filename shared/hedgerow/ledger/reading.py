"""Reads rounds out of a drained store, whether they are open or in the history.

Each function that finds rounds gives ITEMs, and `read_rounds` turns any of those into arrays.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.jit import copy, entry, expanded, kernel
from hedgerow.learning.outputs import Outputs, split_outputs, write_output
from hedgerow.learning.rounds import round_at
from hedgerow.ledger import open_rounds
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.scan import ITEM, NEVER, list_parts, scan
from hedgerow.ledger.open_rounds import FREE, NO_ROW, next_of_id
from hedgerow.ledger.round_id import id_bytes, mix, read_id, store_id
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.store import Store
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Bytes, Floats, Ints, Record, Records
from hedgerow.schema.context import FIRST_NAMED
from hedgerow.schema.ids import split_ids


class RoundArrays(NamedTuple):
    """A row for each item."""

    items: Records  # With their `issued`, `step` and `outcome`.
    ids: list[str]
    outputs: Floats  # Rows of `write_output`. Weights that were not kept are NaN.
    predictions: Floats  # [items, experts, components]
    context: Floats = np.empty((0, 0))  # [items, names]; it is read with the predictions.

    def split(self) -> Outputs:
        return split_outputs(self.outputs, self.predictions.shape[2])


def settled_items(store: Store, since: int = 0, *, expired: bool = False) -> Records:
    """The rounds first settled from this position on, in order, each as it was last corrected.

    Those since voided are left out. With `expired`, those that left the open rounds and still have
    no outcome are put in.
    """
    chunks = scan(store.state.history, since)
    kept = [items[: _describe(store.state, items, expired)].tobytes() for items in chunks]
    return np.frombuffer(bytearray().join(kept), ITEM)


def open_items(store: Store, keys: list[int] | None = None) -> Records:
    """The open rounds of these keys, or of all, oldest first."""
    table = store.state.open.rows
    rows = np.flatnonzero((table["state"] != FREE) & (keys is None or np.isin(table["key"], keys)))
    items = np.zeros(len(rows), ITEM)
    items["row"] = rows[np.argsort(table["order"][rows])]
    _describe(store.state, items, False)
    return items


def find_round(store: Store, series: int, round: str) -> tuple[Records, float]:
    """The round's horizons, first those in the history, and its outcome. This uses the indexes."""
    items = np.zeros(len(store.symbols.horizons), ITEM)
    count, outcome = _find(store.state, series, id_bytes(round), items)
    return items[:count], outcome


def read_rounds(store: Store, items: Records, *, predictions: bool, weights: bool) -> RoundArrays:
    """What was not asked for has no columns. For actions there are always weights."""
    learners, items = store.learners, items.copy()
    outputs = np.empty((len(items), learners.output_size(weights=weights)))
    values = np.empty((len(items), len(learners.experts) * predictions, learners.components))
    context = np.empty((len(items), len(store.symbols.context) * predictions))
    words = np.zeros(_read(store.state, items, outputs, values, context), np.int64)
    _read_ids(store.state, items, words)
    text = words.view(np.uint8)
    used = text != 0
    ids = split_ids(text[used | np.roll(used, 1)].tobytes())  # Keeps one NUL after each.
    return RoundArrays(items, ids, outputs, values, context)


@expanded
def round_of(state: LedgerState, item: Record) -> Round:
    """A round from the history is copied into the spare one."""
    if item.row != NO_ROW:
        return round_at(state.open.rounds, item.row)
    round, history = round_at(state.learning.spare, 0), state.history
    log.read_part(history, item.record, log.part_at(history, item.record, item.part), round)
    return round


@entry
def _describe(state: LedgerState, items: Records, expired: bool) -> int:
    """Fill in the items that are wanted, move them to the front, and return their count."""
    history, count = state.history, 0
    for index in range(len(items)):
        items[count] = items[index]
        item = items[count]
        _take_id(state, item)
        if item.row != NO_ROW:
            row = state.open.rows[item.row]
            item.key, item.issued, item.experts_at_issue = row.key, row.issued_head, row.experts
            item.settled, item.outcome = NEVER, math.nan
            count += 1
        else:
            version, item.record = item.record, log.find(history, state.round_id, log.ROUND)
            learnt = log.learnt_of(history, log.part_at(history, version, item.part))
            unsettled = expired and learnt == log.UNLEARNT and version == item.record
            newest = log.part_at(history, item.record, item.part)
            item.issued, item.experts_at_issue = log.issue_of(history, item.record, newest)
            item.settled = NEVER if unsettled else history.log.base + version
            item.settled_ms = log.time_of(history, version)
            item.experts_at_outcome = log.experts_of(history, version)
            item.outcome = log.outcome_of(history, item.record)
            count += unsettled or (learnt == log.LEARNT_HERE and not math.isnan(item.outcome))
        item.tag = mix(state.round_id.info.hash, item.key)
    return count


@entry
def _find(state: LedgerState, series: int, text: Bytes, items: Records) -> tuple[int, float]:
    read_id(state.round_id, series, text, 0)
    record = log.find(state.history, state.round_id, log.ROUND)
    count = list_parts(state.history, record, items, 0)
    row = next_of_id(state.open, state.round_id, NO_ROW)
    while row != NO_ROW:
        items[count].row, items[count].key = row, state.open.rows[row].key
        count, row = count + 1, next_of_id(state.open, state.round_id, row)
    return count, log.outcome_of(state.history, record)


@entry
def _read(
    state: LedgerState, items: Records, outputs: Floats, predictions: Floats, context: Floats
) -> int:
    """Returns the words that `_read_ids` needs."""
    history, id_words = state.history, 0
    for index in range(len(items)):
        item = items[index]
        round = round_of(state, item)
        write_output(state.learning, round, outputs[index])
        if item.row != NO_ROW:
            item.issued, item.outcome = state.open.rows[item.row].issued_head, math.nan
        else:
            part = log.part_at(history, item.record, item.part)
            log.read_output(history, item.record, part, outputs[index])
            item.issued = log.issue_of(history, item.record, part)[0]
            item.outcome = log.outcome_of(history, item.record)
        item.step = round.extras.step
        for expert in range(predictions.shape[1]):
            for component in range(predictions.shape[2]):
                predictions[index, expert, component] = round.predictions[component, expert]
        copy(round.context[FIRST_NAMED : FIRST_NAMED + context.shape[1]], context[index])
        _take_id(state, item)
        id_words += state.round_id.info.size + 1
    return id_words


@entry
def _read_ids(state: LedgerState, items: Records, words: Ints) -> None:
    """Write each id's words, and then leave a zero."""
    used = 0
    for index in range(len(items)):
        _take_id(state, items[index])
        store_id(state.round_id, words[used : used + state.round_id.info.size])
        used += state.round_id.info.size + 1


@kernel
def _take_id(state: LedgerState, item: Record) -> None:
    if item.row == NO_ROW:
        log.take_id(state.history, item.record, state.round_id)
    else:
        open_rounds.take_id(state.open, item.row, state.round_id)
