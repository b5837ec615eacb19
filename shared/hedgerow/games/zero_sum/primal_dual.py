"""The "regret" method: the primal-dual hybrid gradient method (PDHG).

The players take gradient steps in turn, and the second extrapolates the first's move. Reflection,
anchoring and restarts follow Lu and Yang (arXiv:2407.16144). Each action has its own rate. The step
follows the observed curvature, which is far below the matrix's norm once most actions have dropped
out.
"""

import math

import numpy as np

from hedgerow.games.budget import Budget
from hedgerow.games.payoffs import Matrix, balancing_rates, is_sparse, stored
from hedgerow.games.zero_sum.bounds import ValueBounds
from hedgerow.schema.arrays import Floats

# Restart when the residual has fallen to the first share of its start, or to the second and is
# rising again, or when this run has taken the third share of all iterations.
_SUFFICIENT_DECAY, _NECESSARY_DECAY, _LONG_SHARE = 0.2, 0.8, 0.36
_STEP_GROWTH, _STEP_SAFETY = 0.3, 0.95
_CAUTION = 0.3  # Damps the step's growth after each overshoot, so that it settles.
_BALANCE_SMOOTHING, _BALANCE_RANGE = 0.3, 100.0
_NEGLIGIBLE = 1e-18  # Of the largest payoff. Its square still fits a float32.


class Player:
    """A maximiser. `gains` is what each action earns against the other's `point`."""

    point: Floats
    gains: Floats
    anchor: Floats
    anchor_gains: Floats

    def __init__(self, rates: Floats) -> None:
        self.rates, self._inverse_rates = rates, 1 / rates
        self.strategy: Floats = np.sqrt(rates) / np.sqrt(rates).sum()
        self._playing = np.ones(len(rates))

    def restart(self, gains: Floats) -> None:
        self.point = self.anchor = self.strategy
        self.gains = self.anchor_gains = gains - gains.max()

    def ascend(self, step: float, gains: Floats) -> Floats:
        """A projected gradient step. Returns the new strategy minus the anchor."""
        rates, playing, count = self.rates, self._playing, -1
        # Find the simplex projection's threshold by Newton's method, from the last support.
        moved = self.point + step * rates * gains
        heights = moved * self._inverse_rates
        for attempt in range(len(rates) + 1):
            level = (moved @ playing - 1) / (rates @ playing)
            above = heights > level
            before, count = count, int(np.count_nonzero(above))
            if not count or (attempt and count >= before):
                break
            playing = above.astype(np.float64)
        strategy = np.maximum(moved - level * rates, 0)
        if (total := strategy.sum()) > 0:
            self.strategy, self._playing = strategy / total, playing
        return (self.strategy - self.anchor).astype(np.float32)

    def reflect(self, gains: Floats, share: float) -> None:
        self.point = self.anchor + share * (2 * self.strategy - self.point - self.anchor)
        self.gains = self.anchor_gains + share * (2 * gains - self.gains - self.anchor_gains)

    def squared(self, move: Floats) -> float:
        return float(move @ (move * self._inverse_rates))


class PrimalDual:
    """Multiplies in float32, but only the offset from an anchor whose products are float64.

    Rounding error thus shrinks as the iterates converge, and sets no floor under the gap.
    """

    _curvature: float  # The largest since the restart.

    def __init__(self, bounds: ValueBounds, budget: Budget) -> None:
        self._bounds, self._budget = bounds, budget
        self._matrix = bounds.matrix.astype(np.float32)
        entries = stored(self._matrix)
        entries *= np.abs(entries) > _NEGLIGIBLE  # Subnormal numbers are slow.
        self._transposed = self._matrix.T.tocsr() if is_sparse(self._matrix) else self._matrix.T
        squares = self._matrix * self._matrix
        self.row, self.column = map(Player, balancing_rates(squares))
        self._step, self._growth, self._grown = 1 / self._norm(), _STEP_GROWTH, False
        self.rank = self._energy(squares) * self._step**2  # The stable rank, roughly.
        sizes = [player.squared(player.strategy) for player in (self.row, self.column)]
        self._balance = self._first_balance = math.sqrt(sizes[0] / sizes[1])
        self._restart()

    def iterate(self, iterations: float) -> None:
        """Stops early if the bounds converge or the budget runs out."""
        budget, bounds = self._budget, self._bounds
        end = budget.iterations + iterations
        while budget.iterations < end and not (bounds.converged or budget.exhausted):
            budget.iterations += 1
            self._step_both()
        self.update_bounds()

    def update_bounds(self) -> tuple[Floats, Floats]:
        payoffs = self._bounds.update(self.row.strategy, self.column.strategy)
        self._budget.record(self._bounds.gap)
        return payoffs

    def _step_both(self) -> None:
        row, column, step, balance = self.row, self.column, self._step, self._balance
        column_gains = column.anchor_gains - self._transposed @ row.ascend(
            step * balance, row.gains
        )
        foreseen = 2 * column_gains - column.gains
        row_gains = row.anchor_gains + self._matrix @ column.ascend(step / balance, foreseen)

        row_move = row.strategy - row.point
        length = row.squared(row_move) / balance
        length += column.squared(column.strategy - column.point) * balance
        coupling = 2 * float(row_move @ (row_gains - row.gains))
        curvature = abs(coupling) / length if length else 0.0
        self._curvature = max(self._curvature, curvature)
        residual = math.sqrt(max(length + step * coupling, 0))
        self._age += 1
        if self._age == 1:
            self._first_residual = residual

        gap = (self._anchor_gap + row_gains.max() + column_gains.max()) * self._bounds.unit
        if curvature * step > 1:
            self._growth *= _CAUTION if self._grown else 1
            self._step, self._grown = _STEP_SAFETY / curvature, False
            self._restart()
        elif gap <= self._bounds.target or self._should_restart(residual):
            self._retune()
            self._restart()
        else:
            self._residual, share = residual, self._age / (self._age + 1)
            row.reflect(row_gains, share)
            column.reflect(column_gains, share)
            self._budget.record(min(float(gap), self._bounds.gap))

    def _should_restart(self, residual: float) -> bool:
        return (
            residual < _SUFFICIENT_DECAY * self._first_residual
            or self._residual < residual < _NECESSARY_DECAY * self._first_residual
            or self._age > 4 + _LONG_SHARE * self._budget.iterations
        )

    def _retune(self) -> None:
        """Lengthen the step if it was safe, and shift it toward the player who moved further."""
        safe = _STEP_SAFETY / max(self._curvature, 1e-12)
        self._step, self._grown = min(self._step * (1 + self._growth), safe), True
        row, column = (one.squared(one.strategy - one.anchor) for one in (self.row, self.column))
        if row and column:
            ratio, first = math.sqrt(row / column) / self._balance, self._first_balance
            balance = self._balance * ratio**_BALANCE_SMOOTHING
            self._balance = min(max(balance, first / _BALANCE_RANGE), first * _BALANCE_RANGE)

    def _restart(self) -> None:
        by_row, by_column = self.update_bounds()
        self.row.restart(by_row)
        self.column.restart(-by_column)
        self._anchor_gap = float(by_row.max() - by_column.min())
        self._age, self._curvature = 0, 0.0
        self._residual = self._first_residual = math.inf

    def _energy(self, squares: Matrix) -> float:
        """The scaled matrix's sum of squares, less that of its rows' and columns' means."""
        rows, columns = (player.rates.astype(np.float32) for player in (self.row, self.column))
        by_row, by_column = self._matrix @ columns, self._transposed @ rows
        means = rows @ by_row**2 / columns.sum() + columns @ by_column**2 / rows.sum()
        means -= (rows @ by_row) ** 2 / rows.sum() / columns.sum()
        return float(rows @ (squares @ columns) - means)

    def _norm(self) -> float:
        """A rough norm of the scaled matrix along the simplices, by two power iterations."""
        gains, size = np.cos(np.arange(len(self.column.rates)) ** 2.0), 1.0
        for player, matrix in [(self.column, self._matrix), (self.row, self._transposed)] * 2:
            move = player.rates * (gains - player.rates @ gains / player.rates.sum())
            size = math.sqrt(player.squared(move)) or 1.0
            gains = matrix @ (move / size).astype(np.float32)
        return size
