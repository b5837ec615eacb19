"""Feeds the simulated load through Redis and a worker, and prints the weights as they move."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from hedgerow.errors import HedgerowError
from hedgerow.schema.settings import make_settings
from hedgerow_console.api.token import dashboard_notice
from hedgerow_console.local.discovery import announcing_demo, demo_socket, demo_variables
from hedgerow_console.local.environment import environment
from hedgerow_console.local.processes import (
    Child,
    check_running,
    dashboard_address,
    jobs_process,
    worker_process,
)
from hedgerow_console.local.redis_server import find_server, real_server
from hedgerow_console.local.simulation import (
    EXPERTS,
    HOURS_AHEAD,
    ROUNDS_PER_REGIME,
    best_expert,
    round_name,
    simulate,
)
from hedgerow_console.terminal.summary import bar, show, status_view
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import Status, read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import Client, socket_url

TASK = "simulated-load"
_ROUNDS_PER_LINE = 60
_LINES = 2 * ROUNDS_PER_REGIME // _ROUNDS_PER_LINE
_TIMEOUT_SECONDS = 300
_LINGERING_LINE_SECONDS = 15


@contextmanager
def demo_redis(url: str | None) -> Iterator[str]:
    """The Redis that was asked for, or else a temporary one with a temporary archive."""
    if url:
        yield url
        return
    with TemporaryDirectory(prefix="hedgerow-") as name, ExitStack() as stack:
        folder = Path(name)
        stack.enter_context(environment(demo_variables(folder)))
        socket = demo_socket(folder)
        if program := find_server():
            print(f"Starting a temporary {Path(program).name}.", flush=True)
            stack.enter_context(real_server(program, socket, folder))
        else:
            from hedgerow_console.local.fake_redis import embedded_server

            print("No redis-server is installed, so this uses the embedded fakeredis.", flush=True)
            stack.enter_context(embedded_server(socket))
        url = socket_url(socket)
        option = "" if stack.enter_context(announcing_demo(folder)) else f" --redis {url}"
        print(f"In another terminal, try `hedgerow status {TASK}{option}`.", flush=True)
        yield url


def run_demo(
    client: Client,
    url: str,
    seconds: float,
    *,
    linger: bool,
    forever: bool,
    worker: bool,
    metrics_port: int | None,
    server: Child | None,
    token: str | None,
) -> None:
    """With `linger`, the feed goes on after the summary, for the dashboard's sake."""
    create_task(client, TASK, make_settings(experts=EXPERTS))
    with ExitStack() as stack:
        parts = {"the HTTP API": server} if server else {}
        if worker:
            parts["the worker"] = stack.enter_context(worker_process(url, metrics_port, token))
        if worker and server:  # The dashboard offers jobs.
            parts["the job worker"] = stack.enter_context(jobs_process(url))
        producer = Producer(TASK, url)
        status = _caught_up(client, parts)
        first = status.rounds + status.left_out + status.open_rounds  # An earlier run is continued.
        notice = server and dashboard_notice(dashboard_address(server), token, f"tasks/{TASK}")
        if notice:
            print(f"\n{notice}")
        print("\nSIMULATED data: hourly electricity load, forecast by three models.")
        print("Each line shows the weights, and the blend's loss beside the plain mean's.\n")
        print("round  " + "".join(f"{name:<20}" for name in EXPERTS) + "loss vs mean")
        starts = count(first, _ROUNDS_PER_LINE)
        for start in islice(starts, None if forever else _LINES):
            if start == first or best_expert(start) != best_expert(start - _ROUNDS_PER_LINE):
                print(f"       -- the best model is now {best_expert(start)!r} --")
            _send(producer, range(start, start + _ROUNDS_PER_LINE), seconds / _LINES)
            print(_line(_caught_up(client, parts)), flush=True)
        print()
        show(status_view(read_status(client, TASK)))
        print("\nNext, your own data: `hedgerow replay FILE.csv`, or `hedgerow up` and `feed`.")
        if linger:
            print(f"The feed goes on, more slowly, until Ctrl-C.\n{notice}", flush=True)
            for start in starts:
                _send(producer, range(start, start + _ROUNDS_PER_LINE), _LINGERING_LINE_SECONDS)
                _caught_up(client, parts)


def _send(producer: Producer, hours: range, seconds: float) -> None:
    began = time.monotonic()
    for done, hour in enumerate(hours, 1):
        for expert, value in simulate(hour)[0].items():
            producer.predict(round_name(hour), expert, value)
        if (past := hour - HOURS_AHEAD) >= 0:
            producer.outcome(round_name(past), simulate(past)[1])
        time.sleep(max(0, began + seconds * done / len(hours) - time.monotonic()))
    producer.flush()


def _caught_up(client: Client, parts: dict[str, Child]) -> Status:
    give_up = time.monotonic() + _TIMEOUT_SECONDS
    while (status := read_status(client, TASK)).backlog or not status.worker:
        for name, process in parts.items():
            check_running(name, process)
        if status.error or time.monotonic() > give_up:
            raise HedgerowError(status.error or "no worker is learning from the demo's events")
        time.sleep(0.02)
    return status


def _line(status: Status) -> str:
    weights = "".join(
        f"{bar(status.weights[name])} {status.weights[name]:4.0%}   " for name in EXPERTS
    )
    rounds = status.rounds + status.left_out + status.open_rounds
    return f"{rounds:5}  {weights}{status.loss / status.mean_loss - 1:+12.0%}"
