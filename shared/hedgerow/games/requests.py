"""A question about a game and its answer, as the data that commands, jobs and reports share."""

import warnings
from typing import Any

import msgspec

from hedgerow.errors import InputError
from hedgerow.games.budget import Progress, UnsolvedWarning
from hedgerow.games.general_sum.bimatrix import Profile
from hedgerow.games.general_sum.game import DEFAULT_ROUNDS, Game
from hedgerow.games.general_sum.self_play import CoarseCorrelatedEquilibrium
from hedgerow.games.payoffs import Matrix, check_count, check_positive
from hedgerow.games.zero_sum.solve import check_method, solve_game

MINIMAX, NASH, COARSE = "minimax solution", "Nash equilibrium", "coarse correlated equilibrium"
_SHOWN_ITERATIONS = 2_000
_MOST_PURE = 1_000


class Question(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    tolerance: float | None = None
    method: str = "auto"
    max_iterations: int | None = None
    max_seconds: float | None = None
    losses: bool = False  # Whether the matrices hold what each player minimises.
    every: bool = False  # Whether to list all equilibria.
    self_play: bool = False
    traced: bool = False


class Strategies(msgspec.Struct, kw_only=True, omit_defaults=True):
    row: list[float]
    column: list[float]
    value: float  # The row player's expected payoff.
    gap: float  # In a general-sum game, the larger of the gains.
    payoffs: tuple[float, float] | None = None
    gains: tuple[float, float] | None = None


class Answer(Strategies, kw_only=True, omit_defaults=True):
    """docs/games.md explains the fields."""

    concept: str
    solved: bool
    status: str
    method: str
    iterations: int
    losses: bool = False
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    tolerance: float | None = None
    lower: float | None = None
    upper: float | None = None
    bound: float | None = None
    pure_equilibria: list[tuple[int, int]] | None = None
    equilibria: list[Strategies] | None = None
    degenerate: bool | None = None
    joint: list[list[float]] | None = None
    trace: list[tuple[int, float]] | None = None
    trace_method: str | None = None  # If the trace is of another method, run for the chart.


def answer(
    question: Question, matrix: Matrix, other: Matrix | None, progress: Progress | None = None
) -> Answer:
    """`other` is the column player's matrix, or None if the game is zero-sum."""
    check(question, general=other is not None)
    if question.losses:
        matrix, other = -matrix, None if other is None else -other
    with warnings.catch_warnings(action="ignore", category=UnsolvedWarning):  # The answer says it.
        if question.self_play:
            found = _self_play(question, Game(matrix, other), progress)
        elif other is not None or question.every:
            found = _nash(question, Game(matrix, other), progress)
        else:
            found = _minimax(question, matrix, progress)
    found.trace = found.trace if question.traced else None
    return _as_losses(found) if question.losses else found


def check(question: Question, *, general: bool) -> None:
    """Refuse what cannot be answered, before a matrix is read or a job is queued."""
    check_positive("tolerance", question.tolerance)
    check_positive("max_seconds", question.max_seconds)
    check_count("max_iterations", question.max_iterations)
    check_method(question.method)
    if question.every and question.self_play:
        raise InputError("give --all or --self-play, not both")
    tuned = question.tolerance is not None or question.method != "auto"
    if tuned and question.self_play:
        raise InputError("--self-play takes no --method or --tolerance; give it --max-iterations")
    if question.method != "auto" and (general or question.every):
        raise InputError("--method is for one solution of a zero-sum game")


def _minimax(question: Question, matrix: Matrix, progress: Progress | None) -> Answer:
    found = solve_game(
        matrix,
        question.tolerance,
        method=question.method,
        max_iterations=question.max_iterations,
        max_seconds=question.max_seconds,
        progress=progress,
    )
    copied = ("value", "gap", "lower", "upper", "tolerance", "solved", "status", "method", "bound")
    result = Answer(
        row=found.row.tolist(),
        column=found.column.tolist(),
        concept=MINIMAX,
        iterations=found.iterations,
        trace=found.trace,
        **{name: getattr(found, name) for name in copied},
    )
    if question.traced and found.method == "lp" and question.method == "auto":
        shown = solve_game(
            matrix, question.tolerance, method="regret", max_iterations=_SHOWN_ITERATIONS
        )
        result.trace, result.trace_method = shown.trace, shown.method
    return result


def _nash(question: Question, game: Game, progress: Progress | None) -> Answer:
    listed = game.equilibria() if question.every else None
    found = game.nash(
        question.tolerance,
        max_iterations=question.max_iterations,
        max_seconds=question.max_seconds,
        progress=progress,
    )
    return Answer(
        **_fields(found),
        concept=NASH,
        solved=found.solved,
        status=found.status,
        method=found.method,
        iterations=found.iterations,
        trace=found.trace,
        pure_equilibria=game.pure_equilibria(_MOST_PURE),
        equilibria=[Strategies(**_fields(one)) for one in listed.profiles] if listed else None,
        degenerate=listed.degenerate if listed else None,
    )


def _self_play(question: Question, game: Game, progress: Progress | None) -> Answer:
    rounds = DEFAULT_ROUNDS if question.max_iterations is None else question.max_iterations
    found = game.self_play(rounds, max_seconds=question.max_seconds, progress=progress)
    done = found.iterations == rounds
    return Answer(
        **_fields(found),
        concept=COARSE,
        solved=done,
        status="played" if done else "out of time",
        method="self-play",
        iterations=found.iterations,
        joint=found.joint.tolist(),
        trace=found.trace,
    )


def _fields(found: Profile | CoarseCorrelatedEquilibrium) -> dict[str, Any]:
    return {
        "row": found.row.tolist(),
        "column": found.column.tolist(),
        "value": found.payoffs.row,
        "gap": found.gap,
        "payoffs": tuple(found.payoffs),
        "gains": tuple(found.gains),
    }


def _as_losses(found: Answer) -> Answer:
    for each in (found, *(found.equilibria or ())):
        each.value = 0 - each.value
        if each.payoffs:
            each.payoffs = 0 - each.payoffs[0], 0 - each.payoffs[1]
    if found.lower is not None and found.upper is not None:
        found.lower, found.upper = 0 - found.upper, 0 - found.lower
    found.losses = True
    return found
