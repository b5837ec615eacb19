"""Runs the whole service on one machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from hedgerow.errors import HedgerowError, InputError
from hedgerow_console.api.token import dashboard_notice
from hedgerow_console.local.default_archive import default_archive
from hedgerow_console.local.discovery import up_lock
from hedgerow_console.local.locks import locked
from hedgerow_console.local.processes import (
    dashboard_address,
    http_process,
    jobs_process,
    worker_process,
)
from hedgerow_console.local.redis_server import INSTALL_HINT, find_server, real_server
from hedgerow_console.local.supervisor import Part, running, supervise
from hedgerow_producer.transport.connection import home, home_socket, socket_url

_LONGEST_SOCKET_PATH = 103


def run_up(
    data: Path | None,
    workers: int,
    *,
    in_memory: bool,
    host: str,
    port: int | None,
    metrics_port: int | None,
    token: str | None,
) -> None:
    """Run until interrupted."""
    url = socket_url(home_socket())
    http = Part("the HTTP API", partial(http_process, url, host, port, token))
    parts = [http, Part("the job worker", partial(jobs_process, url))]
    for number in range(workers):
        own_port = metrics_port and metrics_port + number
        parts.append(Part(f"worker {number + 1}", partial(worker_process, url, own_port, token)))
    with _storage(data, in_memory) as (server, archive), running(parts):
        address = dashboard_address(http.process)
        # A restart keeps the port, so that open pages go on.
        http.start = partial(http_process, url, host, urlsplit(address).port, token)
        print(f"The archive is at {archive}")
        print(dashboard_notice(address, token))
        print(f"Hedgerow is up at {url}. Ctrl-C stops it.", flush=True)
        supervise([*server, *parts])


@contextmanager
def _storage(data: Path | None, in_memory: bool) -> Iterator[tuple[list[Part], str]]:
    """Redis, if it is a process, and the archive's location."""
    program = find_server()
    if in_memory and data:
        raise InputError("--in-memory keeps nothing, so it cannot go with --data")
    if not (program or in_memory):
        raise HedgerowError(
            f"no redis-server or valkey-server is on PATH: install one with {INSTALL_HINT},"
            " or pass --in-memory to keep nothing"
        )
    if len(bytes(home_socket())) > _LONGEST_SOCKET_PATH:
        raise InputError(f"{home_socket()} is too long for a socket; set a shorter HEDGEROW_HOME")

    with _locked(up_lock()) as home_lock:
        if program and not in_memory:
            data = (data or home() / "data").absolute()
            with _locked(data / "data.lock") as data_lock, default_archive(data) as archive:
                locks = [home_lock, data_lock]
                start = partial(real_server, program, home_socket(), data, locks=locks)
                with Part("Redis", start) as server:
                    print(f"Redis keeps its data in {data}.", flush=True)
                    yield [server], archive
        else:
            from hedgerow_console.local.fake_redis import embedded_server

            with (
                TemporaryDirectory(prefix="hedgerow-") as folder,
                default_archive(Path(folder)) as archive,
                embedded_server(home_socket()),
            ):
                print("Redis is embedded: everything is lost when this stops.", flush=True)
                yield [], archive


@contextmanager
def _locked(path: Path) -> Iterator[int]:
    with locked(path) as file:
        if not file:
            raise HedgerowError(f"`hedgerow up`, or its Redis, is already using {path.parent}")
        yield file.fileno()
