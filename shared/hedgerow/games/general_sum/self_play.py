"""Hedge against Hedge, whose average joint play converges to a coarse correlated equilibrium."""

from dataclasses import dataclass, field

import numpy as np

from hedgerow.games.budget import Budget
from hedgerow.games.general_sum.bimatrix import Bimatrix, Pair
from hedgerow.schema.arrays import Floats

_BLOCK = 256  # Rounds whose joint play is added up in one product.


@dataclass(frozen=True, slots=True)
class CoarseCorrelatedEquilibrium:
    """A distribution over cells. No fixed action adds more than `gains` to a player's payoff."""

    joint: Floats
    payoffs: Pair
    gains: Pair
    iterations: int
    trace: list[tuple[int, float]] = field(repr=False)

    @property
    def row(self) -> Floats:
        """How often each row is played. With `column`, it need not be a Nash equilibrium."""
        return np.asarray(self.joint.sum(axis=1))

    @property
    def column(self) -> Floats:
        return np.asarray(self.joint.sum(axis=0))

    @property
    def gap(self) -> float:
        return max(self.gains)


def run_self_play(game: Bimatrix, budget: Budget) -> CoarseCorrelatedEquilibrium:
    from hedgerow.games.hedge import Hedge

    row, column = map(Hedge, game.shape)
    row_losses, column_losses = (1 - payoffs for payoffs in game.scaled)
    rows, columns = (np.empty((_BLOCK, count)) for count in game.shape)
    summed = np.zeros(game.shape)
    while True:
        count = int(min(_BLOCK, 1 + budget.iterations // 8, budget.iterations_left))
        for turn in range(count):
            rows[turn], columns[turn] = row.strategy, column.strategy
            row.learn(row_losses @ columns[turn])
            column.learn(rows[turn] @ column_losses)
        summed += rows[:count].T @ columns[:count]
        budget.iterations += count
        joint = summed / summed.sum()
        gains, done = _gains(game, joint), budget.exhausted
        budget.record(max(gains), always=done)
        if done:
            break
    payoffs = Pair(*(float(np.vdot(joint, one)) for one in (game.row_payoffs, game.column_payoffs)))
    return CoarseCorrelatedEquilibrium(joint, payoffs, gains, budget.iterations, budget.trace)


def _gains(game: Bimatrix, joint: Floats) -> Pair:
    by_row, by_column = game.scaled
    row = (by_row @ joint.sum(axis=0)).max() - np.vdot(joint, by_row)
    column = (joint.sum(axis=1) @ by_column).max() - np.vdot(joint, by_column)
    return Pair(max(0.0, float(row)) * game.spans.row, max(0.0, float(column)) * game.spans.column)
