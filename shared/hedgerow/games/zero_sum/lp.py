"""A zero-sum game, or a part of one, as a linear program for HiGHS."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from hedgerow.games.budget import Effort
from hedgerow.games.payoffs import Matrix, dense, is_sparse, stored
from hedgerow.games.scaling import balancing_rates
from hedgerow.games.zero_sum.bounds import Bracket, as_strategy, quantile_of
from hedgerow.games.zero_sum.costs import is_wild
from hedgerow.schema.arrays import Floats

_LARGEST_COEFFICIENT = 1e12  # HiGHS refuses 1e15, and drops those below 1e-9.
_UNEVEN = 100  # Between the scales of actions, beyond which they are balanced first.
_WORTH_BALANCING = 5_000  # Entries.
_TINY = 30  # Actions in all.
_HUGE = 1e6  # Times the typical payoff.
_MOST_REFINED = 4000


class Answer(NamedTuple):
    """Each player's weights, followed by the value as that player sees it."""

    row: Floats
    column: Floats


def solve_whole(bracket: Bracket, effort: Effort, simplex: bool) -> None:
    """Tries HiGHS in other ways only if the first leaves too large a gap."""
    careful = False
    for system, row_scales, column_scales in _statements(bracket.matrix):
        # Uneven actions double the interior-point method's iterations, even once balanced.
        uneven = isinstance(row_scales, np.ndarray)
        if answer := solve_bordered(system, effort, simplex or careful or uneven, careful):
            row, column = answer.row[:-1] * row_scales, answer.column[:-1] * column_scales
            bracket.offer(row, column)
            if not bracket.closed:
                refine(bracket, as_strategy(row), as_strategy(column))
        if bracket.closed or not effort.seconds_left:
            return
        careful = True


def _statements(matrix: Matrix) -> Iterator[tuple[Matrix, Floats | float, Floats | float]]:
    """The same game in various units, the likeliest to suit first, with the actions' scales."""
    values = np.abs(stored(matrix))
    values = values[values > 0]
    large, typical = (max(quantile_of(values, at), 1 / _LARGEST_COEFFICIENT) for at in (0.9, 0.5))
    plain_unit = large if is_wild(matrix) else typical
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
    matrix: Matrix, effort: Effort, simplex: bool = True, careful: bool = False
) -> Answer | None:
    """Maximise v, where [p, v] @ matrix is at least 0 but for its last entry, which is -1.

    The other player's weights are the dual solution. None if HiGHS finds no optimum.
    """
    # The simplex method's basis is as large as the number of constraints, so those are the fewer.
    flipped = matrix.shape[1] > matrix.shape[0]
    constraints = matrix if flipped else -matrix.T
    count = constraints.shape[1]
    costs, bounds = np.zeros(count), np.tile([0, np.inf], (count, 1))
    costs[-1], bounds[-1, 0] = 1 if flipped else -1, -np.inf
    # Either method can go round in circles on a badly scaled game.
    most = 1000 + 30 * sum(matrix.shape) if simplex else 300
    # Each option costs scipy a tenth of what a tiny game does, so only those that matter are set.
    options: dict[str, float] = {"presolve": careful or is_sparse(matrix)}
    if careful or sum(matrix.shape) > _TINY:
        options["maxiter"] = most
    if careful:
        options["primal_feasibility_tolerance"] = options["dual_feasibility_tolerance"] = 1e-10
    if effort.seconds_left < math.inf:
        options["time_limit"] = effort.seconds_left
    result = linprog(
        costs,
        A_ub=constraints[:-1],
        b_ub=np.zeros(constraints.shape[0] - 1),
        A_eq=constraints[-1:],
        b_eq=[-1 if flipped else 1],
        bounds=bounds,
        method="highs-ds" if simplex else "highs-ipm",
        options=options,
    )
    if not result.success:
        return None
    other = np.append(-result.ineqlin.marginals, result.x[-1])
    return Answer(other, result.x) if flipped else Answer(result.x, other)


def refine(bracket: Bracket, row: Floats, column: Floats) -> None:
    """Take out HiGHS's tolerances, by making each player indifferent over the actions played."""
    rows, columns = np.flatnonzero(row > 0), np.flatnonzero(column > 0)
    if not 0 < len(rows) * len(columns) <= _MOST_REFINED**2:
        return
    system = bordered(dense(bracket.matrix[np.ix_(rows, columns)]))
    value = row @ (bracket.matrix @ column)
    row, column = row.copy(), column.copy()
    for weights, played, equations in ((row, rows, system.T), (column, columns, system)):
        excess = equations @ np.append(weights[played], value)
        excess[-1] += 1
        sizes = np.abs(equations[:, :-1]) @ weights[played] + 1e-300
        units = np.append(weights[played], sizes[:-1].min())
        scaled = equations * units / sizes[:, np.newaxis]
        weights[played] -= (np.linalg.lstsq(scaled, excess / sizes)[0] * units)[:-1]
    bracket.offer(row, column)
