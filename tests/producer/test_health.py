import json

import numpy as np
import pytest

from hedgerow.schema.settings import make_settings
from hedgerow_producer import Producer
from hedgerow_producer.admin.health import check_health, redis_time_ms
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_worker.worker import Worker
from support.helpers import outcome, prediction, predictions, work_until_idle


@pytest.fixture
def findings_after(client):
    """Sends entries one by one, and gives what is then found, by kind."""
    create_task(client, "t", make_settings(rule="mean"))
    worker, clock = Worker(client), iter(range(1000, 10**6))

    def findings_after(*entries, work=True, now_ms=5000):
        for events in entries:
            client.xadd("hedgerow:{t}:events", {"json": json.dumps(events)}, id=f"{next(clock)}-0")
        if work:
            work_until_idle(worker)
        return {each.kind: each for each in check_health(client, read_status(client, "t"), now_ms)}

    return findings_after


def rounds(numbers, **values):
    return [each for n in numbers for each in (predictions(n, values), outcome(n, 1.0))]


def test_an_expert_who_stops_is_silent_until_it_comes_back(findings_after):
    assert not findings_after(rounds(range(20), a=1, b=2), rounds(range(20, 22), a=1))
    silent = findings_after(rounds(range(22, 27), a=1))["silent"]
    assert (silent.title, silent.experts) == ("“b” has gone silent", ["b"])
    assert "last 7 steps" in silent.detail
    assert not findings_after(rounds([27], a=1, b=2))


def test_neither_a_newcomer_nor_an_occasional_expert_is_silent(findings_after):
    often = np.random.default_rng(0).random(60) < 0.3
    entries = [rounds([n], a=1, **{"b": 2} if on else {}) for n, on in enumerate(often.tolist())]
    newcomer = [prediction("next", "c", 1.0)]
    assert not findings_after(
        *entries, rounds([60], a=1, b=2), rounds(range(61, 67), a=1), newcomer
    )


@pytest.mark.parametrize("declared", [(), ("a", "b")])
def test_an_empty_column_is_silent_only_if_it_was_declared(url, client, declared):
    create_task(client, "t", make_settings(rule="mean", experts=declared))
    with Producer("t", url) as producer:
        producer.send_block(range(5), "ab", [[1.0, np.nan]] * 5, np.ones(5))
    work_until_idle(Worker(client))
    found = check_health(client, read_status(client, "t"), 0)
    assert [each.detail for each in found] == ["declared, but never heard from"] * bool(declared)


def test_an_absence_is_put_down_to_its_cause(findings_after):
    late = [prediction(n, "slow", 1.0) for n in range(5)]
    found = findings_after(rounds(range(5), a=1, broken=None), late)
    assert {kind: each.experts for kind, each in found.items()} == {
        "unusable": ["broken"],
        "late": ["slow"],
    }
    assert "null" in found["unusable"].detail


def test_an_expert_whose_events_are_all_rejected_is_named_with_the_reason(client, findings_after):
    rejected = findings_after(rounds([0], a=1, b=2), [prediction(1, "b", {"x": 1})])["rejected"]
    assert (rejected.level, rejected.experts) == ("bad", ["b"])
    assert "must be a number" in rejected.detail
    recovered = findings_after([prediction(1, "b", 1.0)])["rejected"]
    assert (recovered.level, recovered.title) == ("warn", "1 event rejected")
    assert not findings_after(now_ms=redis_time_ms(client) + 25 * 3600 * 1000)


def test_status_shows_the_recent_loss_and_what_has_stopped(findings_after, client, live):
    findings_after(rounds([0], a=1, b=3))
    for day in range(1, 5):
        events = {"json": json.dumps(rounds([day], a=1, b=3))}
        client.xadd("hedgerow:{t}:events", events, id=f"{day * 86_400_000}-0")
        findings_after()
    printed = " ".join(live("status", "t").split())
    assert "lately 1 a round in the last 5 steps; the plain mean 1" in printed
    assert "Outcomes have stopped: none for" in printed
    assert "where a usual gap is up to 24 hours" in printed


def test_a_backlog_matters_once_it_is_old(findings_after):
    assert list(findings_after(rounds([0], a=1), work=False)) == ["no worker"]
    assert not findings_after()
    assert not findings_after(rounds([1], a=1), work=False)
    assert list(findings_after(work=False, now_ms=60_000)) == ["behind"]
