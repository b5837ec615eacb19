"""The losses that were not seen, estimated from those of the actions that were drawn.

Each draw is weighted by one over its probability, and an action's loss a round is the weighted mean
of its draws (Hájek's estimator). Its noise is then that of the action's own losses, whatever their
level.
"""

import numpy as np

from hedgerow.learning.metrics.scores import OVERALL, PERIODS, ExpertSums
from hedgerow.learning.metrics.verdict import mean_margin
from hedgerow.schema.arrays import Floats, as_records


def estimate_losses(overall: Floats, by_expert: Floats) -> None:
    """Turn a bandit task's `period_sums` into estimates of what another's would be.

    An action that has not been drawn has no estimate, and so no rounds.
    """
    sums, totals = ExpertSums(*by_expert.swapaxes(0, 1)), as_records(overall, OVERALL)
    weighted, weights = _draws(by_expert)
    by_expert *= weights.any(axis=0)
    means = weighted.sum(axis=0) / np.maximum(weights.sum(axis=0), 1.0)
    sums.loss[:] = sums.rounds * means + (weighted - weights * means)
    averages = sums.loss.sum(axis=1) / np.maximum(sums.rounds.sum(axis=1), 1.0)
    sums.average_loss[:] = sums.rounds * averages[:, np.newaxis]
    totals["mean_loss"] = totals["rounds"] * averages


def margins_of(by_expert: Floats) -> list[float | None]:
    """Of each action's loss a round, from the sums as they are before `estimate_losses`."""
    offered = ExpertSums(*by_expert[:PERIODS].swapaxes(0, 1)).rounds.T > 0
    weighted, weights = (each[:PERIODS].T for each in _draws(by_expert))
    return [
        mean_margin(amounts[periods].tolist(), sizes[periods].tolist())
        for amounts, sizes, periods in zip(weighted, weights, offered, strict=True)
    ]


def _draws(by_expert: Floats) -> tuple[Floats, Floats]:
    """A draw weighs at least 1. Less is the rounding that a withdrawn one leaves."""
    sums = ExpertSums(*by_expert.swapaxes(0, 1))
    drawn = sums.average_loss > 0.5
    return sums.loss * drawn, sums.average_loss * drawn
