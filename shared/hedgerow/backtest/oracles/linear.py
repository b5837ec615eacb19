"""The linear oracle: the best fixed weights of any sign and sum, with no intercept."""

import numpy as np

from hedgerow.backtest.oracles import solvers
from hedgerow.backtest.oracles.data import OracleData
from hedgerow.backtest.oracles.solvers import PIECEWISE_LINEAR, PiecewiseLinear
from hedgerow.schema.arrays import Floats

_STEPS = 1000


def best_linear(data: OracleData, predictions: Floats) -> tuple[Floats, Floats]:
    """The forecasts and the weights, for point predictions with no gaps."""
    piecewise = PiecewiseLinear(data) if data.settings.loss in PIECEWISE_LINEAR else None
    emphasis = piecewise.jump[:, 0] if piecewise else np.ones(len(predictions))
    basis, to_weights = _orthonormal(predictions * emphasis[:, np.newaxis])
    targets = data.outcomes * emphasis
    fit = basis.T @ targets / len(targets)
    # Other losses correct the least-squares fit, in units of its residuals.
    residuals = targets - basis @ fit
    unit = float(np.abs(residuals).mean())
    if unit and len(fit) and data.settings.loss != "square":
        if piecewise:
            fit += unit * solvers.minimise_unconstrained(piecewise.terms(basis, residuals / unit))
        else:
            fit += unit * _search(data, basis @ fit, unit * basis)
    return basis @ fit / emphasis, to_weights @ fit


def _orthonormal(columns: Floats) -> tuple[Floats, Floats]:
    """Orthogonal columns of mean square 1 with the same span, and the matrix that gives them."""
    sizes = np.abs(columns).max(axis=0)
    sizes[sizes == 0] = 1
    left, singular, right = np.linalg.svd(columns / sizes, full_matrices=False)
    kept = singular > singular[0] * np.finfo(float).eps * 10 * columns.shape[1]
    length = np.sqrt(len(columns))
    return left[:, kept] * length, right[kept].T / singular[kept] / sizes[:, np.newaxis] * length


def _search(data: OracleData, forecasts: Floats, directions: Floats) -> Floats:
    def objective(move: Floats) -> tuple[float, Floats]:
        moved = (forecasts + directions @ move)[:, np.newaxis]
        return data.loss(moved), data.slopes(moved)[:, 0] @ directions

    return solvers.minimise_smooth(objective, np.zeros(directions.shape[1]), _STEPS)
