"""A Redis for this user alone: no TCP port, and a socket that only its owner can open."""

import os
import re
import shutil
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import redis

from hedgerow.errors import HedgerowError
from hedgerow_console.local.processes import Child, check_running, child
from hedgerow_producer.transport.connection import connect, socket_url

INSTALL_HINT = "`sudo apt install redis-server` or `brew install redis`"
# Redis gives no reason for a write that was cut short.
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded|Short write")
_LAST_LINES = 5
_COPY_SECONDS = 1  # A child that a killed Redis leaves behind holds the pipe open.


def find_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@contextmanager
def real_server(
    program: str, socket: Path, data: Path, *, durable: bool = True, locks: Sequence[int] = ()
) -> Iterator[Child]:
    """Run the server. It inherits the locks, so they last for as long as it does.

    If it fails, the block ends by raising why, in place of any error that its failure caused.
    """
    options = {
        "port": 0,
        "unixsocket": socket,
        "unixsocketperm": 700,
        "dir": data,
        "appendonly": "yes" if durable else "no",
        "appendfsync": "always",
        "save": "",
        # Floats do not compress, and each rewrite copies the whole history.
        "rdbcompression": "no",
        "auto-aof-rewrite-min-size": "1gb",
    }
    command = [
        program,
        *(word for name, value in options.items() for word in (f"--{name}", str(value))),
    ]
    server, answered, last_lines = None, False, deque[bytes](maxlen=_LAST_LINES)
    try:
        with (
            _logging_to(data / "redis.log", last_lines) as log,
            child(command, stdout=log, stderr=log, umask=0o077, pass_fds=locks) as server,
        ):
            with connect(socket_url(socket)) as client:
                while not (answered := _answers(client)):
                    check_running("Redis", server)
                    time.sleep(0.02)
            yield server
    finally:
        if server and server.returncode > 0:
            event = "stopped" if answered else "did not start"
            raise HedgerowError(f"Redis {event}: {_cause(data, last_lines)}") from None


@contextmanager
def _logging_to(path: Path, last_lines: deque[bytes]) -> Iterator[int]:
    """Yields a pipe to the file. Its last lines are kept in memory too, as the disk may be full."""

    def copy() -> None:
        with open(source, "rb") as lines:  # noqa: PTH123
            for line in lines:
                last_lines.append(line)
                with suppress(OSError), path.open("ab") as file:
                    file.write(line)

    path.unlink(missing_ok=True)
    source, sink = os.pipe()
    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    try:
        yield sink
    finally:
        os.close(sink)
        copier.join(_COPY_SECONDS)


def _cause(data: Path, last_lines: deque[bytes]) -> str:
    text = b"".join(last_lines).decode(errors="replace").strip()
    if _DISK_FULL.search(text):
        return (
            f"the disk is full, with {shutil.disk_usage(data).free / 1e6:,.1f} MB free for {data}"
        )
    return text.rpartition("\n")[2]


def _answers(client: redis.Redis) -> bool:
    try:
        return bool(client.ping())
    except (redis.ConnectionError, redis.TimeoutError):  # Also while it loads its data.
        return False
