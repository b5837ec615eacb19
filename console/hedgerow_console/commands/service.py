"""`demo`, `up` and `worker`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hedgerow_console.commands.options import MetricsPort, RedisUrl, connected


def demo(
    context: typer.Context,
    seconds: Annotated[float, typer.Option(min=0, help="How long the feed takes.")] = 20,
    forever: Annotated[bool, typer.Option("--forever", help="Go on until stopped.")] = False,
    worker: Annotated[bool, typer.Option(help="Start a worker; off if one is running.")] = True,
    metrics_port: MetricsPort = None,
    redis: RedisUrl = None,
) -> None:
    """Watch the whole service learn from a simulated feed. Needs no set-up."""
    from hedgerow.errors import InputError
    from hedgerow_console.demo import demo_redis, run_demo
    from hedgerow_console.processes import stopping_on_signals
    from hedgerow_producer.connection import URL_VARIABLE

    given = redis or context.obj or os.environ.get(URL_VARIABLE)
    if not (worker or given):
        raise InputError("--no-worker needs --redis, the Redis that your worker uses")
    with stopping_on_signals(), demo_redis(given) as url, connected(context, url) as client:
        run_demo(client, url, seconds, forever=forever, worker=worker, metrics_port=metrics_port)


def up(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Redis's files. Default: ~/.hedgerow/data.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many workers to start.")] = 1,
    in_memory: Annotated[
        bool, typer.Option("--in-memory", help="Use the embedded Redis, which keeps nothing.")
    ] = False,
    metrics_port: MetricsPort = None,
) -> None:
    """Run Redis and workers on this machine until Ctrl-C."""
    from hedgerow_console.processes import stopping_on_signals
    from hedgerow_console.up import run_up

    with stopping_on_signals():
        run_up(data, workers, in_memory=in_memory, metrics_port=metrics_port)


def worker(
    context: typer.Context,
    metrics_port: MetricsPort = None,
    metrics_host: Annotated[str, typer.Option(help="Address of /metrics.")] = "127.0.0.1",
    redis: RedisUrl = None,
) -> None:
    """Run one worker until SIGTERM or Ctrl-C."""
    with connected(context, redis) as client:
        from hedgerow_worker.process import run_worker

        run_worker(client, metrics_host, metrics_port)
