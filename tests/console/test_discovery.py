"""Commands find a running demo, whose data stays apart from that of `up`."""

import os

import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_console.local.demo import demo_redis
from hedgerow_console.local.discovery import up_lock
from hedgerow_console.local.fake_redis import embedded_server
from hedgerow_console.local.locks import locked
from hedgerow_producer import Producer
from hedgerow_producer.archive import ARCHIVE_VARIABLE
from hedgerow_producer.errors import Unreachable
from hedgerow_producer.jobs.records import JOBS_URL_VARIABLE
from hedgerow_producer.tasks import create_task, list_tasks
from hedgerow_producer.transport.connection import connect, home_socket


@pytest.fixture
def demo(home, capsys):
    """The URL of a demo's Redis, to a process that did not start it. It has the task `shown`."""
    before = dict(os.environ)
    with demo_redis(None) as url, pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - before.keys():
            patch.delenv(name)
        assert "`hedgerow status simulated-load`" in capsys.readouterr().out
        create_task(connect(url), "shown", make_settings())
        yield url


@pytest.fixture
def table(tmp_path):
    (tmp_path / "load.csv").write_text("outcome,a,b\n1,1,3\n")
    return tmp_path / "load.csv"


def test_a_newcomers_commands_reach_the_demo_and_say_so(demo, run, table):
    run("feed", "mine", table)
    assert connect(demo).xlen("hedgerow:{mine}:events")
    assert run("task", "list").split() == ["mine", "shown"]
    assert "Using the running demo" in run("status", "absent", code=1)


def test_nothing_that_is_meant_for_up_goes_to_the_demo(demo, run, table):
    with locked(up_lock()):
        with embedded_server(home_socket()):
            run("task", "create", "real")
            assert run("task", "list").split() == ["real"]
        assert "`hedgerow up` is running, but its Redis" in run("task", "list", code=1)

    for command in (["feed", "real", table], ["task", "create", "real"], ["worker"], ["jobs"]):
        assert f"start `hedgerow up`, or give --redis {demo} " in run(*command, code=1)
    assert "only a demo" in run("task", "import", table, code=1)
    with pytest.raises(Unreachable):
        Producer("real").by("series")
    assert run("task", "list").split() == list_tasks(connect(demo)) == ["shown"]
    run("task", "create", "asked-for", "--redis", demo)


def test_the_demo_and_its_commands_ignore_the_users_archive_and_jobs(demo, run, home, monkeypatch):
    monkeypatch.setenv(JOBS_URL_VARIABLE, f"unix://{home}/absent")
    monkeypatch.setenv(ARCHIVE_VARIABLE, str(home / "real"))
    for option in ([], ["--redis", demo]):
        run("task", "jobs", "shown", *option)
    with demo_redis(None):
        assert not os.environ[ARCHIVE_VARIABLE].startswith(str(home))
    assert os.environ[ARCHIVE_VARIABLE] == str(home / "real")


def test_a_second_demo_gives_its_url_and_leaves_the_first_to_be_found(demo, run, capsys):
    with demo_redis(None) as second:
        assert f"--redis {second}`" in capsys.readouterr().out
    assert run("task", "list").split() == ["shown"]


def test_a_demo_that_has_ended_is_not_found(run):
    with demo_redis(None):
        pass
    assert "Hedgerow is not running" in run("status", code=1)
