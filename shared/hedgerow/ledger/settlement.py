"""Moves the round in `state.round_id` into the history, and keeps the scores in step with it."""

import math

import numpy as np

from hedgerow.jit import inlined, kernel
from hedgerow.learning.outputs import write_output
from hedgerow.learning.rounds import clear_predictions, round_at
from hedgerow.learning.state import BACKFILL, LONG_AGO
from hedgerow.learning.steps import find_awake, issue, score_in_step, score_revised, settle
from hedgerow.ledger.event_values import EventValues, add_newcomers
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import NOWHERE, ROUND
from hedgerow.ledger.open_rounds import CLOSED, NO_ROW, mark_closed, next_of_id, remove_row
from hedgerow.ledger.publishing import post
from hedgerow.ledger.shadow_rounds import settle_shadowed
from hedgerow.ledger.state import LedgerState

ALL_ROWS, NO_ROWS = -2, -3


@kernel
def find_record(state: LedgerState) -> int:
    return log.find(state.history, state.round_id, ROUND)


@kernel
def find_part(state: LedgerState, record: int, key: int) -> int:
    for number in range(log.part_count(state.history, record)):
        part = log.part_at(state.history, record, number)
        if log.key_of(state.history, part) == key:
            return part
    return NOWHERE


@kernel
def close_row(state: LedgerState, row: int, publish: bool) -> None:
    if state.open.rows[row].state != CLOSED:
        mark_closed(state.open, row)
        if publish:
            post(state.outbox, state.learning, state.open, row)


@inlined
def drop_shadow(state: LedgerState, row: int) -> None:
    if state.open.rows[row].shadow:
        state.open.rows[row].shadow = 0
        state.counts.shadowed -= 1


@kernel
def write_version(state: LedgerState, record: int, outcome: float, rows: int) -> int:
    """Write the round's next version with this outcome, or NaN for none, and make the scores agree.

    The open rows given (all, none or one) are closed and moved in. Returns the number of horizons.
    """
    history, open, learning = state.history, state.open, state.learning
    named = state.round_id.info.size > 0  # An unnamed round leaves no record.
    new = log.begin(history, state.round_id, outcome, state.policy.experts, state.counts.now_ms)
    parts, row = log.part_count(history, record), next_of_id(open, state.round_id, NO_ROW)
    shown = row != NO_ROW and open.rows[row].weights_shown != 0 and not history.keeps_weights
    if shown or log.has_outputs(history, record):
        log.keep_outputs(history, new)
    if parts:
        _carry_over(state, record, new)

    while row != NO_ROW:
        following = next_of_id(open, state.round_id, row)
        if rows in (ALL_ROWS, row):
            close_row(state, row, named)
            round, held = round_at(open.rounds, row), open.rows[row]
            key = int(np.int64(held.key))  # Each width of integer would compile another `settle`.
            if log.has_outputs(history, new):
                start, stop = log.output_span(history, new, log.end_of(history, new))
                write_output(learning, round, history.numbers[start:stop])
            settled = not math.isnan(outcome)
            if settled and held.shadow:
                settle_shadowed(
                    learning, state.shadows, held.shadow - 1, key, open.rounds, row, outcome
                )
            elif settled:
                settle(learning, key, open.rounds, row, outcome, 1, held.issued_learnt)
            learnt = log.LEARNT_HERE if settled else log.UNLEARNT
            if named:
                issued = held.issued_head, int(np.int64(held.experts))
                log.add_part(history, new, key, round, learnt, issued)
            drop_shadow(state, row)
            remove_row(open, state.round_id, row)
            parts += 1
        row = following
    if named:
        log.link(history, new, record)
        log.finish(history, state.round_id, new)
    return parts


@kernel
def _carry_over(state: LedgerState, record: int, new: int) -> None:
    """Copy a record's parts to its next version. No part is learnt twice."""
    history, round = state.history, round_at(state.learning.spare, 0)
    previous, outcome = log.outcome_of(history, record), log.outcome_of(history, new)
    for number in range(log.part_count(history, record)):
        part = log.part_at(history, record, number)
        key = log.key_of(history, part)
        learnt = log.learnt_of(history, part) != log.UNLEARNT
        log.read_part(history, record, part, round)
        _carry_output(state, record, part, new)
        settled = not math.isnan(outcome)
        if outcome != previous and not math.isnan(previous):
            score_in_step(state.learning, key, state.learning.spare, 0, previous, -1)
        if outcome != previous and settled:
            score_revised(state.learning, key, state.learning.spare, 0, outcome)
        when = log.LEARNT_BEFORE if learnt else log.LEARNT_HERE if settled else log.UNLEARNT
        log.add_part(history, new, key, round, when, log.issue_of(history, record, part))
        if settled and not learnt:
            _learn_from_history(state, key, outcome, LONG_AGO)


@kernel
def _carry_output(state: LedgerState, record: int, part: int, new: int) -> None:
    """Give the new record's next part the output of the part just read."""
    history, learning = state.history, state.learning
    if log.has_outputs(history, new):
        start, stop = log.output_span(history, new, log.end_of(history, new))
        output = history.numbers[start:stop]
        write_output(learning, round_at(learning.spare, 0), output)
        log.read_output(history, record, part, output)


@kernel
def backfill(state: LedgerState, given: EventValues, record: int) -> None:
    """Score and learn experts who missed a settled round, against the forecast that was issued."""
    history, round = state.history, round_at(state.learning.spare, 0)
    outcome = log.outcome_of(history, record)
    if math.isnan(outcome):
        return
    new = log.begin(history, state.round_id, outcome, state.policy.experts, state.counts.now_ms)
    if log.has_outputs(history, record):
        log.keep_outputs(history, new)
    for number in range(log.part_count(history, record)):
        part = log.part_at(history, record, number)
        key = log.key_of(history, part)
        log.read_part(history, record, part, round)
        _carry_output(state, record, part, new)
        issued_head, experts = log.issue_of(history, record, part)
        if key == given.key:
            experts = state.policy.experts  # A rebuild takes the newcomers to have been in time.
            score_in_step(state.learning, key, state.learning.spare, 0, outcome, -1)
            add_newcomers(round, given)
            score_in_step(state.learning, key, state.learning.spare, 0, outcome, 1)
        log.add_part(history, new, key, round, log.LEARNT_BEFORE, (issued_head, experts))
    log.link(history, new, record)
    log.finish(history, state.round_id, new)

    log.read_part(history, record, find_part(state, record, given.key), round)
    find_awake(state.learning.setup, round)
    clear_predictions(round.predictions)
    add_newcomers(round, given)
    _learn_from_history(state, given.key, outcome, BACKFILL)


@kernel
def _learn_from_history(state: LedgerState, key: int, outcome: float, issued_at: int) -> None:
    """Learn from the spare round, whose weights were not kept: today's stand in for them."""
    learning, stand_in = state.learning, state.stand_in
    issue(learning, key, stand_in, 0)
    learning.spare.extras[0].correction = stand_in.extras[0].correction
    settle(learning, key, learning.spare, 0, outcome, 0, issued_at)
