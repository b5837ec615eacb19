"""A failover behind one address, in which the new primary lacks the old one's last writes."""

import csv
import io
import json
import signal
import subprocess
from itertools import islice
from unittest.mock import patch

import pytest
import redis

from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer import ForecastsTrimmed, Producer, Unreachable
from hedgerow_producer.admin.archives import purge
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.archive import Archive
from hedgerow_producer.consumer import ForecastCursor
from hedgerow_producer.feeds.checkpoints import FeedCheckpoint
from hedgerow_producer.jobs import job_counts, read_job, records, start_task_job
from hedgerow_producer.jobs.submit import job_queue
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport import durability, sync
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.archiver import open_folder
from hedgerow_worker.leases import Leases
from hedgerow_worker.server_checks import check_server
from hedgerow_worker.worker import Worker
from support import topologies
from support.helpers import (
    BOTH,
    HEDGEROW,
    eventually,
    make_data,
    outcome,
    predictions,
    work_until_idle,
    working,
    xadd,
)

KEYS = TaskKeys.of("t")


@pytest.fixture
def pair(server_program, tmp_path, monkeypatch):
    monkeypatch.setattr(durability, "_WAIT_MS", 50)
    monkeypatch.setattr(sync, "_LONGEST_BLOCK_SECONDS", 0.05)
    with topologies.one_address(server_program, tmp_path / "redis") as pair:
        yield pair


def learn(server, rounds, **settings):
    """Straight to one server, as an entry of the forecasts stream each."""
    client = connect(f"redis://{server.address}")
    create_task(client, "t", make_settings(experts=list(BOTH), **settings))
    worker = Worker(client)
    for round in rounds:
        xadd(client, "t", predictions(round, BOTH), outcome(round, 1))
        work_until_idle(worker)
    worker.leases.release(*worker.leases.held)
    client.delete("hedgerow:workers")


def rounds_of(positioned):
    return "".join(forecast.round for _, forecast in positioned)


@pytest.mark.parametrize("early", [False, True], ids=["later ids", "earlier ids"])
@pytest.mark.parametrize("since", ["", "x", "xy", "xyz"])
def test_a_position_that_was_lost_goes_back_to_the_last_that_was_kept(pair, serve, since, early):
    learn(pair.primary, "ab")
    pair.detach()
    writes = [(pair.primary, "cd"), (pair.replica, since)]
    for server, rounds in reversed(writes) if early else writes:
        learn(server, rounds)
    positions = [position for position, _ in Producer("t", pair.url).forecasts()]
    pair.fail_over()
    consumer, http = Producer("t", pair.url), serve(pair.url)
    resumed = [rounds_of(consumer.forecasts(position)) for position in positions]
    assert resumed == [f"b{since}", since, since, since]
    page = http.get("/tasks/t/forecasts", params={"after": positions[-1]}).json()
    assert "".join(forecast["round"] for forecast in page["forecasts"]) == since
    learn(pair.primary, "e")
    assert rounds_of(consumer.forecasts(page["position"])) == "e"
    assert rounds_of(consumer.forecasts(positions[-1])) == f"{since}e"


def test_a_position_outlasts_two_failovers(pair):
    learn(pair.primary, "a")
    positions = []
    for lost, kept in ("bc", "de"):
        pair.detach()
        learn(pair.primary, lost)
        *_, (position, _) = Producer("t", pair.url).forecasts()
        positions.append(position)
        pair.switch()
        pair.replica.follow(pair.primary)
        learn(pair.primary, kept)
    consumer = Producer("t", pair.url)
    assert [rounds_of(consumer.forecasts(position)) for position in positions] == ["ce", "e"]


def test_what_was_trimmed_after_a_failover_is_still_an_error(pair):
    learn(pair.primary, "a", forecast_bytes=1024)
    pair.detach()
    learn(pair.primary, "b", forecast_bytes=1024)
    *_, (position, _) = Producer("t", pair.url).forecasts()
    pair.fail_over()
    learn(pair.primary, "cdefghijklmnopqrstuvwxyz", forecast_bytes=1024)
    with pytest.raises(ForecastsTrimmed):
        next(Producer("t", pair.url).forecasts(position))


def test_followers_go_on_by_themselves(pair, serve):
    learn(pair.primary, "a")
    pair.detach()
    learn(pair.primary, "b")
    following = Producer("t", pair.url).forecasts(follow=True)
    command = [*HEDGEROW, "forecasts", "t", "--follow", "--redis", pair.url]
    stream = serve(pair.url).stream(
        "GET", "/tasks/t/forecasts", headers={"Accept": "text/event-stream"}
    )
    with child(command, stdout=subprocess.PIPE) as cli, stream as events:
        rows = csv.DictReader(io.TextIOWrapper(cli.stdout))
        data = (line[5:] for line in events.iter_lines() if line.startswith("data:"))
        followers = [
            (forecast.round for _, forecast in following),
            (row["round"] for row in rows),
            (json.loads(text)["round"] for text in data),
        ]
        assert ["".join(islice(each, 2)) for each in followers] == ["ab"] * 3
        pair.fail_over()
        learn(pair.primary, "xy")
        assert ["".join(islice(each, 2)) for each in followers] == ["xy"] * 3


def test_a_follower_gives_up_on_a_long_outage(pair):
    learn(pair.primary, "a")
    cursor = ForecastCursor(connect(pair.url), "t", "oldest", timeout=0.1)
    assert rounds_of(sync.run(cursor.read(follow=True))) == "a"
    pair.primary.kill()
    assert list(sync.run(cursor.read(follow=True))) == []
    with pytest.raises(Unreachable):
        sync.run(cursor.read(follow=True))


@pytest.mark.parametrize("tasks", [1, 10], ids=["blocking reads", "tracked keys"])
def test_every_part_leaves_a_demoted_server(pair, serve, tasks):
    client, http = connect(pair.url), serve(pair.url)
    for name in ["t", *map(str, range(1, tasks))]:
        create_task(client, name, make_settings())
    jobs = child([*HEDGEROW, "jobs", "--redis", pair.url])
    elsewhere = pair.url.replace("127.0.0.1", "localhost")  # So it learns nothing from the others.
    with working(elsewhere) as worker, Producer("t", pair.url) as producer, jobs:
        producer.predictions("r", BOTH)
        assert producer.wait(60)
        eventually(lambda: job_counts(client).workers and len(worker.latencies()) == tasks)
        assert http.get("/ready").is_success
        pair.detach()
        pair.primary.call("REPLICAOF", "127.0.0.1", pair.replica.port)
        assert [http.get("/ready").status_code for _ in range(2)] == [503, 503]
        eventually(lambda: http.get("/tasks/t").is_success)  # It reads from the demoted server.
        pair.fail_over()
        eventually(lambda: http.get("/ready").is_success)
        assert http.post("/tasks/t/events", json=outcome("r", 1)).is_success
        producer.predictions("s", BOTH)
        assert producer.wait(60)
        assert http.get("/tasks/t").json()["rounds"] == 1
        job = start_task_job(client, "report", "t", {})
        eventually(lambda: read_job(client, job.id).ended_ms)
    assert read_job(client, job.id).covered.rounds == 1


def test_a_worker_that_only_listens_to_the_old_server_leaves_it(pair):
    client = connect(f"redis://{pair.primary.address}")
    for name in "abcdefghit":  # Enough for it to track their keys.
        create_task(client, name, make_settings())
    worker = Worker(its_own := connect(pair.url))
    work_until_idle(worker)
    pair.detach()
    pair.fail_over()
    its_own.connection_pool.disconnect(inuse_connections=False)  # It never hears READONLY.
    xadd(new := pair.primary.client, "t", predictions("r", BOTH))
    eventually(lambda: work_until_idle(worker) or new.xlen(KEYS.forecasts), 20)


def test_a_worker_does_not_commit_what_it_read_before_a_failover(pair):
    """The commit would trim the new primary's events, whose ids come before the last one read."""
    learn(pair.primary, "a")
    worker = Worker(client := connect(pair.url))
    work_until_idle(worker)
    pair.detach()
    xadd(pair.replica.client, "t", predictions("kept", BOTH))
    pair.primary.client.xadd(KEYS.events, {"json": "[]"}, "2000000000000-0")
    read = worker._reader.read

    def read_then_fail_over(seconds):
        batches = read(seconds)
        pair.fail_over()
        client.connection_pool.disconnect()
        return batches

    with patch.object(worker._reader, "read", read_then_fail_over):
        assert worker.work(0)
    work_until_idle(worker)
    assert rounds_of(Producer("t", pair.url).forecasts()) == "akept"


def test_a_job_outlasts_the_silence_of_its_worker_and_the_loss_of_its_result(pair):
    learn(pair.primary, "a")
    client = connect(pair.url)
    with child([*HEDGEROW, "jobs", "--redis", pair.url]) as process:
        [worker] = eventually(lambda: client.zrange(records.WORKERS, 0, -1))
        process.send_signal(signal.SIGSTOP)
        job = start_task_job(client, "report", "t", {})
        pair.detach()
        new = pair.replica.client  # It has the job as running, and has not heard from its worker.
        new.hset(records.job_key(job.id), mapping={"state": "running", "worker": worker})
        new.zadd(records.WORKERS, {worker: 0})
        new.delete(job_queue(client).key)
        pair.fail_over()
        state = read_job(new, job.id).state
        process.send_signal(signal.SIGCONT)
        assert state == "running"
        eventually(lambda: read_job(new, job.id).ended_ms)
    assert read_job(new, job.id).state == "done"


def test_a_worker_warns_of_replicas_that_the_url_does_not_mention(pair, caplog):
    check_server(connect(f"{pair.url}?replicas=0"))
    assert "has replicas" not in caplog.text
    check_server(connect(pair.url))
    assert "has replicas" in caplog.text


def test_whatever_is_acknowledged_waits_for_the_replicas(pair, run, tmp_path):
    learn(pair.primary, "a")
    run("--redis", pair.url, "task", "export", "t", tmp_path / "t.hedgerow")
    pair.detach()
    client = connect(url := f"{pair.url}?replicas=1")
    producer = Producer("t", url, timeout=0)
    for call in (
        lambda: create_task(client, "u", make_settings()),
        lambda: delete_task(client, "u"),
        lambda: start_task_job(client, "report", "t", {}),
        lambda: records.forget_jobs(client, "t"),
        lambda: FeedCheckpoint(client, producer, "file", int).save(1),
        lambda: producer.set(max_series=5),
        lambda: next(producer.forecasts()),
    ):
        with pytest.raises((Unreachable, redis.TimeoutError), match="0 of 1 replicas"):
            call()
    importing = "task", "import", tmp_path / "t.hedgerow", "--name", "v"
    assert "0 of 1 replicas" in run("--redis", url, *importing, code=1)
    client.config_set("maxmemory", 1)
    with pytest.raises(Unreachable, match="0 of 1 replicas"):
        producer.set(max_series=6)


def test_a_primary_that_was_replaced_does_not_touch_the_archive(pair, tmp_path):
    archive, careful = Archive(str(tmp_path / "archive")), f"{pair.url}?replicas=1"
    create_task(client := connect(pair.url), "t", make_settings(history_bytes=2**17))
    pair.detach()
    with working(careful, archive), Producer("t", pair.url) as producer:
        producer.send_block(range(300), "ab", *make_data(300, 2))
        assert "0 of 1 replicas" in eventually(lambda: read_status(client, "t").archive_error)
    assert archive.names() == []

    folder = client.hget(KEYS.task, "archive")
    archive.within(folder.decode()).write("of-the-new-primary", b"")
    [lease] = Leases(client).acquire({"t": None})
    with pytest.raises(redis.TimeoutError):
        open_folder(connect(careful), lease, archive, {})
    client.delete(KEYS.task)
    with pytest.raises(redis.TimeoutError):
        purge(connect(careful), archive, b"t " + folder)
    assert archive.names() == [f"{folder.decode()}/of-the-new-primary"]
