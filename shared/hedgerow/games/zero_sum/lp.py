"""Zero-sum games as linear programs for HiGHS: the whole game, or a part left to polish."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.optimize import linprog

from hedgerow.games.budget import Budget
from hedgerow.games.payoffs import (
    Matrix,
    as_strategy,
    balancing_rates,
    dense,
    is_sparse,
    quantile_of,
    stored,
)
from hedgerow.games.threads import one_thread
from hedgerow.games.zero_sum import costs
from hedgerow.games.zero_sum.bounds import ValueBounds
from hedgerow.games.zero_sum.primal_dual import Player, PrimalDual
from hedgerow.schema.arrays import Flags, Floats, Ints

_LARGEST_COEFFICIENT = 1e12  # HiGHS refuses 1e15, and drops those below 1e-9.
_UNEVEN = 100  # Between the scales of actions, beyond which they are balanced first.
_WORTH_BALANCING = 5_000  # Entries.
_TINY = 30  # Actions in all.
_HUGE = 1e6  # Times the typical payoff.
_MOST_REFINED = 4000
_SPARE_ACTIONS, _SPARE_SHARE = 6, 0.06
_LEAST_PIVOT = 1e-9


class LpSolution(NamedTuple):
    """Each player's weights, followed by the value as that player sees it."""

    row: Floats
    column: Floats


def solve_whole(bounds: ValueBounds, budget: Budget, simplex: bool) -> None:
    """Tries other scalings, with tighter tolerances, only while the gap is too large."""
    careful = False
    for system, row_scales, column_scales in _scalings(bounds.matrix):
        # Uneven actions double the interior-point method's iterations, even once balanced.
        uneven = isinstance(row_scales, np.ndarray)
        if solution := solve_bordered(system, budget, simplex or careful or uneven, careful):
            row, column = solution.row[:-1] * row_scales, solution.column[:-1] * column_scales
            bounds.update(row, column)
            if not bounds.converged:
                refine(bounds, as_strategy(row), as_strategy(column))
        if bounds.converged or not budget.seconds_left:
            return
        careful = True


def _scalings(matrix: Matrix) -> Iterator[tuple[Matrix, Floats | float, Floats | float]]:
    """The game in several scalings, the most promising first, each with its actions' scales."""
    values = np.abs(stored(matrix))
    values = values[values > 0]
    large, typical = (max(quantile_of(values, at), 1 / _LARGEST_COEFFICIENT) for at in (0.9, 0.5))
    plain_unit = large if costs.is_badly_scaled(matrix) else typical
    if small := len(values) < _WORTH_BALANCING:
        yield bordered(matrix / plain_unit), 1, 1
    rows, columns = map(np.sqrt, balancing_rates(matrix * matrix))
    spreads = (quantile_of(one, 0.9) / quantile_of(one, 0.1) for one in (rows, columns))
    if max(spreads) > _UNEVEN:
        yield balanced(matrix, rows, columns), rows, columns
    if not small:
        yield bordered(matrix / plain_unit), 1, 1
    # A huge penalty leads to the same actions as a merely large one.
    capped = matrix / typical
    np.clip(stored(capped), -_HUGE, _HUGE, out=stored(capped))
    yield bordered(capped), 1, 1
    yield balanced(matrix, rows, columns), rows, columns
    for unit in (typical, math.sqrt(typical) * 1e-3, 1.0):
        yield bordered(matrix / unit), 1, 1


def balanced(matrix: Matrix, row_scales: Floats, column_scales: Floats) -> Matrix:
    """`bordered`, in units in which the actions, the value and the sum are of a like size."""
    typical = float(row_scales @ abs(matrix) @ column_scales) / max(len(stored(matrix)), 1) or 1.0
    left = np.append(row_scales / typical, 1 / column_scales.mean())
    right = np.append(column_scales, typical / row_scales.mean())
    system = bordered(matrix) * left[:, np.newaxis] * right
    return system.tocsr() if is_sparse(system) else system


def bordered(matrix: Matrix) -> Matrix:
    """[[M, -1], [-1, 0]], so that [p, v] times it is each column's excess over v, then -sum(p)."""
    rows, columns = matrix.shape
    if is_sparse(matrix):
        return sparse.block_array(
            [[matrix, -np.ones((rows, 1))], [-np.ones((1, columns)), None]], format="csr"
        )
    whole = np.full((rows + 1, columns + 1), -1.0)
    whole[:-1, :-1], whole[-1, -1] = matrix, 0
    return whole


def solve_bordered(
    matrix: Matrix, budget: Budget, simplex: bool = True, careful: bool = False
) -> LpSolution | None:
    """Maximise v, where [p, v] @ matrix is at least 0 but for its last entry, which is -1.

    The other player's weights are the dual solution. None if HiGHS finds no optimum.
    """
    # The simplex method's basis is as large as the number of constraints, so those are the fewer.
    flipped = matrix.shape[1] > matrix.shape[0]
    constraints = matrix if flipped else -matrix.T
    count = constraints.shape[1]
    objective, ranges = np.zeros(count), np.tile([0, np.inf], (count, 1))
    objective[-1], ranges[-1, 0] = 1 if flipped else -1, -np.inf
    # Either method can cycle on a badly scaled game.
    most = 1000 + 30 * sum(matrix.shape) if simplex else 300
    # Each option costs scipy a tenth of what a tiny game does, so only those that matter are set.
    options: dict[str, float] = {"presolve": careful or is_sparse(matrix)}
    if careful or sum(matrix.shape) > _TINY:
        options["maxiter"] = most
    if careful:
        options["primal_feasibility_tolerance"] = options["dual_feasibility_tolerance"] = 1e-10
    if budget.seconds_left < math.inf:
        options["time_limit"] = budget.seconds_left
    result = linprog(
        objective,
        A_ub=constraints[:-1],
        b_ub=np.zeros(constraints.shape[0] - 1),
        A_eq=constraints[-1:],
        b_eq=[-1 if flipped else 1],
        bounds=ranges,
        method="highs-ds" if simplex else "highs-ipm",
        options=options,
    )
    if not result.success:
        return None
    other = np.append(-result.ineqlin.marginals, result.x[-1])
    return LpSolution(other, result.x) if flipped else LpSolution(result.x, other)


def refine(bounds: ValueBounds, row: Floats, column: Floats) -> None:
    """Remove HiGHS's error, by solving for each player's indifference over the support."""
    rows, columns = np.flatnonzero(row > 0), np.flatnonzero(column > 0)
    if not 0 < len(rows) * len(columns) <= _MOST_REFINED**2:
        return
    system = bordered(dense(bounds.matrix[np.ix_(rows, columns)]))
    value = row @ (bounds.matrix @ column)
    row, column = row.copy(), column.copy()
    for weights, played, equations in ((row, rows, system.T), (column, columns, system)):
        excess = equations @ np.append(weights[played], value)
        excess[-1] += 1
        sizes = np.abs(equations[:, :-1]) @ weights[played] + 1e-300
        units = np.append(weights[played], sizes[:-1].min())
        scaled = equations * units / sizes[:, np.newaxis]
        weights[played] -= (np.linalg.lstsq(scaled, excess / sizes)[0] * units)[:-1]
    bounds.update(row, column)


class _ActiveSet:
    """One player's actions, likeliest first, split into played, undecided and left out."""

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

    def full_strategy(self, weights: Floats) -> Floats:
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

    def release(self, wrong: Flags, count: int) -> None:
        """Move `count` played actions to undecided: the wrong ones, then the least certain."""
        ranked = np.concatenate([self.played[~wrong], self.played[wrong]])
        self.played, released = np.split(ranked, [len(ranked) - count])
        self.undecided = np.concatenate([self.undecided, released])


def polish(bounds: ValueBounds, pdhg: PrimalDual, budget: Budget, allowance: float) -> float:
    """Make nearly optimal strategies exact, by a small LP. Returns the cost, within `allowance`.

    Actions that are clearly unplayed are left out. Those clearly played are removed by Gaussian
    elimination, since the other player must be indifferent among them. HiGHS decides the rest. An
    action that was classed wrongly joins the undecided ones, for another try.
    """
    by_row, by_column = pdhg.update_bounds()
    rows = _ActiveSet(pdhg.row, by_row, bounds.matrix)
    columns = _ActiveSet(pdhg.column, -by_column, bounds.matrix.T)
    support = min(rows.support, columns.support)
    spare = _SPARE_ACTIONS + int(_SPARE_SHARE * support)
    spent = 3 * costs.iteration_cost(bounds.matrix)
    for played in dict.fromkeys([support - spare if support > 3 * spare else 0, 0]):
        for side in (rows, columns):
            side.divide(played, min(side.support, support + spare) + spare)
        while not bounds.converged and budget.seconds_left:
            if spent + (cost := _cost(bounds, rows, columns)) > allowance:
                return spent
            spent += cost
            if not _try(bounds, budget, rows, columns, 2 * spare):
                break
    return spent


def _cost(bounds: ValueBounds, rows: _ActiveSet, columns: _ActiveSet) -> float:
    matrix, height, width = bounds.matrix, len(rows.undecided), len(columns.undecided)
    filled = 1 if len(rows.played) else len(stored(matrix)) / matrix.shape[0] / matrix.shape[1]
    return (
        costs.program_cost(height, width, filled * height * width)
        + costs.elimination_cost(len(rows.played))
        + (20 if is_sparse(matrix) else 3) * costs.iteration_cost(matrix)
    )


def _try(
    bounds: ValueBounds, budget: Budget, rows: _ActiveSet, columns: _ActiveSet, most: int
) -> bool:
    """Solve the reduced game and revise the active sets. False if another try would not help."""
    with one_thread():  # Again, as importing this module may have loaded scipy's own BLAS.
        solution = _solve_part(bounds, budget, rows, columns)
    if solution is None:  # Too many actions were fixed as played or left out.
        if len(rows.played) < most or len(rows.undecided) > 2.5 * most:
            return False
        for side in (rows, columns):
            side.release(np.zeros(len(side.played), bool), most // 2)
            side.widen(most // 2)
        return True
    row, column = rows.full_strategy(solution.row), columns.full_strategy(solution.column)
    bounds.update(row, column)
    wrong_rows, wrong_columns = row[rows.played] < 0, column[columns.played] < 0
    released = int(max(wrong_rows.sum(), wrong_columns.sum()))
    admitted = rows.admit(bounds.matrix @ column, most)
    admitted += columns.admit(-row @ bounds.matrix, most)
    rows.release(wrong_rows, released)
    columns.release(wrong_columns, released)
    if not (released or admitted or bounds.converged):
        refine(bounds, as_strategy(row), as_strategy(column))
    budget.record(bounds.gap, always=True)
    return bool(released or admitted)


def _solve_part(
    bounds: ValueBounds, budget: Budget, rows: _ActiveSet, columns: _ActiveSet
) -> LpSolution | None:
    part, count = bounds.matrix[np.ix_(rows.kept, columns.kept)], len(rows.played)
    scales = rows.scales[rows.kept], columns.scales[columns.kept]
    system = balanced(dense(part) if count else part, *scales)
    if not count:
        return solve_bordered(system, budget, costs.suits_simplex(part))
    factors, pivots, _ = lapack.dgetrf(system[:count, :count])
    sizes = np.abs(factors.diagonal())
    if not sizes.min() > _LEAST_PIVOT * sizes.max():
        return None
    beside = lapack.dgetrs(factors, pivots, system[:count, count:])[0]
    below = system[count:, :count]
    solution = solve_bordered(system[count:, count:] - below @ beside, budget)
    if solution is None:
        return None
    played = lapack.dgetrs(factors, pivots, -solution.row @ below, trans=1)[0]
    return LpSolution(
        np.append(played, solution.row), np.append(-beside @ solution.column, solution.column)
    )
