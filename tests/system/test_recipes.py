"""Each recipe runs as written, apart from its addresses, and ends with a round learnt."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from hedgerow_producer.admin.status import read_statuses
from hedgerow_producer.tasks import list_tasks
from support.helpers import ROOT, eventually

PAGE = (ROOT / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.*?)\n.*?```sh\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("_server", ["real"], indirect=True)
@pytest.mark.parametrize("title", RECIPES)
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
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "HEDGEROW_REDIS_URL": url, "no_proxy": "*"}
    endless = script.endswith("--follow\n")
    script = script.replace("hedgerow feed", "exec hedgerow feed") if endless else script

    def learnt():
        assert shell.poll() in (None, 0)
        return [status for status in read_statuses(client, list_tasks(client)) if status.rounds]

    with subprocess.Popen(["sh", "-ec", script], cwd=tmp_path, env=environment) as shell:
        try:
            (status,) = eventually(learnt)
        finally:
            if endless:
                shell.send_signal(signal.SIGTERM)
    assert (shell.returncode, status.rejected, status.late) == (0, 0, 0)
