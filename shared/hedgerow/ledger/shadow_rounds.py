"""What a rebuilt rule would have forecast for rounds that are still open.

Such a round is scored on the forecast that was issued, and learnt from on its shadow.
"""

import math

import numpy as np

from hedgerow.jit import Struct, kernel
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.scores import SET_ASIDE
from hedgerow.learning.rounds import ROUND_FILLS, Rounds, round_at, rounds_in
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import score_only, settle
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Ints
from hedgerow.storage.row_table import RowTable


class Shadows(Struct):
    """A row for each round. `shadows_in` gives this view of a table."""

    tags: Ints  # A hash of the series, horizon and round.
    issued_learnt: Ints
    rounds: Rounds


def new_shadow_table(learners: Learners) -> RowTable:
    columns = {name: np.zeros(0, np.int64) for name in ("tags", "issued_learnt")}
    return RowTable(columns | learners.round_columns(0), ROUND_FILLS)


def shadows_in(table: RowTable, width: int) -> Shadows:
    return Shadows(table.columns["tags"], table.columns["issued_learnt"], rounds_in(table, width))


@kernel
def settle_shadowed(
    learning: Learning, shadows: Shadows, row: int, key: int, issued: Round, outcome: float
) -> None:
    shadow = round_at(shadows.rounds, row)
    settle(learning, key, shadow, outcome, 1, shadows.issued_learnt[row])
    step = shadow.extras.step
    score_only(learning, shadow, outcome, -1)
    issued.extras.step = step
    score_in_its_step(learning, issued, outcome)


@kernel
def score_in_its_step(learning: Learning, round: Round, outcome: float) -> None:
    """Unlike a revision, this leaves a round that was set aside, or not scored, as it was."""
    step = round.extras.step
    if math.isnan(step):
        learning.totals.unscored += 1
    else:
        # `settle` moves a round whose step is exactly SET_ASIDE, and rounds any other step down.
        round.extras.step = max(step, SET_ASIDE + 0.5)
        score_only(learning, round, outcome, 1)
        if not math.isnan(round.extras.step):
            round.extras.step = step
