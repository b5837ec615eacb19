"""What became of events, kept in the history so that it lasts as long as their rounds do.

An annotation is a marker whose body is BODY, and then each expert's column and values, or a text.
The index finds a round's newest annotation, and each links to the one before.
"""

import math

from hedgerow.jit import inlined, kernel, named_fields
from hedgerow.ledger.event_values import EventValues
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import (
    ANNOTATION,
    BODY,
    BODY_WORDS,
    KEY_SHIFT,
    NOWHERE,
    History,
)
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.statuses import CONFLICT, LATE, REFUSED, REPLACED, UNMATCHED
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats, Ints

# A flood of useless events must not push the rounds out, so annotations get one word in this many.
_SHARE = 4


@kernel
def annotate_outcome(state: LedgerState, code: int, outcome: float, earlier: float) -> None:
    history = state.history
    if CONFLICT <= code < REFUSED and not _affords(state, 0):
        return
    if state.round_id.info.size:
        record = _begin(state, code, 0, state.counts.now_ms)
        body = named_fields(BODY, history.words[log.body_of(history, record) :])
        body.outcome, body.earlier_outcome = outcome, earlier
        log.finish(history, state.round_id, record)


@kernel
def annotate_late(state: LedgerState, given: EventValues) -> None:
    record = _begin_values(state, LATE, given, len(given.columns))
    if record != NOWHERE:
        for index in range(len(given.columns)):
            if not math.isnan(given.values[index, 0]):
                _add_expert(state.history, record, given.columns[index], given.values[index])
        log.finish(state.history, state.round_id, record)


@kernel
def annotate_replaced(state: LedgerState, round: Round, given: EventValues) -> None:
    """Keep the predictions that `given` is about to overwrite."""
    count = 0
    for index in range(len(given.columns)):
        count += _replaces(round, given, index)
    record = _begin_values(state, REPLACED, given, count) if count else NOWHERE
    if record != NOWHERE:
        for index in range(len(given.columns)):
            if _replaces(round, given, index):
                expert = given.columns[index]
                _add_expert(state.history, record, expert, round.predictions[:, expert])
        log.finish(state.history, state.round_id, record)


@kernel
def annotate_text(state: LedgerState, text: Ints, time_ms: int) -> None:
    history = state.history
    if _affords(state, len(text)):
        record = _begin(state, REFUSED, 0, time_ms)
        start = log.extend(history, record, len(text))
        for index in range(len(text)):
            history.words[start + index] = text[index]
        log.finish(history, state.round_id, record)


@inlined
def _replaces(round: Round, given: EventValues, index: int) -> bool:
    expert = given.columns[index]
    if math.isnan(given.values[index, 0]) or math.isnan(round.predictions[0, expert]):
        return False
    differs = False
    for component in range(given.values.shape[1]):
        differs |= given.values[index, component] != round.predictions[component, expert]
    return differs


@kernel
def _begin_values(state: LedgerState, code: int, given: EventValues, experts: int) -> int:
    words = experts * (1 + state.history.components)
    if not (state.round_id.info.size and _affords(state, words)):
        return NOWHERE
    return _begin(state, code, given.key, state.counts.now_ms)


@kernel
def _add_expert(history: History, record: int, column: int, values: Floats) -> None:
    start = log.extend(history, record, 1 + history.components)
    history.words[start] = column
    for component in range(len(values)):
        history.numbers[start + 1 + component] = values[component]


@kernel
def _affords(state: LedgerState, details: int) -> bool:
    """Charge for an annotation, or count it as skipped. Other records pay off the debt."""
    history, round_id, counts = state.history, state.round_id, state.counts
    words = log.HEADER_WORDS + round_id.info.size + BODY_WORDS + details
    repaid = (history.log.head - counts.noted_to) // (_SHARE - 1)
    debt = max(0, counts.note_debt - repaid) + words
    if debt > state.policy.history_words // _SHARE:
        counts.unnoted += 1
        return False
    counts.note_debt, counts.noted_to = debt, history.log.head + words
    return True


@kernel
def _begin(state: LedgerState, code: int, key: int, time_ms: int) -> int:
    history, round_id, counts = state.history, state.round_id, state.counts
    earlier = log.find(history, round_id, ANNOTATION)
    record = log.begin_marker(history, round_id, ANNOTATION, time_ms)
    body = named_fields(BODY, history.words[log.extend(history, record, BODY_WORDS) :])
    body.of_round = 0 if earlier == NOWHERE else history.log.base + earlier + 1
    body.code_and_key = code | key << KEY_SHIFT
    body.of_kind, body.outcome, body.earlier_outcome = 0, 0.0, 0.0
    link = history.log.head + 1
    if code == LATE:
        body.of_kind, counts.last_late = counts.last_late, link
    elif code == UNMATCHED:
        body.of_kind, counts.last_unmatched = counts.last_unmatched, link
    elif CONFLICT <= code <= REFUSED:
        body.of_kind, counts.last_rejected = counts.last_rejected, link
    return record
