"""What a task has learnt and scored, as the kernels see it.

A key is the number of a series and horizon. Keys count from 1, and each has the learner of its own
number, unless the task pools them all in the first.
"""

from collections.abc import Callable
from typing import Final

import numpy as np

from hedgerow.jit import Struct, inlined
from hedgerow.learning.bins import Bins
from hedgerow.learning.intervals import Intervals
from hedgerow.learning.metrics.key_sums import KEY_SUMS
from hedgerow.learning.metrics.scores import Scores
from hedgerow.learning.metrics.timeline import Timeline
from hedgerow.learning.rounds import Rounds
from hedgerow.rules.interface import Pooled, Setup, States
from hedgerow.schema.arrays import Flags, Floats, Ints, Record, Records

FIRST_KEY: Final = 1  # Key 0 stands for the whole task.

# In place of a time of issue: for a round from the history, and for only its late experts.
LONG_AGO: Final = -1
BACKFILL: Final = -2
ONLY_SCORED: Final = -3  # For a round that is not to be learnt from.

# What became of an outcome. These are three of the ledger's stored statuses.
UNMATCHED: Final = 4
OUTLYING_PREDICTION: Final = 5
OUTLYING_OUTCOME: Final = 6

# What an expert last sent.
IN_TIME: Final = 0
TOO_LATE: Final = 1
UNUSABLE: Final = 2

TOTALS = np.dtype(
    [
        ("rounds", "<i8"),  # Scored or left out now; a void takes one off.
        ("scored_keys", "<i8"),
        ("unscored", "<i8"),
        ("learnt", "<i8"),
        ("learners", "<i8"),
        ("wild_predictions", "<i8"),  # Outliers, under the names that the summary gives them.
        ("wild_outcomes", "<i8"),
        ("corrections", "<f8"),
    ]
)
KEY = np.dtype(
    [
        ("step", "<i8"),  # Its last.
        ("id", "<i8"),  # What tells it from the series' other keys for good.
        ("latest", "<i8"),  # See `ledger.latest`.
        ("latest_time", "<f8"),
        *KEY_SUMS.descr,
    ]
)


class ExpertCounts(Struct):
    """The rows of one stored array, with a column for each expert."""

    late: Ints
    unusable: Ints
    last_fault: Ints
    outliers: Ints
    last_seen_ms: Ints
    last_step: Ints  # Leaving out the steps in which everyone took part.
    first_turn: Ints  # See `ledger.dropping`.
    last_turn: Ints
    heard_step: Ints  # The step at `last_turn`,
    last_answer: Ints  # and what came then.


class Learning(Struct):
    """Everything that the steps read and write. `Learners` owns the arrays."""

    setup: Setup
    predict: Callable[..., float]  # See `rule_pointers`.
    update: Callable[..., float]
    pool: bool
    middle: int  # The component whose bias is summed.
    finds_outliers: bool
    has_bound: bool
    pins: Floats  # Each expert's fixed weight: 0 if it is paused or retired, and NaN if active.
    name_order: Ints  # Under bandit feedback, that of `sampling`.

    own: States
    pooled: Pooled
    series_of_keys: Ints
    bins: Bins
    intervals: Intervals
    seen: Flags  # Which experts each learner has met.
    learnt_at: Ints  # `totals.learnt` after each learner's last update.
    keys: Records
    changed_keys: Flags

    totals: Record
    scores: Scores
    timeline: Timeline
    expert_counts: ExpertCounts

    spare: Rounds  # One row, for a round that is not held anywhere else.
    revealed: Floats  # For actions, the losses that the next `settle` scores. NaN was not given.
    their_losses: Floats
    costs: Floats
    touched: Floats  # See `touching`.
    summed_losses: Floats  # Of the rounds that the array loop has yet to add to the scores.


@inlined
def learner_of(learning: Learning, key: int) -> int:
    return FIRST_KEY if learning.pool else key
