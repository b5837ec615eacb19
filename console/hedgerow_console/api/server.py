"""The API as a process: its socket, its token and its server."""

import gc
import logging
import socket

import uvicorn

from hedgerow.errors import HedgerowError
from hedgerow_console.api.app import make_app
from hedgerow_console.api.routing import Service
from hedgerow_console.api.token import dashboard_notice
from hedgerow_producer.transport.connection import connect, connect_async

DEFAULT_PORT = 8642
# No browser opens an address that stands for all of a machine's.
_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_GRACE_SECONDS = 3
_log = logging.getLogger("hedgerow")


def run_server(url: str | None, host: str, port: int | None, token: str | None) -> None:
    """Serve until SIGTERM or Ctrl-C. Redis need not be up yet."""
    server = make_server(url, token)
    with listen(host, port) as listener:
        port = listener.getsockname()[1]
        _log.info("HTTP API on %s", _address(host, port))
        address = _address(_REACHED_AT.get(host, host), port)
        print(dashboard_notice(f"{address}/", token), flush=True)  # `dashboard_address` reads it.
        gc.freeze()
        server.run([listener])


def make_server(url: str | None, token: str | None) -> uvicorn.Server:
    service = Service(connect_async(url), connect(url), token, lambda: server.should_exit)
    config = uvicorn.Config(
        make_app(service),
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than clients keep theirs, so none writes to a dead one.
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    return server


def listen(host: str, port: int | None) -> socket.socket:
    """With no port given, try the default and then any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return listen(host, 0)
        raise HedgerowError(f"cannot serve HTTP on {host}:{port}: {error.strerror}") from None


def _address(host: str, port: int | None) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
