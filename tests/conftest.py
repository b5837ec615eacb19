import gc
import os
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

import httpx
import pytest

from hedgerow_console.api.server import listen, make_server
from hedgerow_console.api.token import TOKEN_VARIABLE, read_token
from hedgerow_console.cli import main
from hedgerow_console.local.fake_redis import embedded_server
from hedgerow_console.local.redis_server import find_server, real_server
from hedgerow_producer.archive import ARCHIVE_VARIABLE
from hedgerow_producer.transport.connection import URL_VARIABLE, connect, socket_url
from hedgerow_worker.metrics.server import METRICS_TOKEN_VARIABLE
from hedgerow_worker.warm_up import load_kernels
from support.helpers import SHARED, working
from support.s3 import s3_endpoint, s3_location  # noqa: F401
from support.sources import prometheus, site  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="thin out tests with many cases")


def pytest_configure():
    gc.set_threshold(100_000)  # Walking numba's and pytest's objects would take much of the run.


def pytest_collection_modifyitems(config, items):
    """Each test keeps different cases, so that together they still cover every rule and kind."""
    stride, kept = config.getoption("--one-in"), []
    for number, (_, group) in enumerate(groupby(items, lambda item: item.nodeid.split("[")[0])):
        cases = list(group)
        kept += cases[number % stride :: stride] if len(cases) > 11 else cases
    items[:] = kept


@pytest.fixture(scope="session", autouse=True)
def _compiled_kernels(request):
    """Fills the cache first, so that no test waits on a worker that is compiling."""
    if any("url" in test.fixturenames for test in request.session.items):
        load_kernels()
    gc.freeze()


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """Keeps the tests away from the developer's own service. Short, for the socket's sake."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("HEDGEROW_HOME", folder)
        for name in (URL_VARIABLE, TOKEN_VARIABLE, METRICS_TOKEN_VARIABLE, ARCHIVE_VARIABLE):
            monkeypatch.delenv(name, raising=False)
        yield Path(folder)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data is not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def server_program():
    return find_server() or pytest.skip("no redis-server or valkey-server is installed")


@pytest.fixture(scope="session", params=["fake", "real"])
def _server(request):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        socket = Path(folder) / "redis.sock"
        if request.param == "fake":
            stack.enter_context(embedded_server(socket))
        else:
            program = request.getfixturevalue("server_program")
            stack.enter_context(real_server(program, socket, Path(folder), durable=False))
        yield socket_url(socket)


@pytest.fixture
def url(_server):
    """An empty Redis: fakeredis, and then a real one."""
    with connect(_server) as client:
        client.flushall()
    return _server


@pytest.fixture
def client(url):
    with connect(url) as client:
        yield client


@pytest.fixture
def own_real_url(server_program, home):
    """A real Redis that the test may reconfigure."""
    with real_server(server_program, home / "own.sock", home, durable=False):
        yield socket_url(home / "own.sock")


@pytest.fixture
def worker(url):
    """A worker running in a thread."""
    with working(url) as worker:
        yield worker


@contextmanager
def _serving(url, token):
    server = make_server(url, token)
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=60, trust_env=False, verify=False) as http:
                yield http
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    """Starts the HTTP API in a thread, given a Redis URL and any token, and gives its client."""
    with ExitStack() as stack:
        yield lambda url, token=None: stack.enter_context(_serving(url, token))


@pytest.fixture(scope="session")
def _api(_server):
    with _serving(_server, None) as http:
        yield http


@pytest.fixture
def api(_api, url):
    """A client of the HTTP API, which needs no token."""
    return _api


@pytest.fixture
def as_in_manual(serve, url, monkeypatch):
    """Points a shell script of the manual at an HTTP API that needs what `hedgerow token` gives."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    address = str(serve(url, read_token()).base_url)
    return lambda script: script.replace("http://127.0.0.1:8642", address)


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command in this process. Returns what it printed, or on failure its error."""

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["hedgerow", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert (stop.value.code or 0) == code, printed.err
        return printed.err if code else printed.out

    return run


@pytest.fixture
def live(run, url, monkeypatch):
    monkeypatch.setenv("HEDGEROW_REDIS_URL", url)
    return run
