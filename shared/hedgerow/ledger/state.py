"""All that the transitions read and write, as one argument."""

import numpy as np

from hedgerow.jit import Struct
from hedgerow.learning.rounds import Rounds
from hedgerow.learning.state import Learning
from hedgerow.ledger.history.records import History
from hedgerow.ledger.open_rounds import OpenRounds
from hedgerow.ledger.publishing import Outbox
from hedgerow.ledger.round_id import RoundId
from hedgerow.ledger.shadow_rounds import Shadows
from hedgerow.schema.arrays import Floats, Ints, Record

_OF_EVENTS = ("now_ms", "revised", "voided", "expired", "rejected", "most_open")
_OF_ANNOTATIONS = (
    "last_late",
    "last_unmatched",
    "last_rejected",
    "noted_to",
    "note_debt",
    "unnoted",
)
_OF_REBUILDS = ("rebuilds", "shadowed")
COUNTS = np.dtype([(name, "<i8") for name in _OF_EVENTS + _OF_ANNOTATIONS + _OF_REBUILDS])

# How far the batch has been read, so that it can go on after Python has made more room.
# The last two are the room that the next event needs, in the history and for its id.
CURSOR = np.dtype([(name, "<i8") for name in ("event", "text", "value", "words", "id_words")])


class Policy(Struct):
    """The settings that bear on events, and the task's present size."""

    declared: int  # The declared experts are the first columns.
    deadline_ms: int  # 0 for none.
    backfill: bool
    max_open: int
    experts: int
    horizons: int


class LedgerState(Struct):
    """`Store` owns the arrays."""

    policy: Policy
    learning: Learning
    open: OpenRounds
    shadows: Shadows
    history: History
    outbox: Outbox
    round_id: RoundId  # The round in hand.
    cursor: Record
    counts: Record
    statuses: Ints  # How often each has been given.
    faults: Ints  # Of each expert's values in the event in hand.
    stand_in: Rounds  # The spare round, with a forecast and extras of its own.
    unused_output: Floats
