"""The HTTP server of a worker's metrics, which can ask for a token."""

import hmac
import os
import socket
import threading
from collections.abc import Iterable
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

METRICS_TOKEN_VARIABLE = "HEDGEROW_METRICS_TOKEN"


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_arguments: object) -> None:
        pass


def start_metrics_server(port: int, host: str, registry: CollectorRegistry) -> int:
    """Serve in the background, and return the port. prometheus_client's own takes no token."""

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    app = make_wsgi_app(registry)
    if token := os.environ.get(METRICS_TOKEN_VARIABLE, "").strip():
        app = _requiring(token, app)
    server = make_server(host, port, app, Server, _QuietHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def _requiring(token: str, app: WSGIApplication) -> WSGIApplication:
    def check(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        scheme, _, given = request.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode()):
            return app(request, start_response)
        start_response("401 Unauthorized", [("WWW-Authenticate", "Bearer")])
        return [b"send the header Authorization: Bearer, with the metrics token\n"]

    return check
