"""What could have been done with hindsight, on the rounds that a replay scores."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hedgerow.backtest.oracles.convex import best_convex
from hedgerow.backtest.oracles.data import Past
from hedgerow.backtest.oracles.linear import best_linear
from hedgerow.backtest.oracles.minimax import BySeries, best_minimax
from hedgerow.backtest.oracles.switching import best_switching, forced_switches
from hedgerow.schema.arrays import Floats
from hedgerow.schema.comparison import Worst

__all__ = ["Oracle", "Past", "Worst", "hindsight"]

_SPARE_SWITCHES = 5


class Oracle(NamedTuple):
    """The best of some family of forecasters, chosen after seeing every outcome."""

    loss: float | None  # Summed over the rounds. None if the family is empty, for `reason`.
    weights: dict[str, float] | None = None
    switches: int | None = None  # The most allowed in each series and horizon.
    reason: str | None = None
    worst: Worst | None = None  # Where there are several series.


def hindsight(past: Past, switches: int | None = None) -> dict[str, Oracle]:
    """Those of expert, convex, linear, minimax and switching that suit the kind and the series."""
    filled = past.filled()
    losses = past.scorer.losses(filled, past.outcomes).sum(axis=0)
    best = int(np.nanargmin(losses))
    oracles = {"expert": Oracle(float(losses[best]), {past.experts[best]: 1.0})}
    # On a busy machine, BLAS threads wait for each other ten times longer than they work.
    with threadpool_limits(1):
        if past.settings.kind != "actions":
            convex = best_convex(past)
            oracles["convex"] = _blend(past, past.blend(convex), convex)
        if past.settings.kind == "point":
            forecasts, weights = best_linear(past, filled[:, :, 0])
            oracles["linear"] = _blend(past, forecasts[:, np.newaxis], weights)
        if len((by_series := BySeries(past)).names) > 1:
            starts = [np.ones(len(past.experts))]
            if "convex" in oracles:
                starts.insert(0, convex)
                oracles["convex"] = oracles["convex"]._replace(worst=by_series.worst(convex))
            safest = best_minimax(by_series, starts)
            oracle = _blend(past, past.blend(safest), safest)
            oracles["minimax"] = oracle._replace(worst=by_series.worst(safest))
    oracles["switching"] = _switching(past, switches)
    return oracles


def _blend(past: Past, forecasts: Floats, weights: Floats) -> Oracle:
    return Oracle(past.loss(forecasts), dict(zip(past.experts, weights.tolist(), strict=True)))


def _switching(past: Past, switches: int | None) -> Oracle:
    forced = forced_switches(past.losses, past.lanes)
    if switches is None:
        switches = forced + _SPARE_SWITCHES
    if switches < forced:
        return Oracle(None, switches=switches, reason=f"absences force at least {forced:,}")
    return Oracle(best_switching(past.losses, past.lanes, switches), switches=switches)
