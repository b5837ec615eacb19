"""`solve_game`: optimal strategies for a zero-sum game, with bounds that certify them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.games.budget import DEFAULT_ITERATIONS, DEFAULT_TOLERANCE, Budget, Progress, Status
from hedgerow.games.payoffs import as_matrix, check_positive, is_sparse, stored
from hedgerow.games.threads import one_thread
from hedgerow.games.zero_sum import costs
from hedgerow.games.zero_sum.bounds import ValueBounds
from hedgerow.games.zero_sum.primal_dual import PrimalDual
from hedgerow.schema.arrays import Floats

METHODS = ("auto", "regret", "ewa", "lp")

_DEFAULT_PRECISION = 1e-8  # The default tolerance is no smaller a share of the payoffs in play.
_ROUNDING = 32 * float(np.finfo(np.float64).eps)

# Costs are in the estimated seconds of costs.py. A game cheaper than this goes straight to HiGHS.
_CHEAP_LP, _CHEAP_SPARSE_LP = 0.022, 0.035
_POLISH_OVERRUN = 0.001  # How far one polish may overrun the cap.
_CHEAP_POLISH = 0.008  # What polishing may cost before iterating has cost as much.
_FIRST_BURST, _BURST_GROWTH = 50, 1.5
# The shares of HiGHS's setup and pivoting costs that make up the cap on iterating.
_SETUP_SHARE, _PIVOTING_SHARE, _BANDED_SHARE, _LOW_RANK_SHARE = 0.35, 0.4, 0.12, 0.05
_OVERTIME = 2.5  # Times the cap, for a run that is about to converge.
_LOW_RANK, _LOW_RANK_SLOPE = 12, 0.02  # The slope is per action of the shorter side.


@dataclass(frozen=True, slots=True)
class Solution:
    """`row` earns at least `lower` whatever it meets, and `column` concedes at most `upper`."""

    row: Floats
    column: Floats
    value: float  # row' M column. This and the game's true value lie between the two bounds.
    gap: float  # upper - lower
    lower: float
    upper: float
    tolerance: float  # The gap that counted as solved.
    status: Status
    method: str  # What ran: pure, regret, regret+lp, lp or ewa.
    iterations: int
    trace: list[tuple[int, float]] = field(repr=False)  # Iterations, and the gap after them.
    bound: float | None = None  # For ewa, the gap that theory promises after these iterations.

    @property
    def solved(self) -> bool:
        return self.status == "solved"


def solve_game(
    matrix: Any,
    tolerance: float | None = None,
    *,
    method: str = "auto",
    max_iterations: int | None = None,
    max_seconds: float | None = None,
    progress: Progress | None = None,
) -> Solution:
    """Optimal mixed strategies for a zero-sum game, in which the row player maximises.

    >>> game = solve_game([[3, -1], [-2, 1]])
    >>> game.row.round(3), round(game.value, 3), game.solved
    (array([0.429, 0.571]), 0.143, True)

    `tolerance` is the gap to reach, 1e-6 by default, in the payoffs' units. If their range is
    below 1 it shrinks in step. A result that falls short says so in `status`, and by a warning.
    """
    check_method(method)
    check_positive("tolerance", tolerance)
    if max_iterations is None and method in ("regret", "ewa"):
        max_iterations = DEFAULT_ITERATIONS
    budget = Budget(max_iterations, max_seconds, progress)
    payoffs = as_matrix(matrix)
    bounds = ValueBounds(payoffs)
    wanted = float(tolerance or DEFAULT_TOLERANCE) * min(1.0, bounds.span)
    # Leave room for rounding, since the final gap is computed from the caller's own matrix.
    bounds.target = max(wanted - _ROUNDING * max(-bounds.least, bounds.most), wanted / 2)
    bounds.precision = _ROUNDING / 8 if tolerance else _DEFAULT_PRECISION / 2

    bound = None
    with one_thread():
        if method == "ewa":
            from hedgerow.games.zero_sum.best_response import hedge_against_best_response

            bound = hedge_against_best_response(bounds, budget)
        else:
            method = _run_method(bounds, budget, method)
        row, column = bounds.row, bounds.column
        by_row = payoffs @ column
        lower, upper = float((row @ payoffs).min()), float(by_row.max())
    lower, upper = min(lower, upper), max(lower, upper)  # Only rounding can cross them.
    value, gap = min(max(float(row @ by_row), lower), upper), upper - lower
    if gap > wanted:
        in_play = bounds.payoffs_in_play()
        floor = _ROUNDING * (in_play + abs(bounds.shift))
        floor = min(floor, tolerance) if tolerance else max(floor, _DEFAULT_PRECISION * in_play)
        wanted = max(wanted, floor)
    run = budget.finish(gap <= wanted, gap)
    return Solution(
        row, column, value, gap, lower, upper, wanted, **run, method=method, bound=bound
    )


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")


def _run_method(bounds: ValueBounds, budget: Budget, method: str) -> str:
    """Narrow the bounds, and name what ran. "auto" iterates first, if an LP would be slow."""
    budget.record(bounds.gap)
    if bounds.lower >= bounds.upper:
        return "pure"
    if method == "regret":
        PrimalDual(bounds, budget).iterate(math.inf)
        return method
    matrix, low_rank = bounds.matrix, False
    whole = costs.program_cost(matrix.shape[0], matrix.shape[1], len(stored(matrix)))
    if method == "auto" and whole > (_CHEAP_SPARSE_LP if is_sparse(matrix) else _CHEAP_LP):
        pdhg, shorter = PrimalDual(bounds, budget), min(matrix.shape)
        low_rank = pdhg.rank < min(_LOW_RANK + _LOW_RANK_SLOPE * shorter, shorter / 4)
        if ran := _iterate(bounds, budget, pdhg, low_rank):
            return ran
    from hedgerow.games.zero_sum.lp import solve_whole

    solve_whole(bounds, budget, simplex=low_rank or costs.suits_simplex(matrix))
    return "regret+lp" if budget.iterations else "lp"


def _iterate(bounds: ValueBounds, budget: Budget, pdhg: PrimalDual, low_rank: bool) -> str | None:
    """Iterate in growing bursts, polishing between them. None if an LP would now be quicker."""
    each, cap, polishing = costs.iteration_cost(bounds.matrix), 0.0, 0.0
    gaps = [bounds.gap] * 2
    while True:
        done = budget.iterations
        pdhg.iterate(max(_FIRST_BURST - done, done * (_BURST_GROWTH - 1)))
        if bounds.converged or budget.exhausted:
            return "regret"
        cap = cap or _iteration_cap(bounds, low_rank)
        iterating = budget.iterations * each
        left = iterating * _work_left(gaps[-2], bounds.gap, bounds.target)
        gaps.append(bounds.gap)
        allowance = min(max(iterating, min(cap / 2, _CHEAP_POLISH)) - polishing, left)
        allowance = min(allowance, cap - iterating - polishing + _POLISH_OVERRUN)
        if allowance > costs.program_cost(0, 0, 0):
            from hedgerow.games.zero_sum.lp import polish

            polishing += polish(bounds, pdhg, budget, allowance)
        if bounds.converged:
            return "regret+lp"
        spent = iterating + polishing
        if spent + iterating * (_BURST_GROWTH - 1) > cap and spent + left > _OVERTIME * cap:
            return None


def _work_left(earlier: float, gap: float, target: float) -> float:
    """The iterations left, as a multiple of those so far, if the gap follows a power law."""
    power = math.log(earlier / gap) / math.log(_BURST_GROWTH**2)
    return math.expm1(min(math.log(gap / target) / max(power, 1e-9), 50))


def _iteration_cap(bounds: ValueBounds, low_rank: bool) -> float:
    """The most to spend on iterating before handing the whole game to HiGHS."""
    matrix = bounds.matrix
    (rows, columns), entries = matrix.shape, len(stored(matrix))
    filled = costs.filled_entries(matrix) if is_sparse(matrix) else entries
    banded = is_sparse(matrix) and filled == entries
    share = _BANDED_SHARE if banded else _LOW_RANK_SHARE if low_rank else _PIVOTING_SHARE
    setup = _SETUP_SHARE * costs.setup_cost(rows, columns, entries)
    return setup + share * costs.pivoting_cost(rows, columns, filled)
