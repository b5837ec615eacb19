"""How a command finds out whether `up` or a demo is running.

A demo never takes the socket of `up`, where waiting producers would hand it their events.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hedgerow.errors import HedgerowError
from hedgerow_console.local.locks import is_locked, locked
from hedgerow_producer.archive import ARCHIVE_VARIABLE
from hedgerow_producer.errors import Unreachable
from hedgerow_producer.jobs.records import JOBS_URL_VARIABLE
from hedgerow_producer.transport.connection import (
    URL_VARIABLE,
    Client,
    address,
    home,
    home_socket,
    socket_url,
)

# These bring the user's own tasks, or run them.
_MEANT_FOR_UP = {"feed", "task create", "task import", "worker", "jobs"}


def up_lock() -> Path:
    """`up` holds it while it runs, and leaves the file behind."""
    return home() / "up.lock"


def demo_socket(folder: Path) -> Path:
    return folder / "redis.sock"


def demo_variables(folder: Path) -> dict[str, str]:
    """They keep all of a demo's data in its folder, whatever the user has set for real tasks."""
    return {
        URL_VARIABLE: socket_url(demo_socket(folder)),
        ARCHIVE_VARIABLE: str(folder / "archive"),
        JOBS_URL_VARIABLE: "",
    }


@contextmanager
def announcing_demo(folder: Path) -> Iterator[bool]:
    """Yields whether commands will find this demo. Of several, they find the first."""
    with locked(_demo_lock()) as file:
        if file:
            print(folder, end="", file=file, flush=True)
        yield bool(file) and not is_locked(up_lock())


def demo_for(command: str, url: str | None) -> dict[str, str]:
    """The variables of a running demo, if this command is to use it."""
    if not (is_locked(_demo_lock()) and (folder := _demo_lock().read_text())):
        return {}
    demo = demo_variables(Path(folder))
    if url := url or os.environ.get(URL_VARIABLE):
        return demo if url == demo[URL_VARIABLE] else {}
    if is_locked(up_lock()):
        return {}
    if command in _MEANT_FOR_UP and up_lock().exists():
        raise HedgerowError(
            "only a demo is running, which keeps nothing:"
            f" start `hedgerow up`, or give --redis {demo[URL_VARIABLE]} to use the demo"
        )
    print("Using the running demo, which keeps nothing.", file=sys.stderr)
    return demo


@contextmanager
def explaining_restarts(client: Client) -> Iterator[None]:
    """While `up` runs, the advice to start it would hide the cause."""
    try:
        yield
    except Unreachable:
        if address(client) == str(home_socket()) and is_locked(up_lock()):
            raise Unreachable(
                "`hedgerow up` is running, but its Redis does not answer: see what `up` printed"
            ) from None
        raise


def _demo_lock() -> Path:
    return home() / "demo.lock"
