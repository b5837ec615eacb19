"""The minimax oracle: the fixed convex weights whose worst series has the least mean loss.

Only a few series matter at the solution, so this uses constraint generation: solve for the worst
series so far, add any that then do worse, and repeat.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from hedgerow.backtest.oracles import solvers
from hedgerow.backtest.oracles.data import OracleData
from hedgerow.backtest.oracles.solvers import PIECEWISE_LINEAR, SmoothLoss
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.comparison import Worst

_SMOOTHING_WIDTHS = (1e-2, 1e-4, 1e-6)  # Smoothing, as shares of the worst series' mean loss.
_MIN_WEIGHT = 1e-12
_STEPS, _PASSES, _FIRST_SERIES = 100, 30, 30
_CLOSE = 1e-7


class BySeries:
    """The mean loss of fixed weights in each series."""

    def __init__(self, data: OracleData) -> None:
        self.data = data
        self.names, self.numbers = data.series()
        self._rounds = np.bincount(self.numbers)

    def losses(self, weights: Floats) -> Floats:
        by_round = self.data.loss_by_round(self.data.blend(weights))
        return np.bincount(self.numbers, by_round) / self._rounds

    def worst(self, weights: Floats) -> Worst:
        losses = self.losses(weights)
        return Worst(self.names[int(losses.argmax())], float(losses.max()))


def best_minimax(by_series: BySeries, starts: list[Floats]) -> Floats:
    """With sleepers the problem is not convex, and this is the best found from these starts."""
    starts = starts[:1] if by_series.data.awake.all() else starts
    found = [_generate_constraints(by_series, _positive(start)) for start in starts]
    return min(found, key=lambda weights: by_series.losses(weights).max())


def _generate_constraints(by_series: BySeries, weights: Floats) -> Floats:
    losses = by_series.losses(weights)
    best, least = weights, losses.max()
    more = _FIRST_SERIES + len(weights)
    active = np.zeros(len(losses), bool)
    for _ in range(_PASSES):
        active[np.argsort(np.where(active, np.inf, -losses))[:more]] = True
        rounds = active[by_series.numbers]
        weights = _solve_for_series(
            by_series.data.subset(rounds), by_series.numbers[rounds], best, least
        )
        losses = by_series.losses(weights)
        gain = least - losses.max()
        if gain > 0:
            best, least = weights, losses.max()
        # After a large gain, a restart also clears SLSQP's stale Hessian estimate.
        missed = losses.max() - losses[active].max() > _CLOSE * abs(least)
        if not (missed or gain > abs(least) / 2):
            break
    return best


def _solve_for_series(data: OracleData, series: Ints, weights: Floats, worst: float) -> Floats:
    _, series, counts = np.unique(series, return_inverse=True, return_counts=True)
    unit = abs(worst) or 1.0
    means = csr_array((1 / counts[series] / unit, (series, np.arange(len(series)))))
    smoothed = data.settings.loss in PIECEWISE_LINEAR and data.settings.kind != "actions"
    for loss in solvers.smooth_losses(
        data, [unit * width for width in _SMOOTHING_WIDTHS if smoothed]
    ):
        weights = _solve(data, loss, means, weights, _scales(data, unit))
    return weights


def _scales(data: OracleData, unit: float) -> Floats:
    """A scale for each expert's weight, so that a terrible expert costs no accuracy."""
    own = np.abs(np.nansum(data.losses, axis=0)) / data.awake.sum(axis=0).clip(1)
    power = 0.5 if data.settings.loss in ("square", "brier") else 1.0
    return np.asarray((unit / np.maximum(own, unit)) ** power)


def _solve(
    data: OracleData, loss: SmoothLoss, means: csr_array, start: Floats, scales: Floats
) -> Floats:
    """Minimise an upper bound on every series' loss. That bound is the last variable."""

    @lru_cache(1)
    def evaluated(point: bytes) -> tuple[Floats, Floats, Floats, Floats]:
        weights = np.frombuffer(point)[:-1].clip(_MIN_WEIGHT) * scales
        forecasts = data.blend(weights)
        return weights, forecasts, *loss(forecasts)

    def slack(point: Floats) -> Floats:
        _, _, losses, _ = evaluated(point.tobytes())
        return np.asarray(point[-1] - means @ losses)

    def slack_gradients(point: Floats) -> Floats:
        weights, forecasts, _, slopes = evaluated(point.tobytes())
        gradients = data.gradients(weights, forecasts, slopes, means) * scales
        return np.column_stack([-gradients, np.ones(len(gradients))])

    point = np.append((start / scales).clip(_MIN_WEIGHT), 0)
    point[-1] = -slack(point).min()
    ceiling, total = np.append(np.zeros(len(start)), 1), np.append(scales, 0)
    result = minimize(
        lambda point: (point[-1], ceiling.copy()),
        point,
        jac=True,
        method="SLSQP",
        bounds=[(_MIN_WEIGHT, None)] * len(start) + [(None, None)],
        constraints=[
            {"type": "ineq", "fun": slack, "jac": slack_gradients},
            {"type": "eq", "fun": lambda point: total @ point - 1, "jac": lambda _: total},
        ],
        options={"maxiter": _STEPS, "ftol": 1e-10},
    )
    found = result.x[:-1].clip(_MIN_WEIGHT) * scales
    return _positive(found) if np.isfinite(found).all() else start


def _positive(weights: Floats) -> Floats:
    """Keeps weights above zero, or a round with only those experts awake has no forecast."""
    weights = weights.clip(1e-100)
    return weights / float(weights.sum())
