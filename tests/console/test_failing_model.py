"""One model sends an error in place of its value, by each route into a task."""

import json

import pytest

from hedgerow.errors import InputError
from hedgerow.schema.settings import make_settings
from hedgerow.tables import ReadOptions
from hedgerow_producer import Producer
from hedgerow_producer.admin.health import check_health, redis_time_ms
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.feeds.follow import Follower
from hedgerow_producer.feeds.sink import Destination
from hedgerow_producer.tasks import create_task
from hedgerow_worker.worker import Worker
from support.helpers import (
    Bench,
    final_forecasts,
    outcome,
    prediction,
    predictions,
    work_until_idle,
    xadd,
)

ERROR = "error: timeout"


def together(round, values):
    return [predictions(round, values), outcome(round, 1.0)]


def apart(round, values):
    return [*(prediction(round, *pair) for pair in values.items()), outcome(round, 1.0)]


@pytest.fixture(params=["raw", "raw apart", "http", "http apart", "producer", "wide", "long"])
def send(request, client, url, api, tmp_path):
    route, path = request.param, tmp_path / "in.csv"
    events = apart if "apart" in route else together
    path.write_text("round,outcome,a,b\n" if route == "wide" else "round,outcome,expert,value\n")

    def by_file(round, values):
        cells = [values.values()] if route == "wide" else values.items()
        with path.open("a") as file:
            file.writelines(",".join(map(str, [round, 1, *each])) + "\n" for each in cells)
        with Producer("t", url) as producer:
            follower = Follower(Destination(client, producer), path, None, ReadOptions())
            follower.step()
            follower._send(all_of_it=True)
            for tail in follower._tails:
                tail.close()

    def send(round, values):
        if route.startswith("raw"):
            xadd(client, "t", *events(round, values))
        elif route.startswith("http"):
            assert api.post("/tasks/t/events", json=events(round, values)).status_code == 202
        elif route == "producer":
            with Producer("t", url) as producer:
                producer.predictions(round, values)
                producer.outcome(round, 1.0)
        else:
            by_file(round, values)

    return send


def test_it_alone_is_named_with_its_error_and_the_round_goes_on(client, send):
    def found_after(round, b):
        send(round, {"a": 1.0, "b": b})
        work_until_idle(worker)
        return check_health(client, read_status(client, "t"), redis_time_ms(client))

    create_task(client, "t", make_settings(rule="mean", experts="a,b"))
    worker = Worker(client)
    assert not found_after(0, 3.0)
    for round in range(1, 6):
        [found] = found_after(round, ERROR)
        assert (found.experts, ERROR in found.detail) == (["b"], True)
    assert not found_after(6, 3.0)
    assert [one.value for one in final_forecasts(client, "t")] == [2, 1, 1, 1, 1, 1, 2]
    assert (read_status(client, "t").rounds, read_status(client, "t").rejected) == (7, 5)


@pytest.mark.parametrize("bad", [ERROR, True, [1.0], {"error": "timeout"}, {"0.5": 1.0}])
def test_any_value_of_the_wrong_form_is_rejected_alone_and_can_be_sent_again(bad):
    bench = Bench()
    summary = bench.send(
        predictions("r", {"a": 1.0, "b": bad}, series="s"), outcome("r", 1, series="s")
    )
    [rejected] = bench.rejections
    assert json.loads(rejected.payload) == prediction("r", "b", bad, series="s")
    assert (summary.rounds, summary.experts["b"].unusable, bench.finals[0].value) == (1, 1, 1.0)


def test_an_event_for_another_kind_of_task_or_with_another_fault_is_rejected_whole():
    bench = Bench()
    summary = bench.send(
        predictions("r", {"a": {"H": 1.0}, "b": {"H": 1.0}}),
        predictions("r", {"a": 1.0, "b": ERROR}, serie="misspelt"),
    )
    assert (summary.rejected, summary.open_rounds) == (2, 0)
    assert all(b'"a"' in one.payload for one in bench.rejections)


def test_a_forecast_over_http_comes_without_the_failing_model(api, worker):
    api.put("/tasks/t", json={"levels": [0.1, 0.9]})
    body = predictions("r", {"a": {"0.1": 1, "0.9": 2}, "b": ERROR})
    reply = api.post("/tasks/t/predict?timeout=60", json=body).json()
    assert (reply["weights"], reply["late"]) == ({"a": 1.0}, False)


def test_a_producer_still_refuses_what_is_no_models_answer(url):
    with Producer("t", url) as producer:
        for values in ({"a": object()}, {"a": [1.0]}):
            with pytest.raises(InputError):
                producer.predictions("r", values)
