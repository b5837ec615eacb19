"""Times the service and the baseline worker: first send to last forecast, on a real Redis."""

import json
import math
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import baseline_worker
from harness import ETA, as_dicts, ready_worker
from hedgerow import replay
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import check_running, child
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.streams import wait_until_committed
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys

EWA = {"rule": "ewa", "eta": ETA}


def time_baseline(url, names, predictions, outcomes, waiting=False):
    """With `waiting`, every entry is in Redis before the clock starts."""
    client = connect(url)
    rows, known = as_dicts(names, predictions), outcomes.tolist()
    script = Path(__file__).with_name("baseline_worker.py")
    with child([sys.executable, str(script), url, str(len(names))]) as worker:
        while not client.exists("in"):
            check_running("the baseline worker", worker)
            time.sleep(0.05)
        if waiting:
            worker.send_signal(signal.SIGSTOP)
        start = time.perf_counter()
        baseline_worker.produce(client, rows, known)
        if waiting:
            start = time.perf_counter()
            worker.send_signal(signal.SIGCONT)
        while client.xlen("out") < len(known):
            time.sleep(0.005)
        return time.perf_counter() - start


def time_calls(url, names, predictions, outcomes, options=EWA):
    rows, known = as_dicts(names, predictions), outcomes.tolist()
    with service(url, predictions, outcomes, options) as producer:
        start = time.perf_counter()
        for number, (row, outcome) in enumerate(zip(rows, known, strict=True)):
            producer.predictions(number, row)
            producer.outcome(number, outcome)
        producer.forecast(len(known) - 1, timeout=600)
        return time.perf_counter() - start


def time_blocks(url, names, predictions, outcomes, options=EWA):
    rounds = [f"r{number}" for number in range(len(outcomes))]
    with service(url, predictions, outcomes, options) as producer:
        start = time.perf_counter()
        producer.send_block(rounds, names, predictions, outcomes)
        producer.forecast(rounds[-1], timeout=600)
        return time.perf_counter() - start


def time_series_blocks(url, names, predictions, outcomes, series=100_000):
    rounds, keys = np.divmod(np.arange(len(outcomes)), series)
    rounds, keys = [f"r{number}" for number in rounds], [f"s{number}" for number in keys]
    with ready_worker(url, "bench", make_settings(**EWA)), Producer("bench", url) as producer:
        start = time.perf_counter()
        producer.send_block(rounds, names, predictions, outcomes, series=keys)
        assert producer.wait(600)
        taken = time.perf_counter() - start
    assert read_status(connect(url), "bench").rounds == len(outcomes)
    return taken


def time_entries(url, names, predictions, outcomes):
    """Two entries a round, as plain XADDs make them. All are in Redis before the clock starts."""
    client, keys = connect(url), TaskKeys.of("bench")
    pipeline = client.pipeline(transaction=False)
    rows = zip(as_dicts(names, predictions), outcomes.tolist(), strict=True)
    for number, (row, outcome) in enumerate(rows):
        for event in events_of(number, row, outcome):
            pipeline.xadd("waiting", {"json": json.dumps(event)})
    last = pipeline.execute()[-1]
    with service(url, predictions, outcomes, EWA):
        start = time.perf_counter()
        client.rename("waiting", keys.events)
        assert wait_until_committed(client, keys, last, 600)
        return time.perf_counter() - start


def events_of(number, row, outcome):
    return (
        {"type": "predictions", "round": number, "values": row},
        {"type": "outcome", "round": number, "value": outcome},
    )


@contextmanager
def service(url, predictions, outcomes, options):
    """A producer whose worker is ready. Afterwards, checks that the work was really done."""
    settings = make_settings(**options)
    with ready_worker(url, "bench", settings), Producer("bench", url) as producer:
        yield producer
    status, expected = (
        read_status(connect(url), "bench"),
        replay(predictions, outcomes, **options),
    )
    assert status.rounds + status.left_out == len(outcomes), status
    assert math.isclose(status.loss, expected.loss, rel_tol=1e-9), status
