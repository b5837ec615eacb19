"""Runs a rule over past predictions and outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.arrays import Floats, as_floats, check_outcomes
from hedgerow.errors import InputError
from hedgerow.learning.learners import Learners
from hedgerow.learning.steps import run_rounds
from hedgerow.ledger.core import Ledger
from hedgerow.order import Table, in_blocks
from hedgerow.settings import Settings, make_settings
from hedgerow.summary import Summary


@dataclass(frozen=True, slots=True)
class Replay:
    """Each row's forecast (NaN where every expert was asleep), and the scores at the end."""

    forecasts: Floats
    summary: Summary

    @property
    def rounds(self) -> int:
        return self.summary.rounds

    @property
    def loss(self) -> float:
        return self.summary.loss

    @property
    def regret(self) -> float:
        return self.summary.regret

    @property
    def weights(self) -> dict[str, float]:
        return self.summary.weights


def replay(
    predictions: ArrayLike,
    outcomes: ArrayLike,
    *,
    experts: Sequence[str] | None = None,
    **options: Any,
) -> Replay:
    """Forecast each row of `predictions` (rounds by experts), learning each outcome in turn.

    A NaN prediction is asleep, and a NaN outcome is not known. Experts are named by `experts`,
    else by a data frame's columns, else "0", "1" and so on. The options are those of `Mixture`.

    >>> result = replay([[1.0, 3.0], [1.0, 3.0]], [1.0, 1.0], rule="ewa", eta=0.5)
    >>> result.forecasts.round(3).tolist()
    [2.0, 1.238]
    """
    values, known = as_floats(predictions, "predictions", 2), as_floats(outcomes, "outcomes", 1)
    rounds, width = values.shape
    if experts is None:
        experts = list(map(str, getattr(predictions, "columns", range(width))))
    settings = make_settings(experts=experts, **options)
    if rounds != len(known):
        raise InputError(f"there are {rounds} rows of predictions but {len(known)} outcomes")
    if width != len(experts) or not width:
        raise InputError(f"there are {width} columns of predictions and {len(experts)} experts")
    check_outcomes(known)

    learners = Learners(settings)
    learners.reserve(1, width)
    forecasts = np.empty((rounds, 1))
    # Every row is a round of its own, settled at once, so there is nothing for a ledger to join.
    run_rounds(learners.learning, _read_only(values[:, np.newaxis]), _read_only(known), forecasts)
    return Replay(forecasts[:, 0], learners.summary(settings.experts))


def replay_table(table: Table, settings: Settings) -> Replay:
    """What a task with these settings would make of the table. A rejected row is an error."""
    ledger = Ledger(settings)
    forecasts = np.full(len(table.rounds), np.nan)
    for block, rows in in_blocks(table):
        forecasts[rows] = ledger.add_block(block, 0, "")
        for rejection in ledger.drain().rejections:
            raise InputError(f"{rejection.reason}: {rejection.payload.decode()}")
    return Replay(forecasts, ledger.summary())


def _read_only(array: Floats) -> Floats:
    """One kernel then serves writable and read-only input alike."""
    view = array.view()
    view.flags.writeable = False
    return view
