from concurrent.futures import ThreadPoolExecutor

import redis

from faults.world import Clock
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker import stream_reader
from hedgerow_worker.stream_reader import ReadCursor, StreamReader
from support.helpers import TICK, xadd


def test_a_task_that_is_behind_and_due_a_retry_is_read_once(client, monkeypatch):
    """Its read fails, its stream changes before the retry, and the retry finds it behind."""
    sent = [xadd(client, "t", TICK) for _ in range(5)]
    cursor, clock = ReadCursor("t", TaskKeys.of("t"), b"0-0"), Clock()
    cursor.affordable = 1
    monkeypatch.setattr(stream_reader, "time", clock)
    with ThreadPoolExecutor(1) as io_thread:
        reading = StreamReader(client, io_thread)
        reading.add(cursor)
        reading._add_failure({}, cursor, redis.ConnectionError())
        batches = reading._read(0)
        clock.sleep(1)
        while some := reading.read(0):
            batches += some
    assert [entry_id for batch in batches for entry_id, _ in batch.events] == sent
