"""What a rebuilt rule would have forecast for rounds that are still open.

Such a round is scored on the forecast that was issued, and learnt from on its shadow.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.jit.decorators import kernel
from hedgerow.jit.structs import by_reference
from hedgerow.learning.metrics.scores import SET_ASIDE
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import score, settle
from hedgerow.rules.interface import STEP, Round
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.storage.row_table import RowTable


@by_reference
class Shadows(NamedTuple):
    """A row for each round. `shadows_in` gives this view of a table."""

    tags: Ints  # A hash of the series, horizon and round.
    issued_learnt: Ints
    predictions: Floats
    weights: Floats
    forecast: Floats
    notes: Floats
    memo: Floats
    marks: Floats


def new_shadow_table(example: Round, rows: int = 0) -> RowTable:
    parts = {name: part for name, part in example._asdict().items() if name != "presence"}
    return RowTable(
        {name: np.zeros(rows, np.int64) for name in ("tags", "issued_learnt")}
        | {name: np.zeros((rows, *part.shape)) for name, part in parts.items()},
        fills={"predictions": np.nan},
    )


def shadows_in(table: RowTable, width: int) -> Shadows:
    table.widen(width, "predictions", "weights", "marks")
    return Shadows(**table.columns)


@kernel
def shadow_at(shadows: Shadows, row: int, presence: Floats) -> Round:
    return Round(
        shadows.predictions[row],
        presence,
        shadows.weights[row],
        shadows.forecast[row],
        shadows.notes[row],
        shadows.memo[row],
        shadows.marks[row],
    )


@kernel
def settle_shadowed(
    learning: Learning, shadows: Shadows, row: int, lane: int, issued: Round, outcome: float
) -> None:
    shadow = shadow_at(shadows, row, issued.presence)
    settle(learning, lane, shadow, outcome, 1, shadows.issued_learnt[row])
    step = shadow.notes[STEP]
    score(learning, shadow, outcome, -1)
    issued.notes[STEP] = step
    score_in_its_step(learning, issued, outcome)


@kernel
def score_in_its_step(learning: Learning, round: Round, outcome: float) -> None:
    """Unlike a revision, this leaves a round that was set aside, or not scored, as it was."""
    step = round.notes[STEP]
    if math.isnan(step):
        learning.totals.unscored += 1
    else:
        # `score` moves a round whose step is exactly SET_ASIDE, and rounds any other step down.
        round.notes[STEP] = max(step, SET_ASIDE + 0.5)
        score(learning, round, outcome, 1)
        if not math.isnan(round.notes[STEP]):
            round.notes[STEP] = step
