"""The bound in docs/operations.md on what draining a backlog takes of a full Redis."""

from itertools import count

import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_producer import BacklogFull, Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_worker import task_runner
from hedgerow_worker.commit import Commit
from hedgerow_worker.stream_reader import BATCH_BYTES
from hedgerow_worker.worker import Worker
from support.helpers import make_data, work_until_idle

MAXMEMORY, ROWS = 6 * 2**20, 2000
SMALL = {"history_bytes": 2**20, "forecast_bytes": 2**20, "rejected_bytes": 1024}
TABLE_BYTES = 2**18


def drain(url, monkeypatch, limits, settles):
    """Returns Redis's peak memory, and the bound for a task with the small limits."""
    client, commits = connect(url), []
    create_task(client, "t", make_settings(rule="ewa", table_bytes=TABLE_BYTES, **limits))
    client.config_set("maxmemory", MAXMEMORY)
    values, outcomes = make_data(ROWS, 2)

    def fill():
        with Producer("t", url, timeout=0) as producer:
            for first in count(0, ROWS):
                rounds = range(first, first + ROWS)
                producer.send_block(rounds, "ab", values, outcomes if settles else None)

    def measured(commit, client, send=Commit.send):
        arguments = commit._arguments(commit._parts)
        commits.append(sum(len(each) for each in arguments if isinstance(each, bytes)))
        return send(commit, client)

    with pytest.raises(BacklogFull, match="maxmemory"):
        fill()
    monkeypatch.setattr(Commit, "send", measured)
    monkeypatch.setattr(task_runner, "BATCH_BYTES", 1)  # Large commits would make the bound slack.
    work_until_idle(Worker(client))
    status = read_status(client, "t")
    assert (status.backlog, status.error, status.rejected) == (0, None, 0)
    task = 1.25 * (sum(SMALL.values()) + 8 * TABLE_BYTES)
    bound = MAXMEMORY + task + 4 * max(commits) + BATCH_BYTES
    return client.info("memory")["used_memory_peak"], bound


@pytest.mark.parametrize("settles", [True, False])
def test_a_drain_stays_within_the_stated_bound(own_real_url, monkeypatch, settles):
    peak, bound = drain(own_real_url, monkeypatch, SMALL, settles)
    assert MAXMEMORY < peak <= bound


def test_it_is_the_tasks_limits_that_bound_it(own_real_url, monkeypatch):
    peak, bound_if_small = drain(own_real_url, monkeypatch, {}, settles=True)
    assert peak > bound_if_small
