"""Steps through a batch: deadlines and expiries first, and only while there is room."""

from hedgerow.jit.decorators import entry, kernel
from hedgerow.ledger.batch import (
    Batch,
)
from hedgerow.ledger.history import records as log
from hedgerow.ledger.open_rounds import (
    NO_ROW,
    take_key,
)
from hedgerow.ledger.round_id import read_key
from hedgerow.ledger.state import Book
from hedgerow.ledger.transitions import apply_event, time_out

_LOOK_AHEAD = 32


@entry
def apply_batch(book: Book, batch: Batch) -> bool:
    """Apply the events from the cursor on. Returns False if it had to stop for lack of room."""
    cursor, queue = book.cursor, book.open.queue
    while queue.count > book.policy.max_open or cursor.event < len(batch.events):
        expiring = queue.count > book.policy.max_open
        row = queue.oldest if expiring else _overdue(book, batch.events[cursor.event].time_ms)
        if row != NO_ROW:
            take_key(book.open, row, book.key)
            if not _has_room(book):
                return False
            time_out(book, row, expiring)
        else:
            event = batch.events[cursor.event]
            if cursor.event % _LOOK_AHEAD == 1:
                _look_ahead(book, batch)
            next_text = read_key(book.key, event.series, batch.rounds, cursor.text)
            if not _has_room(book):
                return False
            apply_event(book, batch, event)
            cursor.event += 1
            cursor.text = next_text
            cursor.value += event.count
    cursor.event = cursor.text = cursor.value = 0
    return True


@kernel
def _look_ahead(book: Book, batch: Batch) -> None:
    first, text = book.cursor.event, book.cursor.text
    for place in range(first, min(first + _LOOK_AHEAD, len(batch.events))):
        text = read_key(book.key, batch.events[place].series, batch.rounds, text)
        log.expect(book.history, book.key)


@kernel
def _overdue(book: Book, time_ms: int) -> int:
    """Move the log's time on, and return a row whose deadline has passed."""
    now = book.counts.now_ms = max(book.counts.now_ms, time_ms)
    row: int = book.open.queue.first_provisional
    if row == NO_ROW or not book.policy.deadline_ms:
        return NO_ROW
    return row if now - book.open.rows[row].opened_ms >= book.policy.deadline_ms else NO_ROW


@kernel
def _has_room(book: Book) -> bool:
    """Whether the most that one event can add would fit: a row, and two each of records, marks and
    notes. The index always has a quarter of its slots to spare."""
    history, policy, id_words = book.history, book.policy, book.key.info.size
    words = 6 * log.record_words(history, id_words, policy.horizons, policy.experts)
    book.cursor.words_needed = words
    fits: bool = (
        history.log.head - history.log.base + words <= len(history.words)
        and 4 * (history.log.slots_used + 4) <= 3 * len(history.slots)
        and book.open.queue.free != NO_ROW
        and id_words <= book.open.rounds.shape[1]
        and book.outbox.filled[0] + policy.horizons < len(book.outbox.lanes)
    )
    return fits
