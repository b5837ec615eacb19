"""Losses that are straight on either side of the outcome, where a gradient search would stall."""

import numpy as np

from hedgerow.backtest.oracles.data import Past
from hedgerow.backtest.oracles.lp import Terms, least_anywhere, least_on_simplex
from hedgerow.schema.arrays import Floats

KINKED_LOSSES = ("absolute", "percentage", "pinball")


class Kinks:
    """The loss's slope below and above the outcome, by round and component."""

    def __init__(self, past: Past) -> None:
        self._outcomes = np.broadcast_to(past.outcomes[:, np.newaxis], past.values.shape[:2])
        step = 1 + np.abs(self._outcomes)
        self._below = past.slopes(self._outcomes - step)
        self._above = past.slopes(self._outcomes + step)
        self.sharpness = self._above - self._below

    def rounded(self, forecasts: Floats, width: float) -> tuple[float, Floats]:
        """The summed loss and its slopes, with each kink rounded over this much loss."""
        losses, slopes = self.rounded_by_round(forecasts, width)
        return float(losses.sum()), slopes

    def rounded_by_round(self, forecasts: Floats, width: float) -> tuple[Floats, Floats]:
        errors, curvature = forecasts - self._outcomes, self.sharpness**2 / width
        slopes = np.clip(errors * curvature, self._below, self._above)
        return (slopes * (errors - slopes / (2 * curvature))).sum(axis=1), slopes

    def best_on_simplex(self, errors: Floats, shares: Floats) -> Floats:
        """The v >= 0 with shares @ v = 1 for which errors @ v, a sharpened error, loses least."""
        return least_on_simplex(Terms(errors, np.zeros(len(errors)), self._slope_ranges()), shares)

    def best_fit(self, basis: Floats, targets: Floats) -> Floats:
        """The v for which basis @ v - targets, a sharpened error, loses least."""
        return least_anywhere(Terms(basis, targets, self._slope_ranges()))

    def _slope_ranges(self) -> Floats:
        """For errors multiplied by the sharpness, which frees the program of the data's units."""
        return np.column_stack(
            [(side / self.sharpness).ravel() for side in (self._below, self._above)]
        )
