"""`game solve` and `game play`."""

import sys
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.errors import HedgerowError, InputError
from hedgerow_console.cli.options import AsJson, RedisUrl, connected
from hedgerow_console.cli.outputs import ReportFile, check_targets, title_of
from hedgerow_console.cli.table_options import with_format_flags

if TYPE_CHECKING:
    from hedgerow.games.matrix_files import Payoffs
    from hedgerow.games.payoffs import Matrix
    from hedgerow.games.requests import GameRequest, GameResult
    from hedgerow.tables import ReadOptions

app = typer.Typer(help="Solve and play two-player games.", no_args_is_help=True)

_FILE_HELP = (
    "The row player's payoffs: CSV or its like, xlsx, Parquet, Arrow, JSON, npy, npz or Matrix"
    " Market; or both players', as Gambit's .nfg; or - for standard input."
)
OtherFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="[COLUMN_FILE]", help="The column player's, unless the game is zero-sum."
    ),
]
Labels = Annotated[
    str | None,
    typer.Option(metavar="WHICH", help="What has labels: none, rows, columns or both."),
]
Losses = Annotated[bool, typer.Option("--losses", help="The numbers are losses: less is better.")]


def _number(text: str) -> float:
    try:
        return float(Fraction(text) if "/" in text else text)
    except (ValueError, ArithmeticError):
        raise typer.BadParameter(f"{text!r} is not a number such as 0.001 or 1/1000") from None


@app.command()
@with_format_flags
def solve(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help=_FILE_HELP)],
    read_options: "ReadOptions",
    column_file: OtherFile = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="GAP", parser=_number, help="The gap to reach. Default: 1e-6."),
    ] = None,
    method: Annotated[str, typer.Option(help="auto, regret, ewa or lp.")] = "auto",
    max_iterations: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Give up after so many.")
    ] = None,
    max_seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Give up after so long.")
    ] = None,
    losses: Losses = False,
    every: Annotated[bool, typer.Option("--all", help="List a small game's equilibria.")] = False,
    self_play: Annotated[
        bool, typer.Option("--self-play", help="Find Hedge's coarse correlated equilibrium.")
    ] = False,
    report: ReportFile = None,
    as_json: AsJson = False,
    labels: Labels = None,
    job: Annotated[bool, typer.Option("--job", help="Have a job worker solve it.")] = False,
    redis: RedisUrl = None,
) -> None:
    """Find the mix that is safest against the worst case, or with two files a Nash equilibrium."""
    from hedgerow.games.budget import shortfall
    from hedgerow.games.payoffs import is_constant_sum
    from hedgerow.games.requests import GameRequest, solve_request, validate_request

    files = [file, column_file] if column_file else [file]
    request = GameRequest(
        tolerance, method, max_iterations, max_seconds, losses, every, self_play, bool(report)
    )
    validate_request(request, general=bool(column_file))
    check_targets(files, None, report=report)
    payoffs, other = _read(files, read_options, labels)
    # --all and --self-play show the column player's payoffs, so they keep them.
    if payoffs.other is not None and not (every or self_play):
        other = None if is_constant_sum(payoffs.matrix, payoffs.other) else other

    from hedgerow_console.terminal.export import print_json
    from hedgerow_console.terminal.games import answer_view, falling_gap
    from hedgerow_console.terminal.summary import show

    if job:
        found = _by_job(context, redis, request, payoffs.matrix, other)
    else:
        with falling_gap(tolerance) as progress:
            found = solve_request(request, payoffs.matrix, other, progress)
    found.row_labels, found.column_labels = payoffs.rows, payoffs.columns
    if report:
        from hedgerow_console.web.game_report import write_game_report

        write_game_report(report, title_of(files), found)
        found.trace = found.trace_method = None
    if as_json:
        print_json(found)
    else:
        show(answer_view(found))
    if not found.solved:
        raise HedgerowError(shortfall(found.status, found.gap))


@app.command()
@with_format_flags
def play(
    read_options: "ReadOptions",
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Your payoffs, as the row player.")
    ] = None,
    column_file: OtherFile = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after so many.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Repeat Hedge's draws.")
    ] = None,
    losses: Losses = False,
    labels: Labels = None,
) -> None:
    """Play against Hedge, at rock-paper-scissors or at a matrix."""
    from hedgerow_console.cli.game_play import ROCK_PAPER_SCISSORS, Match

    files = [path for path in (file, column_file) if path]
    if Path("-") in files:
        raise InputError("play reads your moves from standard input, so the matrix needs a file")
    payoffs, other = _read(files, read_options, labels) if files else (ROCK_PAPER_SCISSORS, None)
    Match(payoffs, other, losses, seed).run(rounds)


def _by_job(
    context: typer.Context,
    url: str | None,
    request: "GameRequest",
    matrix: "Matrix",
    other: "Matrix | None",
) -> "GameResult":
    import msgspec

    from hedgerow.games.requests import GameResult
    from hedgerow_console.cli.job_wait import wait_for
    from hedgerow_producer.jobs.waiting import require_job_worker
    from hedgerow_worker.jobs.game import start_game_job

    with connected(context, url) as client:
        require_job_worker(client)
        job = start_game_job(client, matrix, other, request)
        return msgspec.convert(wait_for(client, job).result, GameResult)


def _read(
    files: list[Path], read_options: "ReadOptions", labels: str | None
) -> tuple["Payoffs", "Matrix | None"]:
    from hedgerow.games.matrix_files import aligned, read_payoffs
    from hedgerow.schema.phrases import counted

    first, *others = (read_payoffs(path, read_options, labels) for path in files)
    payoffs, other = aligned(first, others[0]) if others else (first, first.other)
    height, width = payoffs.matrix.shape
    rows = counted(height, "labelled row" if payoffs.rows else "row")
    columns = counted(width, "labelled column" if payoffs.columns else "column")
    print(f"Read {rows} by {columns}", file=sys.stderr)
    return payoffs, other
