"""Moves the round in `state.round_id` into the history, and keeps the scores in step with it."""

import math

import numpy as np

from hedgerow.jit import inlined, kernel
from hedgerow.learning.outputs import write_weights
from hedgerow.learning.roles import BACKTEST, PAUSED, ROLE, role_of
from hedgerow.learning.rounds import clear_predictions, round_at
from hedgerow.learning.state import BACKFILL, LONG_AGO
from hedgerow.learning.steps import find_awake, issue, score_in_step, score_revised, settle
from hedgerow.ledger.event_values import EventValues, add_newcomers, add_unweighted
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import CARRIED, CHANGED, NEVER, NEW, NOWHERE, ROUND, History
from hedgerow.ledger.latest import note_filed
from hedgerow.ledger.open_rounds import CLOSED, NO_ROW, mark, next_of_id, remove_row
from hedgerow.ledger.publishing import post
from hedgerow.ledger.shadow_rounds import settle_shadowed
from hedgerow.ledger.state import LedgerState
from hedgerow.rules.interface import Round

ALL_ROWS, NO_ROWS = -2, -3


@kernel
def find_record(state: LedgerState) -> int:
    return log.find(state.history, state.round_id, ROUND)


@kernel
def find_part(state: LedgerState, record: int, key: int) -> int:
    for number in range(log.part_count(state.history, record)):
        part = log.part_at(state.history, record, number)
        if log.head_of(state.history, part).key == key:
            return part
    return NOWHERE


@kernel
def close_row(state: LedgerState, row: int, publish: bool) -> None:
    if state.open.rows[row].state != CLOSED:
        mark(state.open, row, CLOSED)
        if publish:
            post(state.outbox, state.learning, state.open, row)


@inlined
def drop_shadow(state: LedgerState, row: int) -> None:
    if state.open.rows[row].shadow:
        state.open.rows[row].shadow = 0
        state.counts.shadowed -= 1


@inlined
def note_issue(history: History, part: int, position: int, time_ms: int, joined: int) -> None:
    """Fill in the head of a new part, as one that has no outcome."""
    head = log.head_of(history, part)
    head.issued, head.issued_ms, head.experts_at_issue = position, time_ms, joined
    head.change, head.settled, head.settled_ms, head.experts_at_outcome = NEW, NEVER, 0, 0


@inlined
def note_settling(state: LedgerState, part: int) -> None:
    """The part is learnt from in the record that is being written."""
    head = log.head_of(state.history, part)
    head.settled, head.settled_ms = state.history.log.head, state.counts.now_ms
    head.experts_at_outcome = state.policy.joined


@kernel
def write_version(state: LedgerState, record: int, outcome: float, rows: int) -> int:
    """Write the round's next version with this outcome, or NaN for none, and make the scores agree.

    The open rows given (all, none or one) are closed and moved in. Returns the number of horizons.
    """
    history, open, learning = state.history, state.open, state.learning
    named = state.round_id.info.size > 0  # An unnamed round leaves no record.
    new = log.begin(history, state.round_id, outcome, state.policy.experts, state.counts.now_ms)
    parts, row = log.part_count(history, record), next_of_id(open, state.round_id, NO_ROW)
    if parts:
        _carry_over(state, record, new)

    while row != NO_ROW:
        following = next_of_id(open, state.round_id, row)
        if rows in (ALL_ROWS, row):
            close_row(state, row, named)
            round, held = round_at(open.rounds, row), open.rows[row]
            key = int(np.int64(held.key))  # Each width of integer would compile another `settle`.
            if named:
                weights = log.weights_of(history, new, log.end_of(history, new))
                write_weights(learning, round, weights)
            settled = not math.isnan(outcome)
            if settled and held.shadow:
                settle_shadowed(
                    learning, state.shadows, held.shadow - 1, key, open.rounds, row, outcome
                )
            elif settled:
                settle(learning, key, open.rounds, row, outcome, 1, held.issued_learnt)
            if named:
                part = log.add_part(history, new, key, round)
                note_issue(history, part, held.issued_head, held.issued_ms, held.experts)
                note_filed(learning, key, row, history.log.head)
                if settled:
                    note_settling(state, part)
            drop_shadow(state, row)
            remove_row(open, state.round_id, row)
            parts += 1
        row = following
    if named:
        log.finish(history, state.round_id, new)
    return parts


@kernel
def _carry_over(state: LedgerState, record: int, new: int) -> None:
    """Copy a record's parts to its next version. No part is learnt twice."""
    history, round = state.history, round_at(state.learning.spare, 0)
    previous, outcome = log.outcome_of(history, record), log.outcome_of(history, new)
    for number in range(log.part_count(history, record)):
        part = log.part_at(history, record, number)
        head, settled = log.head_of(history, part), not math.isnan(outcome)
        key = int(np.int64(head.key))
        log.read_part(history, record, part, round)
        if outcome != previous and not math.isnan(previous):
            score_in_step(state.learning, key, state.learning.spare, 0, previous, -1)
        if outcome != previous and settled:
            score_revised(state.learning, key, state.learning.spare, 0, outcome)
        carried = log.carry_part(history, record, part, new, round)
        same = outcome == previous or (math.isnan(previous) and not settled)
        log.head_of(history, carried).change = CARRIED if same else CHANGED
        if settled and head.settled == NEVER:
            note_settling(state, carried)
            _learn_from_history(state, key, outcome, LONG_AGO)


@kernel
def backfill(state: LedgerState, given: EventValues, record: int) -> None:
    """Score and learn experts who missed a settled round, against the forecast that was issued."""
    history, round = state.history, round_at(state.learning.spare, 0)
    outcome = log.outcome_of(history, record)
    if math.isnan(outcome):
        return
    add_experts(state, given, record, False)
    log.read_part(history, record, find_part(state, record, given.key), round)
    find_awake(state.learning.setup, round)
    clear_predictions(round.predictions)
    _add_stragglers(state, round, given)
    _learn_from_history(state, given.key, outcome, BACKFILL)


@kernel
def add_experts(state: LedgerState, given: EventValues, record: int, backtest: bool) -> None:
    """Write the round's next version, with more predictions, and score them."""
    history, learning, round = state.history, state.learning, round_at(state.learning.spare, 0)
    outcome = log.outcome_of(history, record)
    new = log.begin(history, state.round_id, outcome, state.policy.experts, state.counts.now_ms)
    for number in range(log.part_count(history, record)):
        part = log.part_at(history, record, number)
        changed = log.head_of(history, part).key == given.key
        scored = changed and not math.isnan(outcome)
        log.read_part(history, record, part, round)
        if scored:
            score_in_step(learning, given.key, learning.spare, 0, outcome, -1)
        if changed and backtest:
            add_unweighted(round, given, BACKTEST)
        elif changed:
            find_awake(learning.setup, round)
            _add_stragglers(state, round, given)
        if scored:
            score_in_step(learning, given.key, learning.spare, 0, outcome, 1)
        head = log.head_of(history, log.carry_part(history, record, part, new, round))
        head.change = CHANGED if changed else CARRIED
        if changed and not backtest:  # A rebuild takes the newcomers to have been in time.
            head.experts_at_issue = state.policy.joined
    log.finish(history, state.round_id, new)


@kernel
def _add_stragglers(state: LedgerState, round: Round, given: EventValues) -> None:
    """Those whom `round.presence` does not mark. None is learnt from while it is paused."""
    add_newcomers(round, given)
    for index in range(len(given.columns) if len(round.control) else 0):
        expert = given.columns[index]
        if not round.presence[expert] and role_of(state.learning.pins[expert]) == PAUSED:
            round.control[ROLE, expert] = PAUSED


@kernel
def _learn_from_history(state: LedgerState, key: int, outcome: float, issued_at: int) -> None:
    """Learn from the spare round, whose weights were not kept: today's stand in for them."""
    learning, stand_in = state.learning, state.stand_in
    if not learning.setup.loss.bandit:  # That rule needs only the probabilities, which were kept.
        issue(learning, key, stand_in, 0)
        learning.spare.extras[0].correction = stand_in.extras[0].correction
    settle(learning, key, learning.spare, 0, outcome, 0, issued_at)
