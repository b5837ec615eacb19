"""Workers share tasks evenly, and no task starves the others of its worker."""

import random
import threading

import numpy as np
import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status, read_statuses
from hedgerow_producer.tasks import create_task, delete_task, list_tasks
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TASKS, TaskKeys
from hedgerow_worker import stream_reader
from hedgerow_worker.rebalance import plan
from hedgerow_worker.task_runner import TaskRunner
from hedgerow_worker.worker import Worker
from support.helpers import (
    BOTH,
    Bench,
    eventually,
    make_data,
    outcome,
    predictions,
    work_until_idle,
    xadd,
)


def create(client, tasks):
    for task in tasks:
        create_task(client, task, make_settings())
    return tasks


def send_round(client, task, number=0):
    xadd(client, task, predictions(number, BOTH), outcome(number, 1))


def test_any_division_evens_out_with_no_needless_move():
    rng = random.Random(0)
    for _ in range(2000):
        loads = {name: rng.choice([0, 1, 2, 3, 9]) for name in "abcde"[: rng.randint(1, 5)]}
        free, before, given_up = rng.choice([0, 0, 1, 7]), dict(loads), 0
        for _ in range(10):
            for worker in rng.sample(sorted(loads), len(loads)):
                give_up, take, _ = plan(worker, loads, free)
                loads[worker] += take - give_up
                free, given_up = free + give_up - take, given_up + give_up
        assert (free, max(loads.values()) - min(loads.values()) <= 1) == (0, True)
        assert given_up == sum(max(0, before[name] - loads[name]) for name in loads)
        assert all(plan(worker, loads, 0) == (0, 0, True) for worker in loads)


def test_tasks_follow_workers_that_join_and_leave(client):
    create(client, "tuvw")
    workers = [Worker(client) for _ in range(3)]
    for count, expected in ((1, [4]), (2, [2, 2]), (3, [1, 1, 2])):
        for worker in workers[:count] * 3:
            worker.rebalance()
        assert sorted(len(worker.leases.held) for worker in workers[:count]) == expected
    with workers.pop().leases.kept_alive():
        pass
    for worker in workers:
        worker.rebalance()
    assert [len(worker.leases.held) for worker in workers] == [2, 2]


def test_a_task_that_is_slow_to_load_holds_up_no_other(client, request, monkeypatch):
    load, let_through = TaskRunner.__init__, threading.Event()

    def slow_load(runner, client, lease, *others):
        assert lease.task != "large" or let_through.wait(60)
        load(runner, client, lease, *others)

    monkeypatch.setattr(TaskRunner, "__init__", slow_load)
    for task in create(client, ["large", "small"]):
        send_round(client, task)
    worker = request.getfixturevalue("worker")
    eventually(lambda: read_status(client, "small").rounds)
    status = read_status(client, "large")
    assert (status.worker, status.rounds) == (worker.leases.worker, 0)
    let_through.set()
    eventually(lambda: read_status(client, "large").rounds)


@pytest.mark.parametrize("busy", [1, 12])
def test_a_quiet_task_does_not_wait_for_busy_ones(client, busy, monkeypatch):
    monkeypatch.setattr(stream_reader, "BATCH_BYTES", 1)
    tasks, worker = create(client, [f"busy{number}" for number in range(busy)]), Worker(client)
    create(client, ["quiet"])
    for task in tasks:
        for number in range(10):
            send_round(client, task, number)
    worker.rebalance()
    worker.work(0)
    send_round(client, "quiet")
    for _ in range(4):
        worker.work(0)
    assert read_status(client, "quiet").rounds == 1
    assert all(status.backlog for status in read_statuses(client, tasks))
    work_until_idle(worker)
    assert {status.rounds for status in read_statuses(client, tasks)} == {10}


def test_a_task_of_large_entries_does_not_shrink_the_batches_of_another(url, client):
    create(client, ["small"])
    with Producer("large", url) as producer:
        producer.send_block(range(20_000), "abcdefghij", *make_data(20_000, 10))
    for number in range(300):
        send_round(client, "small", number)
    work_until_idle(Worker(client))
    assert read_status(client, "small").rounds == 300
    assert client.xlen(TaskKeys.of("small").forecasts) <= 2  # One for each commit.


def test_quiet_tasks_cost_redis_nothing(own_real_url):
    client = connect(own_real_url)
    tasks, worker = create(client, [f"t{number}" for number in range(50)]), Worker(client)
    work_until_idle(worker)
    client.config_resetstat()
    worker.leases.renew()
    assert not worker.work(0)
    assert client.info("stats")["total_commands_processed"] < 10
    send_round(client, tasks[7])
    eventually(lambda: worker.work(0.1) and read_status(client, tasks[7]).rounds)


def test_a_stream_spoilt_while_it_runs_stops_only_its_task(own_real_url):
    client = connect(own_real_url)
    create(client, ["sound", "spoilt"])
    work_until_idle(worker := Worker(client))
    client.set(TaskKeys.of("spoilt").events, "text")
    send_round(client, "sound")
    work_until_idle(worker)
    assert read_status(client, "sound").rounds == 1
    assert "WRONGTYPE" in read_status(client, "spoilt").error


def test_a_worker_notices_that_redis_has_gone_back_in_time(own_real_url):
    client, worker = connect(own_real_url), Worker(connect(own_real_url))
    create(client, "t")
    worker.rebalance()
    send_round(client, "t")
    before = {key: client.dump(key) for key in client.scan_iter()}
    work_until_idle(worker)
    client.flushall()
    for key, dump in before.items():
        client.restore(key, 0, dump)
    for _ in range(2):
        work_until_idle(worker)
    assert read_status(client, "t").rounds == 1


def test_a_name_left_by_a_crash_takes_no_share_and_can_be_deleted(client):
    create(client, "t")
    client.sadd(TASKS, "half-made")
    (worker := Worker(client)).rebalance()
    assert list(worker.leases.held) == ["t"]
    delete_task(client, "half-made")
    assert list_tasks(client) == ["t"]


def test_a_commit_follows_the_batch_and_not_the_task():
    def batch(round, count):
        for series in range(count):
            yield from (predictions(round, BOTH, series=series), outcome(round, 1, series=series))

    sizes = []
    for count in (200, 5000):
        bench = Bench()
        bench.send(*batch("first", count))
        sizes.append(np.mean([bench.add(*batch(n, 100)) or bench.commit() for n in range(10)]))
    assert sizes[1] < 1.5 * sizes[0]


def test_many_series_are_stored_beside_the_script_and_read_back(url, client):
    values, outcomes = make_data(4000, 10)
    for task, restarts in (("steady", False), ("restarted", True)):
        worker = Worker(client)
        with Producer(task, url) as producer, worker.leases.kept_alive():
            for round in range(2):
                rows = slice(2000 * round, 2000 * (round + 1))
                given = [round] * 2000, "abcdefghij", values[rows], outcomes[rows]
                producer.send_block(*given, series=range(2000))
                work_until_idle(worker)
                if restarts:
                    worker.forget_everything()
    stored = client.keys(TaskKeys.of("steady").large_part("learners:*"))
    assert {client.ttl(key) for key in stored} == {-1}
    assert read_status(client, "steady").loss == read_status(client, "restarted").loss > 0
