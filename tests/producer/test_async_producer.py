"""What AsyncProducer adds to the logic that it shares with Producer."""

import asyncio
import json

import pytest

from hedgerow import replay
from hedgerow.schema.settings import make_settings
from hedgerow_producer import AsyncProducer, BacklogFull, Unreachable
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.worker import Worker
from support.helpers import make_data, work_until_idle

KEYS = TaskKeys.of("t")


def test_async_tasks_share_a_producer_and_get_what_a_replay_does(url, client, worker):
    values, outcomes = make_data(400, 2)
    create_task(client, "t", make_settings(rule="ewa"))

    async def send(producer, series):
        for number, (row, known) in enumerate(zip(values, outcomes, strict=True)):
            await producer.predictions(number, dict(zip("ab", row, strict=True)), series=series)
            await producer.outcome(number, known, series=series)
            await asyncio.sleep(0)
        return await producer.forecast(399, series=series, timeout=60)

    async def follow(producer):
        seen = []
        async for _, forecast in producer.forecasts(follow=True):
            seen.append(forecast)
            if len(seen) == 1200:
                return seen
        return None

    async def main():
        async with AsyncProducer("t", url) as producer:
            await producer.send_block(range(400), "ab", values, outcomes, series="z")
            done = await asyncio.gather(follow(producer), send(producer, "x"), send(producer, "y"))
            return *done, await producer.receipt(399, series="x", timeout=60)

    seen, last, _, receipt = asyncio.run(main())
    expected = replay(values, outcomes, rule="ewa").forecasts.tolist()
    for series in "xyz":
        assert [one.value for one in seen if one.series == series] == pytest.approx(expected)
    assert receipt.horizons[0].forecast == last


def test_async_events_go_out_unasked_and_when_the_loop_ends(url, client):
    async def main():
        producer = AsyncProducer("t", url)
        await producer.outcome("lingers", 1)
        while not client.xlen(KEYS.events):
            await asyncio.sleep(0.005)
        await producer.outcome("last", 1)

    asyncio.run(asyncio.wait_for(main(), 60))
    sent = [
        e["round"] for _, entry in client.xrange(KEYS.events) for e in json.loads(entry[b"json"])
    ]
    assert list(dict.fromkeys(sent)) == ["lingers", "last"]


def test_a_full_backlog_or_a_cancelled_call_loses_nothing_and_blocks_no_other_task(url, client):
    create_task(client, "t", make_settings(backlog_bytes=1024))
    worker = Worker(client)

    async def main():
        async with AsyncProducer("t", url, timeout=0.5) as producer:
            await producer.send_entry("json", b"[%b]" % (b" " * 2000), "p", 1)
            await producer.outcome("r", 1)
            flushing = asyncio.create_task(producer.flush())
            await asyncio.sleep(0.02)  # The timer can only fire if the loop is free.
            while not flushing.done():  # Python 3.11 drops a cancellation that meets a write's end.
                flushing.cancel()
                await asyncio.sleep(0)
            assert flushing.cancelled()
            with pytest.raises(BacklogFull):
                await producer.flush()
            work_until_idle(worker)

    asyncio.run(main())
    work_until_idle(worker)
    assert read_status(client, "t").unmatched == 1


def test_an_async_outage_is_named():
    async def main():
        async with AsyncProducer("t", timeout=0) as producer:
            await producer.outcome("r", 1)

    with pytest.raises(Unreachable, match="hedgerow up"):
        asyncio.run(main())
