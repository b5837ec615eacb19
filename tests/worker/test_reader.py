from concurrent.futures import ThreadPoolExecutor

import redis

from faults.world import Clock
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker import stream_reader
from hedgerow_worker.stream_reader import Cursor, Reader
from support.helpers import TICK, xadd


def test_a_task_that_is_behind_and_due_a_retry_is_read_once(client, monkeypatch):
    """Its read fails, its bell rings before the retry, and the retry finds it behind."""
    sent = [xadd(client, "t", TICK) for _ in range(5)]
    cursor, clock = Cursor("t", TaskKeys.of("t"), b"0-0"), Clock()
    cursor.affordable = 1
    monkeypatch.setattr(stream_reader, "time", clock)
    with ThreadPoolExecutor(1) as courier:
        reading = Reader(client, courier)
        reading.add(cursor)
        reading._note({}, cursor, redis.ConnectionError(), 1)
        batches = reading._read(0)
        clock.sleep(1)
        while some := reading.read(0):
            batches += some
    assert [entry_id for batch in batches for entry_id, _ in batch.events] == sent
