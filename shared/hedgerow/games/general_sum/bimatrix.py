"""A game with a payoff matrix for each player: payoffs, best responses and deviation gains."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.games.payoffs import as_matrix, as_strategy, dense, pure
from hedgerow.schema.arrays import Floats, as_floats

TIE = 1e-9  # Of a player's range of payoffs. Mixtures that pay this nearly the same are as good.
_SUM_SLACK = 1e-6


class Pair(NamedTuple):
    """A number for each player."""

    row: float
    column: float


@dataclass(frozen=True, slots=True)
class Profile:
    """A strategy for each player. It is a Nash equilibrium to the extent that `gains` are 0."""

    row: Floats
    column: Floats
    payoffs: Pair
    gains: Pair  # The most that each could add by deviating alone.

    @property
    def gap(self) -> float:
        return max(self.gains)


class Bimatrix:
    """Where a strategy is asked for, give an action's number or a probability for each action."""

    def __init__(self, row_payoffs: Any, column_payoffs: Any = None) -> None:
        """Both have the row player's actions as rows. With one matrix, the game is zero-sum."""
        self.row_payoffs = dense(as_matrix(row_payoffs, "the row player's matrix"))
        self.column_payoffs = (
            -self.row_payoffs
            if column_payoffs is None
            else dense(as_matrix(column_payoffs, "the column player's matrix"))
        )
        self.shape = self.row_payoffs.shape
        if self.column_payoffs.shape != self.shape:
            raise InputError(
                "the players' matrices must have one shape, with the row player's actions as rows,"
                f" not {self.shape} and {self.column_payoffs.shape}"
            )
        self.spans = Pair(float(np.ptp(self.row_payoffs)), float(np.ptp(self.column_payoffs)))
        # Each player's payoffs moved into [0, 1], which changes no best response.
        both = self.row_payoffs, self.column_payoffs
        self.scaled = tuple((one - one.min()) / (float(np.ptp(one)) or 1) for one in both)

    def payoffs(self, row: Any, column: Any) -> Pair:
        """What each player expects."""
        row, column = self._strategy(row, 0), self._strategy(column, 1)
        return Pair(
            float(row @ self.row_payoffs @ column), float(row @ self.column_payoffs @ column)
        )

    def best_rows(self, column: Any) -> list[int]:
        """The row player's best responses."""
        return _best(self.scaled[0] @ self._strategy(column, 1))

    def best_columns(self, row: Any) -> list[int]:
        """The column player's best responses."""
        return _best(self._strategy(row, 0) @ self.scaled[1])

    def pure_equilibria(self, most: int | None = None) -> list[tuple[int, int]]:
        """Each row and column that are best responses to each other."""
        stable = self.row_payoffs == self.row_payoffs.max(axis=0)
        stable &= self.column_payoffs == self.column_payoffs.max(axis=1, keepdims=True)
        return [(row, column) for row, column in np.argwhere(stable)[:most].tolist()]

    def profile(self, row: Any, column: Any) -> Profile:
        """The strategies with their payoffs, and what each player would gain by deviating."""
        row, column = self._strategy(row, 0), self._strategy(column, 1)
        gains = Pair(*(float(each.max()) for each in self._excesses(row, column)))
        return Profile(row, column, self.payoffs(row, column), gains)

    def nash_map(self, row: Any, column: Any) -> tuple[Floats, Floats]:
        """Add to each action what it would gain. The equilibria are exactly the fixed points."""
        row, column = self._strategy(row, 0), self._strategy(column, 1)
        by_row, by_column = self._excesses(row, column)
        return as_strategy(row + by_row), as_strategy(column + by_column)

    def is_equilibrium(self, profile: Profile, tolerance: float | None = None) -> bool:
        """Without a tolerance, whether each gain is within 1e-9 of that player's range."""
        return all(
            gain <= (TIE * span if tolerance is None else tolerance * min(1, span))
            for gain, span in zip(profile.gains, self.spans, strict=True)
        )

    def _excesses(self, row: Floats, column: Floats) -> tuple[Floats, Floats]:
        by_row, by_column = self.scaled[0] @ column, row @ self.scaled[1]
        return (
            np.maximum(by_row - row @ by_row, 0) * self.spans.row,
            np.maximum(by_column - by_column @ column, 0) * self.spans.column,
        )

    def _strategy(self, given: Any, player: int) -> Floats:
        count, what = self.shape[player], f"the {Pair._fields[player]} player's strategy"
        if isinstance(given, Integral):
            if not 0 <= int(given) < count:
                raise InputError(f"{what} must be an action from 0 to {count - 1}, not {given}")
            return pure(int(given), count)
        strategy = as_floats(given, what, 1)
        if len(strategy) != count:
            raise InputError(f"{what} has {len(strategy)} probabilities for {count} actions")
        if not (strategy.min() >= -TIE and abs(strategy.sum() - 1) <= _SUM_SLACK):
            raise InputError(f"{what} must be probabilities: at least 0, and summing to 1")
        return as_strategy(strategy)


def _best(payoffs: Floats) -> list[int]:
    return [int(action) for action in np.flatnonzero(payoffs >= payoffs.max() - TIE)]
