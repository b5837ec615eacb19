"""The optimisers that the oracles share.

Smooth losses go to L-BFGS-B. It stalls on piecewise-linear ones, which are smoothed first or solved
as linear programs. Those are solved in the dual, which has a constraint for each expert and not for
each round.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import Bounds, linprog, minimize

from hedgerow.backtest.oracles.data import OracleData
from hedgerow.errors import HedgerowError
from hedgerow.schema.arrays import Flags, Floats

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]  # Its value and gradient.
SmoothLoss: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]  # Losses by round, and slopes.

PIECEWISE_LINEAR = ("absolute", "percentage", "pinball")
_FEW_TERMS = 5000
_ROUNDING = 1e-9


class Terms(NamedTuple):
    """A sum to minimise: each of rows @ v - targets, times its slope below or above zero."""

    rows: Floats
    targets: Floats
    slopes: Floats


def minimise_on_simplex(terms: Terms, shares: Floats) -> Floats:
    """The best v >= 0 with shares @ v = 1."""

    def solve(some: Terms) -> Floats:
        costs = np.append(some.targets, -1)
        constraints = np.column_stack([-some.rows.T, shares])
        bounds = np.vstack([some.slopes, [-np.inf, np.inf]])
        dual = _dual(costs, bounds, A_ub=constraints, b_ub=np.zeros(len(shares)))
        return np.maximum(-np.asarray(dual.ineqlin.marginals, np.float64), 0)

    return _with_preprocessing(terms, solve)


def minimise_unconstrained(terms: Terms) -> Floats:
    def solve(some: Terms) -> Floats:
        dual = _dual(some.targets, some.slopes, A_eq=some.rows.T, b_eq=np.zeros(some.rows.shape[1]))
        return np.asarray(dual.eqlin.marginals, np.float64)

    return _with_preprocessing(terms, solve)


def _with_preprocessing(terms: Terms, solve: Callable[[Terms], Floats]) -> Floats:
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
        # A solution that is far off crosses many terms, and the worst few will pin it down.
        worst = np.argsort(-np.abs(errors[crossed]) / reach[crossed])[: apart.sum()]
        apart[crossed[worst]] = True


def _merged(terms: Terms, apart: Flags, above: Flags) -> Terms:
    """The terms that are kept apart, and the rest summed into one for each side of zero."""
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


class PiecewiseLinear:
    """The loss's slope below and above the outcome, by round and component."""

    def __init__(self, data: OracleData) -> None:
        self._outcomes = np.broadcast_to(data.outcomes[:, np.newaxis], data.values.shape[:2])
        step = 1 + np.abs(self._outcomes)
        self._below = data.slopes(self._outcomes - step)
        self._above = data.slopes(self._outcomes + step)
        self.jump = self._above - self._below

    def smoothed(self, forecasts: Floats, width: float) -> tuple[Floats, Floats]:
        """Huber smoothing: the losses and slopes with the corner rounded over `width` of loss."""
        errors, curvature = forecasts - self._outcomes, self.jump**2 / width
        slopes = np.clip(errors * curvature, self._below, self._above)
        return (slopes * (errors - slopes / (2 * curvature))).sum(axis=1), slopes

    def terms(self, rows: Floats, targets: Floats) -> Terms:
        """For errors already multiplied by `jump`, which frees the program of the data's units."""
        slopes = [(side / self.jump).ravel() for side in (self._below, self._above)]
        return Terms(rows, targets, np.column_stack(slopes))


def smooth_losses(data: OracleData, widths: Sequence[float]) -> list[SmoothLoss]:
    """A smoothed piecewise-linear loss for each width, or with no widths the loss itself."""
    if not widths:
        return [lambda forecasts: (data.loss_by_round(forecasts), data.slopes(forecasts))]
    piecewise = PiecewiseLinear(data)
    return [partial(piecewise.smoothed, width=width) for width in widths]


def minimise_smooth(
    objective: Objective, start: Floats, steps: int, low: float = -np.inf, high: float = np.inf
) -> Floats:
    """A local minimum within the bounds. Scaled, so that tolerances ignore the loss's units."""
    unit = abs(objective(start)[0]) or 1.0

    def scaled(point: Floats) -> tuple[float, Floats]:
        value, gradient = objective(point)
        return value / unit, gradient / unit

    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-13, "gtol": 1e-10}
    result = minimize(
        scaled, start, jac=True, method="L-BFGS-B", bounds=Bounds(low, high), options=options
    )
    return np.asarray(result.x, np.float64)
