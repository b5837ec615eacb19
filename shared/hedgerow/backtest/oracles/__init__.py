"""The oracles: the best that could have been done in hindsight, to measure the rules against."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hedgerow.backtest.oracles.convex import best_convex
from hedgerow.backtest.oracles.data import OracleData
from hedgerow.backtest.oracles.linear import best_linear
from hedgerow.backtest.oracles.minimax import BySeries, best_minimax
from hedgerow.backtest.oracles.switching import best_switching, forced_switches
from hedgerow.schema.arrays import Floats
from hedgerow.schema.comparison import Worst

__all__ = ["Oracle", "OracleData", "hindsight"]

_SPARE_SWITCHES = 5


class Oracle(NamedTuple):
    """The best of some family of forecasters, chosen after seeing every outcome."""

    loss: float | None  # Summed over the rounds. None if there is none, and `reason` says why.
    weights: dict[str, float] | None = None
    switches: int | None = None  # The most allowed in each series and horizon.
    reason: str | None = None
    worst: Worst | None = None  # The series with the largest mean loss, if there are several.
    shares: dict[str, float] | None = None  # Where experts sleep, their weights' mean over rounds.


def hindsight(data: OracleData, switches: int | None = None) -> dict[str, Oracle]:
    """Each of the expert, convex, linear, minimax and switching oracles that applies."""
    imputed = data.imputed()
    losses = data.scorer.losses(imputed, data.outcomes).sum(axis=0)
    best = int(np.nanargmin(losses))
    shares = _named(data, data.imputed_shares(1.0 * (np.arange(len(losses)) == best)))
    oracles = {"expert": Oracle(float(losses[best]), {data.experts[best]: 1.0}, shares=shares)}
    # On a busy machine, BLAS threads wait for each other ten times longer than they work.
    with threadpool_limits(1):
        if data.settings.kind != "actions":
            convex = best_convex(data)
            oracles["convex"] = _convex(data, convex)
        if data.settings.kind == "point":
            forecasts, weights = best_linear(data, imputed[:, :, 0])
            shared = data.imputed_shares(weights)
            oracles["linear"] = _blend(data, forecasts[:, np.newaxis], weights, shared)
        if len((by_series := BySeries(data)).names) > 1:
            starts = [np.ones(len(data.experts))]
            if "convex" in oracles:
                starts.insert(0, convex)
                oracles["convex"] = oracles["convex"]._replace(worst=by_series.worst(convex))
            safest = best_minimax(by_series, starts)
            oracle = _convex(data, safest)
            oracles["minimax"] = oracle._replace(worst=by_series.worst(safest))
    oracles["switching"] = _switching(data, switches)
    return oracles


def _convex(data: OracleData, weights: Floats) -> Oracle:
    return _blend(data, data.blend(weights), weights, data.shares(weights))


def _blend(data: OracleData, forecasts: Floats, weights: Floats, shares: Floats | None) -> Oracle:
    return Oracle(data.loss(forecasts), _named(data, weights), shares=_named(data, shares))


def _named(data: OracleData, values: Floats | None) -> dict[str, float] | None:
    return None if values is None else dict(zip(data.experts, values.tolist(), strict=True))


def _switching(data: OracleData, switches: int | None) -> Oracle:
    forced = forced_switches(data.losses, data.keys)
    if switches is None:
        switches = forced + _SPARE_SWITCHES
    if switches < forced:
        return Oracle(None, switches=switches, reason=f"absences force at least {forced:,}")
    return Oracle(best_switching(data.losses, data.keys, switches), switches=switches)
