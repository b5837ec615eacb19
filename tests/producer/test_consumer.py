"""Reading forecasts from a position."""

import random
from itertools import islice

import pytest

from hedgerow import InputError
from hedgerow.schema.settings import make_settings
from hedgerow_producer import ForecastsTrimmed, NoSuchTask, Producer
from hedgerow_producer.streams import read_forecasts
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.worker import Worker
from support.helpers import BOTH, make_data, prediction, predictions, work_until_idle, xadd

KEYS = TaskKeys.of("t")


def publish(client, worker, rounds):
    xadd(client, "t", *(predictions(round, BOTH) for round in rounds))
    work_until_idle(worker)


@pytest.mark.parametrize("final", [False, True])
def test_resuming_anywhere_misses_and_repeats_nothing(url, client, final):
    rng, worker, producer = random.Random(0), Worker(client), Producer("t", url)
    producer.send_block(range(20), "ab", *make_data(20, 2))
    seen, position = [], "oldest"
    for step in range(12):
        xadd(client, "t", prediction(f"open{step}", "a", 1))
        publish(client, worker, [f"{step}.{n}" for n in range(rng.randrange(4))])
        for at, forecast in islice(producer.forecasts(position, final=final), rng.randrange(9)):
            position, seen = at, [*seen, forecast]
    seen += [forecast for _, forecast in producer.forecasts(position, final=final)]
    published = [one for entry in read_forecasts(client, "t") for one in entry]
    assert seen == [one for one in published if one.final or not final]
    assert list(producer.forecasts("now")) == []


def test_trimming_past_a_position_is_an_error_and_trimming_up_to_it_is_not(url, client):
    create_task(client, "t", make_settings(forecast_bytes=1024))
    worker, producer = Worker(client), Producer("t", url)
    publish(client, worker, range(20))
    [*_, (within, _), (end, _)] = producer.forecasts()
    publish(client, worker, range(20, 40))
    assert client.xlen(KEYS.forecasts) == 1
    assert next(producer.forecasts(end)).forecast.round == "20"
    with pytest.raises(ForecastsTrimmed, match="forecast_bytes"):
        next(producer.forecasts(within))

    following = producer.forecasts(end, follow=True)
    assert len(list(islice(following, 20))) == 20
    publish(client, worker, range(40, 60))
    publish(client, worker, range(60, 80))
    with pytest.raises(ForecastsTrimmed):
        next(following)


def test_a_position_does_not_outlive_its_task(url, client):
    create_task(client, "t", make_settings())
    worker, producer = Worker(client), Producer("t", url)
    publish(client, worker, "r")
    [(position, _)] = producer.forecasts()
    delete_task(client, "t")
    with pytest.raises(NoSuchTask):
        next(producer.forecasts(position))
    create_task(client, "t", make_settings())
    for round in "stu":
        with pytest.raises(ForecastsTrimmed):
            next(producer.forecasts(position))
        work_until_idle(worker)
        publish(client, worker, round)
    with pytest.raises(InputError, match="position"):
        next(producer.forecasts("1-2"))
