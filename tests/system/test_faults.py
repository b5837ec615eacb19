"""Short runs of the harness in `faults`, and proof that it can fail."""

import re
from hashlib import sha1

import pytest

from faults.real import run_faults
from faults.simulation import _delivered, simulate
from faults.verifier import Violation
from hedgerow.ledger.producers import Producers
from hedgerow_worker import commit
from hedgerow_worker.archiver import Archiver


def test_simulated_schedules_equal_an_undisturbed_run():
    counts = simulate(range(40))
    for met in ("crashes", "lost replies", "commits fenced off", "entries sent again"):
        assert counts[met], met
    for met in ("forecasts archived", "experts dropped", "series parked at the end"):
        assert counts[met], met
    assert counts["tasks with partitions"]
    assert counts["rejections tallied"]
    for change in ("pause", "retire", "resume", "pin", "unpin", "rename", "set", "add", "rebuild"):
        assert counts[f"changes made: {change}"], change
    assert counts["changes sent again"]


def test_a_seed_decides_the_whole_schedule():
    assert simulate(range(5)) == simulate(range(5))


def test_the_harness_fails_without_the_fencing_check(monkeypatch):
    [fence] = [line for line in commit._SCRIPT.splitlines() if b"~= token" in line]
    script = commit._SCRIPT.replace(fence, b"")
    monkeypatch.setattr(commit, "_SCRIPT", script)
    monkeypatch.setattr(commit, "_SCRIPT_ID", sha1(script).hexdigest())
    for seed in range(200):  # A stale commit can show in several ways. These are the worst.
        try:
            simulate([seed])
        except Violation as error:
            if re.search("final forecasts|damaged", str(error)):
                return
    pytest.fail("no schedule doubled a forecast or damaged the state")


def test_the_harness_fails_without_the_repeat_check(monkeypatch):
    monkeypatch.setattr(Producers, "has_seen", lambda *_: False)
    with pytest.raises(Violation, match=r"seed \d+ failed.*(status|rejected events|forecasts)"):
        simulate(range(200))


def test_the_harness_fails_if_a_producer_takes_silence_for_success(monkeypatch):
    monkeypatch.setattr("faults.simulation._delivered", lambda *given: _delivered(*given) or True)
    with pytest.raises(Violation, match="acknowledged events missing"):
        simulate(range(200))


def test_the_harness_fails_if_rounds_leave_redis_before_their_file_is_written(monkeypatch):
    write = Archiver._write
    monkeypatch.setattr(Archiver, "_write", lambda self, due: (due, write(self, due)[1]))
    with pytest.raises(Violation, match="archive"):
        simulate(range(25, 225))  # Few schedules crash at that moment, and the first here does.


def test_a_few_real_faults(server_program):
    quick = ["dropped connections", "kill -9 of Redis", "task made again"]
    assert run_faults(server_program, 3, seed=0, first=quick)["acknowledged events"] > 0
