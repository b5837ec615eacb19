"""The proof of the minimax theorem, run as a program: Hedge against a best response."""

import math

import numpy as np

from hedgerow.games.budget import Effort
from hedgerow.games.hedge import Hedge
from hedgerow.games.payoffs import Matrix, is_sparse
from hedgerow.games.zero_sum.bounds import Bracket, as_strategy


def hedge_against_best_response(bracket: Bracket, effort: Effort) -> float:
    """Leaves both players' average strategies in the bracket. Returns theory's bound on their gap.

    With losses in [0, 1], the regret of t rounds is at most ln(rows) / eta + t eta / 8, and the
    gap is at most the regret over t. The rate is the best for the rounds that are planned.
    """
    matrix, span = bracket.matrix, bracket.span / bracket.unit
    rows, columns = matrix.shape
    if not span:
        return 0.0
    spread = math.log(max(rows, 2))
    needed = spread / 2 * (bracket.span / max(bracket.target, bracket.span * 1e-16)) ** 2
    eta = math.sqrt(8 * spread / max(1, min(effort.max_iterations, needed)))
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
        effort.iterations += 1
        gap = float(by_row.max() - by_column.min()) / effort.iterations * bracket.unit
        if gap <= bracket.target or effort.spent:
            break
        effort.note(gap)
    bracket.row, bracket.column = as_strategy(played), as_strategy(answered)
    return bracket.span * (spread / (eta * effort.iterations) + eta / 8)
