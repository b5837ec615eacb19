"""Turns the kernels' rows of output into the arrays that a caller gets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np

from hedgerow.learning.learners import Learners
from hedgerow.learning.outputs import OUTLIER_WEIGHT, split_outputs
from hedgerow.learning.sampling import draw_actions
from hedgerow.schema.arrays import Floats
from hedgerow.schema.changes import Renamed
from hedgerow.schema.issued import Issued


def issued_from(
    learners: Learners,
    outputs: Floats,
    experts: Sequence[str],
    rounds: Sequence[object],
    series: Sequence[str] | None = None,
    *,
    weights: bool = False,
) -> Issued:
    """Any weights in the outputs are those of these experts."""
    lower, upper, corrections, values, shares = split_outputs(outputs, learners.components)
    forecasts = values if learners.labels else values[:, 0]
    issued = Issued(
        forecasts=forecasts,
        labels=learners.labels,
        lower=lower,
        upper=upper,
        corrections=corrections,
    )
    if weights:
        used = np.where(shares == OUTLIER_WEIGHT, 0.0, shares)
        issued = replace(issued, row_weights=dict(zip(experts, used.T, strict=True)))
    if learners.settings.kind != "actions":
        return issued
    seed = learners.settings.seed or 0
    draw = partial(_drawn, seed, series, rounds, experts, shares, tuple(learners.renames))
    # The losses come with the choice, so the forecast is the expected loss.
    return replace(
        issued, forecasts=shares, labels=tuple(experts), expected_losses=forecasts, _draw=draw
    )


def _drawn(
    seed: int,
    series: Sequence[str] | None,
    rounds: Sequence[object],
    actions: Sequence[str],
    chances: Floats,
    renames: Sequence[Renamed],
) -> list[str | None]:
    keys = zip(series or repeat(""), map(str, rounds), strict=False)
    return draw_actions(seed, keys, actions, chances, renames)
