"""Units for each action in which a game's rows and columns are of a like size."""

import numpy as np

from hedgerow.games.payoffs import Matrix
from hedgerow.games.zero_sum.bounds import quantile_of
from hedgerow.schema.arrays import Floats


def balancing_rates(squares: Matrix) -> tuple[Floats, Floats]:
    """The squares of each row's and each column's scale, from the squares of the payoffs."""
    rows = _inverse(squares @ np.ones(squares.shape[1], squares.dtype))
    columns = _inverse(rows.astype(squares.dtype) @ squares)
    return _inverse(squares @ columns.astype(squares.dtype)), columns


def _inverse(sums: Floats) -> Floats:
    floor = max(quantile_of(sums) * 1e-12, 1e-30)
    filled = np.where(sums > 0, sums, sums.max()).astype(np.float64).clip(floor)
    return np.asarray(filled.min() / filled)
