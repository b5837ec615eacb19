"""The `hedgerow` command. Each command imports what it needs, so that --help stays quick."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from hedgerow.errors import HedgerowError
from hedgerow_console.cli.options import RedisUrl
from hedgerow_console.terminal.text import printable

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# Each command's module, in the order of --help. A group of commands is its module's `app`.
_MODULES = {
    **dict.fromkeys(("demo", "up", "worker"), "service"),
    "jobs": "jobs",
    **dict.fromkeys(("serve", "token"), "service"),
    "feed": "feed",
    "forecasts": "forecasts",
    "status": "tasks",
    "rejected": "rejected",
    **dict.fromkeys(("replay", "compare"), "replay"),
    "task": "tasks",
    "expert": "experts",
    "game": "games",
}


def make_app(commands: Iterable[str] = _MODULES) -> typer.Typer:
    app = typer.Typer(
        callback=_before_any_command,
        help="Combine several forecasts live, and learn whom to trust from each outcome.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in commands:
        module = import_module(f"{__name__}.{_MODULES[name]}")
        if function := getattr(module, name, None):
            app.command()(function)
        else:
            app.add_typer(module.app, name=name)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("hedgerow"))
        raise typer.Exit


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
    # typer would read the options of every command before it ran one.
    app = make_app(_MODULES.keys() & sys.argv[1:2] or _MODULES)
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
