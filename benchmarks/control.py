"""Times changes and reads of a live task, at one size and at ten times that.

python benchmarks/control.py [SERIES]

The task has 10 experts under `auto`, 4 horizons, 25 settled days and one that is provisional.
"""

import statistics
import subprocess
import sys
import time

import numpy as np
import polars as pl

from harness import HEDGEROW, fresh_archive, fresh_redis, make_data, ready_worker, seconds
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer import Producer
from hedgerow_producer.jobs import start_task_job
from hedgerow_producer.jobs.waiting import finished, require_job_worker
from hedgerow_producer.transport.connection import connect

DAYS, HORIZONS = 25, 4


def days(first, count, series):
    """Each row's keys, with a horizon's rounds after the last horizon's."""
    day, horizon, own = np.indices((count, HORIZONS, series)).reshape(3, -1)
    return pl.DataFrame(
        {"round": (first + day) * HORIZONS + horizon, "series": own, "horizon": horizon}
    )


def feed(producer, keys):
    """Returns the rounds a second."""
    names, predictions, outcomes = make_data(len(keys), 10)
    rounds, series, horizons = (column.to_list() for column in keys)
    start = time.perf_counter()
    producer.send_block(rounds, names, predictions, outcomes, series=series, horizon=horizons)
    producer.wait(600)
    return len(keys) / (time.perf_counter() - start)


def measure(url, producer, series):
    client, past = connect(url), days(0, DAYS, series)
    feed(producer, past)
    asked = np.random.default_rng(0).integers(series, size=200).tolist()
    last = DAYS * HORIZONS - 1
    for name, read in {
        "latest forecasts": producer.latest,
        "a receipt of one of them": lambda one: producer.receipt(last, series=one),
    }.items():
        yield f"{name}, ms", 1000 * statistics.median(seconds(read, one) for one in asked)

    require_job_worker(client)
    yield "rebuild, s", seconds(finished, client, start_task_job(client, "rebuild", "t", {}))
    yield "add an expert, s", seconds(producer.add_experts, past.with_columns(new=pl.lit(0.1)))

    yield "rounds a second, all active", feed(producer, days(DAYS, 10, series))
    for round, own, horizon in days(1000, 1, series).rows():
        producer.predict(round, "expert0", 1.0, series=own, horizon=horizon)
        producer.predict(round, "expert1", 1.0, series=own, horizon=horizon)
    producer.wait(600)
    yield "pause, ms", 1000 * seconds(producer.pause, "expert0")
    yield "pin, ms", 1000 * seconds(producer.pin, "expert1", 0.3)
    yield "rename, ms", 1000 * seconds(producer.rename, "expert2", "other")
    yield "rounds a second, after those", feed(producer, days(DAYS + 10, 10, series))


def main(series="1000"):
    columns = []
    for size in (int(series), 10 * int(series)):
        with (
            fresh_archive(),
            fresh_redis(durable=False) as url,
            ready_worker(url, "t", make_settings()),
            child([*HEDGEROW, "jobs", "--redis", url], stderr=subprocess.DEVNULL),
            Producer("t", url) as producer,
        ):
            columns.append({"series": size, **dict(measure(url, producer, size))})
    for name in columns[0]:
        print(f"{name:<32}" + "".join(f"{column[name]:>12,.1f}" for column in columns))


if __name__ == "__main__":
    main(*sys.argv[1:])
