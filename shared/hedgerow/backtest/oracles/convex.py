"""The best fixed weights that are positive and sum to 1."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.optimize import nnls

from hedgerow.backtest.oracles.data import Past
from hedgerow.backtest.oracles.gradient import descend
from hedgerow.backtest.oracles.piecewise_linear import KINKED_LOSSES, Kinks
from hedgerow.schema.arrays import Floats

_Loss: TypeAlias = Callable[[Floats], tuple[float, Floats]]  # Of forecasts: its sum and slopes.

_SQUARED_LOSSES = ("square", "brier")
_RANDOM_STARTS = 4
_TRIAL_STEPS, _FINAL_STEPS = 60, 300
_KINK_WIDTHS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)  # As shares of a typical loss.
_LOG_RANGE = 100.0
_LEAST_WEIGHT = 1e-12


def best_convex(past: Past) -> Floats:
    """Exact when nobody sleeps. Otherwise the problem is not convex, and this is the best found."""
    if past.awake.all() and past.settings.loss in _SQUARED_LOSSES:
        weights = _least_squares(past)
    elif past.awake.all() and past.settings.loss in KINKED_LOSSES:
        weights = _linear_program(past)
    else:
        weights = _search(past)
    return weights / float(weights.sum())


def _least_squares(past: Past) -> Floats:
    # A squared loss's slope is twice the error, also where the outcome is a class.
    errors = [past.slopes(values).ravel() for values in np.moveaxis(past.values, 2, 0)]
    return _in_unit_columns(np.column_stack(errors), _nearest_to_zero)


def _nearest_to_zero(errors: Floats, shares: Floats) -> Floats:
    # The loss grows with the weights' scale, so asking softly for a sum of 1 changes only that.
    matrix = np.vstack([np.linalg.qr(errors, mode="r") / np.sqrt(len(errors)), shares])
    target = np.append(np.zeros(len(matrix) - 1), 1)
    return np.asarray(nnls(matrix, target, maxiter=100 * len(shares))[0], np.float64)


def _linear_program(past: Past) -> Floats:
    kinks = Kinks(past)
    errors = past.values - past.outcomes[:, np.newaxis, np.newaxis]
    sharpened = errors * kinks.sharpness[:, :, np.newaxis]
    return _in_unit_columns(sharpened.reshape(-1, len(past.experts)), kinks.best_on_simplex)


def _in_unit_columns(errors: Floats, solve: Callable[[Floats, Floats], Floats]) -> Floats:
    """Solve with each expert's errors scaled to 1, so that a wild one costs no accuracy."""
    sizes = np.abs(errors).mean(axis=0)
    if not sizes.all():
        return np.where(sizes == 0, 1.0, 0.0)
    shares: Floats = sizes.min() / sizes
    return solve(errors / sizes, shares) * shares


def _search(past: Past) -> Floats:
    def loss_of(weights: Floats) -> float:
        return past.loss(past.blend(weights))

    starts = list(_starts(past))
    first, *finer = _smooth_losses(past, min(map(loss_of, starts)))
    best = min((_improve(past, first, start, _TRIAL_STEPS) for start in starts), key=loss_of)
    for loss in (first, *finer):
        best = min(best, _improve(past, loss, best, _FINAL_STEPS), key=loss_of)
    return best


def _starts(past: Past) -> Iterator[Floats]:
    count = len(past.experts)
    yield np.ones(count)
    # Each expert's loss against the least on its own rounds, which keeps a wild one out.
    own = np.abs(np.nansum(past.losses, axis=0))
    least = np.abs(np.nanmin(past.losses, axis=1)) @ past.awake
    merit = np.divide(least + own.min(), own, out=np.ones(count), where=own > 0).clip(1e-40, 1)
    yield merit
    yield from merit * np.random.default_rng(0).lognormal(0, 2, (_RANDOM_STARTS, count))


def _smooth_losses(past: Past, total: float) -> list[_Loss]:
    """The loss itself if it is smooth, or else ever closer smooth likenesses."""
    if past.settings.loss not in KINKED_LOSSES or not total:
        return [lambda forecasts: (past.loss(forecasts), past.slopes(forecasts))]
    kinks = Kinks(past)
    typical = total / kinks.sharpness.size
    return [partial(kinks.rounded, width=typical * width) for width in _KINK_WIDTHS]


def _improve(past: Past, loss: _Loss, weights: Floats, steps: int) -> Floats:
    """Descend by the weights, which can revive one near zero, then by their logarithms.

    Those can part them by any ratio, which matters in rounds where only slight ones are awake.
    """

    def by_weights(weights: Floats) -> tuple[float, Floats]:
        forecasts = past.blend(weights)
        value, slopes = loss(forecasts)
        return value, past.gradient(weights, forecasts, slopes)

    def by_logarithms(logarithms: Floats) -> tuple[float, Floats]:
        value, gradient = by_weights(np.exp(logarithms))
        return value, gradient * np.exp(logarithms)

    weights = weights / weights.max()
    moved = descend(by_weights, weights.clip(_LEAST_WEIGHT), steps, low=_LEAST_WEIGHT)
    start = np.log(min(weights, moved, key=lambda choice: by_weights(choice)[0]))
    return np.exp(descend(by_logarithms, start, steps, -_LOG_RANGE, _LOG_RANGE))
