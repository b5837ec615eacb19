"""The API as a process: its socket, its token and its server."""

import gc
import logging
import os
import re
import secrets
import socket

import uvicorn

from hedgerow.errors import HedgerowError, InputError
from hedgerow_console.api.app import make_app
from hedgerow_console.api.auth import is_loopback
from hedgerow_console.api.routing import Service
from hedgerow_producer.transport.connection import connect, connect_async

DEFAULT_PORT = 8642
TOKEN_VARIABLE = "HEDGEROW_TOKEN"
_GRACE_SECONDS = 3
_log = logging.getLogger("hedgerow")


def run_server(url: str | None, host: str, port: int | None, *, new_token: bool) -> None:
    """Serve until SIGTERM or Ctrl-C. Redis need not be up yet."""
    server = make_server(url, _token(host, new_token))
    with listen(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        address = f"http://{shown}:{listener.getsockname()[1]}"
        _log.info("HTTP API on %s", address)
        print(f"The dashboard is at {address}/", flush=True)  # `dashboard_address` reads this.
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


def _token(host: str, new_token: bool) -> str | None:
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"{TOKEN_VARIABLE} must be ASCII with no spaces, to fit in a header")
        return token
    if new_token:
        _log.info("the token is %s", token := secrets.token_urlsafe(24))
        return token
    if not is_loopback(host):
        raise InputError(
            f"other machines could reach {host!r}, so it needs a token:"
            f" set {TOKEN_VARIABLE} to a long random text, or pass --new-token"
        )
    return None
