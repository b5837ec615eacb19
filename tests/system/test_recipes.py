"""Each recipe runs as written, apart from its addresses, and ends with a round learnt."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from hedgerow import replay
from hedgerow.schema.settings import make_settings
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status, read_statuses
from hedgerow_producer.tasks import create_task, list_tasks
from support.helpers import ROOT, doing_jobs, eventually, final_forecasts

PAGE = (ROOT / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.*?)\n.*?```sh\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
ROUTING = "Routing requests among models"
ON_A_REAL_SERVER = pytest.mark.parametrize("_server", ["real"], indirect=True)


def _environment(url):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, "HEDGEROW_REDIS_URL": url, "no_proxy": "*"}


@ON_A_REAL_SERVER
@pytest.mark.parametrize("title", [title for title in RECIPES if title != ROUTING])
def test_the_recipe_works(title, url, client, worker, request, tmp_path):
    script = RECIPES[title].replace("$HOME/.hedgerow/redis.sock", unquote(url[len("unix://") :]))
    for program in ("curl", "redis-cli"):
        if program in script and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    if ":8642" in script:
        script = request.getfixturevalue("as_in_manual")(script)
    if ":9090" in script:
        script = script.replace("http://localhost:9090", request.getfixturevalue("prometheus"))
    if ":8000" in script:
        site = request.getfixturevalue("site")
        site.replies += re.findall(r"such as `(.*?)`", PAGE) * 2
        script = script.replace("http://localhost:8000", site.url)
    endless = script.endswith("--follow\n")
    script = script.replace("hedgerow feed", "exec hedgerow feed") if endless else script

    def learnt():
        assert shell.poll() in (None, 0)
        return [status for status in read_statuses(client, list_tasks(client)) if status.rounds]

    with subprocess.Popen(["sh", "-ec", script], cwd=tmp_path, env=_environment(url)) as shell:
        try:
            (status,) = eventually(learnt)
        finally:
            if endless:
                shell.send_signal(signal.SIGTERM)
    assert (shell.returncode, status.rejected, status.late) == (0, 0, 0)


class _Models(BaseHTTPRequestHandler):
    """Only the medium one always answers."""

    def do_GET(self):
        self.server.asked.append(self.path[1:])
        self.send_response(
            200 if self.path == "/medium" or len(self.server.asked) % 4 == 0 else 503
        )
        self.end_headers()

    def log_message(self, *_):
        pass


@ON_A_REAL_SERVER
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_requests_are_routed_to_the_model_that_works(url, client, worker, as_in_manual):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Models) as models:
        models.asked, address = [], f"127.0.0.1:{models.server_port}"
        threading.Thread(target=models.serve_forever, args=[0.01]).start()
        try:
            script = as_in_manual(RECIPES[ROUTING]).replace("localhost:8001", address)
            printed = subprocess.check_output(["sh", "-ec", script], env=_environment(url))
        finally:
            models.shutdown()
    eventually(lambda: read_status(client, "router").rounds == 60)
    status = read_status(client, "router")
    assert models.asked == [one.value for one in final_forecasts(client, "router")]
    assert models.asked[30:].count("medium") > 18
    assert (status.best_expert, status.rejected) == ("medium", 0)
    assert b"an estimate" in printed


CONTROL = (ROOT / "docs/control.md").read_text()


@pytest.fixture
def follow(url, client, worker, tmp_path):
    """Runs the task's set-up and then one recipe, and gives the status and the last forecast."""

    def follow(title):
        found = (
            re.search(rf"# {one}\n.*?```sh\n(.*?)```", CONTROL, re.DOTALL)
            for one in ("Recipes", title)
        )
        with doing_jobs(url):
            script = "".join(one[1] for one in found)
            subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=_environment(url), check=True)
        status = read_status(client, "load")
        assert (status.rejected, status.late) == (0, 0)
        return status, final_forecasts(client, "load")[-1]

    return follow


@ON_A_REAL_SERVER
def test_a_model_broke(follow):
    status, forecast = follow("A model broke")
    assert forecast.value == pytest.approx(40.4, abs=0.5)
    assert (status.experts["gbm"].rounds, status.experts["gbm"].wild) == (4, 0)
    unbroken = replay(
        [[41.2, 43.0], [40.9, 41.5], [39.8, 40.2], [40.4, None]], [41.9, 40.1, 39.0, 40.6]
    )
    assert status.weights["gbm"] == pytest.approx(unbroken.weights["1"], abs=0.02)


@ON_A_REAL_SERVER
def test_replace_a_model(follow):
    status, _ = follow("Replace a model")
    assert status.weights["lstm"] > status.weights["gam"] > status.weights["gbm"] == 0
    assert (status.settings["experts"], status.best_expert) == (["gam", "lstm"], "lstm")


@ON_A_REAL_SERVER
def test_try_a_new_model_safely(follow, url):
    status, _ = follow("Try a new model safely")
    share = Producer("load", url).receipt("2024-01-04", timeout=60).horizons[0].experts["lstm"]
    assert (share.status, share.weight) == ("paused", 0)
    assert status.experts["lstm"].loss == pytest.approx(0.01)
    assert status.weights["lstm"] > 0


@ON_A_REAL_SERVER
def test_the_example_changes_are_taken(client, worker, api):
    create_task(client, "t", make_settings(experts="gbm"))
    for line in (lines := re.search(r"```json\n(.*?)```", CONTROL, re.DOTALL)[1].splitlines()):
        assert api.post("/tasks/t/changes", json=json.loads(line)).status_code == 200
    assert len(api.get("/tasks/t/changes").json()) == len(lines)
