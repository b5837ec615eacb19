"""A sender learns of its own rejected events, once each."""

import asyncio
import json

import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_producer import AsyncProducer, EventsRejected, Producer, batcher
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker import commit, tallies
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, work_until_idle, xadd


@pytest.mark.parametrize("partitions", [1, 3])
def test_wait_raises_once_for_its_own_though_the_stream_is_trimmed(client, url, partitions):
    create_task(client, "t", make_settings(partitions=partitions, rejected_bytes=1024))
    worker = Worker(client)
    with Producer("t", url) as careless, Producer("t", url) as careful:
        for number in range(10):
            careless.void(f"mine{number}", series=number)
        assert not careless.wait(0)
        careless.void("later")
        careless.flush()
        careful.predictions("r", BOTH)
        careful.flush()
        work_until_idle(worker)
        for name in ("t", "t@1", "t@2")[:partitions]:
            xadd(client, name, *range(50))
        work_until_idle(worker)
        assert read_status(client, "t").rejected_trimmed == 11
        assert careful.wait(0)
        with pytest.raises(EventsRejected, match=r"11 of .*no outcome to withdraw.*mine") as raised:
            careless.wait(0)
        assert (raised.value.count, len(raised.value.reasons)) == (11, 3)
        assert careless.wait(0)


def test_a_batch_that_is_learnt_again_is_tallied_once(client, url, monkeypatch):
    with Producer("t", url) as producer:
        producer.void("first")
        producer.flush()
        with monkeypatch.context() as patch:
            patch.setattr(commit.Commit, "_run", lambda *_: None)  # As if fenced off.
            work_until_idle(worker := Worker(client))
        assert (client.hlen(TaskKeys.of("t").tallies), read_status(client, "t").rejected) == (1, 0)
        producer.void("second")
        producer.flush()
        work_until_idle(worker)
        with pytest.raises(EventsRejected) as raised:
            producer.wait(0)
    assert raised.value.count == 2


def test_only_the_latest_tallies_are_kept(client, monkeypatch):
    monkeypatch.setattr(tallies, "_MARKS_KEPT", 2)
    create_task(client, "t", make_settings())
    for mark in "cab":
        xadd(client, "t", "nonsense", mark=mark)
    work_until_idle(Worker(client))
    assert sorted(client.hkeys(TaskKeys.of("t").tallies)) == [b"a", b"b"]


def test_an_async_producer_learns_of_a_rejected_block(client, url, worker):
    async def send():
        async with AsyncProducer("t", url) as producer:
            await producer.send_block(["r"], "ab", [[1.0, 2.0]], kind="actions")
            await producer.wait(60)

    create_task(client, "t", make_settings())
    with pytest.raises(EventsRejected, match="of kind actions"):
        asyncio.run(send())


def test_feed_fails_for_its_own_rows_and_not_for_anothers(client, live, worker, tmp_path):
    create_task(client, "t", make_settings(partitions=2))
    (table := tmp_path / "t.csv").write_text("round,series,outcome,a\nr,lake,1,2\nr,north,1,2\n")
    assert "2 new rounds" in live("feed", "t", table, "--wait")
    table.write_text("round,series,outcome,a\nr,lake,5,2\nr,north,5,2\n")
    said = live("feed", "t", table, "--wait", code=1)
    assert "rejected 2 of" in said
    assert "different outcome" in said
    xadd(client, "t", "nonsense")
    table.write_text("round,series,outcome,a\ns,north,1,2\n")
    assert "1 new round" in live("feed", "t", table, "--wait")


def test_an_entry_holds_at_most_4000_events(client, url, monkeypatch):
    monkeypatch.setattr(batcher.ThreadBatcher, "_start_flusher", lambda _: None)
    with Producer("t", url) as producer:
        for number in range(9000):
            producer.void(number)
    entries = client.xrange(TaskKeys.of("t").events)
    assert [len(json.loads(fields[b"json"])) for _, fields in entries] == [4000, 4000, 1000]
