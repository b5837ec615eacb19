import json
import math
import subprocess
import sys
import threading
from datetime import date

import numpy as np
import pytest
import redis

from hedgerow import HedgerowError, InputError, replay
from hedgerow.schema.settings import make_settings
from hedgerow.schema.table import Table
from hedgerow_producer import BacklogFull, NoForecast, NoSuchTask, Producer, Unreachable
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.sender import Sender
from hedgerow_producer.tasks import create_task, delete_task, list_tasks
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, eventually, final_forecasts, make_data, work_until_idle

KEYS = TaskKeys.of("t")


def queued(client):
    return [e for _, fields in client.xrange(KEYS.events) for e in json.loads(fields[b"json"])]


def test_a_round_trip(url, client, worker):
    with Producer("t", url) as producer:
        producer.predict("r1", "a", 1)
        first = producer.forecast("r1")
        producer.predict("r1", "b", np.float32(3))
        second = producer.forecast("r1")
        producer.predictions(date(2024, 1, 31), BOTH, series="north", horizon=np.int64(1))
        producer.outcome("2024-01-31", 0, series="north")
        producer.outcome("r1", 5)
        producer.outcome("r1", 6, revise=True)
        producer.void("r1")
        keyed = producer.forecast("2024-01-31", series="north", horizon="1")
        assert producer.forecast("r1", final=True).value == 2
    assert [(f.value, f.final) for f in (first, second, keyed)] == [
        (1, False),
        (2, False),
        (2, True),
    ]
    status = read_status(client, "t")
    assert (status.rounds, status.loss, status.revised, status.voided) == (1, 4, 1, 1)


def test_a_forecast_can_be_awaited_from_another_producer_or_found_far_back(url, worker):
    with Producer("t", url) as reader, Producer("t", url) as writer:
        threading.Timer(0.05, writer.predictions, ["wanted", BOTH]).start()
        assert reader.forecast("wanted", timeout=60).value == 2
        for number in range(25):
            writer.predictions(f"wanted{number}", {"a": 9.0})
            assert writer.wait(60)
        assert reader.forecast("wanted").value == 2


def test_a_forecast_that_does_not_come_says_why(url, client):
    with Producer("t", url) as producer:
        producer.predict("r", "a", 1)
        with pytest.raises(NoForecast, match="worker"):
            producer.forecast("r", timeout=0.05)
        work_until_idle(Worker(client))
        with pytest.raises(NoForecast, match="no final forecast for round 'r'"):
            producer.forecast("r", timeout=0.05, final=True)


def test_events_are_batched_in_order_and_sent_unasked(url, client):
    producer, values = Producer("t", url), {}
    for number in range(3000):
        values["a"] = float(number)
        producer.predictions(number, values)
    eventually(lambda: len(queued(client)) == 3000)
    assert [event["values"]["a"] for event in queued(client)] == list(range(3000))
    assert client.xlen(KEYS.events) < 300
    assert list_tasks(client) == ["t"]


def test_threads_may_share_a_producer(url, client):
    def send(series):
        for number in range(4000):
            producer.outcome(f"{number:0200}", 1.0, series=series)

    with Producer("t", url) as producer:
        threads = [threading.Thread(target=send, args=[series]) for series in "xyz"]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    events = queued(client)
    for series in "xyz":
        assert [int(e["round"]) for e in events if e["series"] == series] == list(range(4000))


def test_nothing_is_lost_by_forking_or_by_ending_without_close(url, client):
    code = f"""if True:
        import os, hedgerow_producer
        producer = hedgerow_producer.Producer("t", {url!r})
        producer.outcome("before", 1)
        producer.outcome("child" if os.fork() == 0 else "parent", 1)
    """
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert sorted(event["round"] for event in queued(client)) == ["before", "child", "parent"]
    work_until_idle(Worker(client))
    assert read_status(client, "t").unmatched == 3


def test_a_retry_after_a_lost_reply_does_not_undo_a_later_event(url, client, monkeypatch):
    append = Sender._append

    async def lose_the_reply(sender, entry):
        await append(sender, entry)
        monkeypatch.setattr(Sender, "_append", append)
        with Producer("t", url) as other:
            other.outcome("r", 12, revise=True)
        raise redis.ConnectionError

    with Producer("t", url) as producer:
        producer.predictions("r", {"a": 0.0})
        producer.flush()
        monkeypatch.setattr(Sender, "_append", lose_the_reply)
        producer.outcome("r", 10, revise=True)
    assert [event.get("value") for event in queued(client)] == [None, 10, 12, 10]
    work_until_idle(Worker(client))
    assert read_status(client, "t").loss == 144


def test_a_full_backlog_makes_it_wait_then_raise_and_nothing_is_dropped(url, client):
    create_task(client, "t", make_settings(backlog_bytes=1024))
    producer, accepted = Producer("t", url, timeout=0.05), []

    def flood():
        for number in range(100_000):
            producer.outcome(f"{number:0200}", 1.0)
            accepted.append(number)

    with pytest.raises(BacklogFull, match="backlog_bytes"):
        flood()
    assert len(queued(client)) < len(accepted)
    worker = Worker(client)
    eventually(
        lambda: work_until_idle(worker) or read_status(client, "t").unmatched == len(accepted)
    )
    producer.close()
    assert read_status(client, "t").repeats == 0


def test_an_outage_raises_without_the_password_and_keeps_the_events(url, client, home):
    link = home / "link.sock"
    producer = Producer("t", f"unix://{link}", timeout=0.05)
    producer.outcome("r", 1)
    with pytest.raises(Unreachable, match=r"link\.sock"):
        producer.close()
    link.symlink_to(url.removeprefix("unix://"))
    producer.flush()
    assert len(queued(client)) == 1
    with pytest.raises(HedgerowError, match="closed"):
        producer.outcome("r", 1)
    with pytest.raises(Unreachable) as caught:
        Producer("t", f"unix://:secret@{home}/none.sock").forecast("r")
    assert "secret" not in str(caught.value)


def test_a_deleted_task_is_not_brought_back_with_default_settings(url, client):
    producer = Producer("t", url, timeout=0.05)
    producer.outcome("r", 1)
    producer.flush()
    delete_task(client, "t")
    producer.outcome("s", 1)
    with pytest.raises(NoSuchTask):
        producer.close()
    assert client.keys() == []
    create_task(client, "t", make_settings(rule="mean"))
    producer.flush()
    assert [event["round"] for event in queued(client)] == ["s"]


def test_a_long_block_equals_a_replay_and_may_be_sent_twice(url, client, worker):
    values, outcomes = make_data(10_000, 10, asleep=0.1)
    names = list("abcdefghij")
    with Producer("t", url) as producer:
        producer.send_block(np.arange(10_000), names, values, outcomes)
        producer.send_block(range(10_000), names, np.asfortranarray(values), outcomes.tolist())
        middle = producer.forecast(5000, timeout=60)
    expected, status = replay(values, outcomes, experts=names), read_status(client, "t")
    forecasts = final_forecasts(client, "t")
    assert [one.round for one in forecasts] == list(map(str, range(10_000)))
    assert [one.value for one in forecasts] == expected.forecasts.tolist()
    assert (middle.value, middle.weights) == (expected.forecasts[5000], None)
    assert (status.loss, status.weights, status.late) == (expected.loss, expected.weights, 0)


def test_blocks_and_events_keep_their_order_and_share_rounds(url, client, worker):
    with Producer("t", url) as producer:
        producer.predict("r", "c", 5, series="x", horizon=1)
        producer.send_block(["r", "r"], "ab", [[1, 3], [2, 4]], series="x", horizon=[1, 2])
        producer.outcome("r", 0, series="x")
        assert producer.wait(60)
    assert [(f.horizon, f.value) for f in final_forecasts(client, "t")] == [("1", 3), ("2", 3)]
    assert read_status(client, "t").loss == 18


def test_a_table_longer_than_the_history_is_still_recognised(url, client, worker):
    create_task(client, "t", make_settings(history_bytes=1024))
    table = Table(["a", "b"], list(map(str, range(5000))), *make_data(5000, 2))
    for _ in range(2):
        with Producer("t", url) as producer:
            producer.send_table(table)
            assert producer.wait(60)
    assert read_status(client, "t").rounds == 5000


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p: p.outcome("r", math.nan), "NaN"),
        (lambda p: p.outcome("r", [1]), "value"),
        (lambda p: p.outcome(None, 1), "round"),
        (lambda p: p.predict("r", "", 1), "expert"),
        (lambda p: p.predict("r", "a", object()), "not a number"),
        (lambda p: p.predictions("r", {}), "values"),
        (lambda p: p.predictions("r", [1.0, 2.0]), "by name"),
        (lambda p: p.predictions("r", {"a": [1]}), "values"),
        (lambda p: p.predictions("r" * 257, BOTH), "256"),
        (lambda p: p.predictions("r", BOTH, series="s" * 257), "256"),
        (lambda p: p.send_block(["r"], "ab", [[1]], [1]), "1 columns"),
        (lambda p: p.send_block(["r"], "aa", [[1, 2]], [1]), "twice"),
        (lambda p: p.send_block([""], "a", [[1]], [1]), "empty"),
        (lambda p: p.send_block(["a\0b"], "a", [[1]], [1]), "NUL"),
        (lambda p: p.send_block(["r"], "a", [[1]], [math.inf]), "finite"),
        (lambda p: p.send_block(["r"], "a", [[1]], series=["x", "y"]), "series"),
    ],
)
def test_bad_input_raises_at_once_and_sends_nothing(misuse, message):
    with Producer("t", timeout=0) as producer, pytest.raises(InputError, match=message):
        misuse(producer)


@pytest.mark.parametrize("name", ["", "a}b", "a b", "-a", "a\n", "a" * 101])
def test_a_task_name_cannot_reach_into_other_keys(name):
    with pytest.raises(InputError, match="cannot name a task"):
        Producer(name)
