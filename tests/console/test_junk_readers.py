"""Junk in one task's keys leaves every reader working, and that task shows the cause."""

import pytest
from prometheus_client import CollectorRegistry

from hedgerow.schema.settings import make_settings
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport.keys import TASKS, TaskKeys
from hedgerow_worker.metrics.exporter import TaskCollector
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, outcome, predictions, work_until_idle, xadd

BAD = TaskKeys.of("bad")
# Commands, and part of the cause that the task then shows, if it does.
JUNK = [
    ([("HSET", BAD.task, "consumed", "x")], "consumed"),
    ([("HSET", BAD.task, "rejected_trimmed", b"\xff")], "rejected_trimmed"),
    ([("HSET", BAD.task, "summary", "{")], "summary"),
    ([("HSET", BAD.task, "summary", '{"weights": {"x": 1}}')], "summary"),
    ([("HSET", BAD.task, "settings", "[1]")], "settings"),
    ([("HSET", BAD.task, "settings", b'{"rule": "\xff"}')], "settings"),
    ([("HSET", BAD.task, "error", b"broken \xff")], "broken"),
    ([("HSET", "hedgerow:{bad@1}:task", "consumed", "x")], "partition 1: the consumed"),
    ([("SET", BAD.task, "x")], "must be a hash"),
    ([("SET", BAD.events, "x")], "must be a stream"),
    ([("DEL", BAD.lease), ("RPUSH", BAD.lease, "x")], "must be a string"),
    ([("SET", BAD.rejected, "x")], "must be a stream"),
    ([("SET", BAD.rejected_sizes, "x")], "must be a list"),
    ([("SET", BAD.state, "x")], "must be a hash"),
    ([("SET", BAD.lease, b"\xff")], None),
    ([("SADD", TASKS, "no good", b"\xff", "{")], None),
    ([("XADD", BAD.rejected, "*", "entry", b"\xff"), ("RPUSH", BAD.rejected_sizes, "x")], None),
]


@pytest.mark.parametrize(("commands", "cause"), JUNK)
def test_readers_survive(client, live, api, commands, cause):
    for task in ("bad", "good"):
        create_task(client, task, make_settings(partitions=2))
        xadd(client, task, predictions("r", BOTH), outcome("r", 1), "nonsense")
    work_until_idle(worker := Worker(client))
    for command in commands:
        client.execute_command(*command)

    (registry := CollectorRegistry()).register(TaskCollector(client, worker))
    assert registry.get_sample_value("hedgerow_rounds_total", {"task": "good"}) == 1
    assert registry.get_sample_value("hedgerow_task_stopped", {"task": "bad"}) == bool(cause)
    assert ("stopped" in live("status")) == bool(cause)
    assert "Task bad" in live("status", "bad")
    bad, good = api.get("/dashboard/tasks").json()["tasks"]
    assert good["rounds"] == 1
    if cause:
        assert cause in read_status(client, "bad").error
        assert cause in bad["findings"][0]["detail"]
    else:
        assert "nonsense" in live("rejected", "bad")
    delete_task(client, "bad")
    assert not client.keys("*{bad*")
