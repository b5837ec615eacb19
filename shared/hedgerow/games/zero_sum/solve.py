"""Solves zero-sum games, and proves how nearly."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.games.budget import DEFAULT_ITERATIONS, DEFAULT_TOLERANCE, Effort, Progress, Status
from hedgerow.games.payoffs import as_matrix, check_positive
from hedgerow.games.threads import one_thread
from hedgerow.games.zero_sum.bounds import Bracket
from hedgerow.games.zero_sum.costs import suits_simplex
from hedgerow.games.zero_sum.gradient import Learners
from hedgerow.games.zero_sum.hybrid import solve_quickest
from hedgerow.schema.arrays import Floats

METHODS = ("auto", "regret", "ewa", "lp")

_DEFAULT_PRECISION = 1e-8  # The default tolerance is no smaller a share of the payoffs in play.
_ROUNDING = 32 * float(np.finfo(np.float64).eps)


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
    effort = Effort(max_iterations, max_seconds, progress)
    payoffs = as_matrix(matrix)
    bracket = Bracket(payoffs)
    wanted = float(tolerance or DEFAULT_TOLERANCE) * min(1.0, bracket.span)
    # With room for the rounding of the caller's own matrix, by which the result is judged.
    bracket.target = max(wanted - _ROUNDING * max(-bracket.least, bracket.most), wanted / 2)
    bracket.precision = _ROUNDING / 8 if tolerance else _DEFAULT_PRECISION / 2

    bound = None
    with one_thread():
        if method == "ewa":
            from hedgerow.games.zero_sum.best_response import hedge_against_best_response

            bound = hedge_against_best_response(bracket, effort)
        else:
            method = _close(bracket, effort, method)
        row, column = bracket.row, bracket.column
        by_row = payoffs @ column
        lower, upper = float((row @ payoffs).min()), float(by_row.max())
    lower, upper = min(lower, upper), max(lower, upper)  # Only rounding can cross them.
    value, gap = min(max(float(row @ by_row), lower), upper), upper - lower
    if gap > wanted:
        in_play = bracket.payoffs_in_play()
        floor = _ROUNDING * (in_play + abs(bracket.shift))
        floor = min(floor, tolerance) if tolerance else max(floor, _DEFAULT_PRECISION * in_play)
        wanted = max(wanted, floor)
    status = effort.verdict(gap <= wanted, gap)
    return Solution(
        row,
        column,
        value,
        gap,
        lower,
        upper,
        wanted,
        status,
        method,
        effort.iterations,
        effort.trace,
        bound,
    )


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")


def _close(bracket: Bracket, effort: Effort, method: str) -> str:
    """Returns what ran."""
    effort.note(bracket.gap)
    if bracket.lower >= bracket.upper:
        return "pure"
    if method == "auto":
        return solve_quickest(bracket, effort)
    if method == "regret":
        Learners(bracket, effort).play(math.inf)
    else:
        from hedgerow.games.zero_sum.lp import solve_whole

        solve_whole(bracket, effort, suits_simplex(bracket.matrix))
    return method
