"""fakeredis on a Unix socket, for a machine with no Redis. It keeps nothing."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fakeredis import TcpFakeServer


class _UnixFakeServer(TcpFakeServer):
    address_family = socket.AF_UNIX

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, _ = self.socket.accept()
        return connection, (
            "local",
            next(self.client_ids),
        )  # fakeredis tells clients apart by this.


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
