"""`forecasts`."""

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow_console.cli.options import RedisUrl, Task, connected
from hedgerow_console.cli.outputs import Out

if TYPE_CHECKING:
    from hedgerow.schema.forecasts import Forecast
    from hedgerow_producer.transport.connection import Client


def forecasts(
    context: typer.Context,
    task: Task,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new ones.")] = False,
    out: Out = None,
    redis: RedisUrl = None,
) -> None:
    """Print a task's final forecasts as CSV."""
    from hedgerow_console.terminal.export import write_forecasts
    from hedgerow_producer.admin.status import read_status
    from hedgerow_producer.streams import read_forecasts
    from hedgerow_producer.tasks import task_settings

    with connected(context, redis) as client:
        status = read_status(client, task)
        entries = read_forecasts(client, task, follow=follow, past=_whole_past)
        write_forecasts(out, task_settings(client, task).kind, status.labels, entries)


def _whole_past(client: "Client", partition: str) -> "Generator[list[Forecast], None, bytes]":
    """From the stream while that has them all, and otherwise from the history and the archive."""
    from hedgerow_producer.admin.snapshots import SnapshotReader
    from hedgerow_producer.admin.status import read_partition_status
    from hedgerow_producer.streams import entry_numbered, kept_forecasts
    from hedgerow_producer.transport.keys import TaskKeys

    status, keys = read_partition_status(client, partition), TaskKeys.of(partition)
    if status.forecasts_trimmed and status.forgotten:
        print("The oldest forecasts are gone: the task had no archive.", file=sys.stderr)
    elif status.forecasts_trimmed or client.hexists(keys.task, "imported"):
        from hedgerow.ledger.archive.past_forecasts import past_forecasts
        from hedgerow_worker.jobs.sources import read_past

        snapshot = SnapshotReader(client, partition).take()
        reached = entry_numbered(client, keys, int(snapshot.fields.get(b"forecasts_count", 0)))
        yield from past_forecasts(read_past(client, snapshot))
        return reached
    return (yield from kept_forecasts(client, partition))
