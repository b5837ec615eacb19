"""Jobs on Redis. Most run in this process; the last tests start a job worker."""

import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

from hedgerow.errors import InputError
from hedgerow.schema.settings import make_settings
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.control import send_control
from hedgerow_producer.errors import BacklogFull
from hedgerow_producer.jobs import (
    cancel_job,
    job_counts,
    list_jobs,
    read_job,
    records,
    start_job,
    start_task_job,
)
from hedgerow_producer.jobs.submit import job_queue
from hedgerow_producer.streams import wait_until_committed
from hedgerow_producer.tasks import create_task, partitions_of, task_settings
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.entries import apply_control
from hedgerow_worker.jobs import handing_over, rebuild
from hedgerow_worker.jobs.running import perform
from hedgerow_worker.jobs.sources import load_ledger
from hedgerow_worker.worker import Worker
from support.helpers import (
    HEDGEROW,
    Bench,
    eventually,
    final_forecasts,
    run_cli,
    work_until_idle,
    xadd,
)
from support.lives import corrected, make_life

KEYS = TaskKeys.of("t")
LIFE = make_life("point", seed=0)


def lived(client, events=LIFE, **options):
    create_task(client, "t", make_settings(**options))
    xadd(client, "t", *events)
    work_and_leave(client)


def work_and_leave(client):
    worker = Worker(client)
    with worker.leases.kept_alive():
        eventually(lambda: work_until_idle(worker) or not read_status(client, "t").backlog)


def run(client, kind, **options):
    job = start_task_job(client, kind, "t", options)
    perform(client, job.id, "here")
    return read_job(client, job.id)


def test_a_rebuild_during_a_live_feed_ends_with_the_weights_of_a_replay(client, worker):
    create_task(client, "t", make_settings(rule="ewa"))
    half, rebuilt = len(LIFE) * 6 // 10, threading.Event()
    assert wait_until_committed(client, KEYS, xadd(client, "t", *LIFE[:half]), 60)
    issued = final_forecasts(client, "t")

    def feed():
        for start in range(half, len(LIFE), 20):
            xadd(client, "t", *LIFE[start : start + 20])
            rebuilt.wait(0.005 if start < len(LIFE) - 200 else 60)

    feeder = threading.Thread(target=feed)
    feeder.start()
    job = run(client, "rebuild", rule="auto")
    rebuilt.set()
    feeder.join()
    assert (job.state, job.covered.trimmed) == ("done", False)
    eventually(lambda: not read_status(client, "t").backlog)
    status, expected = read_status(client, "t"), Bench(rule="auto").send(*corrected(LIFE))
    assert status.weights == pytest.approx(expected.weights, abs=1e-12)
    assert (status.rounds, status.lost, status.rejected) == (expected.rounds, 0, 0)
    assert status.settings["rule"] == "auto"
    assert final_forecasts(client, "t")[: len(issued)] == issued

    assert run(client, "rebuild", rule="auto").state == "done"
    assert read_status(client, "t").weights == pytest.approx(expected.weights, abs=1e-12)


def test_a_rebuild_waits_in_the_log_and_survives_its_owners_death(client, monkeypatch):
    half = len(LIFE) * 6 // 10
    lived(client, LIFE[:half], rule="ewa")
    state = client.hgetall(KEYS.state)
    xadd(client, "t", *LIFE[half : half + 100])
    assert (job := run(client, "rebuild", rule="mlpol")).state == "waiting"
    assert client.hgetall(KEYS.state) == state

    def swap_and_lose_the_task(*arguments):
        assert not apply_control(*arguments)
        swapped.append(client.hset(KEYS.task, "token", "another's"))
        return ""

    swapped = []
    with monkeypatch.context() as patch:
        patch.setattr("hedgerow_worker.task_runner.apply_control", swap_and_lose_the_task)
        work_until_idle(Worker(client))
    assert swapped
    assert (task_settings(client, "t").rule, read_job(client, job.id).state) == ("ewa", "waiting")
    for events in (LIFE[half + 100 : half + 200], LIFE[half + 200 :]):
        client.delete(KEYS.lease)
        xadd(client, "t", *events)
        work_until_idle(Worker(client))
    expected = Bench(rule="mlpol").send(*corrected(LIFE))
    assert read_status(client, "t").weights == pytest.approx(expected.weights, abs=1e-12)


def test_of_two_rebuilds_with_no_worker_one_is_done_and_one_refused(client):
    lived(client, LIFE[:200], rule="ewa", partitions=2)
    jobs = [run(client, "rebuild", rule=rule) for rule in ("mlpol", "boa")]
    assert [(job.state, job.result) for job in jobs] == [("waiting", None)] * 2
    assert job_counts(client)[:2] == (0, 2)
    with pytest.raises(InputError, match="already sent its work"):
        cancel_job(client, jobs[0].id)
    work_and_leave(client)
    second, first = list_jobs(client, "t")  # No job worker is running.
    assert (first.state, second.state, task_settings(client, "t").rule) == (
        "done",
        "failed",
        "mlpol",
    )
    assert "another rebuild changed the settings" in second.error
    assert read_job(client, first.id).result["settings"]["rule"] == "mlpol"
    assert min(map(client.ttl, client.keys("*:progress:*"))) > 86400


@pytest.mark.parametrize("sent", [0, 1, 2])
def test_a_job_worker_that_dies_as_it_hands_over_leaves_a_job_that_ends_done(
    client, monkeypatch, sent
):
    async def send_some_and_die(client, task, field, payloads, *rest):
        await send_control(client, task, field, dict(list(payloads.items())[:sent]), *rest)
        client.zadd(records.WORKERS, {"here": 0})
        raise KeyboardInterrupt

    lived(client, LIFE[:200], rule="ewa", partitions=2)
    job = start_task_job(client, "rebuild", "t", {"rule": "mlpol"})
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(handing_over, "send_control", send_some_and_die)
        perform(client, job.id, "here")
    work_and_leave(client)
    assert read_job(client, job.id).state == "queued"
    perform(client, job.id, "another")
    work_and_leave(client)
    assert read_job(client, job.id).state == "done"
    assert [one.change.settings["rule"] for one in read_status(client, "t").changes] == ["mlpol"]
    partitions = (load_ledger(client, name) for name in partitions_of(client, "t"))
    assert [ledger.store.settings.rule for ledger in partitions] == ["mlpol"] * 2


def test_a_cancelled_job_never_runs_or_stops_where_it_is(client, api, live, monkeypatch):
    lived(client, LIFE[:200], rule="ewa")
    queued, running = (start_task_job(client, "rebuild", "t", {"rule": "boa"}) for _ in range(2))
    assert f"{queued.id}  rebuild  cancelled" in live("task", "jobs", "t", "--cancel", queued.id)
    monkeypatch.setattr(rebuild, "ensure_task", lambda *_: api.delete(f"/jobs/{running.id}"))
    for job in (queued, running):
        perform(client, job.id, "here")
    assert [job.state for job in list_jobs(client, "t")] == ["cancelled"] * 2
    assert (client.xlen(KEYS.events), job_counts(client).failed) == (0, 0)
    assert api.delete(f"/jobs/{run(client, 'report').id}").status_code == 409
    assert api.delete("/jobs/none").status_code == 404


@pytest.mark.parametrize("partitions", [1, 2])
def test_a_comparison_has_a_row_for_the_task_with_its_own_tuning(client, partitions):
    lived(client, rule="ewa", eta=0.02, partitions=partitions)
    found = run(client, "compare", switches="3", forget="0.9").result
    tuned = run(client, "report", eta=0.02).result["summary"]["loss"]
    assert found["rules"]["this task"]["loss"] == pytest.approx(tuned)
    assert found["rules"]["ewa"]["loss"] != pytest.approx(tuned)
    assert found["own_settings"] == "rule=ewa eta=0.02"
    assert found["oracles"]["switching"]["switches"] % 3 == 0


def test_a_bad_rebuild_entry_stops_nothing(client):
    lived(client, LIFE[:50])
    entry_id = client.xadd(KEYS.events, {"rebuild": "nonsense"})
    xadd(client, "t", *LIFE[50:])
    work_until_idle(Worker(client))
    assert b"not a valid rebuild" in client.get(KEYS.refusal(entry_id))
    assert read_status(client, "t").weights == Bench().send(*LIFE).weights


def test_reports_and_comparisons_through_the_api(client, api):
    lived(client, rule="ewa")
    replayed = Bench(rule="mlpol").send(*corrected(LIFE))
    results = []
    for body in (
        {"kind": "report"},
        {"kind": "report", "settings": {"rule": "mlpol"}},
        {"kind": "compare", "switches": 1},
    ):
        started = api.post("/tasks/t/jobs", json=body)
        path = f"/jobs/{started.json()['id']}"
        assert (started.status_code, api.get(f"{path}/html").status_code) == (202, 409)
        for _ in range(2):
            perform(client, started.json()["id"], "here")
        job = api.get(path).json()
        assert (job["state"], job["covered"]["rounds"]) == ("done", replayed.rounds), job["error"]
        assert "the whole history" in api.get(f"{path}/html").text
        results.append(job["result"])
    assert results[0]["summary"]["loss"] == read_status(client, "t").loss
    assert results[1]["summary"]["loss"] == pytest.approx(replayed.loss)
    assert results[2]["rules"]["mlpol"]["loss"] == pytest.approx(replayed.loss)
    listed = api.get("/tasks/t/jobs").json()["jobs"]
    assert [(job["kind"], job["result"]) for job in listed] == [("compare", None)] + [
        ("report", None)
    ] * 2

    for settings in (
        {"rule": "best"},
        {"eta": -1},
        {"deadline": 5},
        {"loss": "log"},
        {"rule": [1]},
        {"switches": 1},
    ):
        assert (
            api.post("/tasks/t/jobs", json={"kind": "rebuild", "settings": settings}).status_code
            == 409
        )
    assert api.post("/tasks/t/jobs", json={"kind": "os.system"}).status_code == 422
    assert api.post("/tasks/other/jobs", json={"kind": "report"}).status_code == 404
    api.delete("/tasks/t")
    assert api.get(path).status_code == 404


def test_a_job_says_what_a_trimmed_history_covered(client):
    lived(client, history_bytes=8192)
    covered = run(client, "report").covered
    assert covered.trimmed
    assert 0 < covered.rounds < read_status(client, "t").rounds
    assert f"only the latest {covered.rounds} " in covered.note


def test_failures_are_shown_and_counted(client):
    lived(client, LIFE[:3])
    assert "no settled round" in run(client, "compare").error
    with pytest.raises(InputError, match="takes no rule"):
        run(client, "compare", rule="ewa")
    orphan = start_job(client, "report", {}, task="t")
    assert job_counts(client)[:2] == (1, 0)
    client.hset(records.job_key(orphan.id), mapping={"state": "running", "worker": "silent"})
    client.zadd(records.WORKERS, {"silent": 1000 * (client.time()[0] - 11)})
    assert "job worker died" in read_job(client, orphan.id).error
    assert job_counts(client).failed == 2


def test_the_queue_and_the_list_have_limits(own_real_url):
    client = connect(own_real_url)
    jobs = [start_job(client, "unknown", {}) for _ in range(100)]
    with pytest.raises(BacklogFull):
        start_job(client, "unknown", {})
    for job in jobs:
        perform(client, job.id, "here")
    start_job(client, "unknown", {})
    assert len(list_jobs(client, None)) == records.KEPT_OF_A_TASK


def test_jobs_may_have_a_redis_of_their_own(client, own_real_url, monkeypatch):
    monkeypatch.setenv(records.JOBS_URL_VARIABLE, own_real_url)
    lived(client, LIFE[:200])
    assert run(client, "report").state == "done"
    assert not client.keys("*jobs*") + client.keys("rq:*")


@contextmanager
def job_worker(url):
    with subprocess.Popen([*HEDGEROW, "jobs", "--redis", url]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_job_worker_runs_a_stray_job_and_gives_back_the_one_in_hand(client, url):
    lived(client, LIFE[:200])
    job = start_task_job(client, "rebuild", "t", {})  # With no worker, it will be waiting.
    queue = job_queue(client)
    assert json.loads(queue.jobs[0].data)[2] == [job.id]
    client.delete(queue.key)
    with job_worker(url) as process:
        eventually(lambda: read_job(client, job.id).state == "running")
        process.send_signal(signal.SIGINT)
        assert process.wait(5) == 0
    assert job_counts(client) == (1, 0, 0, 0)
    assert queue.count == 1


def test_the_command_line(own_real_url, tmp_path):
    client, environment = connect(own_real_url), os.environ | {"HEDGEROW_REDIS_URL": own_real_url}
    lived(client, LIFE[:200])
    with job_worker(own_real_url):
        eventually(lambda: job_counts(client).workers)
        done = run_cli(
            "compare", "--task=t", "--json", "--report", tmp_path / "c.html", env=environment
        )
    assert json.loads(done.stdout)["rounds"] == read_status(client, "t").rounds
    assert "the whole history" in done.stderr
    assert "Every rule on t" in (tmp_path / "c.html").read_text()
