"""What each event does to a round. docs/events.md says the same in words.

Every function here acts on the (series, round) in `book.key`.
"""

import math

from hedgerow.arrays import Floats, Record
from hedgerow.blocks import PREDICT, REVISE, SETTLE
from hedgerow.kernels import entry, inlined, kernel
from hedgerow.learning.steps import POOLED, issue, score, settle, usable, wake
from hedgerow.ledger import history as log
from hedgerow.ledger.batch import (
    APPLIED,
    BAD_OUTCOME,
    CLOSE,
    CONFLICT,
    LATE,
    NOTHING,
    NOTHING_TO_VOID,
    PADDED,
    REPEAT,
    SILENT,
    UNMATCHED,
    VOID,
    Batch,
)
from hedgerow.ledger.book import LAST_SEEN_MS, LATE_VALUES, UNUSABLE_VALUES, Book
from hedgerow.ledger.history import NOWHERE, ROUND
from hedgerow.ledger.keys import mix_number, read_key
from hedgerow.ledger.open_rounds import (
    CLOSED,
    NO_ROW,
    add_row,
    find_row,
    mark_closed,
    next_of_key,
    remove_row,
    round_at,
    take_key,
)
from hedgerow.ledger.outbox import post
from hedgerow.ledger.said import (
    Said,
    add_newcomers,
    already_in,
    clear,
    count_nan_as_said,
    fingerprint_of,
    says_nothing,
    write_into,
)
from hedgerow.rules.interface import Round

_ALL_ROWS, _NO_ROWS = -2, -3
_LOOK_AHEAD = 32
_WHOLE_ROUND = PREDICT | SETTLE | CLOSE | SILENT
_NEVER = -1  # Issued before every lesson, so that learning it counts as delayed.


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
            _time_out(book, row, expiring)
        else:
            event = batch.events[cursor.event]
            if cursor.event % _LOOK_AHEAD == 1:
                _look_ahead(book, batch)
            next_text = read_key(book.key, event.series, batch.rounds, cursor.text)
            if not _has_room(book):
                return False
            _apply_event(book, batch, event)
            cursor.event += 1
            cursor.text = next_text
            cursor.value += event.count
    cursor.event = cursor.text = cursor.value = 0
    return True


@kernel
def _apply_event(book: Book, batch: Batch, event: Record) -> None:
    place, first = book.cursor.event, book.cursor.value
    on_predictions = on_outcome = NOTHING
    columns = batch.columns[event.first_column : event.first_column + event.count]
    said = Said(event.lane, columns, batch.values[first : first + event.count])
    if not event.step & PADDED:
        count_nan_as_said(said)
    if _is_whole_new_round(book, event, said):
        _pass_through(book, said, event.outcome, batch.forecasts[place])
        on_predictions = on_outcome = APPLIED
    else:
        if event.step & PREDICT:
            on_predictions = _predict(book, said, event.step, batch.forecasts[place])
        if event.step & SETTLE:
            on_outcome = _settle(book, event.outcome, event.step & REVISE != 0)
        elif event.step & VOID:
            on_outcome = _void(book)
    batch.verdicts[place, 0], batch.verdicts[place, 1] = on_predictions, on_outcome
    book.verdicts[on_predictions] += 1
    book.verdicts[on_outcome] += 1


@kernel
def _look_ahead(book: Book, batch: Batch) -> None:
    first, text = book.cursor.event, book.cursor.text
    for place in range(first, min(first + _LOOK_AHEAD, len(batch.events))):
        text = read_key(book.key, batch.events[place].series, batch.rounds, text)
        log.expect(book.history, book.key)


@inlined
def _is_whole_new_round(book: Book, event: Record, said: Said) -> bool:
    return (
        event.step & _WHOLE_ROUND == _WHOLE_ROUND
        and usable(event.outcome)
        and not says_nothing(said)
        and next_of_key(book.open, book.key, NO_ROW) == NO_ROW
        and _record(book) == NOWHERE
    )


@inlined
def _pass_through(book: Book, said: Said, outcome: float, forecast: Floats) -> None:
    """A new round that comes with its outcome is never open, so it goes straight to the history."""
    learning, history, round = book.learning, book.history, book.learning.spare
    clear(round)
    _issue(book, said, round, forecast)
    settle(learning, _learner(book, said.lane), round, outcome, 1, learning.totals.learnt)
    record = log.begin(history, book.key, outcome, book.policy.experts, book.counts.now_ms)
    log.add_part(history, record, said.lane, round, True, history.log.head)
    log.finish(history, book.key, record)


@inlined
def _issue(book: Book, said: Said, round: Round, forecast: Floats) -> None:
    write_into(round, said)
    _note_experts(book, said, False)
    issue(book.learning, _learner(book, said.lane), round)
    _copy(round.forecast, forecast)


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
    """Whether the most that one event can add would fit: two records, two marks, one row."""
    history, policy, id_words = book.history, book.policy, book.key.info.size
    words = 4 * log.record_words(history, id_words, policy.horizons, policy.experts)
    book.cursor.words_needed = words
    fits: bool = (
        history.log.head - history.log.base + words <= len(history.words)
        and 4 * (history.log.slots_used + 4) <= 3 * len(history.slots)
        and book.open.queue.free != NO_ROW
        and id_words <= book.open.rounds.shape[1]
        and book.outbox.filled[0] + policy.horizons < len(book.outbox.lanes)
    )
    return fits


@kernel
def _time_out(book: Book, row: int, expiring: bool) -> None:
    """Close a row at its deadline, or move its whole round to the history to free the rows."""
    _close(book, row, True)
    record = _record(book)
    outcome = log.outcome_of(book.history, record)
    if expiring:
        before = book.open.queue.count
        _file(book, record, outcome, _ALL_ROWS)
        book.counts.expired += before - book.open.queue.count
    elif not math.isnan(outcome):
        _file(book, record, outcome, row)


@kernel
def _predict(book: Book, said: Said, step: int, forecast: Floats) -> int:
    open, named = book.open, book.key.info.size > 0
    for component in range(len(forecast)):
        forecast[component] = math.nan
    if named and says_nothing(said):
        return NOTHING
    row, record = find_row(open, book.key, said.lane), _record(book)
    outcome = log.outcome_of(book.history, record)
    known = not math.isnan(outcome)

    fresh = row == NO_ROW or not named  # An unnamed round starts again with each forecast.
    if row == NO_ROW:
        part = _find_part(book, record, said.lane)
        if part != NOWHERE or (known and not book.policy.backfill):
            return _after_filing(book, said, record, part, forecast)
        row = add_row(open, book.key, said.lane, book.counts.now_ms)
        book.counts.most_open = max(book.counts.most_open, open.queue.count)
    round = round_at(open, row, book.learning.spare.awake)
    if fresh:
        clear(round)
    else:
        repeated, closed = already_in(round, said), open.rows[row].state == CLOSED
        if closed or (repeated and not step & CLOSE):
            _copy(round.forecast, forecast)
            return REPEAT if repeated else _late(book, said)

    _issue(book, said, round, forecast)
    open.rows[row].issued_learnt = book.learning.totals.learnt
    open.rows[row].issued_head = book.history.log.head
    open.changed[row] = open.unpublished[row] = True

    # A backfilled round's outcome is already here, so it waits only if the task says for what.
    waits = book.policy.declared or book.policy.deadline_ms
    if named and (step & CLOSE or _all_declared_answered(book, round) or (known and not waits)):
        _close(book, row, not step & SILENT)
        if known:
            _file(book, record, outcome, row)
    return APPLIED


@kernel
def _after_filing(book: Book, said: Said, record: int, part: int, forecast: Floats) -> int:
    """Predictions for a round that is already in the history."""
    if part == NOWHERE:
        return _late(book, said)
    round = book.learning.spare
    log.read_part(book.history, record, part, round)
    _copy(round.forecast, forecast)
    if already_in(round, said):
        return REPEAT
    verdict = _late(book, said)
    if verdict == LATE and book.policy.backfill:
        _backfill(book, said, record)
    return verdict


@kernel
def _late(book: Book, said: Said) -> int:
    fingerprint = fingerprint_of(said)
    if log.find(book.history, book.key, fingerprint) != NOWHERE:
        return REPEAT
    log.mark(book.history, book.key, fingerprint, book.counts.now_ms)
    _note_experts(book, said, True)
    return LATE


@kernel
def _note_experts(book: Book, said: Said, late: bool) -> None:
    by_expert, last_seen, now = book.by_expert, book.by_expert[LAST_SEEN_MS], book.counts.now_ms
    for place in range(len(said.columns)):
        expert, value = said.columns[place], said.values[place, 0]
        if not math.isnan(value):
            last_seen[expert] = now
            if late or not usable(value):
                by_expert[LATE_VALUES if late else UNUSABLE_VALUES, expert] += 1


@kernel
def _backfill(book: Book, said: Said, record: int) -> None:
    """Score and learn experts who missed a settled round, against the forecast that was issued."""
    history, round = book.history, book.learning.spare
    outcome = log.outcome_of(history, record)
    if math.isnan(outcome):
        return
    new = log.begin(history, book.key, outcome, book.policy.experts, book.counts.now_ms)
    for number in range(log.part_count(history, record)):
        part = log.part_at(history, record, number)
        lane = log.lane_of(history, part)
        learnt, issued_head = log.read_part(history, record, part, round)
        if lane == said.lane:
            score(book.learning, round, outcome, -1)
            add_newcomers(round, said)
            score(book.learning, round, outcome, 1)
        log.add_part(history, new, lane, round, learnt, issued_head)
    log.finish(history, book.key, new)

    log.read_part(history, record, _find_part(book, record, said.lane), round)
    wake(round)
    clear(round)
    add_newcomers(round, said)
    _learn_filed(book, said.lane, round, outcome)


@kernel
def _settle(book: Book, outcome: float, revise: bool) -> int:
    if not usable(outcome):
        return BAD_OUTCOME
    record = _record(book)
    previous = log.outcome_of(book.history, record)
    if outcome == previous:
        return REPEAT
    if record != NOWHERE and not revise:
        if log.find(book.history, book.key, _superseded(outcome)) != NOWHERE:
            return REPEAT
        if not math.isnan(previous):
            return CONFLICT
    parts = _file(book, record, outcome, _ALL_ROWS)
    if math.isnan(previous):
        return APPLIED if parts else UNMATCHED
    book.counts.revised += 1
    log.mark(book.history, book.key, _superseded(previous), book.counts.now_ms)
    return APPLIED


@kernel
def _void(book: Book) -> int:
    record = _record(book)
    if record == NOWHERE:
        return NOTHING_TO_VOID
    previous = log.outcome_of(book.history, record)
    if math.isnan(previous):
        return REPEAT
    scored = book.learning.totals.rounds
    _file(book, record, math.nan, _NO_ROWS)
    book.counts.voided += scored - book.learning.totals.rounds
    log.mark(book.history, book.key, _superseded(previous), book.counts.now_ms)
    return APPLIED


@kernel
def _file(book: Book, record: int, outcome: float, rows: int) -> int:
    """Write the round's next version with this outcome, or NaN for none, and make the scores agree.

    The open rows given (all, none or one) are closed and moved in. Returns the number of horizons.
    """
    history, open, learning = book.history, book.open, book.learning
    new = log.begin(history, book.key, outcome, book.policy.experts, book.counts.now_ms)
    parts = log.part_count(history, record)
    if parts:
        _carry_over(book, record, new)

    row = next_of_key(open, book.key, NO_ROW)
    while row != NO_ROW:
        following = next_of_key(open, book.key, row)
        if rows in (_ALL_ROWS, row):
            _close(book, row, book.key.info.size > 0)
            round, held = round_at(open, row, learning.spare.awake), open.rows[row]
            settled = not math.isnan(outcome)
            if settled:
                settle(learning, _learner(book, held.lane), round, outcome, 1, held.issued_learnt)
            log.add_part(history, new, held.lane, round, settled, held.issued_head)
            remove_row(open, book.key, row)
            parts += 1
        row = following
    if book.key.info.size:
        log.finish(history, book.key, new)
    return parts


@kernel
def _carry_over(book: Book, record: int, new: int) -> None:
    """Copy a record's parts to its next version. No part is learnt twice."""
    history, round = book.history, book.learning.spare
    previous, outcome = log.outcome_of(history, record), log.outcome_of(history, new)
    for number in range(log.part_count(history, record)):
        part = log.part_at(history, record, number)
        lane = log.lane_of(history, part)
        learnt, issued_head = log.read_part(history, record, part, round)
        settled = not math.isnan(outcome)
        log.add_part(history, new, lane, round, learnt or settled, issued_head)
        if outcome != previous and not math.isnan(previous):
            score(book.learning, round, previous, -1)
        if outcome != previous and settled:
            score(book.learning, round, outcome, 1)
        if settled and not learnt:
            _learn_filed(book, lane, round, outcome)


@kernel
def _learn_filed(book: Book, lane: int, round: Round, outcome: float) -> None:
    """Learn from a round whose weights were not kept: today's stand in for them."""
    learner = _learner(book, lane)
    today = Round(round.predictions, round.awake, round.weights, book.unused_forecast, round.memo)
    issue(book.learning, learner, today)
    settle(book.learning, learner, round, outcome, 0, _NEVER)


@kernel
def _close(book: Book, row: int, publish: bool) -> None:
    if book.open.rows[row].state != CLOSED:
        mark_closed(book.open, row)
        if publish:
            post(book.outbox, book.open, row)


@kernel
def _record(book: Book) -> int:
    return log.find(book.history, book.key, ROUND)


@kernel
def _find_part(book: Book, record: int, lane: int) -> int:
    for number in range(log.part_count(book.history, record)):
        part = log.part_at(book.history, record, number)
        if log.lane_of(book.history, part) == lane:
            return part
    return NOWHERE


@kernel
def _learner(book: Book, lane: int) -> int:
    return POOLED if book.policy.pool else lane


@kernel
def _all_declared_answered(book: Book, round: Round) -> bool:
    for expert in range(book.policy.declared):
        if math.isnan(round.predictions[0, expert]):
            return False
    return book.policy.declared > 0


@kernel
def _superseded(outcome: float) -> int:
    """The fingerprint of an outcome that was revised or withdrawn."""
    return mix_number(0, outcome) | 1


@kernel
def _copy(source: Floats, target: Floats) -> None:
    for place in range(len(source)):
        target[place] = source[place]
