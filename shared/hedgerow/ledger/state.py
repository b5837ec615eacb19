"""All that the transitions read and write, as one argument."""

from typing import NamedTuple

import numpy as np

from hedgerow.jit.structs import by_reference
from hedgerow.learning.state import Learning
from hedgerow.ledger.history.records import History
from hedgerow.ledger.open_rounds import OpenRounds
from hedgerow.ledger.outbox import Outbox
from hedgerow.ledger.round_id import Key
from hedgerow.ledger.shadow_rounds import Shadows
from hedgerow.schema.arrays import Floats, Ints, Record

_OF_EVENTS = ("now_ms", "revised", "voided", "expired", "rejected", "most_open")
_OF_NOTES = ("last_late", "last_unmatched", "last_rejected", "noted_to", "note_debt", "unnoted")
_OF_REBUILDS = ("rebuilds", "shadowed")
COUNTS = np.dtype([(name, "<i8") for name in _OF_EVENTS + _OF_NOTES + _OF_REBUILDS])

# How far the batch has been read, so that it can go on after Python has made more room.
CURSOR = np.dtype([(name, "<i8") for name in ("event", "text", "value", "words_needed")])


@by_reference
class Policy(NamedTuple):
    """The settings that bear on events, and the task's present size."""

    declared: int  # The declared experts are the first columns.
    deadline_ms: int  # 0 for none.
    backfill: bool
    max_open: int
    experts: int
    horizons: int


@by_reference
class Book(NamedTuple):
    """`Store` owns the arrays."""

    policy: Policy
    learning: Learning
    open: OpenRounds
    shadows: Shadows
    history: History
    outbox: Outbox
    key: Key
    cursor: Record
    counts: Record
    verdicts: Ints  # How often each has been given.
    faults: Ints  # Of each expert's values in the event in hand.
    unused_forecast: Floats
    unused_notes: Floats
    unused_answer: Floats
