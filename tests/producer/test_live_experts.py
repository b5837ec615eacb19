"""Changing the experts of a live task, through each interface."""

import asyncio
import subprocess

import numpy as np
import polars as pl
import pytest

from hedgerow import InputError, Mixture
from hedgerow.schema.changes import Add, Pause, Pin, Rebuild
from hedgerow.schema.settings import make_settings
from hedgerow_producer import AsyncProducer, ChangeRefused, Producer
from hedgerow_producer.admin.health import check_health, redis_time_ms
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.worker import Worker
from support.helpers import (
    BOTH,
    HEDGEROW,
    doing_jobs,
    eventually,
    final_forecasts,
    make_data,
    predictions,
    work_until_idle,
    xadd,
)

SERIES = ["north", "lake", "south"]  # They cover two partitions.
SCRIPT = [
    (("pause", "b"), {"a": 1, "b": 0}),
    (("resume", "b"), {"a": 0.5, "b": 0.5}),
    (("pin", "b", 0.75), {"a": 0.25, "b": 0.75}),
    (("rename", "b", "=c"), {"a": 0.25, "=c": 0.75}),
    (("unpin", "=c"), {"a": 0.5, "=c": 0.5}),
    (("retire", "a"), {"a": 0, "=c": 1}),
]


@pytest.fixture(params=["python", "asyncio", "command", "http"])
def make(request, url, live):
    """Makes a change of task t."""

    async def awaited(call, *arguments):
        async with AsyncProducer("t", url) as producer:
            assert await getattr(producer, call)(*arguments)

    def make(call, *arguments):
        if request.param == "python":
            assert getattr(Producer("t", url), call)(*arguments)
        elif request.param == "asyncio":
            asyncio.run(awaited(call, *arguments))
        elif request.param == "command":
            assert " of task t is " in live("expert", call, "t", *arguments)
        else:
            body = dict(
                zip(["expert", "weight" if call == "pin" else "to"], arguments, strict=False)
            )
            reply = request.getfixturevalue("api").post(
                "/tasks/t/changes", json=body | {"type": call}
            )
            assert reply.json()["changes"][-1]["change"] == body | {"type": call}

    return make


def test_each_change_reaches_every_partition_in_order(client, url, worker, make):
    create_task(client, "t", make_settings(rule="mean", partitions=2))
    with Producer("t", url) as producer:
        producer.predictions("first", BOTH, series=SERIES[0])  # The other partition knows nobody.
        for number, (change, weights) in enumerate(SCRIPT):
            producer.flush()
            make(*change)
            for series in SERIES:
                producer.predictions(number, BOTH, series=series)
                assert producer.latest(series, timeout=60)[0].weights == weights
        made = producer.changes(timeout=60)
    assert [type(one.change).__name__.lower() for one in made] == [one[0][0] for one in SCRIPT]
    assert 0 <= redis_time_ms(client) - made[0].time_ms < 600_000
    status = read_status(client, "t")
    assert (status.changes, status.experts["a"].state, status.rejected) == (made, "retired", 0)


def test_a_mixture_takes_each_change_and_keeps_it(tmp_path):
    mix = Mixture(rule="mean")
    mix.predict(BOTH)
    for number, ((call, *arguments), weights) in enumerate(SCRIPT):
        getattr(mix, call)(*arguments)
        mix.save(tmp_path / "mix")
        mix = Mixture.load(tmp_path / "mix")
        assert mix.forecast(BOTH, round=number).weights == mix.latest()[0].weights == weights
    mix.update(0.0)  # The round with no name was forecast before them all.
    assert (mix.loss, len(mix.changes())) == (4, len(SCRIPT))
    with pytest.raises(InputError, match="weight"):
        mix.pin("a", np.float64(1.5))


def test_a_mixture_keeps_a_change_that_came_before_its_kind_was_known():
    mix = Mixture()
    mix.pause("b")
    assert mix.choose(["a", "b"]).probabilities == {"b": 0, "a": 1}
    with pytest.raises(InputError, match="paused or retired"):
        mix.choose(["b"])


def test_a_change_waits_for_a_worker_and_survives_its_death_once(client, url, api):
    create_task(client, "t", make_settings(rule="mean", experts="a,b"))
    retried = {"json": {"type": "pause", "expert": "b"}, "headers": {"Idempotency-Key": "1"}}
    assert api.post("/tasks/t/changes?timeout=1", **retried).status_code == 202
    producer = Producer("t", url, timeout=0)
    for number, change in enumerate([None, producer.resume, None]):
        assert not (change and change("b"))
        if number == 2:
            api.post("/tasks/t/changes?timeout=1", **retried)
        xadd(client, "t", predictions(number, BOTH))
        client.delete(TaskKeys.of("t").lease)
        work_until_idle(Worker(client))
    assert [one.value for one in final_forecasts(client, "t")] == [1, 2, 2]
    assert len(read_status(client, "t").changes) == 2


def test_a_mistake_is_refused_before_it_is_sent(client, url, live, api, worker):
    create_task(client, "t", make_settings(partitions=2))
    with Producer("t", url) as producer:
        producer.predictions(1, {"a": 1}, series="north")
        producer.predictions(1, {"b": 1}, series="lake")
        assert producer.pin("a", 0.6)
        assert producer.wait(60)
        with pytest.raises(ChangeRefused, match="already has an expert 'b'"):
            producer.rename("a", "b")
    assert "no expert 'c'" in live("expert", "retire", "t", "c", code=1)
    assert "It has never predicted" in live("expert", "pause", "t", "typo")
    for body, status in (
        ({"type": "pin", "expert": "b", "weight": 0.5}, 409),
        ({"type": "pin", "expert": "b", "weight": 2}, 422),
        ({"type": "pause", "expert": "\0"}, 422),
        ({"type": "rebuild", "settings": {}}, 422),
    ):
        assert api.post("/tasks/t/changes", json=body).status_code == status
    status = read_status(client, "t")
    assert [one.change for one in status.changes] == [Pin("a", 0.6), Pause("typo")]
    assert not status.rejected
    assert "pinned a at 0.6" in live("task", "changes", "t")
    assert "paused typo pinned a at 0.6" in " ".join(live("status", "t").split())


def test_a_refusal_that_nobody_waits_for_is_kept(client):
    create_task(client, "t", make_settings())
    for text in ('{"type": "resume", "expert": "x"}', "nonsense"):
        client.xadd(TaskKeys.of("t").events, {"change": text})
    work_until_idle(Worker(client))
    reasons = [notice.reason for notice in read_status(client, "t").notices]
    assert ["no expert 'x'" in reasons[0], "bad change" in reasons[1]] == [True, True]


def test_a_retired_expert_is_not_reported_as_missing(client, url, worker):
    def absent():
        findings = check_health(client, read_status(client, "t"), redis_time_ms(client))
        return [name for finding in findings for name in finding.experts]

    with Producer("t", url) as producer:
        for number in range(60):
            producer.predictions(number, BOTH if number < 20 else {"a": 1.0})
            producer.outcome(number, 1.0)
        assert producer.pause("b")
        assert absent() == ["b"]
        assert producer.retire("b")
        assert absent() == []


@pytest.mark.parametrize("how", ["python", "command", "http"])
def test_a_backtest_earns_a_new_expert_its_weight(client, url, worker, live, api, tmp_path, how):
    values, outcomes = make_data(300, 3)
    rounds, series = np.arange(300) // 3, SERIES * 100
    frame = pl.DataFrame(
        {"round": [*rounds, 999], "series": [*series, "lake"], "new": [*values[:, 0], 1]}
    )
    create_task(client, "t", make_settings(partitions=2))
    with Producer("t", url) as producer, doing_jobs(url):
        producer.send_block(rounds, "ab", values[:, 1:], outcomes, series=series)
        assert producer.wait(60)
        before, issued = read_status(client, "t"), final_forecasts(client, "t")
        if how == "python":
            assert producer.add_experts(frame) == Add(["new"], 300, 1)
        elif how == "command":
            frame.write_csv(path := tmp_path / "new.csv")
            frame.head(9).with_columns(outcome=outcomes[:9]).write_csv(fed := tmp_path / "fed.csv")
            assert "hedgerow expert add t FILE" in live("feed", "t", fed, "--wait")
            assert "Added new to 300 rounds" in (said := live("expert", "add", "t", path))
            assert "Left out 1 row" in said
            frame.with_columns(series=pl.lit("elsewhere"), round=pl.int_range(301)).write_csv(path)
            assert "none of the backtest's 301 rows" in live("expert", "add", "t", path, code=1)
        else:
            job = api.post("/tasks/t/experts", json=frame.to_dicts()).json()
            result = eventually(lambda: api.get(f"/jobs/{job['id']}").json()["result"])
            assert result["added"]["matched"] == 300
    after = read_status(client, "t")
    assert [one.change for one in after.changes[:2]] == [Add(["new"], 300, 1), Rebuild({})]
    assert (after.weights["new"] > 0.6, after.experts["new"].rounds) == (True, 300)
    assert (after.loss, after.mean_loss) == pytest.approx((before.loss, before.mean_loss))
    assert final_forecasts(client, "t") == issued


def test_one_series_latest_forecasts_and_a_span_of_rounds(client, url, worker, live, api):
    create_task(client, "t", make_settings(partitions=2))
    with Producer("t", url) as producer:
        for day in range(1, 6):
            for series in SERIES:
                for horizon in (1, 2):
                    round = f"2024-03-0{day + horizon}"
                    producer.predictions(round, BOTH, series=series, horizon=horizon)
        latest = [(one.horizon, one.round) for one in producer.latest("lake", timeout=60)]
        assert producer.wait(60)
        span = {"series": "lake", "since": "2024-03-06", "until": "2024-03-06"}
        in_python = [(one.horizon, one.round) for _, one in producer.forecasts(**span)]
    over_http = api.get("/tasks/t/latest", params={"series": "lake"}).json()
    assert latest == [(one["horizon"], one["round"]) for one in over_http]
    assert latest == [("1", "2024-03-06"), ("2", "2024-03-07")]
    assert in_python == [("2", "2024-03-06"), ("1", "2024-03-06")]
    page = api.get("/tasks/t/forecasts", params=span | {"limit": 1}).json()
    rest = api.get("/tasks/t/forecasts", params=span | {"after": page["position"]}).json()
    assert [one["horizon"] for one in page["forecasts"] + rest["forecasts"]] == ["2", "1"]

    def printed(*flags):
        lines = live("forecasts", "t", *flags).splitlines()[1:]
        return [(line.split(",")[2], line.split(",")[0]) for line in lines]

    assert printed("--series=lake", "--latest") == latest
    assert printed(*(f"--{name}={value}" for name, value in span.items())) == in_python
    assert "no forecast for series 'x'" in live("forecasts", "t", "--latest", "--series=x", code=1)


def test_a_null_forecast_comes_with_its_reason(client, api, worker):
    create_task(client, "t", make_settings(classes="x,y"))
    reply = api.post("/tasks/t/predict", json=predictions("1", {"a": {"x": 0.5, "z": 0.5}})).json()
    assert reply["value"] is None
    assert "'a': a probability was outside 0 to 1, or for an unknown class" in reply["reason"]


@pytest.mark.parametrize("_server", ["real"], indirect=True)
@pytest.mark.parametrize("flags", [[], ["--follow"]])
def test_a_fed_task_takes_the_classes_of_later_files(client, worker, url, tmp_path, flags):
    for round, classes in enumerate(["xy", "yz"]):
        lines = "".join(f"{round},a,{name},0.5,{classes[1]}\n" for name in classes)
        text = f"round,expert,class,value,outcome\n{lines}"
        subprocess.run(
            [*HEDGEROW, "feed", "t", "-", "--wait", "--redis", url, *flags],
            input=text,
            text=True,
            check=True,
        )
    status = read_status(client, "t")
    assert (status.labels, status.rounds, status.rejected) == (("x", "y", "z"), 2, 0)
