"""The `hedgerow` command. Each command imports what it needs, so that --help stays quick."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

from hedgerow.errors import HedgerowError
from hedgerow_console.cli import (
    experts,
    feed,
    forecasts,
    games,
    jobs,
    rejected,
    replay,
    service,
    tasks,
)
from hedgerow_console.cli.options import RedisUrl
from hedgerow_console.terminal.text import printable

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    help="Combine several forecasts live, and learn whom to trust from each outcome.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(service.demo)
app.command()(service.up)
app.command()(service.worker)
app.command()(jobs.jobs)
app.command()(service.serve)
app.command()(service.token)
app.command()(feed.feed)
app.command()(forecasts.forecasts)
app.command()(tasks.status)
app.command()(rejected.rejected)
app.command()(replay.replay)
app.command()(replay.compare)
app.add_typer(tasks.app, name="task")
app.add_typer(experts.app, name="expert")
app.add_typer(games.app, name="game")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("hedgerow"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    redis: RedisUrl = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    context.obj = redis
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hedgerow").setLevel(logging.INFO)


def main() -> NoReturn:
    # Libraries load a great many objects and no garbage. Walking them, as they load and again at
    # exit, would be a quarter of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Nothing here uses more than one, and the others would spin while numpy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # JSON and CSV are UTF-8, whatever the locale.
    try:
        sys.exit(app(prog_name="hedgerow", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except typer.Abort:
        _fail("cancelled")
    except HedgerowError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str, code: int = 1) -> NoReturn:
    is_help = message.startswith("Usage:")
    print(message if is_help else f"hedgerow: {printable(message)}", file=sys.stderr)
    sys.exit(code)
