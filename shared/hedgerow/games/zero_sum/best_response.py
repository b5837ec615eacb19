"""The "ewa" method: Hedge against a best response, as in the proof of the minimax theorem."""

import math

import numpy as np

from hedgerow.games.budget import Budget
from hedgerow.games.hedge import Hedge
from hedgerow.games.payoffs import Matrix, as_strategy, is_sparse
from hedgerow.games.zero_sum.bounds import ValueBounds


def hedge_against_best_response(bounds: ValueBounds, budget: Budget) -> float:
    """Leaves both players' average strategies in `bounds`. Returns the regret bound on their gap.

    With losses in [0, 1], the regret of t rounds is at most ln(rows) / eta + t eta / 8, and the
    gap is at most the regret over t. The rate is the best for the rounds that are planned.
    """
    matrix, span = bounds.matrix, bounds.span / bounds.unit
    rows, columns = matrix.shape
    if not span:
        return 0.0
    spread = math.log(max(rows, 2))
    needed = spread / 2 * (bounds.span / max(bounds.target, bounds.span * 1e-16)) ** 2
    eta = math.sqrt(8 * spread / max(1, min(budget.max_iterations, needed)))
    hedge = Hedge(rows, eta / span)
    replies: Matrix = matrix.T.tocsr() if is_sparse(matrix) else np.ascontiguousarray(matrix.T)
    played, answered = np.zeros(rows), np.zeros(columns)
    by_row, by_column = np.zeros(rows), np.zeros(columns)  # Summed payoffs against the other.
    while True:
        payoffs = replies @ hedge.strategy
        reply = int(payoffs.argmin())
        if is_sparse(replies):
            cells = slice(*replies.indptr[reply : reply + 2])
            gains = np.zeros(rows)
            gains[replies.indices[cells]] = replies.data[cells]
        else:
            gains = replies[reply]
        played += hedge.strategy
        answered[reply] += 1
        by_row += gains
        by_column += payoffs
        hedge.learn(-gains)
        budget.iterations += 1
        gap = float(by_row.max() - by_column.min()) / budget.iterations * bounds.unit
        if gap <= bounds.target or budget.exhausted:
            break
        budget.record(gap)
    bounds.row, bounds.column = as_strategy(played), as_strategy(answered)
    return bounds.span * (spread / (eta * budget.iterations) + eta / 8)
