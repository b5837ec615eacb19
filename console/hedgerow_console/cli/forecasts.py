"""`forecasts`."""

import sys
from typing import Annotated

import typer

from hedgerow_console.cli.options import RedisUrl, Task, connected
from hedgerow_console.cli.outputs import Out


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
        if status.forecasts_trimmed:
            print("The oldest forecasts are gone: the task keeps forecast_bytes.", file=sys.stderr)
        entries = read_forecasts(client, task, follow=follow)
        write_forecasts(out, task_settings(client, task).kind, status.labels, entries)
