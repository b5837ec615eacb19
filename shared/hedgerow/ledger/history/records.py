"""The latest rounds that are no longer open: an append-only log of 64-bit words, with an index.

A record holds one (series, round): a header, the id, then a part for each horizon.

    header   size and shape | series and time | outcome (NaN for none)
    part     PART | the forecast as `write_output` gives it, with weights | predictions | context

A change appends a new version. A marker is a record with no parts. It holds the fingerprint of an
event that left no other trace, so that a repeat of it is recognised. An annotation is a marker
with a body. Positions count words since the task began. `archive` takes over the older records.
"""

import math
from functools import lru_cache
from typing import Any, Final

import numpy as np

from hedgerow.jit import Struct, copy, entry, expanded, fill, inlined, kernel, named_fields
from hedgerow.learning.outputs import HEAD_SIZE, read_forecast, write_forecast
from hedgerow.learning.roles import BACKTEST, ROLE
from hedgerow.learning.touching import LOOK_AHEAD
from hedgerow.learning.validation import usable
from hedgerow.ledger.history.weights import role_and_weight, stored_weight
from hedgerow.ledger.round_id import RoundId, is_id, load_id, store_id
from hedgerow.ledger.round_time import time_of_id
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats, Ints, Record, size_of
from hedgerow.schema.context import FIRST_NAMED, TIME

NOWHERE: Final = -1
NEVER: Final = 2**62
ROUND: Final = 0  # The fingerprint of a record that is not a marker.
ANNOTATION: Final = 2  # That of every annotation. Those of other markers are odd.

# How a part differs from the version before.
NEW: Final = 0
CHANGED: Final = 1
CARRIED: Final = 2

PART = np.dtype(
    [
        ("key", "<i4"),
        ("change", "<i4"),
        ("issued", "<i8"),  # The log's head when it was forecast.
        ("issued_ms", "<i8"),
        ("settled", "<i8"),  # The position of the version that was learnt from, or NEVER.
        ("settled_ms", "<i8"),
        ("experts_at_issue", "<i4"),  # How many had ever joined.
        ("experts_at_outcome", "<i4"),
        ("step", "<f8"),
    ]
)
PART_WORDS: Final = size_of(PART)

# What an annotation's body begins with. A link is a position plus one, so that 0 is none.
BODY = np.dtype(
    [
        ("of_round", "<i8"),  # A link to the round's previous annotation,
        ("of_kind", "<i8"),  # and to the task's previous one of this kind.
        ("code_and_key", "<i8"),
        ("outcome", "<f8"),
        ("earlier_outcome", "<f8"),
    ]
)
BODY_WORDS: Final = size_of(BODY)
KEY_SHIFT: Final = 8

HEADER_WORDS: Final = 3
SERIES_AND_TIME, OUTCOME = 1, 2  # The words of a header that follow its size and shape.
SIZE_MASK, NAMES_SHIFT, EXPERTS_SHIFT, ID_SHIFT = 2**30 - 1, 30, 36, 52
NAMES_MASK, EXPERTS_MASK, ID_MASK = 0x3F, 0xFFFF, 0xFF
MARKER, RECALLED = 1 << 60, 1 << 61  # One that is recalled is a copy of an older one.
SERIES_BITS: Final = 22
SERIES_MASK: Final = 2**SERIES_BITS - 1
_POSITION_MASK = 2**32 - 1  # The rest of an index slot holds the top of the hash.

LOG = np.dtype(
    [
        ("head", "<i8"),
        ("base", "<i8"),  # The position of the buffer's first word.
        ("began_ms", "<i8"),  # The time of the record there.
        ("slots_used", "<i8"),
    ]
)


class History(Struct):
    """`HistoryBuffer` owns the arrays."""

    log: Record
    words: Ints
    numbers: Floats  # The same memory.
    slots: Ints  # The index.
    upcoming: Ints  # [LOOK_AHEAD]; scratch
    components: int
    context_names: int  # How many a new record has.


@lru_cache(maxsize=256)
def part_fields(components: int, experts: int, context_names: int) -> np.dtype[Any]:
    """For Python: a whole part."""
    return np.dtype(
        [
            ("head", PART),
            ("output", "<f8", (HEAD_SIZE + components + experts,)),
            ("predictions", "<f8", (components, experts)),
            ("context", "<f8", (context_names,)),
        ]
    )


@kernel
def record_words(history: History, id_words: int, parts: int, experts: int) -> int:
    part_words = _context_start(history, experts) + history.context_names
    return HEADER_WORDS + id_words + parts * part_words


@inlined
def find(history: History, round_id: RoundId, fingerprint: int) -> int:
    """The newest version of the round, or of the marker with this fingerprint."""
    return _record_in(history.slots[_slot(history, round_id, fingerprint)])


@kernel
def outcome_of(history: History, record: int) -> float:
    return math.nan if record == NOWHERE else history.numbers[record + OUTCOME]


@kernel
def part_count(history: History, record: int) -> int:
    if record == NOWHERE:
        return 0
    return (end_of(history, record) - body_of(history, record)) // _part_words(history, record)


@kernel
def part_at(history: History, record: int, number: int) -> int:
    return body_of(history, record) + number * _part_words(history, record)


@kernel
def body_of(history: History, record: int) -> int:
    return record + HEADER_WORDS + ((history.words[record] >> ID_SHIFT) & ID_MASK)


@kernel
def end_of(history: History, record: int) -> int:
    return record + (history.words[record] & SIZE_MASK)


@expanded
def id_of(history: History, record: int) -> Ints:
    return history.words[record + HEADER_WORDS : body_of(history, record)]


@expanded
def head_of(history: History, part: int) -> Record:
    return named_fields(PART, history.words[part:])


@inlined
def has_forecast(history: History, part: int) -> bool:
    return not math.isnan(history.numbers[part + PART_WORDS + HEAD_SIZE])


@expanded
def weights_of(history: History, record: int, part: int) -> Floats:
    start = part + PART_WORDS + HEAD_SIZE + history.components
    return history.numbers[start : start + experts_of(history, record)]


@kernel
def read_part(history: History, record: int, part: int, round: Round) -> None:
    experts, numbers, extras = experts_of(history, record), history.numbers[part:], round.extras
    read_forecast(numbers[PART_WORDS:], round)
    extras.step = head_of(history, part).step
    extras.outlying_outcome = extras.restarted = 0.0
    stored = numbers[_predictions_start(history, experts) :]
    for component in range(history.components):
        _read_row(stored[component * experts :], experts, round.predictions[component])
    weights = weights_of(history, record, part)
    for expert in range(len(round.weights)):
        role, round.weights[expert] = role_and_weight(weights[expert] if expert < experts else 0.0)
        if len(round.control):
            round.control[ROLE, expert] = role
    round.context[TIME] = time_of_id(id_of(history, record))
    context = numbers[_context_start(history, experts) :]
    _read_row(context, _context_names(history, record), round.context[FIRST_NAMED:])
    for row in range(len(round.expert_memo)):
        fill(round.expert_memo[row], 0.0)


@kernel
def read_output(history: History, record: int, part: int, output: Floats) -> None:
    kept = HEAD_SIZE + history.components + experts_of(history, record)
    _read_row(history.numbers[part + PART_WORDS :], kept, output)
    for index in range(HEAD_SIZE + history.components, len(output)):
        role, weight = role_and_weight(output[index])
        if role:
            output[index] = math.nan if role == BACKTEST else weight


@kernel
def _read_row(stored: Floats, count: int, row: Floats) -> None:
    for index in range(len(row)):
        row[index] = stored[index] if index < count else math.nan


@kernel
def begin(history: History, round_id: RoundId, outcome: float, experts: int, time_ms: int) -> int:
    """Start a record at the head. `add_part` extends it, and `finish` makes it count."""
    record = history.log.head - history.log.base
    size = HEADER_WORDS + round_id.info.size
    shape = history.context_names << NAMES_SHIFT | experts << EXPERTS_SHIFT
    history.words[record] = size | shape | round_id.info.size << ID_SHIFT
    history.words[record + SERIES_AND_TIME] = round_id.info.series | time_ms << SERIES_BITS
    history.numbers[record + OUTCOME] = outcome
    store_id(round_id, history.words[record + HEADER_WORDS : record + size])
    return record


@inlined
def add_part(history: History, record: int, key: int, round: Round) -> int:
    """Returns the part. The caller writes its weights before, and the rest of its head after."""
    part, experts = end_of(history, record), experts_of(history, record)
    head, numbers = head_of(history, part), history.numbers[part:]
    head.key, head.step = key, round.extras.step
    write_forecast(round, numbers[PART_WORDS:])
    stored = numbers[_predictions_start(history, experts) :]
    for component in range(history.components):
        copy(round.predictions[component, :experts], stored[component * experts :])
    copy(round.context[FIRST_NAMED:], numbers[_context_start(history, experts) :])
    for expert in range(experts if len(round.control) else 0):
        role, weight = round.control[ROLE, expert], round.weights[expert]
        if role and (usable(round.predictions[0, expert]) or weight > 0.0):
            weights_of(history, record, part)[expert] = stored_weight(role, weight)
    history.words[record] += _part_words(history, record)
    return part


@kernel
def carry_part(history: History, record: int, part: int, new: int, round: Round) -> int:
    """Add a part's next version, whose values are in the round, to the new record."""
    start = end_of(history, new)
    for word in range(PART_WORDS):
        history.words[start + word] = history.words[part + word]
    weights = weights_of(history, record, part)
    _read_row(weights, len(weights), weights_of(history, new, start))
    return add_part(history, new, int(np.int64(head_of(history, part).key)), round)


@inlined
def finish(history: History, round_id: RoundId, record: int) -> None:
    _enter(history, round_id, record)
    if not record:
        history.log.began_ms = history.words[SERIES_AND_TIME] >> SERIES_BITS
    history.log.head += history.words[record] & SIZE_MASK


@kernel
def add_marker(history: History, round_id: RoundId, fingerprint: int, time_ms: int) -> None:
    finish(history, round_id, begin_marker(history, round_id, fingerprint, time_ms))


@kernel
def begin_marker(history: History, round_id: RoundId, fingerprint: int, time_ms: int) -> int:
    record = begin(history, round_id, 0.0, 0, time_ms)
    history.words[record] |= MARKER
    history.words[record + OUTCOME] = fingerprint
    return record


@kernel
def extend(history: History, record: int, words: int) -> int:
    """Lengthen a record that has been begun. Returns where the new words are."""
    history.words[record] += words
    return end_of(history, record) - words


@entry
def reindex(history: History, round_id: RoundId) -> bool:
    """Fill an empty index from the log. Returns False if it has too few slots."""
    log = history.log
    log.slots_used, record, end = 0, 0, log.head - log.base
    while record < end:
        if 2 * (log.slots_used + LOOK_AHEAD) > len(history.slots):
            return False
        ahead = record
        for index in range(LOOK_AHEAD):
            if ahead < end:
                _take_id(history, ahead, round_id)
                history.upcoming[index], ahead = round_id.info.hash, end_of(history, ahead)
        touch_upcoming(history)
        while record < ahead:
            _take_id(history, record, round_id)
            _enter(history, round_id, record)
            record = end_of(history, record)
    return True


@kernel
def touch_upcoming(history: History) -> None:
    """Read the slots of the `upcoming` hashes together, so that their cache misses overlap."""
    for index in range(LOOK_AHEAD):
        history.upcoming[index] = history.slots[history.upcoming[index] & (len(history.slots) - 1)]


@inlined
def _take_id(history: History, record: int, round_id: RoundId) -> None:
    load_id(round_id, _series(history, record), id_of(history, record))


@inlined
def _enter(history: History, round_id: RoundId, record: int) -> None:
    fingerprint = _fingerprint(history, record)
    slot = _slot(history, round_id, fingerprint)
    history.log.slots_used += history.slots[slot] == 0
    history.slots[slot] = (round_id.info.hash ^ fingerprint) & ~_POSITION_MASK | record + 1


@inlined
def _slot(history: History, round_id: RoundId, fingerprint: int) -> int:
    """The slot that holds this round, or the empty one where it belongs."""
    wanted, mask = round_id.info.hash ^ fingerprint, len(history.slots) - 1
    slot = wanted & mask
    while history.slots[slot]:
        if not (history.slots[slot] ^ wanted) & ~_POSITION_MASK:
            record = _record_in(history.slots[slot])
            if _fingerprint(history, record) == fingerprint and _has_id(history, record, round_id):
                break
        slot = (slot + 1) & mask
    return slot


@kernel
def _has_id(history: History, record: int, round_id: RoundId) -> bool:
    return is_id(round_id, _series(history, record), id_of(history, record))


@inlined
def _record_in(slot_value: int) -> int:
    """NOWHERE for an empty slot."""
    return (slot_value & _POSITION_MASK) - 1


@kernel
def _fingerprint(history: History, record: int) -> int:
    return history.words[record + OUTCOME] if history.words[record] & MARKER else ROUND


@kernel
def _series(history: History, record: int) -> int:
    return history.words[record + SERIES_AND_TIME] & SERIES_MASK


@kernel
def experts_of(history: History, record: int) -> int:
    return (history.words[record] >> EXPERTS_SHIFT) & EXPERTS_MASK


@kernel
def _part_words(history: History, record: int) -> int:
    return _context_start(history, experts_of(history, record)) + _context_names(history, record)


@kernel
def _context_names(history: History, record: int) -> int:
    return (history.words[record] >> NAMES_SHIFT) & NAMES_MASK


@inlined
def _predictions_start(history: History, experts: int) -> int:
    return PART_WORDS + HEAD_SIZE + history.components + experts


@kernel
def _context_start(history: History, experts: int) -> int:
    return _predictions_start(history, experts) + history.components * experts
