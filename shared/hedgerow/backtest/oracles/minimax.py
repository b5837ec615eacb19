"""The fixed convex weights whose worst series loses least a round.

This is a game against an opponent who picks the series. Only a few series matter at its solution,
so it is solved against those that have done worst so far, until no other does worse still.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from hedgerow.backtest.oracles.data import Past
from hedgerow.backtest.oracles.piecewise_linear import KINKED_LOSSES, Kinks
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.comparison import Worst

_Loss: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]  # Of forecasts: by round, and slopes.

_KINK_WIDTHS = (1e-2, 1e-4, 1e-6)  # As shares of the worst series' loss a round.
_LEAST_WEIGHT = 1e-12
_STEPS, _PASSES, _FIRST_SERIES = 100, 30, 30
_CLOSE = 1e-7


class BySeries:
    def __init__(self, past: Past) -> None:
        self.past = past
        self.names, self.numbers = past.series()
        self._rounds = np.bincount(self.numbers)

    def losses(self, weights: Floats) -> Floats:
        by_round = self.past.loss_by_round(self.past.blend(weights))
        return np.bincount(self.numbers, by_round) / self._rounds

    def worst(self, weights: Floats) -> Worst:
        losses = self.losses(weights)
        return Worst(self.names[int(losses.argmax())], float(losses.max()))


def best_minimax(by_series: BySeries, starts: list[Floats]) -> Floats:
    """With sleepers the problem is not convex, and this is the best found from these starts."""
    starts = [_positive(start) for start in starts]
    found = [
        _descend(by_series, one) for one in starts[: 1 if by_series.past.awake.all() else None]
    ]
    return min(found, key=lambda weights: by_series.losses(weights).max())


def _descend(by_series: BySeries, weights: Floats) -> Floats:
    losses = by_series.losses(weights)
    best, least = weights, losses.max()
    more = _FIRST_SERIES + len(weights)
    watched = np.zeros(len(losses), bool)
    for _ in range(_PASSES):
        watched[np.argsort(np.where(watched, np.inf, -losses))[:more]] = True
        rounds = watched[by_series.numbers]
        weights = _against(by_series.past.only(rounds), by_series.numbers[rounds], best, least)
        losses = by_series.losses(weights)
        gain = least - losses.max()
        if gain > 0:
            best, least = weights, losses.max()
        # Starting afresh also helps when the search's idea of the curvature has gone stale.
        if not (
            losses.max() - losses[watched].max() > _CLOSE * abs(least) or gain > abs(least) / 2
        ):
            break
    return best


def _against(past: Past, series: Ints, weights: Floats, worst: float) -> Floats:
    _, series, counts = np.unique(series, return_inverse=True, return_counts=True)
    unit = abs(worst) or 1.0
    means = csr_array((1 / counts[series] / unit, (series, np.arange(len(series)))))
    if past.settings.loss in KINKED_LOSSES and past.settings.kind != "actions":
        rounded = Kinks(past).rounded_by_round
        losses: list[_Loss] = [partial(rounded, width=unit * width) for width in _KINK_WIDTHS]
    else:
        losses = [lambda forecasts: (past.loss_by_round(forecasts), past.slopes(forecasts))]
    for loss in losses:
        weights = _solve(past, loss, means, weights, _scales(past, unit))
    return weights


def _scales(past: Past, unit: float) -> Floats:
    """How much weight each expert could bear, so that a wild one costs no accuracy."""
    own = np.abs(np.nansum(past.losses, axis=0)) / past.awake.sum(axis=0).clip(1)
    power = 0.5 if past.settings.loss in ("square", "brier") else 1.0
    return np.asarray((unit / np.maximum(own, unit)) ** power)


def _solve(past: Past, loss: _Loss, means: csr_array, start: Floats, scales: Floats) -> Floats:
    """Minimise a ceiling over every series' loss. The ceiling is the last variable."""

    @lru_cache(1)
    def evaluated(point: bytes) -> tuple[Floats, Floats, Floats, Floats]:
        weights = np.frombuffer(point)[:-1].clip(_LEAST_WEIGHT) * scales
        forecasts = past.blend(weights)
        return weights, forecasts, *loss(forecasts)

    def room(point: Floats) -> Floats:
        return np.asarray(point[-1] - means @ evaluated(point.tobytes())[2])

    def room_gradients(point: Floats) -> Floats:
        weights, forecasts, _, slopes = evaluated(point.tobytes())
        gradients = past.gradients(weights, forecasts, slopes, means) * scales
        return np.column_stack([-gradients, np.ones(len(gradients))])

    point = np.append((start / scales).clip(_LEAST_WEIGHT), 0)
    point[-1] = -room(point).min()
    ceiling, total = np.append(np.zeros(len(start)), 1), np.append(scales, 0)
    result = minimize(
        lambda point: (point[-1], ceiling.copy()),
        point,
        jac=True,
        method="SLSQP",
        bounds=[(_LEAST_WEIGHT, None)] * len(start) + [(None, None)],
        constraints=[
            {"type": "ineq", "fun": room, "jac": room_gradients},
            {"type": "eq", "fun": lambda point: total @ point - 1, "jac": lambda _: total},
        ],
        options={"maxiter": _STEPS, "ftol": 1e-10},
    )
    found = result.x[:-1].clip(_LEAST_WEIGHT) * scales
    return _positive(found) if np.isfinite(found).all() else start


def _positive(weights: Floats) -> Floats:
    """A round in which only weightless experts are awake would have no forecast."""
    weights = weights.clip(1e-100)
    return weights / float(weights.sum())
