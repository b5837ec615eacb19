"""Times each interface on each shape of task, in one process, and again at ten times the rounds.

The Producer's figures are for checking and encoding, and the worker's for decoding, learning and
building its commits. Neither includes Redis.
"""

import argparse
import gc
import time
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import msgspec
import numpy as np

from harness import ETA, make_data
from hedgerow import Mixture, replay
from hedgerow.ledger import checkpoint
from hedgerow.schema.settings import make_settings
from hedgerow_producer.blocks import as_table, packed_blocks
from hedgerow_producer.events import EventCalls
from hedgerow_worker.entries import apply_entry
from hedgerow_worker.stream_reader import BATCH_BYTES

LABELS = {"quantiles": {"levels": [0.1, 0.5, 0.9]}, "probabilities": {"classes": ["H", "D", "A"]}}


class Shape(NamedTuple):
    experts: int = 10
    kind: str = "point"
    asleep: float = 0.0
    series: int = 1
    delay: int = 0  # In rows. Only calls have one.


SHAPES = {
    "3 experts": Shape(3),
    "10 experts": Shape(),
    "100 experts": Shape(100),
    "1,000 experts": Shape(1000),
    "a fifth asleep": Shape(asleep=0.2),
    "outcomes 500 late": Shape(delay=500),
    "100 series": Shape(series=100),
    "100,000 series": Shape(series=100_000),
    "3 quantiles": Shape(kind="quantiles"),
    "3 classes": Shape(kind="probabilities"),
    "actions": Shape(kind="actions"),
}


class Work:
    """Each of the methods that `INTERFACES` names prepares its input, and returns what to time."""

    def __init__(self, shape, rows, options):
        self.shape, self.kind = shape, {"kind": shape.kind} | LABELS.get(shape.kind, {})
        self.options = options | self.kind
        self.names, values, self.outcomes = make_data(rows, shape.experts)
        if shape.kind == "quantiles":
            values = values[..., None] + [-1, 0, 1]
        elif shape.kind == "probabilities":
            values = np.exp(values[..., None] * [-1, 0, 1])
            values /= values.sum(axis=2, keepdims=True)
            self.outcomes = np.array(self.kind["classes"])[np.digitize(self.outcomes, [-0.5, 0.5])]
        elif shape.kind == "actions":
            values, self.outcomes = np.abs(values - self.outcomes[:, None]), None
        values[:, 1:][np.random.default_rng(0).random(values[:, 1:].shape) < shape.asleep] = np.nan
        self.values, self.rounds = values, [f"r{row // shape.series}" for row in range(rows)]
        self.series = (
            [f"s{row % shape.series}" for row in range(rows)] if shape.series > 1 else None
        )

    def arrays(self):
        return partial(replay, self.values, self.outcomes, **self.options)

    def mixture(self):
        mix, calls = Mixture(**self.options), self._calls()
        ask = mix.choose if self.outcomes is None else mix.predict

        def run():
            for settles, round, series, value in calls:
                (mix.update if settles else ask)(value, round=round, series=series)

        return run

    def producer_calls(self):
        queue, calls = Queue(self.shape.kind), self._calls()
        ask, tell = queue.predictions, queue.outcome
        if self.outcomes is None:
            ask, tell = queue.choose, queue.losses

        def run():
            for settles, round, series, value in calls:
                (tell if settles else ask)(round, value, series=series)
            return queue.events

        return run

    def worker_calls(self):
        events = self.producer_calls()()
        count = max(1, BATCH_BYTES // 2 * len(events) // sum(map(len, events)))
        entries = [
            b"[%b]" % b",".join(events[at : at + count]) for at in range(0, len(events), count)
        ]
        return self._worker(b"json", entries)

    def producer_blocks(self):
        given = self.rounds, self.names, self.values, self.outcomes, self.series, None, self.kind
        return lambda: list(packed_blocks(as_table(*given)))

    def worker_blocks(self):
        return self._worker(b"block", self.producer_blocks()())

    def _calls(self):
        labels, calls = next(iter(LABELS.get(self.shape.kind, {}).values()), None), []
        for row, values in enumerate(self.values.tolist()):
            keys = self.rounds[row], self.series and self.series[row]
            values = [dict(zip(labels, each, strict=True)) for each in values] if labels else values
            said = {name: x for name, x in zip(self.names, values, strict=True) if x == x}
            known = said if self.outcomes is None else self.outcomes[row].item()
            calls += [(row, False, *keys, said), (row + self.shape.delay, True, *keys, known)]
        return [call[1:] for call in sorted(calls, key=lambda call: call[:2])]

    def _worker(self, field, payloads):
        ledger = checkpoint.restore(make_settings(**self.options), {})

        def run():
            for number, payload in enumerate(payloads, 1):
                apply_entry(ledger, b"%d-0" % number, {field: payload})
                if number % 2 == 0 or number == len(payloads):
                    assert not ledger.drain().rejections
                    checkpoint.changes(ledger)
                    msgspec.json.encode(ledger.summary())

        return run


class Queue(EventCalls):
    def __init__(self, kind):
        self.events, self._batcher = [], SimpleNamespace(sender=SimpleNamespace(kind=kind))

    def _queue(self, event):
        self.events.append(event)


# Each with the number of cells (rounds times experts) in its larger run.
INTERFACES = {
    "`replay`, arrays": (Work.arrays, 10_000_000),
    "`Mixture`": (Work.mixture, 2_000_000),
    "Producer, calls": (Work.producer_calls, 2_000_000),
    "Worker, calls": (Work.worker_calls, 2_000_000),
    "Producer, blocks": (Work.producer_blocks, 10_000_000),
    "Worker, blocks": (Work.worker_blocks, 10_000_000),
}


def least_seconds(prepare, shape, rows, options):
    seconds, settings = [], {"rule": options.rule} if options.rule else {"rule": "ewa", "eta": ETA}
    work = Work(shape, rows, settings)
    for _ in range(options.runs):
        run = prepare(work)
        gc.collect()
        gc.freeze()  # The input is not the product's to collect.
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
        gc.unfreeze()
    return min(seconds)


def cell(prepare, cells, shape, options):
    in_order = prepare in (Work.arrays, Work.producer_blocks, Work.worker_blocks)
    if (shape.delay and in_order) or (shape.series > 1 and prepare is Work.arrays):
        return ""
    rows = cells // max(10, shape.experts)
    small, large = (least_seconds(prepare, shape, size, options) for size in (rows // 10, rows))
    return f"{1e6 * large / rows:.3g} ({large / small:.0f}x)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rule", help="in place of ewa with a fixed rate")
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    print("Microseconds a round, and in brackets the cost of ten times the rounds\n")
    print("| Shape |", " | ".join(INTERFACES), "|\n" + "| --- " * (1 + len(INTERFACES)) + "|")
    for name, shape in SHAPES.items():
        cells = [cell(prepare, size, shape, options) for prepare, size in INTERFACES.values()]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
