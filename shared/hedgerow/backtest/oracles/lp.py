"""Linear programs for a sum of terms that are each straight on either side of zero.

Their duals are solved, which have a constraint for each expert and not for each term.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog

from hedgerow.errors import HedgerowError
from hedgerow.schema.arrays import Flags, Floats

_FEW_TERMS = 5000
_ROUNDING = 1e-9


class Terms(NamedTuple):
    """Each is rows @ v - targets, times one of its two slopes: below zero, and above."""

    rows: Floats
    targets: Floats
    slopes: Floats


def least_on_simplex(terms: Terms, shares: Floats) -> Floats:
    """The best v >= 0 with shares @ v = 1."""

    def solve(some: Terms) -> Floats:
        costs = np.append(some.targets, -1)
        constraints = np.column_stack([-some.rows.T, shares])
        bounds = np.vstack([some.slopes, [-np.inf, np.inf]])
        dual = _dual(costs, bounds, A_ub=constraints, b_ub=np.zeros(len(shares)))
        return np.maximum(-np.asarray(dual.ineqlin.marginals, np.float64), 0)

    return _least(terms, solve)


def least_anywhere(terms: Terms) -> Floats:
    def solve(some: Terms) -> Floats:
        dual = _dual(some.targets, some.slopes, A_eq=some.rows.T, b_eq=np.zeros(some.rows.shape[1]))
        return np.asarray(dual.eqlin.marginals, np.float64)

    return _least(terms, solve)


def _least(terms: Terms, solve: Callable[[Terms], Floats]) -> Floats:
    """Portnoy and Koenker's preprocessing, which is exact.

    A sample's solution shows on which side of zero most terms lie. Those of one side add up to
    a single term, for as long as none of them crosses over.
    """
    count, width = terms.rows.shape
    size = max(_FEW_TERMS, int(width**0.5 * count ** (2 / 3)))
    if count <= 3 * size:
        return solve(terms)
    sample = np.random.default_rng(0).choice(count, size, replace=False)
    best = solve(Terms(*(part[sample] for part in terms)))
    errors = terms.rows @ best - terms.targets
    reach = np.linalg.norm(terms.rows, axis=1) + _ROUNDING
    apart = np.zeros(count, bool)
    apart[np.argpartition(np.abs(errors) / reach, size)[:size]] = True
    above = errors > 0
    while True:
        best = solve(_merged(terms, apart, above))
        errors = terms.rows @ best - terms.targets
        crossed = np.flatnonzero(~apart & (np.where(above, errors, -errors) < -_ROUNDING))
        if not len(crossed):
            return best
        # A solution that has run far off crosses a great many, of which the worst will hold it.
        worst = np.argsort(-np.abs(errors[crossed]) / reach[crossed])[: apart.sum()]
        apart[crossed[worst]] = True


def _merged(terms: Terms, apart: Flags, above: Flags) -> Terms:
    """The terms that are kept apart, and one for the others of each side."""
    sides = terms.slopes.T * np.stack([~apart & ~above, ~apart & above])
    scale = float(len(apart))
    return Terms(
        np.vstack([terms.rows[apart], sides @ terms.rows / scale]),
        np.append(terms.targets[apart], sides @ terms.targets / scale),
        np.vstack([terms.slopes[apart], [[0, scale]] * 2]),
    )


def _dual(costs: Floats, bounds: Floats, **constraints: Floats) -> Any:
    result = linprog(
        costs, bounds=bounds, method="highs-ipm", options={"presolve": False}, **constraints
    )
    if not result.success:
        raise HedgerowError(f"the best blend in hindsight was not found: {result.message}")
    return result
