"""Notes on what became of events, kept in the history so that they last as long as their rounds.

A note is a mark with a body. The index finds a round's newest, and each leads to the one before.

    body     the round's previous note | the task's previous note of this kind | code and lane |
             outcome | earlier outcome | each expert's column and values, or else a text

Links are positions plus one, so that 0 is none.
"""

import math
from typing import Final

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.ledger.batch import CONFLICT, LATE, UNMATCHED, VERDICTS
from hedgerow.ledger.event_values import Said
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import NOWHERE, History
from hedgerow.ledger.round_id import Key
from hedgerow.ledger.state import Book
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats, Ints, Record

NOTE: Final = 2  # The fingerprint of every note. Those of other marks are odd.

# A note's code is a verdict, or one of these.
REFUSED: Final = VERDICTS  # Rejected before it reached the kernels.
REPLACED: Final = VERDICTS + 1
REVISED: Final = VERDICTS + 2
VOIDED: Final = VERDICTS + 3

OF_ROUND, OF_KIND, CODE, OUTCOME, EARLIER_OUTCOME, DETAILS = range(6)
LANE_SHIFT: Final = 8

# A flood of useless events must not push the rounds out, so its notes get one part in this many.
_SHARE = 4


@kernel
def note_outcome(book: Book, code: int, outcome: float, earlier: float) -> None:
    history = book.history
    if CONFLICT <= code < REFUSED and not _affords(history, book.key, book.counts, 0):
        return
    if book.key.info.size:
        record = _begin(history, book.key, book.counts, code, 0, book.counts.now_ms)
        body = history.numbers[log.body_of(history, record) :]
        body[OUTCOME], body[EARLIER_OUTCOME] = outcome, earlier
        log.finish(history, book.key, record)


@kernel
def note_late(book: Book, said: Said) -> None:
    record = _begin_values(book, LATE, said, len(said.columns))
    if record != NOWHERE:
        for place in range(len(said.columns)):
            if not math.isnan(said.values[place, 0]):
                _add_expert(book.history, record, said.columns[place], said.values[place])
        log.finish(book.history, book.key, record)


@kernel
def note_replaced(book: Book, round: Round, said: Said) -> None:
    """Keep the predictions that `said` is about to overwrite."""
    count = 0
    for place in range(len(said.columns)):
        count += _replaces(round, said, place)
    record = _begin_values(book, REPLACED, said, count) if count else NOWHERE
    if record != NOWHERE:
        for place in range(len(said.columns)):
            if _replaces(round, said, place):
                expert = said.columns[place]
                _add_expert(book.history, record, expert, round.predictions[:, expert])
        log.finish(book.history, book.key, record)


@kernel
def note_text(history: History, key: Key, counts: Record, text: Ints, time_ms: int) -> None:
    if _affords(history, key, counts, len(text)):
        record = _begin(history, key, counts, REFUSED, 0, time_ms)
        start = log.extend(history, record, len(text))
        for place in range(len(text)):
            history.words[start + place] = text[place]
        log.finish(history, key, record)


@inlined
def _replaces(round: Round, said: Said, place: int) -> bool:
    expert = said.columns[place]
    if math.isnan(said.values[place, 0]) or math.isnan(round.predictions[0, expert]):
        return False
    differs = False
    for component in range(said.values.shape[1]):
        differs |= said.values[place, component] != round.predictions[component, expert]
    return differs


@kernel
def _begin_values(book: Book, code: int, said: Said, experts: int) -> int:
    history, words = book.history, experts * (1 + book.history.components)
    if not (book.key.info.size and _affords(history, book.key, book.counts, words)):
        return NOWHERE
    return _begin(history, book.key, book.counts, code, said.lane, book.counts.now_ms)


@kernel
def _add_expert(history: History, record: int, column: int, values: Floats) -> None:
    start = log.extend(history, record, 1 + history.components)
    history.words[start] = column
    for component in range(len(values)):
        history.numbers[start + 1 + component] = values[component]


@kernel
def _affords(history: History, key: Key, counts: Record, details: int) -> bool:
    """Charge for a note, or count it as skipped. The history's other records pay off the debt."""
    words = log.HEADER_WORDS + key.info.size + DETAILS + details
    repaid = (history.log.head - counts.noted_to) // (_SHARE - 1)
    debt = max(0, counts.note_debt - repaid) + words
    if debt > history.limit // _SHARE:
        counts.unnoted += 1
        return False
    counts.note_debt, counts.noted_to = debt, history.log.head + words
    return True


@kernel
def _begin(history: History, key: Key, counts: Record, code: int, lane: int, time_ms: int) -> int:
    earlier = log.find(history, key, NOTE)
    record = log.begin_mark(history, key, NOTE, time_ms)
    body = history.words[log.extend(history, record, DETAILS) :]
    body[OF_ROUND] = 0 if earlier == NOWHERE else history.log.base + earlier + 1
    body[CODE] = code | lane << LANE_SHIFT
    body[OF_KIND] = body[OUTCOME] = body[EARLIER_OUTCOME] = 0
    link = history.log.head + 1
    if code == LATE:
        body[OF_KIND], counts.last_late = counts.last_late, link
    elif code == UNMATCHED:
        body[OF_KIND], counts.last_unmatched = counts.last_unmatched, link
    elif CONFLICT <= code <= REFUSED:
        body[OF_KIND], counts.last_rejected = counts.last_rejected, link
    return record
