"""What a task has learnt and scored, as the kernels see it."""

from typing import Final, NamedTuple

import numpy as np

from hedgerow.jit.decorators import inlined
from hedgerow.jit.structs import by_reference
from hedgerow.learning.metrics.recent_weights import Recent
from hedgerow.learning.metrics.scores import Scores
from hedgerow.learning.metrics.timeline import Timeline
from hedgerow.rules.interface import Round, Setup, State
from hedgerow.schema.arrays import Flags, Floats, Ints, Record, Records

# A lane is a series and horizon. Lanes count from 1, and each has the learner of its own number.
POOLED: Final = 0  # The lane that stands for the whole task.
FIRST_LANE: Final = 1
NOBODY: Final = -1

# For a lesson that has no time of issue: a round from the history, or only its late experts.
LONG_AGO: Final = -1
ADDENDUM: Final = -2

TOTALS = np.dtype(
    [
        ("rounds", "<i8"),  # Scored now; a void takes one off.
        ("unscored", "<i8"),
        ("learnt", "<i8"),
        ("delayed", "<i8"),  # Learnt by a learner that had moved on since the forecast.
        ("learners", "<i8"),
        ("wild_predictions", "<i8"),
        ("wild_outcomes", "<i8"),
        ("smallest_loss", "<f8"),
        ("largest_loss", "<f8"),
        ("slack", "<f8"),
        ("corrections", "<f8"),
        ("stretch", "<f8"),
    ]
)
LANE = np.dtype([("error", "<f8"), ("errors", "<i8"), ("step", "<i8")])

# Rows of `Learning.tallies`. LAST_STEP leaves out the steps in which everyone took part.
LATE_VALUES, UNUSABLE_VALUES, LAST_FAULT, WILD_VALUES, LAST_SEEN_MS, LAST_STEP = range(6)
TALLIES: Final = 6


@by_reference
class Learning(NamedTuple):
    """Everything that the steps read and write. `Learners` owns the arrays."""

    issue: int  # The addresses of the steps, so that no caller compiles a copy.
    settle: int
    setup: Setup
    coverage: float  # 0 for no intervals.
    pool: bool
    guards: bool
    has_bound: bool

    shared: Floats  # [learners, ...], as are the next five
    by_expert: Floats
    by_pair: Floats
    seen: Flags  # Which experts each learner has met.
    learnt_at: Ints  # `totals.learnt` after each learner's last lesson.
    changed: Flags
    pooled: State
    changed_pooled: Flags
    lanes: Records
    changed_lanes: Flags

    totals: Record
    scores: Scores
    timeline: Timeline
    recent: Recent
    tallies: Ints  # [TALLIES, columns]

    spare: Round  # For a round that is not held anywhere else.
    revealed: Floats  # For actions, the losses that the next `settle` scores. NaN was not given.
    their_losses: Floats
    costs: Floats
    summed_losses: Floats  # Of the rounds that `run_rounds` has yet to add to the scores.


@inlined
def learner_of(learning: Learning, lane: int) -> int:
    return FIRST_LANE if learning.pool else lane


@inlined
def state_of(learning: Learning, learner: int) -> State:
    return State(learning.shared[learner], learning.by_expert[learner], learning.by_pair[learner])
