"""`demo`, `up`, `worker`, `serve` and `token`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from hedgerow_console.cli.options import MetricsPort, RedisUrl, connected

Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="Port of HTTP. Default: 8642, or any if that is taken."),
]
Host = Annotated[str, typer.Option(help="Address of HTTP.")]
NoToken = Annotated[
    bool, typer.Option("--no-token", help="Let in every user of this machine. Loopback only.")
]
_LOOPBACK = "127.0.0.1"
_DEMO_SECONDS = 20


def demo(
    context: typer.Context,
    seconds: Annotated[
        float | None,
        typer.Option(min=0, help="Stop after this long. Default: 20; a terminal then goes on."),
    ] = None,
    forever: Annotated[bool, typer.Option("--forever", help="Go on until stopped.")] = False,
    worker: Annotated[bool, typer.Option(help="Start a worker; off if one is running.")] = True,
    http: Annotated[bool, typer.Option(help="Start the HTTP API; off if it is running.")] = True,
    # Not the usual ports, where a program that was meant for `up` would reach the demo.
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Port of HTTP; 0 is any free one.")
    ] = 0,
    metrics_port: Annotated[
        int, typer.Option(min=0, max=65535, help="Port of /metrics; 0 is any free one.")
    ] = 0,
    no_token: NoToken = False,
    redis: RedisUrl = None,
) -> None:
    """Watch the whole service learn from a simulated feed. Needs no set-up."""
    from hedgerow.errors import InputError
    from hedgerow_console.api.token import server_token
    from hedgerow_console.local.demo import demo_redis, run_demo
    from hedgerow_console.local.processes import http_process, stopping_on_signals
    from hedgerow_producer.transport.connection import URL_VARIABLE

    given = redis or context.obj or os.environ.get(URL_VARIABLE)
    if not (worker or given):
        raise InputError("--no-worker needs --redis, the Redis that your worker uses")
    token = server_token(_LOOPBACK, no_token=no_token) if http or worker else None
    with (
        stopping_on_signals(),
        demo_redis(given) as url,
        connected(context, url) as client,
        http_process(url, _LOOPBACK, port, token) if http else nullcontext() as server,
    ):
        run_demo(
            client,
            url,
            _DEMO_SECONDS if seconds is None else seconds,
            linger=http and seconds is None and sys.stdout.isatty(),
            forever=forever,
            worker=worker,
            metrics_port=metrics_port,
            server=server,
            token=token,
        )


def up(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Redis's files. Default: ~/.hedgerow/data.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many workers to start.")] = 1,
    in_memory: Annotated[
        bool, typer.Option("--in-memory", help="Use the embedded Redis, which keeps nothing.")
    ] = False,
    host: Host = _LOOPBACK,
    port: Port = None,
    metrics_port: MetricsPort = None,
    no_token: NoToken = False,
) -> None:
    """Run the whole service on this machine until Ctrl-C.

    That is Redis, workers, a job worker, the dashboard and the HTTP API.
    """
    from hedgerow_console.api.token import server_token
    from hedgerow_console.local.processes import stopping_on_signals
    from hedgerow_console.local.up import run_up

    with stopping_on_signals():
        run_up(
            data,
            workers,
            in_memory=in_memory,
            host=host,
            port=port,
            metrics_port=metrics_port,
            token=server_token(host, no_token=no_token),
        )


def worker(
    context: typer.Context,
    metrics_port: MetricsPort = None,
    metrics_host: Annotated[str, typer.Option(help="Address of /metrics.")] = _LOOPBACK,
    redis: RedisUrl = None,
) -> None:
    """Run one worker until SIGTERM or Ctrl-C."""
    with connected(context, redis) as client:
        from hedgerow_worker.main import run_worker

        run_worker(client, metrics_host, metrics_port)


def serve(
    context: typer.Context,
    port: Port = None,
    host: Host = _LOOPBACK,
    no_token: NoToken = False,
    redis: RedisUrl = None,
) -> None:
    """Run the dashboard and the HTTP API until SIGTERM or Ctrl-C."""
    from hedgerow_console.local.processes import stopping_on_signals

    with stopping_on_signals():
        from hedgerow_console.api.server import run_server
        from hedgerow_console.api.token import server_token

        run_server(redis or context.obj, host, port, server_token(host, no_token=no_token))


def token(
    metrics: Annotated[
        bool, typer.Option("--metrics", help="Print the one that opens only the workers' metrics.")
    ] = False,
) -> None:
    """Print the token of the HTTP API, for scripts.

    It is $HEDGEROW_TOKEN, or else the one in ~/.hedgerow/token, which is made on first use.
    """
    from hedgerow_console.api.token import metrics_token, read_token

    print(metrics_token(read_token()) if metrics else read_token())
