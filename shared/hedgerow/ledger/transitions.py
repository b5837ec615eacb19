"""What each event does to a round. docs/events.md says the same in words.

Every function here acts on the (series, round) in `book.key`.
"""

import math

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.rowops import fill
from hedgerow.learning.answers import write_answer
from hedgerow.learning.array_loop import note_fault
from hedgerow.learning.state import LAST_SEEN_MS, LATE_VALUES
from hedgerow.learning.steps import issue, settle
from hedgerow.learning.validation import usable, usable_outcome
from hedgerow.ledger import annotations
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
    SAW_WILD_OUTCOME,
    SAW_WILD_PREDICTION,
    SILENT,
    UNMATCHED,
    VOID,
    Batch,
)
from hedgerow.ledger.event_values import (
    Said,
    already_in,
    clear,
    fingerprint_of,
    says_nothing,
    vet_said,
    write_into,
)
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import NOWHERE
from hedgerow.ledger.open_rounds import (
    CLOSED,
    NO_ROW,
    add_row,
    find_row,
    next_of_key,
    round_at,
)
from hedgerow.ledger.round_id import mix, mix_number
from hedgerow.ledger.settlement import (
    ALL_ROWS,
    NO_ROWS,
    backfill,
    close_row,
    drop_shadow,
    file_round,
    find_part,
    find_record,
)
from hedgerow.ledger.state import Book
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats, Record
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE

_WHOLE_ROUND = PREDICT | SETTLE | CLOSE | SILENT


@kernel
def apply_event(book: Book, batch: Batch, event: Record) -> None:
    place, first = book.cursor.event, book.cursor.value
    on_predictions = on_outcome = NOTHING
    columns = batch.columns[event.first_column : event.first_column + event.count]
    said = Said(event.lane, columns, batch.values[first : first + event.count])
    loss, totals = book.learning.setup.loss, book.learning.totals
    wild_predictions, wild_outcomes = totals.wild_predictions, totals.wild_outcomes
    vet_said(loss, said, event.step & PADDED != 0, book.faults)
    outcome = _take_losses(book, said) if loss.given and event.step & SETTLE else event.outcome
    answer = batch.answers[place] if len(batch.answers) else book.unused_answer
    if _is_whole_new_round(book, event.step, said, outcome):
        _pass_through(book, said, outcome, answer)
        on_predictions = on_outcome = APPLIED
    else:
        if event.step & PREDICT:
            on_predictions = _predict(book, said, event.step, answer)
        if event.step & SETTLE:
            on_outcome = _settle(book, outcome, event.step & REVISE != 0)
            if on_outcome == APPLIED and not event.step & PREDICT:
                _note_experts(book, said, False)
        elif event.step & VOID:
            on_outcome = _void(book)
    if on_outcome == APPLIED and totals.wild_outcomes > wild_outcomes:
        on_outcome = SAW_WILD_OUTCOME
    elif on_outcome == APPLIED and totals.wild_predictions > wild_predictions:
        on_outcome = SAW_WILD_PREDICTION
    if on_outcome >= UNMATCHED and on_outcome != SAW_WILD_PREDICTION:
        annotations.note_outcome(
            book, on_outcome, outcome if event.step & SETTLE else math.nan, math.nan
        )
    batch.verdicts[place, 0], batch.verdicts[place, 1] = on_predictions, on_outcome
    book.verdicts[on_predictions] += 1
    book.verdicts[on_outcome] += 1


@kernel
def _take_losses(book: Book, said: Said) -> float:
    """Lay out the actions' losses. Their fingerprint stands for the outcome, to tell repeats."""
    revealed = book.learning.revealed
    fill(revealed, math.nan)
    fingerprint = 0
    for place in range(len(said.columns)):
        action, loss = said.columns[place], said.values[place, 0]
        if usable(loss):
            revealed[action] = loss
            fingerprint += mix_number(mix(action, 1), loss)
    return float(fingerprint >> 12) if fingerprint else math.nan


@inlined
def _is_whole_new_round(book: Book, step: int, said: Said, outcome: float) -> bool:
    return (
        step & _WHOLE_ROUND == _WHOLE_ROUND
        and usable_outcome(book.learning.setup.loss, outcome)
        and not says_nothing(said)
        and next_of_key(book.open, book.key, NO_ROW) == NO_ROW
        and find_record(book) == NOWHERE
    )


@inlined
def _pass_through(book: Book, said: Said, outcome: float, answer: Floats) -> None:
    """A new round that comes with its outcome is never open, so it goes straight to the history."""
    learning, history, round = book.learning, book.history, book.learning.spare
    clear(round)
    _issue(book, said, round, answer)
    settle(learning, said.lane, round, outcome, 1, learning.totals.learnt)
    record = log.begin(history, book.key, outcome, book.policy.experts, book.counts.now_ms)
    issued = history.log.head, book.policy.experts
    log.add_part(history, record, said.lane, round, log.LEARNT_HERE, issued)
    log.finish(history, book.key, record)


@inlined
def _issue(book: Book, said: Said, round: Round, answer: Floats) -> None:
    write_into(round, said)
    _note_experts(book, said, False)
    issue(book.learning, said.lane, round)
    write_answer(book.learning, round, answer)


@kernel
def time_out(book: Book, row: int, expiring: bool) -> None:
    """Close a row at its deadline, or move its whole round to the history to free the rows."""
    close_row(book, row, True)
    record = find_record(book)
    outcome = log.outcome_of(book.history, record)
    if expiring:
        before = book.open.queue.count
        file_round(book, record, outcome, ALL_ROWS)
        book.counts.expired += before - book.open.queue.count
    elif not math.isnan(outcome):
        file_round(book, record, outcome, row)


@kernel
def _predict(book: Book, said: Said, step: int, answer: Floats) -> int:
    open, named = book.open, book.key.info.size > 0
    fill(answer, math.nan)
    if named and says_nothing(said):
        return NOTHING
    row, record = find_row(open, book.key, said.lane), find_record(book)
    outcome = log.outcome_of(book.history, record)
    known = not math.isnan(outcome)

    fresh = row == NO_ROW or not named  # An unnamed round starts again with each forecast.
    if row == NO_ROW:
        part = find_part(book, record, said.lane)
        if part != NOWHERE or (known and not book.policy.backfill):
            return _after_filing(book, said, record, part, answer)
        row = add_row(open, book.key, said.lane, book.counts.now_ms)
        book.counts.most_open = max(book.counts.most_open, open.queue.count)
    round = round_at(open, row, book.learning.spare.presence)
    if fresh:
        clear(round)
    else:
        repeated, closed = _repeats(book, round, said), open.rows[row].state == CLOSED
        if closed or (repeated and not step & CLOSE):
            write_answer(book.learning, round, answer)
            return REPEAT if repeated else _late(book, said)
        annotations.note_replaced(book, round, said)

    _issue(book, said, round, answer)
    open.rows[row].issued_learnt = book.learning.totals.learnt
    open.rows[row].issued_head = book.history.log.head
    open.rows[row].experts = book.policy.experts
    drop_shadow(book, row)
    open.rows[row].weights_shown = not step & SILENT
    open.changed[row] = open.unpublished[row] = True

    # A backfilled round's outcome is already here, so it waits only if the task says for what.
    waits = book.policy.declared or book.policy.deadline_ms
    if named and (step & CLOSE or _all_declared_answered(book, round) or (known and not waits)):
        close_row(book, row, not step & SILENT)
        if known:
            file_round(book, record, outcome, row)
    return APPLIED


@kernel
def _after_filing(book: Book, said: Said, record: int, part: int, answer: Floats) -> int:
    """Predictions for a round that is already in the history."""
    if part == NOWHERE:
        return _late(book, said)
    round = book.learning.spare
    log.read_part(book.history, record, part, round)
    write_answer(book.learning, round, answer)
    if _repeats(book, round, said):
        return REPEAT
    verdict = _late(book, said)
    if verdict == LATE and book.policy.backfill:
        backfill(book, said, record)
    return verdict


@kernel
def _late(book: Book, said: Said) -> int:
    fingerprint = fingerprint_of(said)
    if log.find(book.history, book.key, fingerprint) != NOWHERE:
        return REPEAT
    log.mark(book.history, book.key, fingerprint, book.counts.now_ms)
    annotations.note_late(book, said)
    _note_experts(book, said, True)
    return LATE


@kernel
def _note_experts(book: Book, said: Said, late: bool) -> None:
    learning = book.learning
    for place in range(len(said.columns)):
        expert, value = said.columns[place], said.values[place, 0]
        if not math.isnan(value):
            learning.tallies[LAST_SEEN_MS, expert] = book.counts.now_ms
            if late:
                learning.tallies[LATE_VALUES, expert] += 1
            elif not usable(value):
                note_fault(learning, expert, book.faults[expert])


@kernel
def _repeats(book: Book, round: Round, said: Said) -> bool:
    """A second choice for a round can only be the same request."""
    return book.learning.setup.loss.given or already_in(round, said)


@kernel
def _settle(book: Book, outcome: float, revise: bool) -> int:
    if not usable_outcome(book.learning.setup.loss, outcome):
        return BAD_OUTCOME
    record = find_record(book)
    previous = log.outcome_of(book.history, record)
    if outcome == previous:
        return REPEAT
    if record != NOWHERE and not revise:
        if log.find(book.history, book.key, _superseded(outcome)) != NOWHERE:
            return REPEAT
        if not math.isnan(previous):
            return CONFLICT
    parts = file_round(book, record, outcome, ALL_ROWS)
    if math.isnan(previous):
        return APPLIED if parts else UNMATCHED
    book.counts.revised += 1
    annotations.note_outcome(book, annotations.REVISED, outcome, previous)
    log.mark(book.history, book.key, _superseded(previous), book.counts.now_ms)
    return APPLIED


@kernel
def _void(book: Book) -> int:
    record = find_record(book)
    if record == NOWHERE:
        return NOTHING_TO_VOID
    previous = log.outcome_of(book.history, record)
    if math.isnan(previous):
        return REPEAT
    scored = book.learning.totals.rounds
    file_round(book, record, math.nan, NO_ROWS)
    book.counts.voided += scored - book.learning.totals.rounds
    annotations.note_outcome(book, annotations.VOIDED, math.nan, previous)
    log.mark(book.history, book.key, _superseded(previous), book.counts.now_ms)
    return APPLIED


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
