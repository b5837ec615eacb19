"""Estimated seconds for each solver, to choose between them. Only the ratios matter."""

import numpy as np

from hedgerow.games.payoffs import Matrix, is_sparse, quantile_of, sample_of, stored

_FILL = 0.3  # Of a sparse matrix's envelope, the share that HiGHS's factors tend to take up.


def iteration_cost(matrix: Matrix) -> float:
    by_entry = 1.5e-9 if is_sparse(matrix) else 1.3e-10
    return 5e-5 + 1.5e-8 * sum(matrix.shape) + by_entry * len(stored(matrix))


def setup_cost(rows: int, columns: int, entries: float) -> float:
    """HiGHS's fixed overhead for a game of this size, however easy."""
    return 1.2e-3 + 4e-7 * entries + 4e-6 * (rows + columns)


def pivoting_cost(rows: int, columns: int, entries: float) -> float:
    """HiGHS's time beyond that, for a game with no structure."""
    return 3e-9 * min(rows, columns) * (entries + 5 * (rows + columns))


def program_cost(rows: int, columns: int, entries: float) -> float:
    return setup_cost(rows, columns, entries) + pivoting_cost(rows, columns, entries)


def elimination_cost(size: int) -> float:
    return 2e-8 * size**2 + 3e-11 * size**3


def filled_entries(matrix: Matrix) -> float:
    """A sparse matrix's estimated entries after fill-in. A banded one gains few."""
    from scipy.sparse import block_array, csgraph

    graph = block_array([[None, matrix], [matrix.T, None]], format="csr")
    places = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
    ends = places[np.array(graph.tocoo().coords)]
    width = float(np.median(np.abs(ends[0] - ends[1]))) / 2
    return float(max(matrix.nnz, _FILL * min(matrix.shape) * width))


def suits_simplex(matrix: Matrix) -> bool:
    """Otherwise the interior-point method is likely to be the quicker."""
    shorter = min(matrix.shape)
    if is_sparse(matrix):
        return bool(shorter < (2000 if matrix.nnz < 6 * shorter else 300))
    return bool(shorter < 100 or (shorter < 250 and not is_badly_scaled(matrix)))


def is_badly_scaled(matrix: Matrix) -> bool:
    """Whether the large payoffs dwarf the median one."""
    sizes = np.abs(sample_of(stored(matrix)))
    sizes = sizes[sizes > 0]
    return len(sizes) > 0 and quantile_of(sizes, 0.9) > 1e5 * quantile_of(sizes)
