"""`feed`."""

import math
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from hedgerow.errors import InputError
from hedgerow_console.cli.options import Kind, RedisUrl, Task, connected
from hedgerow_console.cli.table_options import (
    Baselines,
    Outcomes,
    Seasons,
    for_baselines,
    with_table_flags,
)

if TYPE_CHECKING:
    from hedgerow.tables import ReadOptions, TableFile
    from hedgerow_producer.feeds.sink import Destination

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="Files or a folder, - for standard input, or a URL."),
]
Follow = Annotated[
    bool, typer.Option("--follow", help="Keep reading a growing file or pipe, or polling a URL.")
]
Speed = Annotated[
    float | None, typer.Option(metavar="X", help="Play history at X times real time.")
]
Every = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Poll this often; for PromQL, the step. Default: 1m."),
]
Records = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="Where a JSON reply has its rows, as in data.rows."),
]
Promql = Annotated[
    str | None,
    typer.Option(metavar="QUERY", help="What to forecast, from the Prometheus at SOURCE."),
]
PromqlExperts = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=QUERY", help="A query that predicts it. Repeatable."),
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="How far back PromQL starts. Default: 1d.")
]
AcceptedWarnings = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="Learn from replies despite this Prometheus warning."),
]
_TIMEOUT_SECONDS = 30.0


class _Polling(NamedTuple):
    every: str | None
    records: str | None
    promql: str | None
    promql_expert: list[str] | None
    since: str | None
    accept_warning: list[str] | None


@with_table_flags
def feed(
    context: typer.Context,
    task: Task,
    sources: Sources,
    read_options: "ReadOptions",
    outcomes: Outcomes = None,
    kind: Kind = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return once all of it is learnt.")] = False,
    revise: Annotated[
        bool, typer.Option("--revise", help="Its outcomes replace any that differ.")
    ] = False,
    follow: Follow = False,
    speed: Speed = None,
    baselines: Baselines = False,
    season: Seasons = None,
    every: Every = None,
    records: Records = None,
    promql: Promql = None,
    promql_expert: PromqlExperts = None,
    since: Since = None,
    accept_warning: AcceptedWarnings = None,
    redis: RedisUrl = None,
) -> None:
    """Send rows to a task, creating the task if need be. Sending them again changes nothing."""
    from hedgerow_console.cli.feed_files import send_files
    from hedgerow_console.terminal.feed_report import Sent, report, status_now, watch
    from hedgerow_producer import Producer
    from hedgerow_producer.feeds.follow import Follower
    from hedgerow_producer.feeds.sink import Destination
    from hedgerow_producer.transport.keys import partition_name

    polling = _Polling(every, records, promql, promql_expert, since, accept_warning)
    is_url = sources[0].lower().startswith(("http://", "https://"))
    _check(sources, outcomes, speed, polling, is_url=is_url, follow=follow)
    read_options, seasons = for_baselines(
        read_options, baselines or bool(promql and not promql_expert), season
    )
    partition_name(task, 0)  # A bad name is told before a missing Redis.
    with connected(context, redis) as client:
        producer = Producer(task, redis or context.obj)
        to = Destination(client, producer, kind, seasons, revise)
        before, files = status_now(to), list(map(Path, sources))
        if follow:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            print(f"Following. See `hedgerow status {task}`; Ctrl-C stops.", file=sys.stderr)
        with suppress(*[KeyboardInterrupt] * follow):
            if is_url:
                sent = watch(to, _polled(to, sources[0], read_options, polling, follow=follow))
            elif follow:
                apart = next(iter(outcomes or ()), None)
                sent = watch(to, Follower(to, files[0], apart, read_options).run())
            else:
                sent = Sent(send_files(to, files, outcomes, read_options, speed))
            print(report(to, sent, before, wait=wait))


def _check(
    sources: list[str],
    outcomes: list[Path] | None,
    speed: float | None,
    polling: _Polling,
    *,
    is_url: bool,
    follow: bool,
) -> None:
    if speed is not None and not 0 < speed < math.inf:
        raise InputError("--speed must be a number above 0")
    if (is_url or follow) and (len(sources) > 1 or len(outcomes or ()) > 1):
        raise InputError("a URL or --follow takes one source; run a feed for each")
    if (is_url or follow) and speed:
        raise InputError("--speed plays finished files, so it takes no URL and no --follow")
    if is_url and outcomes:
        raise InputError("a URL's reply holds its own outcomes, so it takes no --outcomes")
    for name, value in polling._asdict().items():
        flag = f"--{name.replace('_', '-')}"
        if value and not is_url:
            raise InputError(f"{flag} needs a URL as the source")
        if value and name in ("promql_expert", "since", "accept_warning") and not polling.promql:
            raise InputError(f"{flag} needs --promql")


def _polled(
    to: "Destination", url: str, read_options: "ReadOptions", polling: _Polling, *, follow: bool
) -> Iterator["TableFile"]:
    from hedgerow.schema.setting_values import seconds
    from hedgerow_producer.feeds.http import Source
    from hedgerow_producer.feeds.poll import PolledFeed, UrlFeed, keep_polling
    from hedgerow_producer.feeds.prometheus import PromFeed, PromQueries, named_queries

    every = seconds(polling.every or "1m", "--every")
    if not every or (polling.promql and every % 1):
        raise InputError("--every must be above 0, and for PromQL a whole number of seconds")
    with closing(Source(url, _TIMEOUT_SECONDS)) as source:
        polled: PolledFeed
        if polling.promql:
            experts = named_queries(polling.promql_expert or [])
            accepted = polling.accept_warning or []
            queries = PromQueries(source, polling.promql, experts, int(every), accepted)
            polled = PromFeed(to, queries, seconds(polling.since or "1d", "--since"))
        else:
            read_options = replace(read_options, skip_bad_rows=read_options.skip_bad_rows or follow)
            polled = UrlFeed(to, source, read_options, polling.records, every)
        yield from keep_polling(polled, every) if follow else polled.poll()
        polled.finish()
