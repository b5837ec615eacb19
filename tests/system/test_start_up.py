import subprocess
import sys

import pytest

ARRAYS = {"numpy", "polars"}
SOLVERS = {"numba", "scipy"}
SERVICE = {"fakeredis", "httpx", "prometheus_client", "rq", "starlette", "uvicorn"}
HEDGEROW = ["-m", "hedgerow_console"]


def loaded(*arguments, folder):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, cwd=folder).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines if line.startswith("import time:")}


@pytest.mark.parametrize(
    ("arguments", "needed", "spared"),
    [
        (["-c", "import hedgerow_producer"], "redis", ARRAYS | SOLVERS | {"rich", "typer"}),
        ([*HEDGEROW, "--help"], "typer", ARRAYS | SOLVERS | {"pydantic", "redis", "rich"}),
        ([*HEDGEROW, "task", "list"], "redis", ARRAYS | SOLVERS | {"rich"}),
        ([*HEDGEROW, "status"], "rich", ARRAYS | SOLVERS),
        ([*HEDGEROW, "feed", "load", "load.csv"], "polars", SOLVERS | {"rich"}),
        ([*HEDGEROW, "replay", "load.csv"], "numba", {"redis", "scipy.optimize", "pandas"}),
    ],
    ids=["producer", "help", "task list", "status", "feed", "replay"],
)
def test_only_what_is_needed_is_loaded(arguments, needed, spared, tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_REDIS_URL", f"unix://{tmp_path}/absent")
    (tmp_path / "load.csv").write_text("outcome,a,b\n1,1,3\n")
    modules = loaded(*arguments, folder=tmp_path)
    assert needed in modules
    assert not modules & (spared | SERVICE)
