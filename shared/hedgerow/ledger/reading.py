"""Finds rounds in a drained store, among those that are open or in the recent history."""

import math
from dataclasses import replace

import numpy as np

from hedgerow.jit import entry
from hedgerow.learning.outputs import write_weights
from hedgerow.learning.rounds import round_at
from hedgerow.ledger.archive.sealed import Matches
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.open_rounds import NO_ROW, next_of_id, take_id
from hedgerow.ledger.round_hash import identify
from hedgerow.ledger.round_id import id_bytes, read_id
from hedgerow.ledger.settlement import note_issue
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Bytes, Ints, new_record, size_of


def find_round(store: Store, series: str, round: str) -> tuple[int, Ints]:
    """The round's newest record in `store.recent`, or NOWHERE, and its open rows."""
    rows = np.zeros(len(store.symbols.horizons), np.int64)
    if (number := store.symbols.series_numbers.get(series)) is None:
        return log.NOWHERE, rows[:0]
    record, count = _find(store.state, number, id_bytes(round), rows)
    return record, rows[:count]


def find_sealed(store: Store, series: list[str], rounds: list[str]) -> Matches:
    sealed = store.sealed
    return (
        sealed.find(*identify(series, rounds)) if sealed.pieces or sealed.files else Matches([], [])
    )


def open_stretch(store: Store, rows: Ints) -> Stretch:
    """Some open rounds as records with one part each, so that they read as the history does."""
    symbols, state = store.symbols, store.state
    if state.open is not store.open.open:
        state = replace(state, open=store.open.open)
    part = log.part_fields(store.learners.components, len(symbols.experts), len(symbols.context))
    words = np.empty(
        len(rows) * (log.HEADER_WORDS + state.open.ids.shape[1] + size_of(part)), np.int64
    )
    copies = replace(
        state.history, log=new_record(log.LOG), words=words, numbers=words.view(np.float64)
    )
    _copy_out(state, rows, copies)
    return Stretch(words[: copies.log["head"]], int(store.history.log["head"]), symbols.names)


@entry
def _find(state: LedgerState, series: int, text: Bytes, rows: Ints) -> tuple[int, int]:
    read_id(state.round_id, series, text, 0)
    count, row = 0, next_of_id(state.open, state.round_id, NO_ROW)
    while row != NO_ROW:
        rows[count] = row
        count, row = count + 1, next_of_id(state.open, state.round_id, row)
    return log.find(state.history, state.round_id, log.ROUND), count


@entry
def _copy_out(state: LedgerState, rows: Ints, copies: History) -> None:
    for index in range(len(rows)):
        held, round = state.open.rows[rows[index]], round_at(state.open.rounds, rows[index])
        take_id(state.open, rows[index], state.round_id)
        record = log.begin(copies, state.round_id, math.nan, state.policy.experts, held.issued_ms)
        part = log.add_part(copies, record, int(np.int64(held.key)), round)
        write_weights(state.learning, round, log.weights_of(copies, record, part))
        note_issue(copies, part, held.issued_head, held.issued_ms, held.experts)
        copies.log.head = log.end_of(copies, record)
