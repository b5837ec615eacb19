"""fakeredis on a Unix socket, for a machine with no Redis. It keeps nothing."""

import io
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from fakeredis import TcpFakeServer

_TIMEOUT_SECONDS = 60
_READ_BYTES = 2**16


class _Reader(io.BufferedReader):
    def readline(self, size: int | None = -1) -> bytes:
        """Whatever has come. fakeredis copies all of a command so far for each line of it."""
        return self.read1(_READ_BYTES)


class _Connection(socket.socket):
    """Replies go out from a thread of their own.

    fakeredis writes to a non-blocking socket, which cuts a long reply short. Blocking instead
    would deadlock with a client that is still sending a long pipeline.
    """

    def __init__(self, accepted: socket.socket) -> None:
        super().__init__(fileno=accepted.detach())
        self._replies: SimpleQueue[bytes | None] = SimpleQueue()
        threading.Thread(target=self._write, args=[os.dup(self.fileno())], daemon=True).start()

    def makefile(self, *arguments: Any, **options: Any) -> Any:
        return _Reader(super().makefile("rb", buffering=0))

    def sendall(self, data: Any, flags: int = 0) -> None:
        self._replies.put(bytes(data))

    def close(self) -> None:
        self._replies.put(None)
        super().close()

    def _write(self, descriptor: int) -> None:
        with socket.socket(fileno=descriptor) as writer, suppress(OSError):
            writer.settimeout(_TIMEOUT_SECONDS)  # With a timeout, `sendall` waits for room.
            for reply in iter(self._replies.get, None):
                writer.sendall(reply)


class _UnixFakeServer(TcpFakeServer):
    address_family = socket.AF_UNIX

    def get_request(self) -> tuple[socket.socket, Any]:
        connection = _Connection(self.socket.accept()[0])
        # fakeredis tells clients apart by their addresses.
        return connection, ("local", next(self.client_ids))


@contextmanager
def embedded_server(path: Path) -> Iterator[None]:
    """Serve from a thread of this process."""
    path.unlink(missing_ok=True)
    server = _UnixFakeServer(str(path))  # type: ignore[arg-type]
    server.daemon_threads = True
    path.chmod(0o700)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        path.unlink(missing_ok=True)
