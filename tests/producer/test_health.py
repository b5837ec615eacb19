import json
import re

import numpy as np
import pytest

from hedgerow.schema.settings import make_settings
from hedgerow.views.wording import most_trusted
from hedgerow_producer import Producer
from hedgerow_producer.admin.absences import experts_who_left
from hedgerow_producer.admin.health import check_health, redis_time_ms
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, outcome, prediction, predictions, work_until_idle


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
    assert not findings_after([prediction(1, "b", 1.0)])


def test_a_rejection_that_names_nobody_lasts_three_steps_or_a_day(client, findings_after):
    assert not findings_after(rounds(range(5), a=1))
    assert findings_after([outcome(4, 7.0)], rounds([5], a=1))["rejected"].level == "warn"
    assert not findings_after(now_ms=redis_time_ms(client) + 25 * 3600 * 1000)
    assert "rejected" in findings_after(rounds([6], a=1))
    assert not findings_after(rounds([7], a=1))


def test_an_expert_who_was_late_long_ago_is_silent_now(findings_after):
    for n in range(12):
        found = findings_after(rounds([n], a=1), [prediction(n, "b", 1.0)])
    assert list(found) == ["late"]
    assert not findings_after(rounds(range(12, 80), a=1, b=2))
    assert list(findings_after(rounds(range(80, 85), a=1))) == ["silent"]


def test_an_expert_who_is_back_is_not_absent_while_its_outcomes_are_due(findings_after):
    assert "silent" in findings_after(rounds(range(20), a=1, b=2), rounds(range(20, 25), a=1))
    assert not findings_after([predictions(25, {"a": 1, "b": 2})])


def test_a_silence_is_news_for_a_day_unless_the_expert_is_declared(client, findings_after):
    assert "silent" in findings_after(rounds(range(20), a=1, b=2), rounds(range(20, 200), a=1))
    assert not findings_after(now_ms=25 * 3600 * 1000)
    status = read_status(client, "t")
    status.settings["experts"] = ["a", "b"]
    assert [one.kind for one in check_health(client, status, 25 * 3600 * 1000)] == ["silent"]


@pytest.mark.parametrize("partitions", [1, 2])
def test_those_who_left_in_a_fed_history_flag_nothing_and_dilute_nobody(client, url, partitions):
    create_task(client, "t", make_settings(rule="mean", partitions=partitions))
    values = np.ones((400, 4))
    values[100:, 2:] = np.nan
    with Producer("t", url) as producer:
        producer.send_block(
            np.arange(400) // 4, "abcd", values, np.ones(400), series=[*"wxyz"] * 100
        )
    work_until_idle(Worker(client))
    status = read_status(client, "t")
    assert not check_health(client, status, redis_time_ms(client))
    assert experts_who_left(status, redis_time_ms(client)) == {"c", "d"}
    assert (status.weights["a"], most_trusted(status)) == (0.25, ("a", 0.5))


def test_every_model_or_every_outcome_may_stop(findings_after):
    assert not findings_after(rounds(range(20), a=1, b=2), [outcome(20, 1.0), outcome(21, 1.0)])
    found = findings_after([outcome(22, 1.0)])
    assert found["no predictions"].detail == "the last 3 outcomes had no forecast"
    assert not findings_after(rounds([23], a=1, b=2))
    assert "no predictions" in findings_after(rounds(range(24, 28), a=None, b=None))
    assert not findings_after(rounds([28], a=1, b=2), [predictions(n, BOTH) for n in range(30, 35)])
    found = findings_after([predictions(n, BOTH) for n in range(35, 60)])
    assert list(found) == ["no outcomes"]
    assert not findings_after([outcome(30, 1.0)])


def test_a_young_task_that_has_been_going_steadily_is_missed_within_a_minute(
    client, findings_after
):
    for second in range(1, 21):
        events = {"json": json.dumps(rounds([second], a=1))}
        client.xadd("hedgerow:{t}:events", events, id=f"{1000 * second}-0")
        assert not findings_after(now_ms=1000 * second + 900)
    assert list(findings_after(now_ms=60_000)) == ["no predictions", "no outcomes"]


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(("series", "title"), [(20, "19 of 20 series"), (600, " series")])
def test_an_expert_who_has_left_most_series_is_named(client, url, partitions, series, title):
    def found_after(steps, serves):
        with Producer("t", url) as producer:
            for step in steps:
                values = [[1.0, 2.0 if serves(each) else np.nan] for each in range(series)]
                producer.send_block([step] * series, "ab", values, np.ones(series), series=names)
        work_until_idle(worker)
        return check_health(client, read_status(client, "t"), redis_time_ms(client))

    create_task(client, "t", make_settings(rule="mean", partitions=partitions))
    names, worker = [f"s{each}" for each in range(series)], Worker(client)
    assert not found_after(range(20), lambda _: True)
    [gap] = found_after(range(20, 30), lambda each: each % 20 == 0)
    assert (gap.kind, gap.experts, gap.title.endswith(title)) == ("partly absent", ["b"], True)
    missing, watched = map(int, re.findall(r"\d+", gap.title))
    assert missing / watched == pytest.approx(0.95, abs=0.03)
    assert not found_after([30], lambda _: True)


def test_an_expert_who_never_sends_a_horizon_is_named_and_a_newcomer_is_not(findings_after):
    def step(now, *experts):
        def values(ahead):
            return {name: 1 for name in experts if (name, ahead) != ("b", 8)}

        ahead = [predictions(now + h, values(h), horizon=h) for h in range(1, 9)]
        return findings_after(ahead + [outcome(now, 1.0)] * bool(now))

    assert not any(step(now, "a") for now in range(12))
    assert not any(step(now, "a", "c") for now in range(12, 30))
    found = [step(now, "a", "b", "c") for now in range(30, 50)]
    assert {one.title for some in found for one in some.values()} == {"“b” never sends horizon “8”"}


def test_neither_a_specialist_nor_one_who_skips_at_random_is_partly_absent(findings_after):
    rng = np.random.default_rng(0)
    for now in range(60):
        events = []
        for series in range(30):
            values = {"a": 1}
            values |= {"local": 2} if series < 3 else {}
            values |= {"patchy": 3} if rng.random() < 0.7 else {}
            events += [predictions(now, values, series=series), outcome(now, 1.0, series=series)]
        assert not findings_after(events)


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
