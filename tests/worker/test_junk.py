"""Junk in one task's keys stops at most that task, which goes on exactly once it is mended."""

import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.keys import TASKS, WORKERS, TaskKeys
from hedgerow_worker import worker as worker_module
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, final_forecasts, outcome, predictions, work_until_idle, xadd

KEYS = TaskKeys.of("t")
LAST_ID = f"{2**64 - 1}-{2**64 - 1}"
COUNTERS = ["consumed"]
COUNTERS += [f"{a}_{b}" for a in ("forecasts", "rejected") for b in ("count", "bytes", "trimmed")]


def field(name, junk, key=KEYS.task):
    """Each of these does some damage, and returns what mends it."""

    def put(client, value):
        return client.hdel(key, name) if value is None else client.hset(key, name, value)

    def damage(client):
        sound = client.hget(key, name)
        put(client, junk)
        return lambda: put(client, sound)

    return damage


def replaced(key, command=None, *arguments):
    def damage(client):
        existed = client.exists(key) and client.rename(key, "aside")
        if command:
            client.execute_command(command, key, *arguments)
        return lambda: client.rename("aside", key) if existed else client.delete(key)

    return damage


def wrong_type(key):
    return replaced(key, "SADD", "junk")


STOPS = {
    **{name: (field(name, b"\xff"), name) for name in COUNTERS},
    **{f"consumed={n}": (field("consumed", n), "whole") for n in ("", "1e3", "01", 2**63 - 1)},
    **{f"position={n}": (field("position", n), "position") for n in (b"\xff", "$", "0-0", None)},
    "position ahead": (field("position", f"{2**50}-0"), "position"),
    **{
        f"type of {name}": (wrong_type(key), key)
        for name, key in KEYS._asdict().items()
        if name not in ("task", "lease", "staged")
    },
    "no state": (replaced(KEYS.state), "missing"),
    "progress ahead": (replaced(KEYS.progress, "XADD", f"{2**50}-0", "a", 1), KEYS.progress),
    "no ids left": (replaced(KEYS.rejected, "XADD", LAST_ID, "a", 1), "ids left"),
    "forecast size": (replaced(KEYS.forecast_sizes, "RPUSH", b"\xff"), KEYS.forecast_sizes),
    "rejected size": (replaced(KEYS.rejected_sizes, "RPUSH", "1.5"), KEYS.rejected_sizes),
}
# A running task does not read these again.
STOPS_LOADING = {
    **{f"settings={n}": (field("settings", n), "") for n in (b"\xff", "[1]", '{"x":1}')},
    "head": (field("head", b"\xff", KEYS.state), "state"),
    "stray part": (field(b"\xff", "", KEYS.state), "damaged"),
}
HARMLESS = {
    **{name: field(name, b"\xff") for name in ("token", "summary", "error", b"\xff")},
    **{f"lease={junk}": replaced(KEYS.lease, "SET", junk) for junk in (b"\xff", "")},
    **{f"backlog={junk}": replaced(KEYS.backlog, "SET", junk) for junk in (b"\xff", "1e9")},
    "type of lease": wrong_type(KEYS.lease),
    "type of staged": wrong_type(KEYS.staged),
    "no progress": replaced(KEYS.progress),
    "question": replaced(KEYS.questions, "XADD", "*", "question", b"\xff", "after", b"\xff"),
    "task names": lambda client: client.sadd(TASKS, b"\xff", "", "a b", "}{", "absent"),
    "worker names": lambda client: client.zadd(WORKERS, {b"\xff": "inf", "": 2**60, "x": 1}),
}


def send(client, number):
    """Each commit makes more forecasts and rejections than the limits keep of earlier ones."""
    for task in ("t", "sound"):
        rounds = [f"{number}:{each}" for each in range(8)]
        events = [event for each in rounds for event in (predictions(each, BOTH), outcome(each, 1))]
        xadd(client, task, *events, "rubbish" * 200)


def settle(worker):
    for _ in range(2):  # A task that is dropped is taken up by the next scan.
        work_until_idle(worker)


def begin(client, running):
    """Two tasks that have each committed once and have an entry waiting, and their worker."""
    worker = Worker(client)
    for task in ("t", "sound"):
        create_task(
            client, task, make_settings(rule="ewa", forecast_bytes=1024, rejected_bytes=1024)
        )
    send(client, 0)
    work_until_idle(worker)
    send(client, 1)
    if not running:
        worker.forget_everything()
    return worker


def results(client, task):
    keys = TaskKeys.of(task)
    counts = client.hmget(keys.task, "consumed", "forecasts_count", "rejected_count")
    return counts, final_forecasts(client, task), client.xlen(keys.events)


def contents(client):
    """All that a commit could change."""
    read = {
        b"hash": lambda key: client.hgetall(key) | {b"token": b"", b"error": b""},
        b"stream": client.xrange,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": client.smembers,
        b"string": client.get,
    }
    keys = [key for key in client.keys("hedgerow:{t}:*") if key != KEYS.lease.encode()]
    return {key: read[client.type(key)](key) for key in keys}


def check_stopped_then_mended(client, monkeypatch, running, damage, reason):
    worker = begin(client, running)
    mend = damage(client)
    before = contents(client)
    with monkeypatch.context() as patched:
        patched.setattr(worker_module, "_RETRY_STOPPED_SECONDS", 0)
        settle(worker)
    assert contents(client) == before
    assert results(client, "sound")[0][0] == b"2"
    if reason is not None:
        assert reason in client.hget(KEYS.task, "error").decode()
    mend()
    settle(worker)
    assert results(client, "t") == results(client, "sound")
    assert client.hget(KEYS.task, "error") is None


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("case", STOPS)
def test_junk_stops_one_task_untouched_until_it_is_mended(
    request, client, monkeypatch, case, running
):
    is_read = running and case in ("type of events", "type of questions")
    if is_read and request.node.callspec.params["_server"] == "fake":
        pytest.skip("fakeredis closes the connection at an XREAD of the wrong type")
    check_stopped_then_mended(client, monkeypatch, running, *STOPS[case])


@pytest.mark.parametrize("case", STOPS_LOADING)
def test_junk_keeps_one_task_from_loading_until_it_is_mended(client, monkeypatch, case):
    check_stopped_then_mended(client, monkeypatch, False, *STOPS_LOADING[case])


@pytest.mark.parametrize("running", [False, True])
def test_a_task_hash_of_the_wrong_type_is_logged(client, monkeypatch, caplog, running):
    def damage(client):
        if not running:
            client.delete(KEYS.lease)
        return wrong_type(KEYS.task)(client)

    check_stopped_then_mended(client, monkeypatch, running, damage, None)
    assert "WRONGTYPE" in caplog.text


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("case", HARMLESS, ids=str)
def test_junk_that_a_worker_can_replace_or_ignore_stops_nothing(client, case, running):
    worker = begin(client, running)
    if not running:
        client.delete(KEYS.lease, TaskKeys.of("sound").lease)
    send(client, 2)
    HARMLESS[case](client)
    settle(worker)
    assert results(client, "t")[0][0] == b"3"
    assert results(client, "t")[1:] == results(client, "sound")[1:]


def test_a_lost_list_of_sizes_costs_no_forecasts(client):
    create_task(client, "t", make_settings())
    worker = Worker(client)
    for number in range(3):
        client.delete(KEYS.forecast_sizes)
        xadd(client, "t", predictions(number, BOTH))
        work_until_idle(worker)
    assert [each.round for each in final_forecasts(client, "t")] == ["0", "1", "2"]


def test_a_worker_name_that_is_not_text_does_no_harm(client):
    worker = begin(client, running=True)
    client.zadd(WORKERS, {b"\xff": 1000 * (client.time()[0] + 30)})
    work_until_idle(worker)
    client.zrem(WORKERS, b"\xff")
    settle(worker)
    assert results(client, "t") == results(client, "sound")
    assert results(client, "t")[0][0] == b"2"
