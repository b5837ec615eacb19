"""Times a send and its forecast, when idle and under load, beside a bare round trip."""

import json
import multiprocessing
import sys
import time
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import bare_relay
from harness import as_dicts, make_data, ready_worker
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import child
from hedgerow_producer import Producer
from hedgerow_producer.transport.connection import connect

PAUSE_SECONDS = 0.003  # Lets the worker finish with the last call.


def _rounds(count):
    names, predictions, outcomes = make_data(count, 10)
    return list(zip(as_dicts(names, predictions), outcomes.tolist(), strict=True))


def bare_round_trips(url, count):
    client, seconds = connect(url), []
    with child([sys.executable, str(Path(__file__).with_name("bare_relay.py")), url]):
        last = bare_relay.round_trip(client, "{}", "0-0")
        for values, _ in _rounds(count):
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            last = bare_relay.round_trip(client, json.dumps(values), last)
            seconds.append(time.perf_counter() - start)
    return seconds


def round_trips(url, count, options, load=0):
    """Seconds for each, while another process sends the same task `load` rounds a second."""
    seconds = []
    with (
        ready_worker(url, "bench", make_settings(**options)),
        Producer("bench", url) as producer,
        _loaded(url, load),
    ):
        for number, (values, outcome) in enumerate(_rounds(count)):
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            producer.predictions(round := f"probe {number}", values)
            producer.forecast(round)
            seconds.append(time.perf_counter() - start)
            producer.outcome(round, outcome)
            producer.wait(5)
    return seconds


@contextmanager
def _loaded(url, rate):
    if not rate:
        yield
        return
    context = multiprocessing.get_context("spawn")
    started, done = context.Event(), context.Event()
    sender = context.Process(target=_send_steadily, args=(url, rate, started, done))
    sender.start()
    try:
        assert started.wait(60)
        yield
    finally:
        done.set()
        sender.join()
    assert sender.exitcode == 0


def _send_steadily(url, rate, started, done):
    rounds, start, sent = cycle(_rounds(1000)), time.perf_counter(), 0
    with Producer("bench", url) as producer:
        started.set()
        while not done.is_set():
            time.sleep(0.001)
            for _ in range(int(rate * (time.perf_counter() - start)) - sent):
                values, outcome = next(rounds)
                producer.predictions(sent, values)
                producer.outcome(sent, outcome)
                sent += 1
        assert sent > 0.95 * rate * (time.perf_counter() - start), "the load fell behind"
