"""Turns strategies that are nearly right into exact ones, by a small linear program.

Actions that are clearly unplayed are left out. Those that are clearly played are eliminated, since
the other player must be indifferent among them. HiGHS decides the rest. An action that proves to
have been misjudged joins the undecided ones, for another try.
"""

import numpy as np
from scipy.linalg import lapack

from hedgerow.games.budget import Effort
from hedgerow.games.payoffs import Matrix, dense, is_sparse, stored
from hedgerow.games.threads import one_thread
from hedgerow.games.zero_sum import costs
from hedgerow.games.zero_sum.bounds import Bracket, as_strategy
from hedgerow.games.zero_sum.gradient import Learners, Player
from hedgerow.games.zero_sum.lp import Answer, balanced, refine, solve_bordered
from hedgerow.schema.arrays import Flags, Floats, Ints

_SPARE_ACTIONS, _SPARE_SHARE = 6, 0.06
_LEAST_PIVOT = 1e-9


class _Side:
    """One player's actions, from the most surely played to the most surely not."""

    def __init__(self, player: Player, gains: Floats, matrix: Matrix) -> None:
        self.scales = np.sqrt(player.rates)
        behind = (gains.max() - gains) * self.scales
        # One action stands for all its copies, which would make the elimination singular.
        fingerprints = matrix @ np.cos(np.arange(matrix.shape[1]) ** 2.0)
        mantissas, exponents = np.frexp(fingerprints)
        rounded = np.ldexp(mantissas.round(11), exponents)
        _, firsts, groups = np.unique(rounded, return_index=True, return_inverse=True)
        weights = np.bincount(groups, player.strategy) / self.scales[firsts]
        self.order = firsts[np.lexsort((behind[firsts], -weights))]
        self.support = int(np.count_nonzero(weights))
        self.played = self.undecided = self.order[:0]

    def divide(self, played: int, kept: int) -> None:
        self.played, self.undecided = self.order[:played], self.order[played:kept]

    @property
    def kept(self) -> Ints:
        return np.concatenate([self.played, self.undecided])

    def spread(self, weights: Floats) -> Floats:
        strategy = np.zeros(len(self.scales))
        strategy[self.kept] = weights[:-1] * self.scales[self.kept]
        return strategy

    def admit(self, gains: Floats, most: int) -> int:
        """Take in the actions left out that beat all of those kept. Returns how many."""
        ahead = (gains - gains[self.kept].max()) * self.scales
        better = self.order[ahead[self.order] > 0]
        better = better[np.argsort(-ahead[better])[:most]]
        self.undecided = np.concatenate([self.undecided, better])
        return len(better)

    def widen(self, count: int) -> None:
        """Take in the likeliest of the actions left out."""
        left_out = self.order[~np.isin(self.order, self.kept)]
        self.undecided = np.concatenate([self.undecided, left_out[:count]])

    def doubt(self, wrong: Flags, count: int) -> None:
        """Release these played actions, and the least sure of the rest, `count` in all."""
        ranked = np.concatenate([self.played[~wrong], self.played[wrong]])
        self.played, released = np.split(ranked, [len(ranked) - count])
        self.undecided = np.concatenate([self.undecided, released])


def finish(bracket: Bracket, learners: Learners, effort: Effort, allowance: float) -> float:
    """Works while the next try costs less than what is left of `allowance`. Returns the cost."""
    by_row, by_column = learners.offer()
    rows = _Side(learners.row, by_row, bracket.matrix)
    columns = _Side(learners.column, -by_column, bracket.matrix.T)
    support = min(rows.support, columns.support)
    spare = _SPARE_ACTIONS + int(_SPARE_SHARE * support)
    spent = 3 * costs.iteration_cost(bracket.matrix)
    for played in dict.fromkeys([support - spare if support > 3 * spare else 0, 0]):
        for side in (rows, columns):
            side.divide(played, min(side.support, support + spare) + spare)
        while not bracket.closed and effort.seconds_left:
            if spent + (cost := _cost(bracket, rows, columns)) > allowance:
                return spent
            spent += cost
            if not _try(bracket, effort, rows, columns, 2 * spare):
                break
    return spent


def _cost(bracket: Bracket, rows: _Side, columns: _Side) -> float:
    matrix, height, width = bracket.matrix, len(rows.undecided), len(columns.undecided)
    filled = 1 if len(rows.played) else len(stored(matrix)) / matrix.shape[0] / matrix.shape[1]
    return (
        costs.program_cost(height, width, filled * height * width)
        + costs.elimination_cost(len(rows.played))
        + (20 if is_sparse(matrix) else 3) * costs.iteration_cost(matrix)
    )


def _try(bracket: Bracket, effort: Effort, rows: _Side, columns: _Side, most: int) -> bool:
    """Solve the part that is kept, and revise the sides. False if another try would not help."""
    with one_thread():  # Again, as importing this module may have loaded scipy's own BLAS.
        answer = _solve_part(bracket, effort, rows, columns)
    if answer is None:  # Too much was taken for granted.
        if len(rows.played) < most or len(rows.undecided) > 2.5 * most:
            return False
        for side in (rows, columns):
            side.doubt(np.zeros(len(side.played), bool), most // 2)
            side.widen(most // 2)
        return True
    row, column = rows.spread(answer.row), columns.spread(answer.column)
    bracket.offer(row, column)
    wrong_rows, wrong_columns = row[rows.played] < 0, column[columns.played] < 0
    doubted = int(max(wrong_rows.sum(), wrong_columns.sum()))
    admitted = rows.admit(bracket.matrix @ column, most)
    admitted += columns.admit(-row @ bracket.matrix, most)
    rows.doubt(wrong_rows, doubted)
    columns.doubt(wrong_columns, doubted)
    if not (doubted or admitted or bracket.closed):
        refine(bracket, as_strategy(row), as_strategy(column))
    effort.note(bracket.gap, always=True)
    return bool(doubted or admitted)


def _solve_part(bracket: Bracket, effort: Effort, rows: _Side, columns: _Side) -> Answer | None:
    part, count = bracket.matrix[np.ix_(rows.kept, columns.kept)], len(rows.played)
    scales = rows.scales[rows.kept], columns.scales[columns.kept]
    system = balanced(dense(part) if count else part, *scales)
    if not count:
        return solve_bordered(system, effort, costs.suits_simplex(part))
    factors, pivots, _ = lapack.dgetrf(system[:count, :count])
    sizes = np.abs(factors.diagonal())
    if not sizes.min() > _LEAST_PIVOT * sizes.max():
        return None
    beside = lapack.dgetrs(factors, pivots, system[:count, count:])[0]
    below = system[count:, :count]
    answer = solve_bordered(system[count:, count:] - below @ beside, effort)
    if answer is None:
        return None
    played = lapack.dgetrs(factors, pivots, -answer.row @ below, trans=1)[0]
    return Answer(np.append(played, answer.row), np.append(-beside @ answer.column, answer.column))
