"""Changing the settings of a live task."""

import pytest

from hedgerow.errors import InputError
from hedgerow.schema.setting_changes import LIVE, live_settings
from hedgerow.schema.settings import make_settings
from hedgerow_producer import BacklogFull, EventsRejected, Producer
from hedgerow_producer.tasks import create_task, task_settings
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from support.helpers import BOTH

KEYS = TaskKeys.of("t")


def test_only_live_settings_change_and_only_to_what_suits():
    settings = make_settings(rule="ridge", experts="a,b", max_experts=9, deadline="5s")
    for name in (name for name in LIVE if name.startswith("max_") or name.endswith("_bytes")):
        changed = live_settings(settings, {name: "2048"})
        assert getattr(changed, name) == 2048
        assert live_settings(changed, {name: getattr(settings, name)}) == settings
    assert live_settings(settings, {"max_experts": "default"}).max_experts == 500
    for changes, reason in (
        ({}, "at least one"),
        ({"floor": 0}, "of rule auto"),
        ({"rule": "ewa"}, "needs relearning"),
        ({"partitions": 2}, "cannot be set"),
        ({"max_series": "many"}, "max_series"),
        ({"max_series": [1]}, "max_series"),
        ({"max_experts": 1}, "too many experts"),
    ):
        with pytest.raises(InputError, match=reason):
            live_settings(settings, changes)


def test_the_change_gets_into_every_partition_though_the_backlog_is_full(client, url):
    create_task(client, "t", make_settings(partitions=2, backlog_bytes=1024))
    producer = Producer("t", url, timeout=0)
    producer.send_entry("json", b"[%b]" % (b" " * 2000), "p", 1)
    with pytest.raises(BacklogFull):
        producer.send_entry("json", b"[]", "p", 2)
    assert not producer.set(backlog_bytes="4096")
    for name in ("t", "t@1"):
        [(_, fields)] = client.xrevrange(TaskKeys.of(name).events, count=1)
        assert fields[b"change"] == b'{"type":"set","settings":{"backlog_bytes":"4096"}}'
    with pytest.raises(BacklogFull):
        producer.close()


def test_the_change_gets_into_a_full_redis(own_real_url):
    create_task(client := connect(own_real_url), "t", make_settings())
    client.config_set("maxmemory", 1)
    assert not Producer("t", own_real_url, timeout=0).set(history_bytes=1024)
    assert client.xlen(KEYS.events) == 1


def test_a_running_producer_picks_up_a_changed_backlog_limit(client, url):
    def commit_limit(size):
        client.hset(KEYS.task, "settings", make_settings(backlog_bytes=size).as_json())

    create_task(client, "t", make_settings())
    with Producer("t", url, timeout=0) as producer:
        producer.send_entry("json", b"[%b]" % (b" " * 2000), "p", 1)
        commit_limit(1024)
        producer.send_entry("json", b"[]", "p", 2)  # Its reply tells of the new limit.
        with pytest.raises(BacklogFull, match="1,024 bytes"):
            producer.send_entry("json", b"[]", "p", 3)
        commit_limit(4096)
    assert client.xlen(KEYS.events) == 3


def test_mistakes_are_named_and_nothing_is_sent(client, live, api):
    create_task(client, "t", make_settings(experts="a,b"))
    assert "NAME=VALUE" in live("task", "set", "t", "max_series", code=1)
    assert "task rebuild" in live("task", "set", "t", "rule=ewa", code=1)
    assert "no task" in live("task", "set", "u", "max_series=5", code=1)
    for body, status in (
        ({"rule": "ewa"}, 422),
        ({"max_series": 0}, 422),
        ({"max_experts": 1}, 409),
    ):
        assert api.patch("/tasks/t", json=body).status_code == status
    assert api.patch("/tasks/u", json={"max_series": 5}).status_code == 404
    assert client.xlen(KEYS.events) == 0


def test_limits_change_on_a_live_task(client, url, live, api, worker):
    create_task(client, "t", make_settings(partitions=2, max_experts=1))
    with Producer("t", url) as producer:
        producer.predictions("r", BOTH, series="lake")
        with pytest.raises(EventsRejected, match="max_experts"):
            producer.wait(60)
        assert producer.set(max_experts=2)
        producer.predictions("r", BOTH, series="lake")
        assert producer.wait(60)
        assert "max_series=5" in live("task", "set", "t", "max_series=5")
        reply = api.patch("/tasks/t", json={"history_bytes": 4096})
        assert (reply.status_code, reply.json()["history_bytes"]) == (200, 4096)
        assert task_settings(client, "t").max_series == 5


def test_a_departed_expert_and_a_long_deadline_no_longer_hold_rounds_up(
    client, url, live, api, worker
):
    create_task(client, "t", make_settings(experts="a,gone", deadline="1h"))
    with Producer("t", url) as producer:
        producer.predict(1, "a", 1.0)
        producer.predict(2, "b", 1.0)
        assert not producer.forecast(2, timeout=60).final
        assert "experts=a." in live("task", "set", "t", "experts=a")
        assert producer.forecast(1, timeout=60).final
        assert api.patch("/tasks/t", json={"deadline": "10ms"}).json()["deadline"] == 0.01
        assert producer.forecast(2, final=True, timeout=60).value == 1.0
        assert api.patch("/tasks/t", json={"deadline": None}).json()["deadline"] is None
