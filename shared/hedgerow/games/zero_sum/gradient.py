"""Two gradient learners who take turns, the second of whom anticipates the first.

That is the primal-dual hybrid gradient method, here with the reflection, anchoring and restarts of
Lu and Yang (arXiv:2407.16144). Each action has its own rate, and the common step follows the
curvature that play meets, which is far below the matrix's norm once most actions have dropped out.
"""

import math

import numpy as np

from hedgerow.games.budget import Effort
from hedgerow.games.payoffs import Matrix, is_sparse, stored
from hedgerow.games.scaling import balancing_rates
from hedgerow.games.zero_sum.bounds import Bracket
from hedgerow.schema.arrays import Floats

# Play restarts when its residual has fallen this far, or less far and is rising again, or when it
# has gone on for this share of all iterations.
_AMPLE_FALL, _SOME_FALL, _LONG_SHARE = 0.2, 0.8, 0.36
_STEP_GROWTH, _STEP_SAFETY = 0.3, 0.95
_CAUTION = 0.3  # Each growth that proves too much scales later ones by this, so the step settles.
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

    def climb(self, step: float, gains: Floats) -> Floats:
        """Step along the gains and back onto the simplex. Returns the way from the anchor."""
        rates, playing, count = self.rates, self._playing, -1
        # The level above which actions are played, by Newton's method from the last support.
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


class Learners:
    """Products are float32, but only of the way from an anchor whose own are float64.

    Their error thus shrinks with the distance left to go, and sets no floor under the gap.
    """

    _curvature: float  # The most since the restart.

    def __init__(self, bracket: Bracket, effort: Effort) -> None:
        self._bracket, self._effort = bracket, effort
        self._matrix = bracket.matrix.astype(np.float32)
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

    def play(self, iterations: float) -> None:
        """Stops early when the bracket closes or the effort is spent."""
        effort, bracket = self._effort, self._bracket
        end = effort.iterations + iterations
        while effort.iterations < end and not (bracket.closed or effort.spent):
            effort.iterations += 1
            self._iterate()
        self.offer()

    def offer(self) -> tuple[Floats, Floats]:
        payoffs = self._bracket.offer(self.row.strategy, self.column.strategy)
        self._effort.note(self._bracket.gap)
        return payoffs

    def _iterate(self) -> None:
        row, column, step, balance = self.row, self.column, self._step, self._balance
        column_gains = column.anchor_gains - self._transposed @ row.climb(step * balance, row.gains)
        foreseen = 2 * column_gains - column.gains
        row_gains = row.anchor_gains + self._matrix @ column.climb(step / balance, foreseen)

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

        gap = (self._anchor_gap + row_gains.max() + column_gains.max()) * self._bracket.unit
        if curvature * step > 1:
            self._growth *= _CAUTION if self._grown else 1
            self._step, self._grown = _STEP_SAFETY / curvature, False
            self._restart()
        elif gap <= self._bracket.target or self._is_stale(residual):
            self._retune()
            self._restart()
        else:
            self._residual, share = residual, self._age / (self._age + 1)
            row.reflect(row_gains, share)
            column.reflect(column_gains, share)
            self._effort.note(min(float(gap), self._bracket.gap))

    def _is_stale(self, residual: float) -> bool:
        return (
            residual < _AMPLE_FALL * self._first_residual
            or self._residual < residual < _SOME_FALL * self._first_residual
            or self._age > 4 + _LONG_SHARE * self._effort.iterations
        )

    def _retune(self) -> None:
        """Lengthen the step if it was safe, and give more of it to whoever had further to go."""
        safe = _STEP_SAFETY / max(self._curvature, 1e-12)
        self._step, self._grown = min(self._step * (1 + self._growth), safe), True
        row, column = (one.squared(one.strategy - one.anchor) for one in (self.row, self.column))
        if row and column:
            balance = (
                self._balance * (math.sqrt(row / column) / self._balance) ** _BALANCE_SMOOTHING
            )
            first = self._first_balance
            self._balance = min(max(balance, first / _BALANCE_RANGE), first * _BALANCE_RANGE)

    def _restart(self) -> None:
        by_row, by_column = self.offer()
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
        """Of the scaled matrix, along the simplices, roughly: two rounds of power iteration."""
        gains, size = np.cos(np.arange(len(self.column.rates)) ** 2.0), 1.0
        for player, matrix in [(self.column, self._matrix), (self.row, self._transposed)] * 2:
            move = player.rates * (gains - player.rates @ gains / player.rates.sum())
            size = math.sqrt(player.squared(move)) or 1.0
            gains = matrix @ (move / size).astype(np.float32)
        return size
