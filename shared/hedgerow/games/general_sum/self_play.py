"""Both players run Hedge. Their joint play nears a coarse correlated equilibrium, not Nash's."""

from dataclasses import dataclass, field

import numpy as np

from hedgerow.games.budget import Effort
from hedgerow.games.general_sum.bimatrix import Bimatrix, Pair
from hedgerow.schema.arrays import Floats

_BLOCK = 256  # Rounds whose joint play is added up in one product.


@dataclass(frozen=True, slots=True)
class CoarseCorrelatedEquilibrium:
    """Were a cell drawn from `joint`, each player could add only `gains` by a fixed action."""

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


def play_out(game: Bimatrix, effort: Effort) -> CoarseCorrelatedEquilibrium:
    from hedgerow.games.hedge import Hedge

    row, column = map(Hedge, game.shape)
    row_losses, column_losses = (1 - payoffs for payoffs in game.scaled)
    rows, columns = (np.empty((_BLOCK, count)) for count in game.shape)
    summed = np.zeros(game.shape)
    while True:
        count = int(
            min(_BLOCK, 1 + effort.iterations // 8, effort.max_iterations - effort.iterations)
        )
        for turn in range(count):
            rows[turn], columns[turn] = row.strategy, column.strategy
            row.learn(row_losses @ columns[turn])
            column.learn(rows[turn] @ column_losses)
        summed += rows[:count].T @ columns[:count]
        effort.iterations += count
        joint = summed / summed.sum()
        gains, done = _gains(game, joint), effort.spent
        effort.note(max(gains), always=done)
        if done:
            payoffs = (
                float(np.vdot(joint, one)) for one in (game.row_payoffs, game.column_payoffs)
            )
            return CoarseCorrelatedEquilibrium(
                joint, Pair(*payoffs), gains, effort.iterations, effort.trace
            )


def _gains(game: Bimatrix, joint: Floats) -> Pair:
    by_row, by_column = game.scaled
    row = (by_row @ joint.sum(axis=0)).max() - np.vdot(joint, by_row)
    column = (joint.sum(axis=1) @ by_column).max() - np.vdot(joint, by_column)
    return Pair(max(0.0, float(row)) * game.spans.row, max(0.0, float(column)) * game.spans.column)
