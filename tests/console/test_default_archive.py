import os
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from hedgerow_console.local import processes, up
from hedgerow_console.local.demo import demo_redis
from hedgerow_producer.archive import ARCHIVE_VARIABLE


@pytest.fixture
def archives_under_up(monkeypatch, capsys):
    """Runs `up` without its parts. Returns the one archive that it printed and gave them all."""
    given = {}

    @contextmanager
    def part(command, env, **_):
        given[command[4]] = env[ARCHIVE_VARIABLE]
        yield SimpleNamespace(terminate=lambda: None, wait=lambda _: 0)

    def run(in_memory):
        up.run_up(
            None, 1, in_memory=in_memory, host="127.0.0.1", port=0, metrics_port=0, token=None
        )
        [location] = set(given.values())
        assert given.keys() == {"worker", "jobs", "serve"}
        assert f"The archive is at {location}\n" in capsys.readouterr().out
        return location

    monkeypatch.setattr(processes, "child", part)
    monkeypatch.setattr(up, "dashboard_address", lambda _: "http://127.0.0.1:1/")
    monkeypatch.setattr(up, "supervise", lambda _: None)
    return run


def test_up_archives_in_its_data_folder_unless_told_where(
    archives_under_up, server_program, home, monkeypatch
):
    assert archives_under_up(False) == str(home.resolve() / "data/archive")
    assert ARCHIVE_VARIABLE not in os.environ
    monkeypatch.setenv(ARCHIVE_VARIABLE, "s3://bucket/prefix")
    assert archives_under_up(False) == "s3://bucket/prefix"


def test_a_temporary_redis_has_a_temporary_archive(archives_under_up):
    assert not Path(archives_under_up(True)).parent.exists()
    with demo_redis(None):
        folder = Path(os.environ[ARCHIVE_VARIABLE]).parent
        assert folder.is_dir()
    assert not folder.exists()
    with demo_redis("unix:///given"):
        assert ARCHIVE_VARIABLE not in os.environ
