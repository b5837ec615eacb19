"""`forecasts`."""

import sys
from collections.abc import Generator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.errors import InputError
from hedgerow.schema.phrases import counted, first_few
from hedgerow_console.cli.experts import ANSWER_SECONDS
from hedgerow_console.cli.options import RedisUrl, Task, connected
from hedgerow_console.cli.outputs import Out, Weights
from hedgerow_console.terminal.text import printable

if TYPE_CHECKING:
    from hedgerow.schema.forecasts import Forecast
    from hedgerow_producer.transport.connection import Client


def forecasts(
    context: typer.Context,
    task: Task,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new ones.")] = False,
    series: Annotated[str | None, typer.Option(metavar="NAME", help="Only this series.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="ROUND", help="The first round: a time or a number.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="ROUND", help="The last round.")] = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Only one series' latest forecast for each horizon.")
    ] = False,
    out: Out = None,
    weights: Weights = False,
    redis: RedisUrl = None,
) -> None:
    """Print a task's final forecasts as CSV, or write them to a file."""
    from hedgerow.schema.forecast_filter import ForecastFilter
    from hedgerow_console.terminal.export import is_parquet, write_forecasts
    from hedgerow_producer.admin.status import read_status
    from hedgerow_producer.streams import read_forecasts
    from hedgerow_producer.tasks import task_settings

    wanted = ForecastFilter(series, since, until)
    if latest and (follow or since or until):
        raise InputError("--latest takes no --follow, --since or --until")
    if follow and (weights or (out and is_parquet(out))):
        raise InputError("--follow writes CSV, and takes no --weights")
    with connected(context, redis) as client:
        status, kind = read_status(client, task), task_settings(client, task).kind
        write = partial(
            write_forecasts, out, kind, status.labels, experts=[*status.experts] * weights
        )
        if latest:
            write(iter([_latest(client, task, series or "")]))
            return
        entries = read_forecasts(
            client, task, follow=follow, past=partial(_whole_past, series, weights)
        )
        finals = ([one for one in some if one.final and wanted(one)] for some in entries)
        write(filter(None, finals))
    if wanted.unordered:
        left_out = counted(wanted.unordered, "forecast")
        print(
            f"Left out {left_out} whose rounds --since and --until cannot place.", file=sys.stderr
        )


def _latest(client: "Client", task: str, series: str) -> "list[Forecast]":
    from hedgerow.schema.queries import LatestForecasts
    from hedgerow_producer.queries import ask
    from hedgerow_producer.transport.sync import run

    if not (found := run(ask(client, task, LatestForecasts(series), ANSWER_SECONDS))):
        which = f"for series {series!r}" if series else "without a series; give --series"
        raise InputError(f"task {task!r} has no forecast {which}")
    if early := [one.round for one in found if not one.final]:
        print(printable(f"Still provisional: {first_few(early)}."), file=sys.stderr)
    return found


def _whole_past(
    series: str | None, weights: bool, client: "Client", partition: str
) -> "Generator[list[Forecast], None, bytes]":
    """From the stream while that has them all, and otherwise from the history and the archive.

    Only those have the weights of rounds that came in blocks.
    """
    from hedgerow_producer.admin.snapshots import SnapshotReader
    from hedgerow_producer.admin.status import read_partition_status
    from hedgerow_producer.streams import entry_numbered, kept_forecasts
    from hedgerow_producer.transport.keys import TaskKeys

    status, keys = read_partition_status(client, partition), TaskKeys.of(partition)
    if gone := status.forgotten and (status.forecasts_trimmed or weights):
        print("The oldest forecasts are gone: the task had no archive.", file=sys.stderr)
    if weights or (
        not gone and (status.forecasts_trimmed or client.hexists(keys.task, "imported"))
    ):
        from hedgerow.ledger.archive.past_forecasts import past_forecasts
        from hedgerow_worker.jobs.sources import read_past

        snapshot = SnapshotReader(client, partition).take()
        reached = entry_numbered(client, keys, int(snapshot.fields.get(b"forecasts_count", 0)))
        yield from past_forecasts(read_past(client, snapshot), series)
        return reached
    return (yield from kept_forecasts(client, partition))
