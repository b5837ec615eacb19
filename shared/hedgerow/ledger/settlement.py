"""Moves the round in `book.key` into the history, and keeps the scores in step with it."""

import math

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.rowops import copy
from hedgerow.learning.answers import write_answer
from hedgerow.learning.state import ADDENDUM, LONG_AGO, Learning
from hedgerow.learning.steps import issue, score, settle, wake
from hedgerow.ledger.event_values import (
    Said,
    add_newcomers,
    clear,
)
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import NOWHERE, ROUND, History
from hedgerow.ledger.open_rounds import (
    CLOSED,
    NO_ROW,
    mark_closed,
    next_of_key,
    remove_row,
    round_at,
)
from hedgerow.ledger.outbox import post
from hedgerow.ledger.shadow_rounds import settle_shadowed
from hedgerow.ledger.state import Book
from hedgerow.rules.interface import CORRECTION, Round
from hedgerow.schema.arrays import Floats

ALL_ROWS, NO_ROWS = -2, -3


@kernel
def find_record(book: Book) -> int:
    return log.find(book.history, book.key, ROUND)


@kernel
def find_part(book: Book, record: int, lane: int) -> int:
    for number in range(log.part_count(book.history, record)):
        part = log.part_at(book.history, record, number)
        if log.lane_of(book.history, part) == lane:
            return part
    return NOWHERE


@kernel
def close_row(book: Book, row: int, publish: bool) -> None:
    if book.open.rows[row].state != CLOSED:
        mark_closed(book.open, row)
        if publish:
            post(book.outbox, book.learning, book.open, row)


@inlined
def drop_shadow(book: Book, row: int) -> None:
    if book.open.rows[row].shadow:
        book.open.rows[row].shadow = 0
        book.counts.shadowed -= 1


@kernel
def file_round(book: Book, record: int, outcome: float, rows: int) -> int:
    """Write the round's next version with this outcome, or NaN for none, and make the scores agree.

    The open rows given (all, none or one) are closed and moved in. Returns the number of horizons.
    """
    history, open, learning = book.history, book.open, book.learning
    named = book.key.info.size > 0  # An unnamed round leaves no record.
    new = log.begin(history, book.key, outcome, book.policy.experts, book.counts.now_ms)
    parts, row = log.part_count(history, record), next_of_key(open, book.key, NO_ROW)
    shown = row != NO_ROW and open.rows[row].weights_shown != 0 and not history.keeps_weights
    if shown or log.has_answers(history, record):
        log.keep_answers(history, new)
    if parts:
        _carry_over(book, record, new)

    while row != NO_ROW:
        following = next_of_key(open, book.key, row)
        if rows in (ALL_ROWS, row):
            close_row(book, row, named)
            round, held = round_at(open, row, learning.spare.presence), open.rows[row]
            if log.has_answers(history, new):
                start, stop = log.answer_span(history, new, log.end_of(history, new))
                write_answer(learning, round, history.numbers[start:stop])
            settled = not math.isnan(outcome)
            if settled and held.shadow:
                settle_shadowed(learning, book.shadows, held.shadow - 1, held.lane, round, outcome)
            elif settled:
                settle(learning, held.lane, round, outcome, 1, held.issued_learnt)
            learnt = log.LEARNT_HERE if settled else log.UNLEARNT
            if named:
                issued = held.issued_head, held.experts
                log.add_part(history, new, held.lane, round, learnt, issued)
            drop_shadow(book, row)
            remove_row(open, book.key, row)
            parts += 1
        row = following
    if named:
        log.link(history, new, record)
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
        learnt, _ = log.read_part(history, record, part, round)
        _carry_answer(book, record, part, new)
        settled = not math.isnan(outcome)
        if outcome != previous and not math.isnan(previous):
            score(book.learning, round, previous, -1)
        if outcome != previous and settled:
            score(book.learning, round, outcome, 1)
        when = log.LEARNT_BEFORE if learnt else log.LEARNT_HERE if settled else log.UNLEARNT
        log.add_part(history, new, lane, round, when, log.issue_of(history, record, part))
        if settled and not learnt:
            _learn_filed(book, lane, round, outcome, LONG_AGO)


@kernel
def _carry_answer(book: Book, record: int, part: int, new: int) -> None:
    """Give the new record's next part the answer of the part just read."""
    history, learning = book.history, book.learning
    if log.has_answers(history, new):
        start, stop = log.answer_span(history, new, log.end_of(history, new))
        answer = history.numbers[start:stop]
        write_filed_answer(learning, history, record, part, learning.spare, answer)


@kernel
def write_filed_answer(
    learning: Learning, history: History, record: int, part: int, round: Round, answer: Floats
) -> None:
    """The answer of a part that has been read into `round`. Weights that were not kept are NaN."""
    write_answer(learning, round, answer)
    start, stop = log.answer_span(history, record, part)
    copy(history.numbers[start:stop], answer)


@kernel
def backfill(book: Book, said: Said, record: int) -> None:
    """Score and learn experts who missed a settled round, against the forecast that was issued."""
    history, round = book.history, book.learning.spare
    outcome = log.outcome_of(history, record)
    if math.isnan(outcome):
        return
    new = log.begin(history, book.key, outcome, book.policy.experts, book.counts.now_ms)
    if log.has_answers(history, record):
        log.keep_answers(history, new)
    for number in range(log.part_count(history, record)):
        part = log.part_at(history, record, number)
        lane = log.lane_of(history, part)
        log.read_part(history, record, part, round)
        _carry_answer(book, record, part, new)
        issued_head, experts = log.issue_of(history, record, part)
        if lane == said.lane:
            experts = book.policy.experts  # A rebuild takes the newcomers to have been in time.
            score(book.learning, round, outcome, -1)
            add_newcomers(round, said)
            score(book.learning, round, outcome, 1)
        log.add_part(history, new, lane, round, log.LEARNT_BEFORE, (issued_head, experts))
    log.link(history, new, record)
    log.finish(history, book.key, new)

    log.read_part(history, record, find_part(book, record, said.lane), round)
    wake(book.learning.setup, round)
    clear(round)
    add_newcomers(round, said)
    _learn_filed(book, said.lane, round, outcome, ADDENDUM)


@kernel
def _learn_filed(book: Book, lane: int, round: Round, outcome: float, issued_at: int) -> None:
    """Learn from a round whose weights were not kept: today's stand in for them."""
    today = Round(
        round.predictions,
        round.presence,
        round.weights,
        book.unused_forecast,
        book.unused_notes,
        round.memo,
        round.marks,
    )
    issue(book.learning, lane, today)
    round.notes[CORRECTION] = today.notes[CORRECTION]
    settle(book.learning, lane, round, outcome, 0, issued_at)
