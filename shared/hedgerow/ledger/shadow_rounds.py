"""What a rebuilt rule would have forecast for rounds that are still open.

Such a round is scored on the forecast that was issued, and learnt from on its shadow.
"""

import numpy as np

from hedgerow.jit import Struct, kernel
from hedgerow.learning.learners import Learners
from hedgerow.learning.rounds import Rounds, round_table, rounds_in
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import score_in_step, settle
from hedgerow.schema.arrays import Ints
from hedgerow.storage.row_table import RowTable


class Shadows(Struct):
    """A row for each round. `shadows_in` gives this view of a table."""

    tags: Ints  # A hash of the series, horizon and round.
    issued_learnt: Ints
    rounds: Rounds


def new_shadow_table(learners: Learners) -> RowTable:
    columns = {name: np.zeros(0, np.int64) for name in ("tags", "issued_learnt")}
    learners.fit_rounds(table := round_table(columns | learners.round_columns(0)))
    return table


def shadows_in(table: RowTable) -> Shadows:
    return Shadows(table.columns["tags"], table.columns["issued_learnt"], rounds_in(table))


@kernel
def settle_shadowed(
    learning: Learning,
    shadows: Shadows,
    shadow: int,
    key: int,
    issued: Rounds,
    row: int,
    outcome: float,
) -> None:
    settle(learning, key, shadows.rounds, shadow, outcome, 1, shadows.issued_learnt[shadow])
    issued.extras[row].step = shadows.rounds.extras[shadow].step
    score_in_step(learning, key, shadows.rounds, shadow, outcome, -1)
    score_in_step(learning, key, issued, row, outcome, 1)
