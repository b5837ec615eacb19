"""Rounds that are no longer open: an append-only log of 64-bit words, with a hash index.

A record holds one (series, round): a header, the id, then a part for each horizon.

    header   size and shape | series and time | outcome (NaN for none)
    part     key, whether learnt, and the experts and words added since it was issued |
             the interval's ends | the step that scored it | forecast | predictions |
             for actions, weights | the named context, without the time that the id gives |
             if the record has the OUTPUTS bit, the forecast as it was published, with its weights

A change appends a new version, which has the LINKED bit and ends in the position of the one before.
A marker is a record with no parts. It holds the fingerprint of an event that left no other trace,
so that a repeat of it is recognised. An annotation is a marker with a body.
Positions count words since the task began. The oldest records drop out past the size limit.
"""

import math
from typing import Final

import numpy as np

from hedgerow.jit import Struct, copy, entry, fill, inlined, kernel, named_fields
from hedgerow.learning.outputs import HEAD_SIZE
from hedgerow.ledger.round_id import RoundId, is_id, load_id, store_id
from hedgerow.ledger.round_time import time_of_id
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Flags, Floats, Ints, Record, float_fields, size_of
from hedgerow.schema.context import FIRST_NAMED, TIME

NOWHERE: Final = -1
ROUND: Final = 0  # The fingerprint of a record that is not a marker.

# Whether a part has been learnt from. LEARNT_HERE is for the version in which that happened.
UNLEARNT: Final = 0
LEARNT_BEFORE: Final = 1
LEARNT_HERE: Final = 2

LOOK_AHEAD: Final = 32  # Rounds.

HEADER_WORDS: Final = 3
_SERIES_AND_TIME, _OUTCOME = 1, 2  # The words of a header that follow its size and shape.
_PART = float_fields("key_and_issue", "lower", "upper", "step")  # The first is really bits.
_PART_WORDS = size_of(_PART)
_SIZE_MASK, _NAMES_SHIFT, _EXPERTS_SHIFT, _ID_SHIFT = 2**30 - 1, 30, 36, 52
_MARKER, _OUTPUTS, _LINKED = 1 << 60, 1 << 61, 1 << 62
_NUMBER_BITS = 22  # Of a series or a key.
_NUMBER_MASK = 2**_NUMBER_BITS - 1
_JOINED_SHIFT, _DISTANCE_SHIFT = _NUMBER_BITS + 2, _NUMBER_BITS + 8
_MOST_JOINED, _MOST_DISTANCE = 2**6 - 1, 2**33 - 1  # Larger numbers are stored as these.
_POSITION_MASK = 2**48 - 1  # The rest of an index slot holds the top of the hash.

LOG = np.dtype(
    [
        ("head", "<i8"),
        ("tail", "<i8"),
        ("forgotten", "<i8"),
        ("base", "<i8"),  # The position of the buffer's first word.
        ("slots_used", "<i8"),
        ("records", "<i8"),
    ]
)


class History(Struct):
    """`HistoryBuffer` owns the arrays."""

    log: Record
    words: Ints
    numbers: Floats  # The same memory.
    slots: Ints  # The index.
    upcoming: Ints  # [LOOK_AHEAD]; scratch
    limit: int
    components: int
    keeps_weights: bool
    context_names: int  # How many a new record has.


@kernel
def record_words(history: History, id_words: int, parts: int, experts: int) -> int:
    """The most that such a record can take."""
    part_words = _context_start(history, experts) + history.context_names
    part_words += _output_words(history, experts)
    return HEADER_WORDS + id_words + parts * part_words + 1


@inlined
def find(history: History, round_id: RoundId, fingerprint: int) -> int:
    """The newest version of the round, or of the marker with this fingerprint."""
    slot = _slot(history, round_id, fingerprint)
    return _record_in(history, history.slots[slot]) if history.slots[slot] else NOWHERE


@kernel
def outcome_of(history: History, record: int) -> float:
    return math.nan if record == NOWHERE else history.numbers[record + _OUTCOME]


@kernel
def part_count(history: History, record: int) -> int:
    if record == NOWHERE or is_marker(history, record):
        return 0
    body = (history.words[record] & _SIZE_MASK) - HEADER_WORDS - _id_words(history, record)
    return body // _part_words(history, record)


@kernel
def part_at(history: History, record: int, number: int) -> int:
    return body_of(history, record) + number * _part_words(history, record)


@kernel
def body_of(history: History, record: int) -> int:
    return record + HEADER_WORDS + _id_words(history, record)


@kernel
def end_of(history: History, record: int) -> int:
    return record + (history.words[record] & _SIZE_MASK)


@kernel
def has_outputs(history: History, record: int) -> bool:
    return record != NOWHERE and history.words[record] & _OUTPUTS != 0


@kernel
def output_span(history: History, record: int, part: int) -> tuple[int, int]:
    """Where a part keeps its row of `write_output`. It is empty unless the record has outputs."""
    start = part + _bare_part_words(history, record)
    return start, part + _part_words(history, record)


@kernel
def key_of(history: History, part: int) -> int:
    return history.words[part] & _NUMBER_MASK


@kernel
def learnt_of(history: History, part: int) -> int:
    return (history.words[part] >> _NUMBER_BITS) & 3


@kernel
def issue_of(history: History, record: int, part: int) -> tuple[int, int]:
    """The log's head when the part was issued, and how many experts the task had."""
    word = history.words[part]
    joined = (word >> _JOINED_SHIFT) & _MOST_JOINED
    head = history.log.base + record - (word >> _DISTANCE_SHIFT)
    return head, experts_of(history, record) - joined


@kernel
def is_marker(history: History, record: int) -> bool:
    return history.words[record] & _MARKER != 0


@kernel
def time_of(history: History, record: int) -> int:
    return history.words[record + _SERIES_AND_TIME] >> _NUMBER_BITS


@kernel
def previous_version(history: History, record: int) -> int:
    """As a position, since it may have been forgotten."""
    linked = history.words[record] & _LINKED
    return history.words[end_of(history, record) - 1] if linked else NOWHERE


@kernel
def read_part(history: History, record: int, part: int, round: Round) -> None:
    experts, numbers, extras = experts_of(history, record), history.numbers[part:], round.extras
    head = named_fields(_PART, numbers)
    extras.lower, extras.upper = head.lower, head.upper
    extras.step, extras.correction = head.step, math.nan
    extras.outlying_outcome = extras.restarted = 0.0
    stored = numbers[_PART_WORDS + history.components :]
    for component in range(history.components):
        round.forecast[component] = numbers[_PART_WORDS + component]
        _read_row(stored[component * experts :], experts, round.predictions[component])
    kept = experts if history.keeps_weights else 0
    _read_row(stored[history.components * experts :], kept, round.weights)
    round.context[TIME] = time_of_id(
        history.words[record + HEADER_WORDS : body_of(history, record)]
    )
    context = numbers[_context_start(history, experts) :]
    _read_row(context, _context_names(history, record), round.context[FIRST_NAMED:])
    for row in range(len(round.expert_memo)):
        fill(round.expert_memo[row], 0.0)


@kernel
def read_output(history: History, record: int, part: int, output: Floats) -> None:
    """Overwrite as much of an output as the part has kept."""
    start, stop = output_span(history, record, part)
    copy(history.numbers[start : min(stop, start + len(output))], output)


@kernel
def _read_row(stored: Floats, count: int, row: Floats) -> None:
    for index in range(len(row)):
        row[index] = stored[index] if index < count else math.nan


@kernel
def begin(history: History, round_id: RoundId, outcome: float, experts: int, time_ms: int) -> int:
    """Start a record at the head. `add_part` extends it, and `finish` makes it count."""
    record = history.log.head - history.log.base
    size = HEADER_WORDS + round_id.info.size
    shape = history.context_names << _NAMES_SHIFT | experts << _EXPERTS_SHIFT
    history.words[record] = size | shape | round_id.info.size << _ID_SHIFT
    history.words[record + _SERIES_AND_TIME] = round_id.info.series | time_ms << _NUMBER_BITS
    history.numbers[record + _OUTCOME] = outcome
    store_id(round_id, history.words[record + HEADER_WORDS : record + size])
    return record


@kernel
def keep_outputs(history: History, record: int) -> None:
    """Call this before adding a part."""
    history.words[record] |= _OUTPUTS


@inlined
def add_part(
    history: History, record: int, key: int, round: Round, learnt: int, issued: tuple[int, int]
) -> None:
    """`issued` is as `issue_of` gives it."""
    part, experts = end_of(history, record), experts_of(history, record)
    distance = min(history.log.head - issued[0], _MOST_DISTANCE) << _DISTANCE_SHIFT
    joined = min(experts - issued[1], _MOST_JOINED) << _JOINED_SHIFT
    history.words[part] = key | learnt << _NUMBER_BITS | joined | distance
    numbers = history.numbers[part:]
    head = named_fields(_PART, numbers)
    head.lower, head.upper, head.step = round.extras.lower, round.extras.upper, round.extras.step
    stored = numbers[_PART_WORDS + history.components :]
    for component in range(history.components):
        numbers[_PART_WORDS + component] = round.forecast[component]
        copy(round.predictions[component, :experts], stored[component * experts :])
    if history.keeps_weights:
        copy(round.weights[:experts], stored[history.components * experts :])
    copy(round.context[FIRST_NAMED:], numbers[_context_start(history, experts) :])
    history.words[record] += _part_words(history, record)


@kernel
def link(history: History, record: int, previous: int) -> None:
    """Call this after the last part."""
    if previous != NOWHERE:
        history.words[extend(history, record, 1)] = history.log.base + previous
        history.words[record] |= _LINKED


@inlined
def finish(history: History, round_id: RoundId, record: int) -> None:
    log = history.log
    _enter(history, round_id, record)
    newest = log.head
    log.head += history.words[record] & _SIZE_MASK
    log.records += 1
    while log.head - log.tail > history.limit and log.tail < newest:
        log.tail += history.words[log.tail - log.base] & _SIZE_MASK
        log.forgotten += 1
        log.records -= 1


@kernel
def add_marker(history: History, round_id: RoundId, fingerprint: int, time_ms: int) -> None:
    finish(history, round_id, begin_marker(history, round_id, fingerprint, time_ms))


@kernel
def begin_marker(history: History, round_id: RoundId, fingerprint: int, time_ms: int) -> int:
    record = begin(history, round_id, 0.0, 0, time_ms)
    history.words[record] |= _MARKER
    history.words[record + _OUTCOME] = fingerprint
    return record


@kernel
def extend(history: History, record: int, words: int) -> int:
    """Lengthen a record that has been begun. Returns where the new words are."""
    history.words[record] += words
    return end_of(history, record) - words


def first_words(
    sizes: Ints, experts: Ints, id_words: Ints, markers: Flags, outputs: Flags, linked: Flags
) -> Ints:
    """For Python: the first word of each of some records that have no context."""
    flags = markers * _MARKER | outputs * _OUTPUTS | linked * _LINKED
    return np.asarray(sizes | experts << _EXPERTS_SHIFT | id_words << _ID_SHIFT | flags, np.int64)


def header_of(history: History, record: int) -> tuple[int, str, int, Ints]:
    """For Python: a record's series, round, time and body."""
    start, who = record + HEADER_WORDS, int(history.words[record + _SERIES_AND_TIME])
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
def reindex(history: History, round_id: RoundId) -> None:
    """Fill an empty index from the log."""
    log = history.log
    log.slots_used = 0
    record, end = log.tail - log.base, log.head - log.base
    while record < end:
        ahead = record
        for index in range(LOOK_AHEAD):
            if ahead < end:
                take_id(history, ahead, round_id)
                history.upcoming[index], ahead = round_id.info.hash, end_of(history, ahead)
        touch_upcoming(history)
        while record < ahead:
            take_id(history, record, round_id)
            _enter(history, round_id, record)
            record = end_of(history, record)


@kernel
def touch_upcoming(history: History) -> None:
    """Read the slots of the `upcoming` hashes together, so that their cache misses overlap."""
    for index in range(LOOK_AHEAD):
        history.upcoming[index] = history.slots[history.upcoming[index] & (len(history.slots) - 1)]


@inlined
def take_id(history: History, record: int, round_id: RoundId) -> None:
    start = record + HEADER_WORDS
    load_id(
        round_id,
        _series(history, record),
        history.words[start : start + _id_words(history, record)],
    )


@inlined
def _enter(history: History, round_id: RoundId, record: int) -> None:
    fingerprint = _fingerprint(history, record)
    slot = _slot(history, round_id, fingerprint)
    history.log.slots_used += history.slots[slot] == 0
    tag = (round_id.info.hash ^ fingerprint) & ~_POSITION_MASK
    history.slots[slot] = tag | (history.log.base + record + 1)


@inlined
def _slot(history: History, round_id: RoundId, fingerprint: int) -> int:
    """The slot that holds this round, or the empty one where it belongs."""
    wanted, mask = round_id.info.hash ^ fingerprint, len(history.slots) - 1
    slot = wanted & mask
    while history.slots[slot]:
        if not (history.slots[slot] ^ wanted) & ~_POSITION_MASK:
            record = _record_in(history, history.slots[slot])
            if (
                record >= history.log.tail - history.log.base
                and _fingerprint(history, record) == fingerprint
                and _has_id(history, record, round_id)
            ):
                break
        slot = (slot + 1) & mask
    return slot


@kernel
def _has_id(history: History, record: int, round_id: RoundId) -> bool:
    start = record + HEADER_WORDS
    stored = history.words[start : start + _id_words(history, record)]
    return is_id(round_id, _series(history, record), stored)


@kernel
def _record_in(history: History, slot_value: int) -> int:
    return (slot_value & _POSITION_MASK) - 1 - history.log.base


@kernel
def _fingerprint(history: History, record: int) -> int:
    return history.words[record + _OUTCOME] if history.words[record] & _MARKER else ROUND


@kernel
def _series(history: History, record: int) -> int:
    return history.words[record + _SERIES_AND_TIME] & _NUMBER_MASK


@kernel
def experts_of(history: History, record: int) -> int:
    return (history.words[record] >> _EXPERTS_SHIFT) & 0xFFFF


@kernel
def _id_words(history: History, record: int) -> int:
    return (history.words[record] >> _ID_SHIFT) & 0xFF


@kernel
def _part_words(history: History, record: int) -> int:
    experts = experts_of(history, record)
    output_words = _output_words(history, experts) if history.words[record] & _OUTPUTS else 0
    return _bare_part_words(history, record) + output_words


@kernel
def _output_words(history: History, experts: int) -> int:
    return HEAD_SIZE + history.components + experts


@kernel
def _bare_part_words(history: History, record: int) -> int:
    return _context_start(history, experts_of(history, record)) + _context_names(history, record)


@kernel
def _context_names(history: History, record: int) -> int:
    return (history.words[record] >> _NAMES_SHIFT) & 0x3F


@kernel
def _context_start(history: History, experts: int) -> int:
    return _PART_WORDS + history.components * (1 + experts) + history.keeps_weights * experts
