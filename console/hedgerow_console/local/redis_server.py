"""A Redis for this user alone: no TCP port, and a socket that only its owner can open."""

import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import redis

from hedgerow.errors import HedgerowError
from hedgerow_console.local.processes import Child, child
from hedgerow_producer.transport.connection import connect, socket_url

INSTALL_HINT = "`sudo apt install redis-server` or `brew install redis`"


def find_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@contextmanager
def real_server(
    program: str, socket: Path, data: Path, *, durable: bool = True, locks: Sequence[int] = ()
) -> Iterator[Child]:
    """Run the server. It inherits the locks, so they last for as long as it does."""
    log = data / "redis.log"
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
    with (
        log.open("wb") as output,
        child(
            command, stdout=output, stderr=subprocess.STDOUT, umask=0o077, pass_fds=locks
        ) as server,
        connect(socket_url(socket)) as client,
    ):
        while not _answers(client):
            if server.poll() is not None:
                last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise HedgerowError(f"{program} did not start: {last_line}")
            time.sleep(0.02)
        yield server


def _answers(client: redis.Redis) -> bool:
    try:
        return bool(client.ping())
    except (redis.ConnectionError, redis.TimeoutError):  # Also while it loads its data.
        return False
