"""The real commands as real processes."""

import json
import os
import pty
import re
import shutil
import signal
import socket
import stat
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import httpx
import numpy as np
import pytest

from hedgerow import Mixture
from hedgerow.schema.settings import make_settings
from hedgerow_console.api.token import read_token
from hedgerow_console.local.processes import child
from hedgerow_console.local.redis_server import real_server
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect, socket_url
from support.helpers import HEDGEROW, eventually, final_forecasts, make_data, numpy_ewa, run_cli


@contextmanager
def started(*arguments):
    """Yields the process and its metrics URL, once its worker is ready."""
    with (
        child(
            [*HEDGEROW, *map(str, arguments), "--metrics-port=0"], stderr=subprocess.PIPE
        ) as process,
        process.stderr,
    ):
        lines = (re.search(rb"http://\S+/metrics", line) for line in process.stderr)
        yield process, next(filter(None, lines))[0].decode()


def bearer(token):
    return {"Authorization": f"Bearer {token.strip()}"}


@contextmanager
def serving(*arguments, **options):
    """Yields the process, a client of its HTTP API with the token, and what it logged till then."""
    command = [*HEDGEROW, *arguments, "--port=0"]
    with child(command, stderr=subprocess.PIPE, **options) as process:
        logged = ""
        while not (found := re.search(r"HTTP API on (\S+)", logged)):
            logged += (line := process.stderr.readline().decode())
            assert line, logged
        with process.stderr, httpx.Client(base_url=found[1], timeout=60, trust_env=False) as http:
            http.headers.update(bearer(read_token()))
            yield process, http, logged


def test_french_load_end_to_end(shared, url):
    path = shared / "data" / "french_load.csv"
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    _, loss, regret = numpy_ewa(table[:, 2:], table[:, 1], 3e-8)
    with started("worker", "--redis", url) as (_, metrics):
        run_cli("--redis", url, "task", "create", "load", "--rule", "ewa", "--set", "eta=3e-8")
        for _ in range(2):
            run_cli("--redis", url, "feed", "load", path, "--wait")
        status = json.loads(run_cli("--redis", url, "status", "load", "--json").stdout)
        with urlopen(metrics) as reply:
            scraped = dict(re.findall(r'hedgerow_(\w+){task="load"} (\S+)', reply.read().decode()))
    for source in (status, scraped):
        assert (float(source["loss"]), float(source["regret"])) == pytest.approx(
            (loss, regret), rel=1e-9
        )


def test_sigterm_stops_a_worker_cleanly_and_frees_its_tasks(url, client):
    create_task(client, "t", make_settings())
    with started("worker", "--redis", url) as (worker, _):
        eventually(lambda: read_status(client, "t").worker)
        worker.terminate()
        assert worker.wait(60) == 0
    assert read_status(client, "t").worker is None


def test_kill_9_mid_stream_leaves_one_final_forecast_per_round(url, client):
    rounds, delay, names = 30_000, 7, list("abcde")
    values, outcomes = make_data(rounds, 5)
    undisturbed, expected = Mixture("ewa"), []
    create_task(client, "t", make_settings(rule="ewa"))

    def send(numbers):
        with Producer("t", url) as producer:
            for number in numbers:
                given = dict(zip(names, values[number].tolist(), strict=True))
                producer.predictions(number, given)
                expected.append((str(number), undisturbed.predict(given, round=number)))
                if (late := number - delay) >= 0:
                    producer.outcome(late, outcomes[late])
                    undisturbed.update(outcomes[late], round=late)

    send(range(rounds - 1000))
    with started("worker", "--redis", url) as (worker, _):
        eventually(lambda: read_status(client, "t").rounds)
        worker.kill()
    send(range(rounds - 1000, rounds))
    with started("worker", "--redis", url):
        eventually(lambda: not client.xlen("hedgerow:{t}:events"))
    assert [(one.round, one.value) for one in final_forecasts(client, "t")] == expected
    assert read_status(client, "t").weights == undisturbed.weights


def test_a_worker_and_a_producer_outlive_a_crash_of_redis(server_program, home):
    path = home / "crashing.sock"
    url, values = socket_url(path), {"a": 1.0, "b": 3.0}
    with real_server(server_program, path, home) as server, started("worker", "--redis", url):
        producer = Producer("t", url)
        producer.predictions("before", values)
        assert producer.wait(60)
        server.kill()
        server.wait()
        producer.outcome("before", 1)
        with real_server(server_program, path, home):
            producer.predictions("after", values)
            assert producer.forecast("after", timeout=60).value < 2


def test_up_is_private_found_by_default_and_keeps_its_data(server_program, home):
    with started("up", "--port=0") as (up, _):
        assert stat.S_IMODE((home / "redis.sock").stat().st_mode) == 0o700
        assert connect().config_get("port", "appendfsync") == {"port": "0", "appendfsync": "always"}
        assert "already using" in run_cli("up", code=1).stderr
        with Producer("t") as producer:
            producer.predictions("r", {"a": 1.0})
            producer.outcome("r", 3)
            assert producer.wait(60)
        worker_pid = int(read_status(connect(), "t").worker.split("-")[-2])
        up.send_signal(signal.SIGTERM)
        assert up.wait(60) == 0
    assert not (home / "redis.sock").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(worker_pid, 0)
    with serving("up", "--metrics-port=0") as (up, http, _):
        assert http.get("/tasks/t").json()["loss"] == 4
        with http.stream("GET", "/tasks/t/forecasts", headers={"Accept": "text/event-stream"}) as r:
            lines = r.iter_lines()
            assert any('"value":1.0' in line for line in lines)
            up.terminate()
            list(lines)  # A cut connection would raise.
        assert up.wait(60) == 0


def children_of(parent):
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,args="], text=True)
    rows = (line.split(maxsplit=2) for line in listing.splitlines())
    return {int(pid): command for pid, ppid, command in rows if int(ppid) == parent.pid}


def any_running(pids):
    command = ["ps", "-o", "stat=", "-p", ",".join(map(str, pids))]
    states = subprocess.run(command, capture_output=True, text=True).stdout.split()
    return any(not state.startswith("Z") for state in states)


def test_up_restarts_its_parts_and_they_do_not_outlive_it(server_program):
    if not shutil.which("ps"):
        pytest.skip("ps is not installed")
    with serving("up", "--metrics-port=0") as (up, http, _), Producer("t") as producer:
        producer.predictions("r", {"a": 1.0})
        assert producer.wait(60)
        parts = [pid for pid, command in children_of(up).items() if "/bin/sh" not in command]
        assert len(parts) == 4
        for pid in parts:
            os.kill(pid, signal.SIGKILL)
        producer.outcome("r", 3)
        assert producer.wait(60)

        def job_workers():
            with suppress(httpx.TransportError):
                return http.get("/tasks/t/jobs").json().get("workers")

        eventually(job_workers)
        assert http.get("/tasks/t").json()["loss"] == 4
        restarted = children_of(up)
        assert any_running(restarted)
        up.kill()
        eventually(lambda: not any_running(restarted))


def test_up_gives_up_on_a_part_that_refuses_to_start():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"--metrics-port={taken.getsockname()[1]}"
        told = run_cli("up", "--in-memory", "--port=0", port, code=1).stderr
    assert "cannot serve metrics" in told
    assert "worker 1 stopped" in told


@pytest.mark.parametrize("command", ["up", "serve"])
def test_no_token_is_refused_off_loopback(command):
    assert "loopback only" in run_cli(command, "--no-token", "--host=0.0.0.0", code=1).stderr


def test_serve_needs_the_token_and_logs_none():
    with serving("serve", stdout=subprocess.PIPE) as (server, http, logged):
        assert http.post("/session").status_code == 204
        del http.headers["Authorization"]
        http.cookies.clear()
        assert http.post("/session").status_code == 401
        server.terminate()
        assert server.wait(60) == 0
        logged += (server.stdout.read() + server.stderr.read()).decode()
    assert "`hedgerow token`" in logged
    assert read_token() not in logged


@pytest.mark.parametrize(
    "command", ["up --in-memory", "demo --forever", "demo --forever --no-token"]
)
def test_every_port_needs_a_token_unless_told_otherwise(command, run):
    screen, terminal = pty.openpty()
    words = [*HEDGEROW, *command.split(), "--port=0", "--metrics-port=0"]
    with (
        os.fdopen(screen) as lines,
        child(words, stdout=terminal, stderr=terminal),
        httpx.Client(timeout=60, trust_env=False) as http,
    ):
        os.close(terminal)
        shown = ""
        while not ("dashboard is at" in shown and "/metrics" in shown):
            shown += lines.readline()
        api, token = re.search(r"dashboard is at (\S+?/)[#\s](?:\S*token=(\w+))?", shown).groups()
        metrics = re.search(r"http://\S+/metrics", shown)[0]

        def statuses(headers):
            return [http.get(at, headers=headers).status_code for at in (f"{api}tasks", metrics)]

        if "--no-token" in command:
            assert (token, statuses({})) == (None, [200, 200])
        else:
            assert token == run("token").strip()
            assert statuses({}) == [401, 401]
            assert statuses(bearer(token)) == [200, 401]
            assert statuses(bearer(run("token", "--metrics"))) == [401, 200]
        assert ("simulated-load" in run("task", "list")) == command.startswith("demo")


def test_up_without_redis_gives_the_install_line_or_runs_in_memory(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert "apt install redis-server" in run_cli("up", code=1).stderr
    with started("up", "--port=0", "--in-memory"), Producer("t") as producer:
        producer.predictions("r", {"a": 1.0})
        assert producer.forecast("r", timeout=60).value == 1


@pytest.mark.parametrize("server", ["embedded fakeredis", "temporary"])
def test_the_demos_weights_follow_the_best_expert(server, request, monkeypatch):
    if server == "temporary":
        request.getfixturevalue("server_program")
    else:
        monkeypatch.setenv("PATH", "/nowhere")
    output = run_cli("demo", "--seconds=0", "--metrics-port=0", "--port=0").stdout
    assert server in output
    assert "SIMULATED" in output
    assert re.search(r"dashboard is at http://127.0.0.1:\d+/#/tasks/simulated-load", output)
    rows = {
        int(line.split()[0]): re.findall(r" (\d+)%", line)
        for line in output.splitlines()
        if re.match(r" *\d+  ", line)
    }
    for best, ends in enumerate((range(60, 601, 60), range(660, 1201, 60))):
        weights = [int(rows[end][best]) for end in ends]
        assert min(weights) > 50
        assert sum(weights) / len(weights) > 75
