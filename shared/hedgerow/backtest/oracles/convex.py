"""The convex oracle: the best fixed weights that are non-negative and sum to 1."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import nnls

from hedgerow.backtest.oracles import solvers
from hedgerow.backtest.oracles.data import OracleData
from hedgerow.backtest.oracles.solvers import PIECEWISE_LINEAR, PiecewiseLinear, SmoothLoss
from hedgerow.schema.arrays import Floats

_SQUARED_LOSSES = ("square", "brier")
_RANDOM_STARTS = 4
_TRIAL_STEPS, _FINAL_STEPS = 60, 300
_SMOOTHING_WIDTHS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)  # Smoothing, as shares of a typical loss.
_LOG_RANGE = 100.0
_MIN_WEIGHT = 1e-12


def best_convex(data: OracleData) -> Floats:
    """Exact if no expert sleeps. Otherwise the problem is not convex, so the best found."""
    if data.awake.all() and data.settings.loss in _SQUARED_LOSSES:
        weights = _least_squares(data)
    elif data.awake.all() and data.settings.loss in PIECEWISE_LINEAR:
        weights = _linear_program(data)
    else:
        weights = _local_search(data)
    return weights / float(weights.sum())


def _least_squares(data: OracleData) -> Floats:
    # A squared loss's slope is twice the error, also where the outcome is a class.
    errors = [data.slopes(values).ravel() for values in np.moveaxis(data.values, 2, 0)]
    return _in_unit_columns(np.column_stack(errors), _nearest_to_zero)


def _nearest_to_zero(errors: Floats, shares: Floats) -> Floats:
    # The loss scales with the weights, so a soft constraint on their sum is as good as a hard one.
    matrix = np.vstack([np.linalg.qr(errors, mode="r") / np.sqrt(len(errors)), shares])
    target = np.append(np.zeros(len(matrix) - 1), 1)
    return np.asarray(nnls(matrix, target, maxiter=100 * len(shares))[0], np.float64)


def _linear_program(data: OracleData) -> Floats:
    piecewise = PiecewiseLinear(data)
    errors = data.values - data.outcomes[:, np.newaxis, np.newaxis]
    errors = (errors * piecewise.jump[:, :, np.newaxis]).reshape(-1, len(data.experts))
    zeros = np.zeros(len(errors))
    return _in_unit_columns(
        errors,
        lambda scaled, shares: solvers.minimise_on_simplex(piecewise.terms(scaled, zeros), shares),
    )


def _in_unit_columns(errors: Floats, solve: Callable[[Floats, Floats], Floats]) -> Floats:
    """Solve with each expert's errors scaled to 1, so that a terrible one costs no accuracy."""
    sizes = np.abs(errors).mean(axis=0)
    if not sizes.all():
        return np.where(sizes == 0, 1.0, 0.0)
    shares: Floats = sizes.min() / sizes
    return solve(errors / sizes, shares) * shares


def _local_search(data: OracleData) -> Floats:
    def loss_of(weights: Floats) -> float:
        return data.loss(data.blend(weights))

    starts = list(_starts(data))
    total = min(map(loss_of, starts))
    typical = total / math.prod(data.values.shape[:2])
    widths = _SMOOTHING_WIDTHS if total and data.settings.loss in PIECEWISE_LINEAR else ()
    first, *finer = solvers.smooth_losses(data, [typical * width for width in widths])
    best = min((_improve(data, first, start, _TRIAL_STEPS) for start in starts), key=loss_of)
    for loss in (first, *finer):
        best = min(best, _improve(data, loss, best, _FINAL_STEPS), key=loss_of)
    return best


def _starts(data: OracleData) -> Iterator[Floats]:
    count = len(data.experts)
    yield np.ones(count)
    # Weigh each expert by the best loss over its own, so that a terrible one starts near zero.
    own = np.abs(np.nansum(data.losses, axis=0))
    least = np.abs(np.nanmin(data.losses, axis=1)) @ data.awake
    quality = np.divide(least + own.min(), own, out=np.ones(count), where=own > 0).clip(1e-40, 1)
    yield quality
    yield from quality * np.random.default_rng(0).lognormal(0, 2, (_RANDOM_STARTS, count))


def _improve(data: OracleData, loss: SmoothLoss, weights: Floats, steps: int) -> Floats:
    """Descend in the weights, which can revive one near zero, and then in their logarithms.

    Logarithms reach any ratio, which matters in rounds where only tiny weights are awake.
    """

    def by_weights(weights: Floats) -> tuple[float, Floats]:
        forecasts = data.blend(weights)
        losses, slopes = loss(forecasts)
        return float(losses.sum()), data.gradient(weights, forecasts, slopes)

    def by_logarithms(logarithms: Floats) -> tuple[float, Floats]:
        value, gradient = by_weights(np.exp(logarithms))
        return value, gradient * np.exp(logarithms)

    weights = weights / weights.max()
    moved = solvers.minimise_smooth(by_weights, weights.clip(_MIN_WEIGHT), steps, low=_MIN_WEIGHT)
    start = np.log(min(weights, moved, key=lambda choice: by_weights(choice)[0]))
    return np.exp(solvers.minimise_smooth(by_logarithms, start, steps, -_LOG_RANGE, _LOG_RANGE))
