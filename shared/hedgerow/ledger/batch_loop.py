"""Steps through a batch: deadlines and expiries first, and only while there is room."""

import math

import numpy as np

from hedgerow.jit import entry, inlined, kernel
from hedgerow.learning.touching import FEW_KEYS, LOOK_AHEAD, touch_key, touch_round
from hedgerow.ledger.batch import EventBatch
from hedgerow.ledger.history import records as log
from hedgerow.ledger.open_rounds import FREE, NO_ROW, bucket_of, next_of_id, take_id
from hedgerow.ledger.recalling import NOT_LOOKED_UP, copy_back, find_recalled
from hedgerow.ledger.round_id import read_id, respell
from hedgerow.ledger.state import FORGOTTEN, LOOKING_UP, ROOM, SEALING, LedgerState
from hedgerow.ledger.transitions import apply_event, review, time_out
from hedgerow.schema.blocks import PREDICT


@entry
def apply_batch(state: LedgerState, batch: EventBatch) -> bool:
    """Apply the events from the cursor on. Returns False if it stopped with a `cursor.need`."""
    cursor = state.cursor
    while True:
        row, next_text = _expiring(state, batch), 0
        expiring = row != NO_ROW
        if not expiring:
            if cursor.event == len(batch.events):
                break
            row = _overdue(state, batch.events[cursor.event].time_ms)
        if row != NO_ROW:
            take_id(state.open, row, state.round_id)
        else:
            if cursor.event % LOOK_AHEAD == 1:
                _look_ahead(state, batch)
            series = batch.events[cursor.event].series
            next_text = read_id(state.round_id, series, batch.ids, cursor.text)
        place = find_recalled(state)
        if state.round_id.info.second:
            _take_first_spelling(state, place)
        if not _is_ready(state, place):
            return False
        forgotten, earlier = False, math.nan
        if place >= 0:
            copy_back(state, place)
            recalled = state.recalled.rounds[place]
            forgotten, earlier = recalled.found == FORGOTTEN, recalled.outcome
        if cursor.due < len(batch.due) and not batch.expires:
            review(state, row)
            cursor.due += 1
        elif row != NO_ROW:
            time_out(state, row, expiring)
        else:
            event = batch.events[cursor.event]
            apply_event(state, batch, event, forgotten, earlier)
            cursor.event += 1
            cursor.text = next_text
            cursor.value += event.count
    cursor.event = cursor.text = cursor.value = cursor.due = 0
    return True


@inlined
def _expiring(state: LedgerState, batch: EventBatch) -> int:
    cursor, open = state.cursor, state.open
    while cursor.due < len(batch.due):
        if open.rows[batch.due[cursor.due]].state != FREE:
            return batch.due[cursor.due]
        cursor.due += 1
    return open.queue.oldest if open.queue.count > state.policy.max_open else NO_ROW


@kernel
def _take_first_spelling(state: LedgerState, place: int) -> None:
    """A moment stays as its first prediction spelt it, which also fixes its hour of the day."""
    history, round_id = state.history, state.round_id
    record, row = log.find(history, round_id, log.ROUND), next_of_id(state.open, round_id, NO_ROW)
    if log.part_count(history, record):
        respell(round_id, log.id_of(history, record))
    elif place >= 0 and state.recalled.rounds[place].parts:
        respell(round_id, state.recalled.spellings[place])
    elif row != NO_ROW:
        respell(round_id, state.open.ids[row])


@kernel
def _look_ahead(state: LedgerState, batch: EventBatch) -> None:
    first, text = state.cursor.event, state.cursor.text
    for index in range(first, min(first + LOOK_AHEAD, len(batch.events))):
        text = read_id(state.round_id, batch.events[index].series, batch.ids, text)
        state.history.upcoming[index - first] = state.round_id.info.hash
    if len(state.learning.keys) > FEW_KEYS:
        _touch_rounds(state, batch, min(LOOK_AHEAD, len(batch.events) - first))
    log.touch_upcoming(state.history)


@kernel
def _touch_rounds(state: LedgerState, batch: EventBatch, count: int) -> None:
    """Each pass reads what the one before has found."""
    open, hashes, events = state.open, state.history.upcoming, batch.events[state.cursor.event :]
    summed = 0.0
    for index in range(count):
        summed += open.buckets[bucket_of(open, hashes[index])]
        summed += state.series[events[index].series].last_turn
    for index in range(count):
        row = max(open.buckets[bucket_of(open, hashes[index])], 0)
        summed += open.rows[row].key + open.ids[row, 0] + open.links[row].next
    for index in range(count):
        row, key = open.buckets[bucket_of(open, hashes[index])], int(np.int64(events[index].key))
        if row != NO_ROW and not events[index].step & PREDICT:
            key = int(np.int64(open.rows[row].key))
            summed += touch_round(open.rounds, row)
        summed += touch_key(state.learning, key)
    state.learning.touched[0] = summed


@kernel
def _overdue(state: LedgerState, time_ms: int) -> int:
    """Move the log's time on, and return a row whose deadline has passed."""
    now = state.counts.now_ms = max(state.counts.now_ms, time_ms)
    row = state.open.queue.first_provisional
    if row == NO_ROW or not state.policy.deadline_ms:
        return NO_ROW
    return row if now - state.open.rows[row].opened_ms >= state.policy.deadline_ms else NO_ROW


@kernel
def _is_ready(state: LedgerState, place: int) -> bool:
    """Whether the most that one event can add would fit, with the round that is recalled for it.

    That is a row, and two each of records, markers and annotations. The index keeps a quarter of
    its slots free.
    """
    history, policy, cursor = state.history, state.policy, state.cursor
    used, id_words = history.log.head - history.log.base, state.round_id.info.size
    aged = used > 0 and state.counts.now_ms - history.log.began_ms >= policy.piece_ms
    if used >= policy.piece_words or aged or place == NOT_LOOKED_UP:
        cursor.need = SEALING if used >= policy.piece_words or aged else LOOKING_UP
        return False
    records = 6 if place < 0 else 7 + state.recalled.rounds[place].markers
    words = 7 * log.record_words(history, id_words, policy.horizons, policy.experts)
    words += records * (log.HEADER_WORDS + id_words)
    cursor.need, cursor.words, cursor.records, cursor.id_words = ROOM, words, records, id_words
    return (
        used + words <= len(history.words)
        and 4 * (history.log.slots_used + records) <= 3 * len(history.slots)
        and state.open.queue.free != NO_ROW
        and id_words <= state.open.ids.shape[1]
        and state.outbox.filled[0] + policy.horizons < len(state.outbox.keys)
    )
