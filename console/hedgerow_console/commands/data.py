"""`feed`, `forecasts` and `replay`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.errors import InputError
from hedgerow_console.commands.options import (
    AsJson,
    Assignments,
    Loss,
    RedisUrl,
    Rule,
    Task,
    connected,
    settings_from,
)
from hedgerow_console.text import counted, printable

if TYPE_CHECKING:
    from hedgerow.tables import TableFile

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV with an outcome column and one per expert.")
]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the forecasts here as CSV.")]
_EXPERTS_NAMED = 12


def feed(
    context: typer.Context,
    task: Task,
    file: File,
    wait: Annotated[bool, typer.Option("--wait", help="Return once all of it is learnt.")] = False,
    redis: RedisUrl = None,
) -> None:
    """Send a file to a task, creating the task if need be. Sending it again changes nothing."""
    from hedgerow_console.feeding import feed_table
    from hedgerow_producer import Producer

    producer = Producer(task, redis or context.obj)
    with connected(context, redis) as client:
        print(feed_table(client, producer, _read(file).table, wait=wait))


def forecasts(
    context: typer.Context,
    task: Task,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new ones.")] = False,
    out: Out = None,
    redis: RedisUrl = None,
) -> None:
    """Print a task's final forecasts as CSV."""
    from hedgerow_console.export import write_forecasts
    from hedgerow_producer.reading import read_forecasts
    from hedgerow_producer.status import read_status

    with connected(context, redis) as client:
        if read_status(client, task).forecasts_trimmed:
            print("The oldest forecasts are gone: the task keeps forecast_bytes.", file=sys.stderr)
        write_forecasts(out, read_forecasts(client, task, follow=follow))


def replay(
    file: File,
    rule: Rule = None,
    loss: Loss = None,
    assignments: Assignments = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Run a rule over a file, without Redis."""
    settings = settings_from(assignments, rule=rule, loss=loss)
    source = _read(file)
    if out and out.exists() and out.samefile(file):
        raise InputError(f"--out would overwrite {file}")

    from hedgerow.backtest import replay_table
    from hedgerow_console.display import show, summary_view
    from hedgerow_console.export import print_json, write_replay

    result = replay_table(source.table, settings)
    if out:
        write_replay(out, source, result.forecasts)
    if as_json:
        print_json(result.summary)
    else:
        show(summary_view(f"Replay: rule {settings.rule}, {settings.loss} loss", result.summary))


def _read(file: Path) -> "TableFile":
    """Read a table, and say what its columns were taken for."""
    from hedgerow.tables import read_table

    source = read_table(file)
    experts = source.table.experts
    named = ", ".join(experts[:_EXPERTS_NAMED]) + (", ..." if len(experts) > _EXPERTS_NAMED else "")
    print(
        f"Read {counted(len(source.table.rounds), 'row')}"
        f" by {', '.join(source.keys) or 'row number'};"
        f" {counted(len(experts), 'expert')}: {printable(named)}",
        file=sys.stderr,
    )
    return source
