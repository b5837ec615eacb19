"""Fixtures that a feed can poll, on loopback."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from hedgerow_producer.feeds.http import FetchFailed, Source
from support.helpers import eventually

SILENCE = object()


@pytest.fixture
def site():
    """Gives `site.replies` in turn: a body, a status, (status, body, *headers), or silence."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = server.replies.pop(0)
            server.asked.append(self.headers)
            if reply is SILENCE:
                self.rfile.read()
                return
            status = reply if isinstance(reply, int) else 200
            status, reply, *headers = reply if isinstance(reply, tuple) else (status, reply)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.asked = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/data"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def prometheus(tmp_path_factory):
    """A real one, holding the last two hours of a wave for two hosts.

    It also has `level`, always 5 and scraped each minute, whose host b stopped an hour ago, and
    `hits_total`, which counts seconds likewise. It refuses a query of over 2,000 samples.
    """
    promtool = shutil.which("promtool") or pytest.skip("promtool is not installed")
    folder, now = tmp_path_factory.mktemp("prometheus"), int(time.time()) // 60 * 60
    samples = [
        f'load{{host="{host}"}} {size * (2 + np.sin(at / 600))} {at}\n'
        for host, size in (("a", 1), ("b", 10))
        for at in range(now - 7200, now + 3600, 60)  # So that it lasts for the whole session.
    ]
    samples += [
        f'{name}{{host="{host}"}} {at if name == "hits_total" else 5} {at - early}\n'
        for name in ("level", "hits_total")
        for host, early, end in (("a", 0, now), ("b", 23, now - 3600))
        for at in range(now - 7200, end + 1, 60)
    ]
    (folder / "samples").write_text("".join(samples) + "# EOF\n")
    (folder / "prometheus.yml").touch()
    fill = [promtool, "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(fill, cwd=folder, check=True, capture_output=True)
    with running_prometheus(folder, "--query.max-samples=2000") as url:
        yield url


@contextmanager
def running_prometheus(folder, *more_flags, login=""):
    """A login is `user:password@`, and is part of the URL that this yields."""
    program = shutil.which("prometheus") or pytest.skip("prometheus is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    with subprocess.Popen(
        [program, *flags, *more_flags, f"--web.listen-address={address}"], cwd=folder
    ) as process:
        try:
            with closing(Source(f"http://{login}{address}", 5)) as source:
                eventually(lambda: _is_ready(source))
            yield f"http://{login}{address}"
        finally:
            process.kill()


def _is_ready(source):
    with suppress(FetchFailed):
        return source.fetch("/-/ready")
