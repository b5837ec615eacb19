"""All that the transitions read and write, as one argument."""

from typing import Final

import numpy as np

from hedgerow.jit import Struct
from hedgerow.learning.rounds import Rounds
from hedgerow.learning.state import Learning
from hedgerow.ledger.archive.sieve import Sieve
from hedgerow.ledger.history.records import History
from hedgerow.ledger.open_rounds import OpenRounds
from hedgerow.ledger.publishing import Outbox
from hedgerow.ledger.round_id import RoundId
from hedgerow.ledger.shadow_rounds import Shadows
from hedgerow.schema.arrays import Flags, Floats, Ints, Record, Records

_OF_EVENTS = ("now_ms", "revised", "voided", "expired", "rejected", "most_open")
_OF_ANNOTATIONS = (
    "last_late",
    "last_unmatched",
    "last_rejected",
    "noted_to",
    "note_debt",
    "unnoted",
)
_OF_REBUILDS = (
    *("rebuilds", "rescorings", "shadowed"),
    "origin",  # It tells tasks apart.
    "rewrites",  # Changes to how past rounds read: renames, new classes and backtests.
)
_OF_DROPPING = (
    "turn",  # The count of events.
    *("dropped_experts", "dropped_unusable", "parked_series"),
    *("review_at", "reviewed_turn"),  # A count of series, and the turn when they last hit a limit.
)
_OF_LOSSES = ("lone_losses", "has_compared")  # See `losses`.
_COUNTED = _OF_EVENTS + _OF_LOSSES + _OF_ANNOTATIONS + _OF_REBUILDS + _OF_DROPPING
COUNTS = np.dtype([(name, "<i8") for name in _COUNTED])

# For each series: the hash of its name, the turns of its first and last events, and the step then.
SERIES = np.dtype([(name, "<i8") for name in ("hash", "first_turn", "last_turn", "last_step")])

# What a kernel that has stopped needs of Python.
ROOM: Final = 0
SEALING: Final = 1
LOOKING_UP: Final = 2

# How far the batch has been read, so that it can go on after Python has seen to its need.
# The last three are the room that the next event takes, in the history and for its id.
CURSOR = np.dtype(
    [(name, "<i8") for name in ("event", "text", "value", "due", "need")]
    + [(name, "<i8") for name in ("words", "records", "id_words")]
)

# What the sealed history has of a round.
UNSEEN: Final = 0  # At most some markers.
KEPT: Final = 1
FORGOTTEN: Final = 2
RECALLED = np.dtype(
    [
        (name, "<i8")
        for name in ("found", "first_part", "parts", "first_marker", "markers", "time_ms")
    ]
    + [("outcome", "<f8")]
)


class Recalled(Struct):
    """The rounds that have been looked up. It holds until the next seal, or a change of experts."""

    hashes: Ints  # In order.
    rounds: Records
    parts: Ints  # [parts, words]
    markers: Ints  # [markers, 2]: the fingerprint and the time.
    spellings: Ints  # [rounds, MOMENT_WORDS], for the moments that have parts.


class Policy(Struct):
    """The settings that bear on events, and the task's present size."""

    awaited: Ints  # The columns of the declared experts who may have weight.
    deadline_ms: int  # 0 for none.
    backfill: bool
    refuses_lone_losses: bool
    seed: int
    max_open: int
    history_words: int
    piece_words: int  # The history is sealed at this size,
    piece_ms: int  # or at this age.
    experts: int
    joined: int  # How many experts ever have.
    horizons: int


class LedgerState(Struct):
    """`Store` owns the arrays."""

    policy: Policy
    learning: Learning
    open: OpenRounds
    shadows: Shadows
    history: History
    sieve: Sieve
    recalled: Recalled
    series: Records
    changed_series: Flags
    tokens: Ints  # What stands for each expert in a fingerprint.
    outbox: Outbox
    round_id: RoundId  # The round in hand.
    cursor: Record
    counts: Record
    statuses: Ints  # How often each has been given.
    faults: Ints  # Of each expert's values in the event in hand.
    stand_in: Rounds  # The spare round, with a forecast and extras of its own.
    unused_output: Floats
