import json
import random

import msgspec
import numpy as np
import pytest
import redis

from hedgerow import HedgerowError, replay
from hedgerow.schema import limits
from hedgerow.schema.settings import make_settings
from hedgerow_producer import BacklogFull, Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker import task_runner
from hedgerow_worker.commit import Commit
from hedgerow_worker.server_checks import check_server
from hedgerow_worker.worker import Worker
from support.helpers import (
    BOTH,
    eventually,
    final_forecasts,
    make_data,
    outcome,
    prediction,
    predictions,
    work_until_idle,
    xadd,
)

KEYS = TaskKeys.of("t")


@pytest.fixture(autouse=True)
def _task(request):
    if "url" in request.fixturenames:
        create_task(request.getfixturevalue("client"), "t", make_settings())


def send_round(client, number, task="t"):
    xadd(client, task, predictions(number, BOTH), outcome(number, 1))


def send_rows(url, rounds, first=0, **options):
    values, outcomes = make_data(rounds, 10)
    with Producer("t", url, **options) as producer:
        producer.send_block(range(first, first + rounds), "abcdefghij", values, outcomes)
    return replay(values, outcomes)


def successor(client):
    """A new worker, once the old one's lease has run out."""
    client.delete(KEYS.lease)
    return Worker(client)


def test_raw_entries_in_and_json_out(client):
    client.xadd(
        KEYS.events, {"json": '{"type":"prediction","round":"r1","expert":"gam","value":41.2}'}
    )
    xadd(client, "t", outcome("r1", 42))
    work_until_idle(Worker(client))
    assert json.loads(client.xrevrange(KEYS.forecasts)[0][1][b"json"]) == [
        {
            "round": "r1",
            "series": "",
            "horizon": "",
            "value": 41.2,
            "weights": {"gam": 1},
            "final": True,
            "correction": 0,
        }
    ]
    assert (client.xlen(KEYS.events), read_status(client, "t").lost) == (0, 0)


def block(**changes):
    fields = {"experts": ["a"], "rounds": b"x\0", "predictions": bytes(8), "outcomes": bytes(8)}
    return {"block": msgspec.msgpack.encode(fields | changes)}


MALFORMED = [
    ({"json": "{"}, "not valid JSON"),
    ({"json": b'"\xff"'}, "not valid JSON"),
    ({"json": "[" * 100_000}, "nested"),
    ({"json": "3"}, "object"),
    ({"json": '{"type":"choice"}'}, "choice"),
    ({"json": '{"type":"outcome","round":"r"}'}, "value"),
    ({"json": '{"type":"outcome","round":"r","value":NaN}'}, "value"),
    ({"json": '{"type":"outcome","round":"r","value":1e999}'}, "value"),
    ({"json": '{"type":"outcome","round":1.5,"value":1}'}, "round"),
    ({"json": '{"type":"outcome","round":"\\ud800","value":1}'}, "surrogate"),
    ({"json": '{"type":"outcome","round":"r","value":1,"serie":"x"}'}, "serie"),
    ({"json": json.dumps([1] * (limits.ENTRY_EVENTS + 1))}, "at most"),
    ({"jsno": "{}"}, "json field"),
    ({"json": "[]", "seq": "1"}, "producer"),
    ({"json": "[]", "producer": "p", "seq": "-1"}, "seq"),
    ({"block": "nonsense"}, "not a valid block"),
    (block(predictions=bytes(9)), "9 bytes, not 8"),
    (block(rounds=b"x"), "NUL"),
    (block(rounds=b"\0", steps=b"\1"), "length >= 1"),
    (block(rounds=b"\xff\0"), "UTF-8"),
    (block(rounds=b"x" * 257 + b"\0", steps=b"\1"), "256"),
    (block(steps=b"\x40"), "step"),
    (block(series=[]), "0 series"),
    (block(experts=["a", "a"]), "twice"),
    (block(steps=b"\2", predictions=b"", outcomes=np.float64("inf").tobytes()), "finite"),
]


def test_malformed_entries_are_set_aside_with_their_reasons(client):
    for number, (fields, _) in enumerate(MALFORMED):
        client.xadd(KEYS.events, fields)
        send_round(client, number)
    work_until_idle(Worker(client))
    status = read_status(client, "t")
    assert (status.rounds, status.rejected, status.error) == (len(MALFORMED), len(MALFORMED), None)
    rejected = [fields for _, fields in client.xrange(KEYS.rejected)]
    for fields, (_, reason) in zip(rejected, MALFORMED, strict=True):
        assert reason in fields[b"reason"].decode()
    assert rejected[0][b"json"] == b"{"


def test_a_bad_event_does_not_harm_the_rest_of_its_entry(client, caplog):
    entry = xadd(client, "t", predictions("r", BOTH), prediction("r", "c", "high"), outcome("r", 0))
    work_until_idle(Worker(client))
    [(_, fields)] = client.xrange(KEYS.rejected)
    assert (fields[b"entry"], json.loads(fields[b"json"])["value"]) == (entry, "high")
    assert read_status(client, "t").loss == 4
    assert "task t has rejected 1" in caplog.text


@pytest.mark.parametrize("odd", [{"type": "tick"}, [{"type": "tick"}], {"type": "nonsense"}])
def test_entries_of_one_event_keep_their_own_times_and_ids(client, odd):
    create_task(client, "timed", make_settings(deadline=1))
    events = [prediction(1, "a", 1.0), prediction(1, "b", 3.0), odd, prediction(1, "c", 9.0)]
    events += [outcome(1, 2.0), outcome(1, 5.0), prediction(2, "a", {"x": 1}), outcome(2, 0.0)]
    keys = TaskKeys.of("timed")
    for number, event in enumerate(events, 1):
        client.xadd(keys.events, {"json": json.dumps(event)}, id=f"{400 * number}-0")
    work_until_idle(Worker(client))
    assert [each.value for each in final_forecasts(client, "timed")] == [2.0]
    assert read_status(client, "timed").late == 1
    sources = [fields[b"entry"] for _, fields in client.xrange(keys.rejected)]
    assert sources == [b"1200-0"] * (odd == {"type": "nonsense"}) + [b"2400-0", b"2800-0"]


def test_damaged_entries_never_stop_the_task(client):
    rng = random.Random(0)
    sound = block(series=["s"], steps=b"\3") | {
        "json": json.dumps([predictions("r", BOTH)]).encode()
    }
    together = client.pipeline()
    for _ in range(1000):
        field = rng.choice(list(sound))
        payload = bytearray(sound[field])
        for _ in range(rng.randint(1, 3)):
            payload[rng.randrange(len(payload))] = rng.randrange(256)
        together.xadd(KEYS.events, {field: bytes(payload)})
    together.execute()
    work_until_idle(Worker(client))
    status = read_status(client, "t")
    assert (status.error, status.backlog) == (None, 0)
    assert 500 < status.rejected < 1000


def test_a_commit_is_not_bound_by_luas_limits(client):
    """Lua unpacks at most 7,999 values, and its numbers keep 14 digits."""
    last = f"{2**63 + 1}-{2**60 + 1}".encode()
    client.xadd(KEYS.events, {"json": json.dumps(["rubbish"] * 1400)}, id=last)
    work_until_idle(Worker(client))
    assert (client.xlen(KEYS.rejected), client.hget(KEYS.task, "position")) == (1400, last)


def test_an_oversized_entry_is_rejected(own_real_url):
    client = connect(own_real_url)
    create_task(client, "t", make_settings())
    client.xadd(KEYS.events, {"json": b" " * limits.ENTRY_BYTES + b"[]"})
    work_until_idle(Worker(client))
    assert "at most" in read_status(client, "t").notices[0].reason


def test_a_new_worker_resumes_with_open_rounds_history_and_sequence_numbers(url, client):
    expected = send_rows(url, 9000)
    xadd(client, "t", prediction("open", "a", 5), producer="p", seq=7)
    work_until_idle(Worker(client))
    send_rows(url, 9000)
    xadd(client, "t", prediction("open", "a", 99), producer="p", seq=7)
    xadd(client, "t", outcome("open", 4), producer="p", seq=8)
    work_until_idle(successor(client))
    status = read_status(client, "t")
    last = final_forecasts(client, "t")[-1].value
    assert last == pytest.approx(5, abs=3)
    assert (status.rounds, status.loss) == (9001, pytest.approx(expected.loss + (last - 4) ** 2))


@pytest.mark.parametrize("rounds", [1, 5000])
def test_a_worker_that_lost_its_lease_cannot_commit(url, client, rounds):
    old = Worker(client)
    old.rebalance()
    new = successor(client)
    new.rebalance()
    send_rows(url, rounds)
    before = sorted(client.keys())
    while old.work(0):
        pass
    assert (old.leases.held, sorted(client.keys())) == ({}, before)
    work_until_idle(new)
    assert read_status(client, "t").rounds == len(final_forecasts(client, "t")) == rounds


@pytest.mark.parametrize("fault", ["lost request", "lost reply", "sent twice"])
def test_a_doubtful_commit_takes_effect_once(url, client, worker, monkeypatch, fault):
    send, commits = Commit.send, []

    def unreliable(commit, client):
        commits.append(commit)
        if len(commits) not in (1, 3):
            return send(commit, client)
        if fault != "lost request":
            send(commit, client)
        if fault != "sent twice":
            raise redis.ConnectionError
        return send(commit, client)

    monkeypatch.setattr(Commit, "send", unreliable)
    monkeypatch.setattr(task_runner, "BATCH_BYTES", 1)
    expected = send_rows(url, 30_000)
    eventually(lambda: not client.xlen(KEYS.events))
    assert len(commits) >= 3
    assert [one.value for one in final_forecasts(client, "t")] == expected.forecasts.tolist()
    assert (read_status(client, "t").loss, read_status(client, "t").lost) == (expected.loss, 0)


def test_a_flushed_script_cache_is_harmless(url, client):
    worker = Worker(client)
    for first in (0, 5000):
        client.script_flush()
        send_rows(url, 5000, first)
        work_until_idle(worker)
    assert read_status(client, "t").rounds == 10_000


def test_tasks_are_picked_up_and_dropped_while_it_runs(url, client, worker):
    send_rows(url, 5000)
    eventually(lambda: read_status(client, "t").rounds == 5000)
    delete_task(client, "t")
    assert client.keys("hedgerow:{*") == []
    for task in ("t", "other"):
        create_task(client, task, make_settings(rule="mean"))
        send_round(client, 0, task)
        assert eventually(lambda task=task: read_status(client, task).rounds) == 1
        assert read_status(client, task).weights == {"a": 0.5, "b": 0.5}


def test_workers_share_the_tasks(client):
    for task in "uvw":
        create_task(client, task, make_settings())
    first, second = Worker(client), Worker(client)
    for worker in (first, second, first, second):
        worker.rebalance()
    assert sorted([*first.leases.held, *second.leases.held]) == list("tuvw")
    assert len(first.leases.held) == 2


def test_a_lease_is_kept_while_renewed_and_taken_over_when_not(client):
    first, second = Worker(client, lease_seconds=1), Worker(client)
    first.rebalance()
    second.rebalance()
    assert read_status(client, "t").worker == first.leases.worker
    eventually(lambda: read_status(client, "t").worker is None)
    second.rebalance()
    first.leases.renew()
    first.rebalance()
    assert (first.leases.held, read_status(client, "t").worker) == ({}, second.leases.worker)


def test_an_idle_worker_closes_a_round_at_its_deadline(url, client, worker):
    create_task(client, "timed", make_settings(deadline="50ms"))
    with Producer("timed", url) as producer:
        producer.predict("r", "a", 5)
        assert producer.forecast("r", final=True, timeout=60).value == 5


def test_deadlines_go_by_the_logs_time(client):
    create_task(client, "timed", make_settings(deadline="5s"))
    for at, value in ((1000, 5), (5999, 6), (6000, 7)):
        event = json.dumps(prediction("r", "a", value))
        client.xadd(TaskKeys.of("timed").events, {"json": event}, id=f"{at}-0")
    work_until_idle(Worker(client))
    assert [one.value for one in final_forecasts(client, "timed")] == [6]


def test_entries_trimmed_by_someone_else_are_counted(client):
    for number in range(5):
        send_round(client, number)
    assert read_status(client, "t").backlog == 5
    client.xtrim(KEYS.events, maxlen=2, approximate=False)
    work_until_idle(Worker(client))
    status = read_status(client, "t")
    assert (status.rounds, status.lost, status.backlog) == (2, 3, 0)


def test_the_output_streams_stay_within_their_limits(client):
    create_task(client, "small", make_settings(forecast_bytes=1024, rejected_bytes=1024))
    worker, keys = Worker(client), TaskKeys.of("small")
    for number in range(40):
        xadd(client, "small", predictions(number, BOTH), "rubbish")
        work_until_idle(worker)
    status = read_status(client, "small")
    assert 5 < client.xlen(keys.forecasts) == 40 - status.forecasts_trimmed < 15
    assert 5 < client.xlen(keys.rejected) == 40 - status.rejected_trimmed < 20
    assert final_forecasts(client, "small")[-1].round == "39"


def test_old_history_leaves_redis(url, client):
    delete_task(client, "t")
    create_task(client, "t", make_settings(history_bytes=2**18))
    worker = Worker(client)
    for first in range(0, 10_000, 1000):
        send_rows(url, 1000, first)
        work_until_idle(worker)
    assert len(client.keys(KEYS.large_part("history:*"))) == 2


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda c: c.hset(KEYS.state, "head", msgspec.msgpack.encode({"format": 9})), "format 9"),
        (lambda c: c.delete(KEYS.state), "missing"),
        (lambda c: c.set(KEYS.rejected, "text"), "must be a stream"),
        (lambda c: c.set(KEYS.events, "text"), "must be a stream"),
        (
            lambda c: c.hset(KEYS.task, "settings", '{"rule":"next","loss":"square"}'),
            "unknown rule",
        ),
        (lambda c: c.hset(KEYS.task, "settings", '{"rule":"mean","loss":"next"}'), "next"),
    ],
)
def test_a_broken_task_is_left_untouched_and_stops_no_other(client, damage, reason):
    create_task(client, "sound", make_settings())
    send_round(client, 0)
    work_until_idle(Worker(client))
    send_round(client, 1)
    send_round(client, 1, "sound")
    damage(client)
    stored = client.hgetall(KEYS.state)
    client.delete(TaskKeys.of("sound").lease, "hedgerow:workers")
    work_until_idle(successor(client))
    status = read_status(client, "t")
    assert reason in status.error
    assert (status.rounds, client.hgetall(KEYS.state)) == (1, stored)
    assert read_status(client, "sound").rounds == 1


def test_a_full_redis_stops_producers_and_still_drains(own_real_url):
    client = connect(own_real_url)
    expected = send_rows(own_real_url, 20_000)
    client.config_set("maxmemory", 1)
    with pytest.raises(BacklogFull, match="maxmemory"):
        send_rows(own_real_url, 1, timeout=0)
    work_until_idle(Worker(client))
    assert client.xlen(KEYS.events) == 0
    assert read_status(client, "t").loss == expected.loss
    delete_task(client, "t")
    assert client.keys("hedgerow:{*") == []


def test_an_evicting_server_is_refused_and_a_forgetful_one_named(own_real_url, caplog):
    client = connect(own_real_url)
    create_task(client, "t", make_settings())
    check_server(client)
    assert "appendonly off" in caplog.text
    assert "appendonly off" in read_status(client, "t").redis_warning
    client.config_set("appendonly", "yes")
    assert read_status(client, "t").redis_warning is None
    client.config_set("appendonly", "no")
    client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(HedgerowError, match="maxmemory-policy is allkeys-lru"):
        check_server(client)
    assert "may evict" in read_status(client, "t").redis_warning
