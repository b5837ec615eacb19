"""The best strategy found so far for each player, and the bounds that they put on the value."""

import math

import numpy as np

from hedgerow.games.payoffs import (
    Matrix,
    as_strategy,
    is_sparse,
    pure,
    quantile_of,
    sample_of,
    stored,
)
from hedgerow.schema.arrays import Floats

_WORTH_SPARSE = 40_000  # Cells, of which nearly all are the typical payoff.


class ValueBounds:
    """Every zero-sum method works on one of these, and narrows it through `update`.

    `matrix` is the caller's, minus `shift` and divided by `unit` so that it lies within ±1. `lower`
    and `upper` are in those units, and `gap` is in the caller's.
    """

    def __init__(self, payoffs: Matrix) -> None:
        row_floors, column_ceilings = payoffs.min(axis=1), payoffs.max(axis=0)
        if is_sparse(payoffs):
            row_floors, column_ceilings = row_floors.toarray(), column_ceilings.toarray()
        self.least, self.most = float(row_floors.min()), float(column_ceilings.max())
        self.span = self.most - self.least
        self.unit = 2.0 ** max(math.frexp(self.span)[1], -1000)  # A power of 2 divides exactly.
        self.matrix = payoffs.copy()
        entries = stored(self.matrix)
        full = len(entries) == math.prod(payoffs.shape)
        self.shift = _offset(entries) if full else 0.0
        entries -= self.shift
        entries /= self.unit
        if full and len(entries) > max(_WORTH_SPARSE, 20 * int(np.count_nonzero(entries != 0))):
            from scipy.sparse import csr_array

            self.matrix = csr_array(self.matrix)
        # The gap to reach: in the caller's units, or else as a share of the payoffs in play.
        self.target = self.precision = 0.0
        self._is_precise = False

        # Start from the pure maximin strategies, which solve a game that has a saddle point.
        rows, columns = payoffs.shape
        self.row = pure(int(row_floors.argmax()), rows)
        self.column = pure(int(column_ceilings.argmin()), columns)
        self.lower = (float(row_floors.max()) - self.shift) / self.unit
        self.upper = (float(column_ceilings.min()) - self.shift) / self.unit

    @property
    def gap(self) -> float:
        return max(0.0, self.upper - self.lower) * self.unit

    @property
    def converged(self) -> bool:
        return self.gap <= self.target or self._is_precise

    def payoffs_in_play(self) -> float:
        """The expected absolute payoff. A huge penalty that nobody risks does not count."""
        return float(self.row @ abs(self.matrix) @ self.column) * self.unit

    def update(self, row: Floats, column: Floats) -> tuple[Floats, Floats]:
        """Keep each strategy that improves its bound. Returns the payoffs by row and by column."""
        row, column = as_strategy(row), as_strategy(column)
        by_row, by_column = self.matrix @ column, row @ self.matrix
        if (lower := float(by_column.min())) > self.lower:
            self.row, self.lower = row, lower
        if (upper := float(by_row.max())) < self.upper:
            self.column, self.upper = column, upper
        near = self.target < self.gap <= self.precision * self.unit
        self._is_precise = near and self.gap <= self.precision * self.payoffs_in_play()
        return by_row, by_column


def _offset(entries: Floats) -> float:
    """The median, if most payoffs are close to it. Otherwise a shift only destroys sparsity."""
    sample = sample_of(entries)
    median = quantile_of(sample)
    return median if abs(median) > 3 * quantile_of(np.abs(sample - median)) else 0.0
