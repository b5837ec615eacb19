"""Where the token is kept, and who is shown it."""

import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client import CollectorRegistry, Gauge

from hedgerow_console.api.token import TOKEN_VARIABLE, dashboard_notice, read_token
from hedgerow_worker.metrics.server import METRICS_TOKEN_VARIABLE, start_metrics_server


def test_the_token_is_made_once_and_only_its_owner_can_read_it(run, home, monkeypatch):
    monkeypatch.setenv("HEDGEROW_HOME", str(new := home / "new"))
    with ThreadPoolExecutor(8) as pool:
        [token] = set(pool.map(lambda _: read_token(), range(8)))
    assert run("token") == f"{token}\n" == (new / "token").read_text()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in home.rglob("*")}
    assert modes == {"new": 0o700, "token": 0o600}
    assert token not in run("token", "--metrics")
    (new / "token").unlink()
    assert read_token() != token


def test_the_variable_takes_the_files_place(run, home, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "mine")
    assert run("token") == "mine\n"
    assert not (home / "token").exists()
    monkeypatch.setenv(TOKEN_VARIABLE, "two words")
    assert f"{TOKEN_VARIABLE} must hold a token" in run("token", code=1)


@pytest.mark.parametrize(
    ("content", "mode", "told"),
    [(b"seen", 0o640, "is open to other users"), (b"", 0o600, "must"), (b"\xff", 0o600, "must")],
)
def test_a_token_file_that_is_open_or_damaged_is_refused(content, mode, told, run, home):
    (home / "token").write_bytes(content)
    (home / "token").chmod(mode)
    assert f"{home / 'token'} {told}" in run("token", code=1)


def test_only_a_terminal_is_shown_the_token(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: False)
    assert dashboard_notice("http://h/", "a&b", "tasks/t") == (
        "The dashboard is at http://h/#/tasks/t\nSign in with what `hedgerow token` prints."
    )
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert dashboard_notice("http://h/", "a&b").endswith(" http://h/#/?token=a%26b")
    assert dashboard_notice("http://h/", None).endswith(" http://h/")


def test_servers_with_different_tokens_do_not_sign_each_other_out(serve):
    first, second = serve(None, "first"), serve(None, "second")
    for server, token in ((first, "first"), (second, "second")):
        reply = server.post("/session", headers={"Authorization": f"Bearer {token}"})
        first.cookies.update(reply.cookies)
    assert first.post("/session").status_code == 204


def test_metrics_ask_for_their_token_if_there_is_one(monkeypatch):
    Gauge("private", "", registry=(registry := CollectorRegistry()))

    def shown(given):
        address = f"http://127.0.0.1:{start_metrics_server(0, '127.0.0.1', registry)}/metrics"
        replies = [httpx.get(address, headers=headers, trust_env=False) for headers in given]
        return [(reply.status_code, "private" in reply.text) for reply in replies]

    assert shown([{}]) == [(200, True)]
    monkeypatch.setenv(METRICS_TOKEN_VARIABLE, "secret")
    given = [{}, {"Authorization": b"Bearer \xe9"}, {"Authorization": "Bearer secret"}]
    assert shown(given) == [(401, False), (401, False), (200, True)]
