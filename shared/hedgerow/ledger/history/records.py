"""Rounds that are no longer open: an append-only log of 64-bit words, with a hash index.

A record holds one (series, round): a header, the id, then a part for each horizon.

    header   size and shape | series and time | outcome (NaN for none)
    part     lane, whether learnt, and the experts and words added since it was issued |
             the interval's radius | the step that scored it | forecast | predictions |
             for actions, weights |
             if the record has the ANSWERS bit, the forecast as it was published, with its weights

A change appends a new version, which has the LINKED bit and ends in the position of the one before.
A record with no parts and the MARK bit set remembers the fingerprint of an event that left no
other trace, so that a repeat of it is recognised.
`notes` keeps its own records as marks with a body.
Positions count words since the task began. The oldest records drop out past the size limit.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from hedgerow.jit.decorators import entry, inlined, kernel
from hedgerow.jit.intrinsics import prefetch
from hedgerow.jit.rowops import copy, fill
from hedgerow.jit.structs import by_reference
from hedgerow.learning.answers import VALUES_AT
from hedgerow.ledger.round_id import Key, is_key, load_key, store_key
from hedgerow.rules.interface import CORRECTION, RADIUS, STEP, Round
from hedgerow.schema.arrays import Floats, Ints, Record

NOWHERE: Final = -1
ROUND: Final = 0  # The fingerprint of a record that is not a mark.

# Whether a part has been learnt from. LEARNT_HERE is for the version in which that happened.
UNLEARNT: Final = 0
LEARNT_BEFORE: Final = 1
LEARNT_HERE: Final = 2

HEADER_WORDS: Final = 3
_SHAPE, _WHO, _OUTCOME = 0, 1, 2
_RADIUS, _STEP, _FORECAST = 1, 2, 3  # Places in a part.
_SIZE_MASK, _EXPERTS_SHIFT, _ID_SHIFT, _MARK = 2**32 - 1, 32, 48, 1 << 56
_ANSWERS, _LINKED = 1 << 57, 1 << 58
_NUMBER_BITS = 22  # Of a series or a lane.
_NUMBER_MASK = 2**_NUMBER_BITS - 1
_JOINED_SHIFT, _DISTANCE_SHIFT = _NUMBER_BITS + 2, _NUMBER_BITS + 8
_MOST_JOINED, _MOST_DISTANCE = 2**6 - 1, 2**33 - 1  # Larger numbers are stored as these.
_POSITION_MASK = 2**48 - 1  # The rest of an index slot holds the top of the hash.
_LOOK_AHEAD_WORDS, _WRITE_AHEAD_WORDS, _LINE_WORDS = 512, 64, 8

LOG = np.dtype(
    [
        ("head", "<i8"),
        ("tail", "<i8"),
        ("forgotten", "<i8"),
        ("base", "<i8"),  # The position of the buffer's first word.
        ("slots_used", "<i8"),
    ]
)


@by_reference
class History(NamedTuple):
    """`HistoryLog` owns the arrays."""

    log: Record
    words: Ints
    numbers: Floats  # The same memory.
    slots: Ints  # The index.
    limit: int
    components: int
    keeps_weights: bool


@kernel
def record_words(history: History, id_words: int, parts: int, experts: int) -> int:
    """The most that such a record can take."""
    part_words = _bare_part_words(history, experts) + _answer_words(history, experts)
    return HEADER_WORDS + id_words + parts * part_words + 1


@kernel
def find(history: History, key: Key, fingerprint: int) -> int:
    """The newest version of the round, or of the mark with this fingerprint."""
    slot = _slot(history, key, fingerprint)
    return _place(history, history.slots[slot]) if history.slots[slot] else NOWHERE


@kernel
def expect(history: History, key: Key) -> None:
    """Start fetching the key's slot. The index is far larger than the processor's caches."""
    prefetch(history.slots, key.info.hash & (len(history.slots) - 1))


@kernel
def outcome_of(history: History, record: int) -> float:
    return math.nan if record == NOWHERE else history.numbers[record + _OUTCOME]


@kernel
def part_count(history: History, record: int) -> int:
    if record == NOWHERE:
        return 0
    body: int = (history.words[record] & _SIZE_MASK) - HEADER_WORDS - _id_words(history, record)
    return body // _part_words(history, record)


@kernel
def part_at(history: History, record: int, number: int) -> int:
    return body_of(history, record) + number * _part_words(history, record)


@kernel
def body_of(history: History, record: int) -> int:
    return record + HEADER_WORDS + _id_words(history, record)


@kernel
def end_of(history: History, record: int) -> int:
    end: int = record + (history.words[record] & _SIZE_MASK)
    return end


@kernel
def has_answers(history: History, record: int) -> bool:
    return record != NOWHERE and history.words[record] & _ANSWERS != 0


@kernel
def answer_span(history: History, record: int, part: int) -> tuple[int, int]:
    """Where a part keeps its row of `write_answer`. It is empty unless the record has answers."""
    start = part + _bare_part_words(history, experts_of(history, record))
    return start, part + _part_words(history, record)


@kernel
def lane_of(history: History, part: int) -> int:
    lane: int = history.words[part] & _NUMBER_MASK
    return lane


@kernel
def learning_of(history: History, part: int) -> int:
    learning: int = (history.words[part] >> _NUMBER_BITS) & 3
    return learning


@kernel
def issue_of(history: History, record: int, part: int) -> tuple[int, int]:
    """The log's head when the part was issued, and how many experts the task had."""
    word = history.words[part]
    joined = (word >> _JOINED_SHIFT) & _MOST_JOINED
    return history.log.base + record - (word >> _DISTANCE_SHIFT), experts_of(
        history, record
    ) - joined


@kernel
def is_mark(history: History, record: int) -> bool:
    marked: bool = history.words[record] & _MARK != 0
    return marked


@kernel
def time_of(history: History, record: int) -> int:
    time_ms: int = history.words[record + _WHO] >> _NUMBER_BITS
    return time_ms


@kernel
def previous_version(history: History, record: int) -> int:
    """As a position, since it may have been forgotten."""
    linked = history.words[record] & _LINKED
    return history.words[end_of(history, record) - 1] if linked else NOWHERE


@kernel
def newest_version(history: History, record: int, key: Key) -> int:
    take_key(history, record, key)
    return find(history, key, ROUND)


@kernel
def read_part(history: History, record: int, part: int, round: Round) -> tuple[bool, int]:
    """Copy out a part. Returns whether it was learnt, and the log's head when it was issued."""
    experts, numbers, notes = experts_of(history, record), history.numbers[part:], round.notes
    fill(notes, 0.0)
    notes[RADIUS], notes[STEP] = numbers[_RADIUS], numbers[_STEP]
    notes[CORRECTION] = math.nan
    stored = numbers[_FORECAST + history.components :]
    for component in range(history.components):
        round.forecast[component] = numbers[_FORECAST + component]
        _read_row(stored[component * experts :], experts, round.predictions[component])
    kept = experts if history.keeps_weights else 0
    _read_row(stored[history.components * experts :], kept, round.weights)
    for mark in range(len(round.marks)):
        fill(round.marks[mark], 0.0)
    return learning_of(history, part) != UNLEARNT, issue_of(history, record, part)[0]


@kernel
def _read_row(stored: Floats, experts: int, row: Floats) -> None:
    for expert in range(len(row)):
        row[expert] = stored[expert] if expert < experts else math.nan


@kernel
def begin(history: History, key: Key, outcome: float, experts: int, time_ms: int) -> int:
    """Start a record at the head. `add_part` extends it, and `finish` makes it count."""
    record: int = history.log.head - history.log.base
    size = HEADER_WORDS + key.info.size
    history.words[record] = size | experts << _EXPERTS_SHIFT | key.info.size << _ID_SHIFT
    history.words[record + _WHO] = key.info.series | time_ms << _NUMBER_BITS
    history.numbers[record + _OUTCOME] = outcome
    store_key(key, history.words[record + HEADER_WORDS : record + size])
    return record


@kernel
def keep_answers(history: History, record: int) -> None:
    """Call this before adding a part."""
    history.words[record] |= _ANSWERS


@kernel
def add_part(
    history: History, record: int, lane: int, round: Round, learning: int, issued: tuple[int, int]
) -> None:
    """`issued` is as `issue_of` gives it."""
    part, experts = end_of(history, record), experts_of(history, record)
    distance = min(history.log.head - issued[0], _MOST_DISTANCE) << _DISTANCE_SHIFT
    joined = min(experts - issued[1], _MOST_JOINED) << _JOINED_SHIFT
    history.words[part] = lane | learning << _NUMBER_BITS | joined | distance
    numbers = history.numbers[part:]
    numbers[_RADIUS], numbers[_STEP] = round.notes[RADIUS], round.notes[STEP]
    stored = numbers[_FORECAST + history.components :]
    for component in range(history.components):
        numbers[_FORECAST + component] = round.forecast[component]
        copy(round.predictions[component, :experts], stored[component * experts :])
    if history.keeps_weights:
        copy(round.weights[:experts], stored[history.components * experts :])
    history.words[record] += _part_words(history, record)


@kernel
def link(history: History, record: int, previous: int) -> None:
    """Call this after the last part."""
    if previous != NOWHERE:
        history.words[extend(history, record, 1)] = history.log.base + previous
        history.words[record] |= _LINKED


@kernel
def finish(history: History, key: Key, record: int) -> None:
    log = history.log
    _enter(history, key, record)
    newest = log.head
    log.head += history.words[record] & _SIZE_MASK
    for ahead in range(_WRITE_AHEAD_WORDS, _WRITE_AHEAD_WORDS + 2 * _LINE_WORDS, _LINE_WORDS):
        prefetch(history.words, record + ahead)
    while log.head - log.tail > history.limit and log.tail < newest:
        log.tail += history.words[log.tail - log.base] & _SIZE_MASK
        log.forgotten += 1
        prefetch(history.words, log.tail - log.base + _LOOK_AHEAD_WORDS)


@kernel
def mark(history: History, key: Key, fingerprint: int, time_ms: int) -> None:
    finish(history, key, begin_mark(history, key, fingerprint, time_ms))


@kernel
def begin_mark(history: History, key: Key, fingerprint: int, time_ms: int) -> int:
    record = begin(history, key, 0.0, 0, time_ms)
    history.words[record] |= _MARK
    history.words[record + _OUTCOME] = fingerprint
    return record


@kernel
def extend(history: History, record: int, words: int) -> int:
    """Lengthen a record that has been begun. Returns where the new words are."""
    history.words[record] += words
    return end_of(history, record) - words


def header_of(history: History, record: int) -> tuple[int, str, int, Ints]:
    """For Python: a record's series, round, time and body."""
    start, who = record + HEADER_WORDS, int(history.words[record + _WHO])
    body = body_of(history, record)
    round = history.words[start:body].tobytes().rstrip(b"\0").decode()
    return (
        _series(history, record),
        round,
        who >> _NUMBER_BITS,
        history.words[body : end_of(history, record)],
    )


@entry
def count_records(history: History) -> int:
    log = history.log
    count, record = 0, log.tail - log.base
    while record < log.head - log.base:
        record += history.words[record] & _SIZE_MASK
        count += 1
    return count


@entry
def reindex(history: History, key: Key) -> None:
    """Fill an empty index from the log."""
    log = history.log
    log.slots_used = 0
    record = ahead = log.tail - log.base
    while record < log.head - log.base:
        while ahead < min(record + _LOOK_AHEAD_WORDS, log.head - log.base):
            take_key(history, ahead, key)
            expect(history, key)
            ahead += history.words[ahead] & _SIZE_MASK
        take_key(history, record, key)
        _enter(history, key, record)
        record += history.words[record] & _SIZE_MASK


@inlined
def take_key(history: History, record: int, key: Key) -> None:
    start = record + HEADER_WORDS
    load_key(
        key, _series(history, record), history.words[start : start + _id_words(history, record)]
    )


@kernel
def _enter(history: History, key: Key, record: int) -> None:
    fingerprint = _fingerprint(history, record)
    slot = _slot(history, key, fingerprint)
    history.log.slots_used += history.slots[slot] == 0
    tag = (key.info.hash ^ fingerprint) & ~_POSITION_MASK
    history.slots[slot] = tag | (history.log.base + record + 1)


@inlined
def _slot(history: History, key: Key, fingerprint: int) -> int:
    """The slot that holds this key, or the empty one where it belongs."""
    wanted, mask = key.info.hash ^ fingerprint, len(history.slots) - 1
    slot: int = wanted & mask
    while history.slots[slot]:
        if not (history.slots[slot] ^ wanted) & ~_POSITION_MASK:
            record = _place(history, history.slots[slot])
            if (
                record >= history.log.tail - history.log.base
                and _fingerprint(history, record) == fingerprint
                and _has_key(history, record, key)
            ):
                break
        slot = (slot + 1) & mask
    return slot


@kernel
def _has_key(history: History, record: int, key: Key) -> bool:
    start = record + HEADER_WORDS
    stored = history.words[start : start + _id_words(history, record)]
    return is_key(key, _series(history, record), stored)


@kernel
def _place(history: History, slot_value: int) -> int:
    place: int = (slot_value & _POSITION_MASK) - 1 - history.log.base
    return place


@kernel
def _fingerprint(history: History, record: int) -> int:
    return history.words[record + _OUTCOME] if history.words[record] & _MARK else ROUND


@kernel
def _series(history: History, record: int) -> int:
    series: int = history.words[record + _WHO] & _NUMBER_MASK
    return series


@kernel
def experts_of(history: History, record: int) -> int:
    experts: int = (history.words[record] >> _EXPERTS_SHIFT) & 0xFFFF
    return experts


@kernel
def _id_words(history: History, record: int) -> int:
    id_words: int = (history.words[record] >> _ID_SHIFT) & 0xFF
    return id_words


@kernel
def _part_words(history: History, record: int) -> int:
    experts = experts_of(history, record)
    answer_words = _answer_words(history, experts) if history.words[record] & _ANSWERS else 0
    return _bare_part_words(history, experts) + answer_words


@kernel
def _answer_words(history: History, experts: int) -> int:
    return VALUES_AT + history.components + experts


@kernel
def _bare_part_words(history: History, experts: int) -> int:
    return _FORECAST + history.components * (1 + experts) + history.keeps_weights * experts
