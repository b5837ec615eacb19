"""A request to solve a game, and its result: the JSON that commands, jobs and reports share."""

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
_LIMITS = ("max_iterations", "max_seconds")
_RUN_FIELDS = ("solved", "status", "method", "iterations", "trace")


class GameRequest(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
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


class GameResult(Strategies, kw_only=True, omit_defaults=True):
    """What `solve_request` found. docs/games.md explains the fields."""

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


def solve_request(
    request: GameRequest, matrix: Matrix, other: Matrix | None, progress: Progress | None = None
) -> GameResult:
    """`other` is the column player's matrix, or None if the game is zero-sum."""
    validate_request(request, general=other is not None)
    if request.losses:
        matrix, other = -matrix, None if other is None else -other
    with warnings.catch_warnings(action="ignore", category=UnsolvedWarning):  # The status says so.
        if request.self_play:
            found = _self_play(request, Game(matrix, other), progress)
        elif other is not None or request.every:
            found = _nash(request, Game(matrix, other), progress)
        else:
            found = _minimax(request, matrix, progress)
    found.trace = found.trace if request.traced else None
    return _as_losses(found) if request.losses else found


def validate_request(request: GameRequest, *, general: bool) -> None:
    """Refuse what cannot be answered, before a matrix is read or a job is queued."""
    check_positive("tolerance", request.tolerance)
    check_positive("max_seconds", request.max_seconds)
    check_count("max_iterations", request.max_iterations)
    check_method(request.method)
    if request.every and request.self_play:
        raise InputError("give --all or --self-play, not both")
    tuned = request.tolerance is not None or request.method != "auto"
    if tuned and request.self_play:
        raise InputError("--self-play takes no --method or --tolerance; give it --max-iterations")
    if request.method != "auto" and (general or request.every):
        raise InputError("--method is for one solution of a zero-sum game")


def _minimax(request: GameRequest, matrix: Matrix, progress: Progress | None) -> GameResult:
    limits = _picked(request, "tolerance", "method", *_LIMITS)
    found = solve_game(matrix, **limits, progress=progress)
    result = GameResult(
        row=found.row.tolist(),
        column=found.column.tolist(),
        concept=MINIMAX,
        **_picked(found, "value", "gap", "lower", "upper", "tolerance", "bound", *_RUN_FIELDS),
    )
    if request.traced and found.method == "lp" and request.method == "auto":
        shown = solve_game(
            matrix, request.tolerance, method="regret", max_iterations=_SHOWN_ITERATIONS
        )
        result.trace, result.trace_method = shown.trace, shown.method
    return result


def _nash(request: GameRequest, game: Game, progress: Progress | None) -> GameResult:
    listed = game.equilibria() if request.every else None
    found = game.nash(request.tolerance, **_picked(request, *_LIMITS), progress=progress)
    return GameResult(
        **_fields(found),
        **_picked(found, *_RUN_FIELDS),
        concept=NASH,
        pure_equilibria=game.pure_equilibria(_MOST_PURE),
        equilibria=[Strategies(**_fields(one)) for one in listed.profiles] if listed else None,
        degenerate=listed.degenerate if listed else None,
    )


def _self_play(request: GameRequest, game: Game, progress: Progress | None) -> GameResult:
    rounds = DEFAULT_ROUNDS if request.max_iterations is None else request.max_iterations
    found = game.self_play(rounds, max_seconds=request.max_seconds, progress=progress)
    done = found.iterations == rounds
    return GameResult(
        **_fields(found),
        concept=COARSE,
        solved=done,
        status="played" if done else "out of time",
        method="self-play",
        iterations=found.iterations,
        joint=found.joint.tolist(),
        trace=found.trace,
    )


def _picked(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _fields(found: Profile | CoarseCorrelatedEquilibrium) -> dict[str, Any]:
    return {
        "row": found.row.tolist(),
        "column": found.column.tolist(),
        "value": found.payoffs.row,
        "gap": found.gap,
        "payoffs": tuple(found.payoffs),
        "gains": tuple(found.gains),
    }


def _as_losses(found: GameResult) -> GameResult:
    for each in (found, *(found.equilibria or ())):
        each.value = 0 - each.value
        if each.payoffs:
            each.payoffs = 0 - each.payoffs[0], 0 - each.payoffs[1]
    if found.lower is not None and found.upper is not None:
        found.lower, found.upper = 0 - found.upper, 0 - found.lower
    found.losses = True
    return found
