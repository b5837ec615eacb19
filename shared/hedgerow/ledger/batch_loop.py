"""Steps through a batch: deadlines and expiries first, and only while there is room."""

from hedgerow.jit import entry, kernel
from hedgerow.ledger.batch import EventBatch
from hedgerow.ledger.history import records as log
from hedgerow.ledger.open_rounds import NO_ROW, take_id
from hedgerow.ledger.round_id import read_id
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.transitions import apply_event, time_out


@entry
def apply_batch(state: LedgerState, batch: EventBatch) -> bool:
    """Apply the events from the cursor on. Returns False if it had to stop for lack of room."""
    cursor, queue = state.cursor, state.open.queue
    while queue.count > state.policy.max_open or cursor.event < len(batch.events):
        expiring = queue.count > state.policy.max_open
        row = queue.oldest if expiring else _overdue(state, batch.events[cursor.event].time_ms)
        if row != NO_ROW:
            take_id(state.open, row, state.round_id)
            if not _has_room(state):
                return False
            time_out(state, row, expiring)
        else:
            event = batch.events[cursor.event]
            if cursor.event % log.LOOK_AHEAD == 1:
                _look_ahead(state, batch)
            next_text = read_id(state.round_id, event.series, batch.ids, cursor.text)
            if not _has_room(state):
                return False
            apply_event(state, batch, event)
            cursor.event += 1
            cursor.text = next_text
            cursor.value += event.count
    cursor.event = cursor.text = cursor.value = 0
    return True


@kernel
def _look_ahead(state: LedgerState, batch: EventBatch) -> None:
    first, text = state.cursor.event, state.cursor.text
    for index in range(first, min(first + log.LOOK_AHEAD, len(batch.events))):
        text = read_id(state.round_id, batch.events[index].series, batch.ids, text)
        state.history.upcoming[index - first] = state.round_id.info.hash
    log.touch_upcoming(state.history)


@kernel
def _overdue(state: LedgerState, time_ms: int) -> int:
    """Move the log's time on, and return a row whose deadline has passed."""
    now = state.counts.now_ms = max(state.counts.now_ms, time_ms)
    row = state.open.queue.first_provisional
    if row == NO_ROW or not state.policy.deadline_ms:
        return NO_ROW
    return row if now - state.open.rows[row].opened_ms >= state.policy.deadline_ms else NO_ROW


@kernel
def _has_room(state: LedgerState) -> bool:
    """Whether the most that one event can add would fit.

    That is a row, and two each of records, markers and annotations. The index keeps a quarter of
    its slots free.
    """
    history, policy, id_words = state.history, state.policy, state.round_id.info.size
    words = 6 * log.record_words(history, id_words, policy.horizons, policy.experts)
    state.cursor.words, state.cursor.id_words = words, id_words
    return (
        history.log.head - history.log.base + words <= len(history.words)
        and 4 * (history.log.slots_used + 4) <= 3 * len(history.slots)
        and state.open.queue.free != NO_ROW
        and id_words <= state.open.ids.shape[1]
        and state.outbox.filled[0] + policy.horizons < len(state.outbox.keys)
    )
