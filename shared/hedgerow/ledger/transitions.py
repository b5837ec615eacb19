"""What each event does to a round. docs/events.md says the same in words.

Every function here acts on the (series, round) in `state.round_id`.
"""

import math

import numpy as np

from hedgerow.jit import fill, inlined, kernel
from hedgerow.learning.bandit import mark_draw
from hedgerow.learning.outputs import write_output, write_weights
from hedgerow.learning.recording import record_fault, record_heard
from hedgerow.learning.roles import BACKTEST, PAUSED, PINNED, ROLE, give_roles, role_of
from hedgerow.learning.rounds import Rounds, clear_predictions, round_at
from hedgerow.learning.state import TOO_LATE
from hedgerow.learning.steps import issue, settle
from hedgerow.learning.validation import usable, usable_outcome
from hedgerow.ledger import annotations, event_values, losses, settlement
from hedgerow.ledger import statuses as status
from hedgerow.ledger.batch import ADD, CLOSE, PADDED, SILENT, VOID, EventBatch
from hedgerow.ledger.event_values import EventValues, is_empty, is_repeat
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import NOWHERE
from hedgerow.ledger.latest import at_position, at_row, note_latest
from hedgerow.ledger.open_rounds import (
    CLOSED,
    NO_ROW,
    UNBEGUN,
    add_row,
    begin_again,
    find_row,
    mark,
    next_of_id,
)
from hedgerow.ledger.round_id import mix, mix_number
from hedgerow.ledger.round_time import time_of_id
from hedgerow.ledger.settlement import ALL_ROWS, NO_ROWS, find_record, write_version
from hedgerow.ledger.state import LedgerState
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats, Record
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE
from hedgerow.schema.context import TIME

_WHOLE_ROUND = PREDICT | SETTLE | CLOSE | SILENT


@kernel
def apply_event(
    state: LedgerState, batch: EventBatch, event: Record, forgotten: bool, earlier: float
) -> None:
    """Of a round that is `forgotten`, only the `earlier` outcome is known."""
    index, first = state.cursor.event, state.cursor.value
    on_predictions = on_outcome = status.NOTHING
    columns = batch.columns[event.first_column : event.first_column + event.count]
    values = batch.values[first : first + event.count]
    given = EventValues(int(np.int64(event.key)), columns, values, batch.context[index])
    loss, totals = state.learning.setup.loss, state.learning.totals
    wild_predictions, wild_outcomes = totals.wild_predictions, totals.wild_outcomes
    event_values.validate_values(loss, given, event.step & PADDED != 0, state.faults)
    has_losses = loss.given and event.step & SETTLE != 0 and event.count > 0
    outcome = losses.take_losses(state, given) if has_losses else event.outcome
    output = batch.outputs[index] if len(batch.outputs) else state.unused_output
    if event.step & ADD:
        batch.statuses[index, 0] = _add_backtest(state, given)
        return
    if event.step:
        _take_turn(state, outcome)
    if forgotten and _needs_the_past(state, event.step, earlier):
        fill(output, math.nan)
        same = is_repeat(outcome, earlier) if event.step & SETTLE else not state.policy.backfill
        result = status.REPEAT if same and math.isfinite(earlier) else status.FORGOTTEN
        if event.step & (SETTLE | VOID):
            on_outcome = status.FORGOTTEN if event.step & VOID else result
        if event.step & PREDICT and on_outcome != status.FORGOTTEN:
            on_predictions = result
    elif (
        has_losses
        and state.policy.refuses_lone_losses
        and losses.refuses(state, given, event.step & PREDICT != 0)
    ):
        fill(output, math.nan)
        on_outcome = status.LONE_LOSS
    elif not loss.bandit and _is_whole_new_round(state, event.step, given, outcome):
        _pass_through(state, given, outcome, output)
        on_predictions = on_outcome = status.APPLIED
    else:
        if event.step & PREDICT:
            on_predictions = _predict(state, given, event.step, output)
            if loss.bandit and on_predictions == status.APPLIED:
                _draw(state, given.key, event)
        if loss.bandit and has_losses:
            outcome = losses.loss_of_drawn(state, outcome)
        if loss.bandit and has_losses and math.isnan(outcome):
            on_outcome = status.NOT_DRAWN
        elif event.step & SETTLE:
            on_outcome = _settle(state, outcome, event.step & REVISE != 0)
            if on_outcome == status.APPLIED and not event.step & PREDICT:
                _count_experts(state, given, False)
        elif event.step & VOID:
            on_outcome = _void(state)
    if on_outcome == status.APPLIED and totals.wild_outcomes > wild_outcomes:
        on_outcome = status.OUTLYING_OUTCOME
    elif on_outcome == status.APPLIED and totals.wild_predictions > wild_predictions:
        on_outcome = status.OUTLYING_PREDICTION
    if (
        status.UNMATCHED <= on_outcome < status.FORGOTTEN
        and on_outcome != status.OUTLYING_PREDICTION
    ):
        annotations.annotate_outcome(
            state, on_outcome, outcome if event.step & SETTLE else math.nan, math.nan
        )
    batch.statuses[index, 0], batch.statuses[index, 1] = on_predictions, on_outcome
    state.statuses[on_predictions] += 1
    state.statuses[on_outcome] += 1


@inlined
def _take_turn(state: LedgerState, outcome: float) -> None:
    counts, number = state.counts, state.round_id.info.series
    if not counts.origin:
        counts.origin = mix_number(mix(state.round_id.info.hash, counts.now_ms), outcome) | 1
    series, state.changed_series[number] = state.series[number], True
    counts.turn += 1
    series.first_turn = series.first_turn or counts.turn
    series.last_turn, series.last_step = counts.turn, state.learning.scores.clock.step


@kernel
def _draw(state: LedgerState, key: int, event: Record) -> None:
    """An unnamed round is never published or stored, so its random number may be made here."""
    if not state.round_id.info.size:
        bits = mix(mix(state.policy.seed, 1), state.counts.turn) >> 11
        event.outcome = (bits & (2**53 - 1)) / 2.0**53
    round = round_at(state.open.rounds, find_row(state.open, state.round_id, key))
    mark_draw(state.learning, round, event.outcome)


@kernel
def _needs_the_past(state: LedgerState, step: int, earlier: float) -> bool:
    """A round that was never learnt from may begin again."""
    is_open = next_of_id(state.open, state.round_id, NO_ROW) != NO_ROW
    return not (math.isnan(earlier) and (step & PREDICT != 0 or is_open))


@inlined
def _is_whole_new_round(state: LedgerState, step: int, given: EventValues, outcome: float) -> bool:
    return (
        step & _WHOLE_ROUND == _WHOLE_ROUND
        and usable_outcome(state.learning.setup.loss, outcome)
        and not is_empty(given)
        and next_of_id(state.open, state.round_id, NO_ROW) == NO_ROW
        and find_record(state) == NOWHERE
    )


@inlined
def _pass_through(state: LedgerState, given: EventValues, outcome: float, output: Floats) -> None:
    """A new round that comes with its outcome is never open, so it goes straight to the history."""
    learning, history, round = state.learning, state.history, round_at(state.learning.spare, 0)
    _start(state, round)
    _issue(state, given, learning.spare, 0, output)
    record = log.begin(history, state.round_id, outcome, state.policy.experts, state.counts.now_ms)
    write_weights(learning, round, log.weights_of(history, record, log.end_of(history, record)))
    settle(learning, given.key, learning.spare, 0, outcome, 1, learning.totals.learnt)
    part = log.add_part(history, record, given.key, round)
    settlement.note_issue(history, part, history.log.head, state.counts.now_ms, state.policy.joined)
    settlement.note_settling(state, part)
    note_latest(learning, given.key, round, at_position(history.log.head))
    log.finish(history, state.round_id, record)


@inlined
def _start(state: LedgerState, round: Round) -> None:
    """Make a row into a new round, of which only the time is known."""
    clear_predictions(round.predictions)
    fill(round.context, math.nan)
    round.context[TIME] = time_of_id(state.round_id.words[: state.round_id.info.size])


@inlined
def _issue(
    state: LedgerState, given: EventValues, rounds: Rounds, row: int, output: Floats
) -> None:
    round = round_at(rounds, row)
    event_values.write_into(round, given)
    event_values.write_context(round, given.context)
    _count_experts(state, given, False)
    give_roles(state.learning.pins, round)
    issue(state.learning, given.key, rounds, row)
    write_output(state.learning, round, output)


@kernel
def time_out(state: LedgerState, row: int, expiring: bool) -> None:
    """Close a row at its deadline, or move its whole round to the history to free the rows."""
    settlement.close_row(state, row, True)
    record = find_record(state)
    outcome = log.outcome_of(state.history, record)
    if expiring:
        before = state.open.queue.count
        write_version(state, record, outcome, ALL_ROWS)
        state.counts.expired += before - state.open.queue.count
    elif not math.isnan(outcome):
        write_version(state, record, outcome, row)


@kernel
def _predict(state: LedgerState, given: EventValues, step: int, output: Floats) -> int:
    open, named = state.open, state.round_id.info.size > 0
    fill(output, math.nan)
    if named and is_empty(given):
        return status.NOTHING
    row, record = find_row(open, state.round_id, given.key), find_record(state)
    outcome = log.outcome_of(state.history, record)
    known = not math.isnan(outcome)

    fresh = row == NO_ROW or not named  # An unnamed round starts again with each forecast.
    if row == NO_ROW:
        part = settlement.find_part(state, record, given.key)
        if part != NOWHERE or (known and not state.policy.backfill):
            return _predict_in_history(state, given, record, part, output)
        row = add_row(open, state.round_id, given.key, state.counts.now_ms)
        state.counts.most_open = max(state.counts.most_open, open.queue.count)
    round, begins = round_at(open.rounds, row), fresh or open.rows[row].state == UNBEGUN
    if fresh:
        _start(state, round)
    if named and len(round.control) and _is_on_trial(state, given):
        return _predict_on_trial(state, given, row, fresh, output)
    if not fresh:
        repeated, closed = _repeats(state, round, given), open.rows[row].state == CLOSED
        adds = step & CLOSE != 0 or event_values.changes_context(round, given.context)
        if closed or (repeated and not adds):
            write_output(state.learning, round, output)
            return status.REPEAT if repeated else _late(state, given)
        annotations.annotate_replaced(state, round, given)

    _issue(state, given, open.rounds, row, output)
    _note_issue(state, row)
    if named and begins:
        _begin(state, row)
    if named:
        _close_if_due(state, row, record, step)
    return status.APPLIED


@inlined
def _note_issue(state: LedgerState, row: int) -> None:
    held = state.open.rows[row]
    held.issued_learnt, held.issued_head = state.learning.totals.learnt, state.history.log.head
    held.issued_ms, held.experts = state.counts.now_ms, state.policy.joined
    settlement.drop_shadow(state, row)
    state.open.changed[row] = state.open.unpublished[row] = True


@inlined
def _begin(state: LedgerState, row: int) -> None:
    open = state.open
    if open.rows[row].state == UNBEGUN:
        begin_again(open, state.round_id, row, state.counts.now_ms)
    note_latest(state.learning, open.rows[row].key, round_at(open.rounds, row), at_row(row))


@inlined
def _close_if_due(state: LedgerState, row: int, record: int, step: int) -> None:
    """A backfilled round's outcome is already here, so it waits only if the task says for what."""
    outcome, round = log.outcome_of(state.history, record), round_at(state.open.rounds, row)
    known, waits = not math.isnan(outcome), len(state.policy.awaited) or state.policy.deadline_ms
    if step & CLOSE or _all_awaited_answered(state, round) or (known and not waits):
        settlement.close_row(state, row, not step & SILENT)
        if known:
            write_version(state, record, outcome, row)


@kernel
def _is_on_trial(state: LedgerState, given: EventValues) -> bool:
    """A choice among actions that are all paused still needs its answer."""
    learning = state.learning
    return not learning.setup.loss.given and event_values.all_paused(learning.pins, given)


@kernel
def _predict_on_trial(
    state: LedgerState, given: EventValues, row: int, fresh: bool, output: Floats
) -> int:
    """Paused experts neither begin, change nor close a forecast, so they may also follow it."""
    open, round = state.open, round_at(state.open.rounds, row)
    result = status.NOTHING
    if fresh:
        give_roles(state.learning.pins, round)
        issue(state.learning, given.key, open.rounds, row)
        _note_issue(state, row)
        mark(open, row, UNBEGUN)
    if event_values.already_in(round, given):
        result = status.REPEAT
    elif open.rows[row].state == CLOSED and not event_values.has_newcomers(round, given):
        result = _late(state, given)
    else:
        event_values.add_unweighted(round, given, PAUSED)
        if open.rows[row].state != CLOSED:
            annotations.annotate_replaced(state, round, given)
            event_values.write_into(round, given)
        _count_experts(state, given, False)
        open.changed[row] = True
    write_output(state.learning, round, output)
    return result


@kernel
def review(state: LedgerState, row: int) -> None:
    """Bring a round that has not closed into line with a change of experts or settings."""
    learning, open, round = state.learning, state.open, round_at(state.open.rounds, row)
    begun, affected = not len(round.control), False
    for expert in range(len(learning.pins) if len(round.control) else 0):
        if not math.isnan(round.predictions[0, expert]):
            role = role_of(learning.pins[expert])
            begun |= role != PAUSED
            affected |= role == PINNED or role != round.control[ROLE, expert]
    if affected:
        give_roles(learning.pins, round)
        issue(learning, int(np.int64(open.rows[row].key)), open.rounds, row)
        _note_issue(state, row)
    if not begun:
        mark(open, row, UNBEGUN)
        open.unpublished[row] = affected  # Which takes back its provisional forecast.
        return
    if open.rows[row].state == UNBEGUN:
        _begin(state, row)
    _close_if_due(state, row, find_record(state), 0)


@kernel
def _add_backtest(state: LedgerState, given: EventValues) -> int:
    """Give the round the predictions that it lacks. Returns UNMATCHED if there is no such round."""
    row, record = find_row(state.open, state.round_id, given.key), find_record(state)
    part = settlement.find_part(state, record, given.key)
    if row != NO_ROW:
        event_values.add_unweighted(round_at(state.open.rounds, row), given, BACKTEST)
        state.open.changed[row] = True
    elif part != NOWHERE:
        round = round_at(state.learning.spare, 0)
        log.read_part(state.history, record, part, round)
        if event_values.has_newcomers(round, given):
            settlement.add_experts(state, given, record, True)
            _note_presence(state, given, round.extras.step)
    return status.UNMATCHED if row == NO_ROW and part == NOWHERE else status.APPLIED


@kernel
def _note_presence(state: LedgerState, given: EventValues, step: float) -> None:
    """So that a backtest's experts do not seem to have missed the steps that it covers."""
    last_steps = state.learning.expert_counts.last_step
    for index in range(len(given.columns) if step > 0.0 else 0):
        if usable(given.values[index, 0]):
            last_steps[given.columns[index]] = max(last_steps[given.columns[index]], int(step))


@kernel
def _predict_in_history(
    state: LedgerState, given: EventValues, record: int, part: int, output: Floats
) -> int:
    """Predictions for a round that is already in the history."""
    if part == NOWHERE:
        return _late(state, given)
    round = round_at(state.learning.spare, 0)
    log.read_part(state.history, record, part, round)
    log.read_output(state.history, record, part, output)
    if _repeats(state, round, given):
        return status.REPEAT
    result = _late(state, given)
    if result == status.LATE and state.policy.backfill:
        settlement.backfill(state, given, record)
    return result


@kernel
def _late(state: LedgerState, given: EventValues) -> int:
    fingerprint = event_values.fingerprint_of(
        given, state.learning.keys[given.key].id, state.tokens
    )
    if log.find(state.history, state.round_id, fingerprint) != NOWHERE:
        return status.REPEAT
    log.add_marker(state.history, state.round_id, fingerprint, state.counts.now_ms)
    annotations.annotate_late(state, given)
    _count_experts(state, given, True)
    return status.LATE


@kernel
def _count_experts(state: LedgerState, given: EventValues, late: bool) -> None:
    learning, now_ms, turn = state.learning, state.counts.now_ms, state.counts.turn
    counts = learning.expert_counts
    for index in range(len(given.columns)):
        expert, value = given.columns[index], given.values[index, 0]
        if not math.isnan(value):
            counts.last_seen_ms[expert] = now_ms
            record_heard(learning, expert, value, turn)
            if late:
                counts.last_answer[expert] = TOO_LATE
                counts.late[expert] += 1
            elif not usable(value):
                record_fault(learning, expert, state.faults[expert])


@kernel
def _repeats(state: LedgerState, round: Round, given: EventValues) -> bool:
    """A second choice for a round can only be the same request."""
    return state.learning.setup.loss.given or event_values.already_in(round, given)


@kernel
def _settle(state: LedgerState, outcome: float, revise: bool) -> int:
    if not usable_outcome(state.learning.setup.loss, outcome):
        return status.BAD_OUTCOME
    record = find_record(state)
    previous = log.outcome_of(state.history, record)
    if outcome == previous or (not revise and is_repeat(outcome, previous)):
        return status.REPEAT
    if record != NOWHERE and not revise:
        if log.find(state.history, state.round_id, _superseded(outcome)) != NOWHERE:
            return status.REPEAT
        if not math.isnan(previous):
            return status.CONFLICT
    parts = write_version(state, record, outcome, ALL_ROWS)
    if math.isnan(previous):
        return status.APPLIED if parts else status.UNMATCHED
    state.counts.revised += 1
    annotations.annotate_outcome(state, status.REVISED, outcome, previous)
    log.add_marker(state.history, state.round_id, _superseded(previous), state.counts.now_ms)
    return status.APPLIED


@kernel
def _void(state: LedgerState) -> int:
    record = find_record(state)
    if record == NOWHERE:
        return status.NOTHING_TO_VOID
    previous = log.outcome_of(state.history, record)
    if math.isnan(previous):
        return status.REPEAT
    scored = state.learning.totals.rounds
    write_version(state, record, math.nan, NO_ROWS)
    state.counts.voided += scored - state.learning.totals.rounds
    annotations.annotate_outcome(state, status.VOIDED, math.nan, previous)
    log.add_marker(state.history, state.round_id, _superseded(previous), state.counts.now_ms)
    return status.APPLIED


@kernel
def _all_awaited_answered(state: LedgerState, round: Round) -> bool:
    for expert in state.policy.awaited:
        if math.isnan(round.predictions[0, expert]):
            return False
    return len(state.policy.awaited) > 0


@kernel
def _superseded(outcome: float) -> int:
    """The fingerprint of an outcome that was revised or withdrawn."""
    return mix_number(0, outcome) | 1
