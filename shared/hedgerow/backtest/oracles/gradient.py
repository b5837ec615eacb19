"""A gradient search whose tolerances do not depend on the loss's units."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.optimize import Bounds, minimize

from hedgerow.schema.arrays import Floats

Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]  # Its value and gradient.


def descend(
    objective: Objective, start: Floats, steps: int, low: float = -np.inf, high: float = np.inf
) -> Floats:
    """A local minimum within the bounds, or the point reached after so many steps."""
    unit = abs(objective(start)[0]) or 1.0

    def scaled(point: Floats) -> tuple[float, Floats]:
        value, gradient = objective(point)
        return value / unit, gradient / unit

    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-13, "gtol": 1e-10}
    result = minimize(
        scaled, start, jac=True, method="L-BFGS-B", bounds=Bounds(low, high), options=options
    )
    return np.asarray(result.x, np.float64)
