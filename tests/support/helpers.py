import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hedgerow.ledger import checkpoint
from hedgerow.ledger.controlling import apply_change
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.schema.control import ChangeCalls
from hedgerow.schema.events import decode_events
from hedgerow.schema.forecasts import decode_entry
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.schema.settings import make_settings
from hedgerow_producer.jobs import records
from hedgerow_producer.streams import read_forecasts
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.jobs.running import perform, send_heartbeat
from hedgerow_worker.worker import Worker

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
HEDGEROW = [sys.executable, "-m", "hedgerow_console"]
BOTH = {"a": 1.0, "b": 3.0}


def prediction(round, expert, value, **keys):
    return {"type": "prediction", "round": round, "expert": expert, "value": value, **keys}


def predictions(round, values, **keys):
    return {"type": "predictions", "round": round, "values": values, **keys}


def outcome(round, value, **keys):
    return {"type": "outcome", "round": round, "value": value, **keys}


def void(round, **keys):
    return {"type": "void", "round": round, **keys}


TICK = {"type": "tick"}


class Files(dict):
    """An archive in memory."""

    read = dict.__getitem__

    def take_from(self, ledger):
        for upload in ledger.store.uploads():
            self.update(upload.make())
            upload.stored()


class Bench(ChangeCalls):
    """A ledger with no Redis: everything that it puts out and saves is kept here."""

    def __init__(self, *, archived=False, **options):
        self.settings, self.archive = make_settings(**options), Files() if archived else None
        self.ledger = Ledger(self.settings, archive=self.archive)
        self.forecasts, self.rejections, self.parts = [], [], {}

    def add(self, *events, at=0):
        self.ledger.add_events(decode_events(json.dumps(events).encode()), at, "1-0")

    def commit(self):
        """Returns the number of bytes of state written."""
        forecasts, rejections = self.ledger.drain()
        for entry in forecasts:
            self.forecasts += decode_entry(dict([entry]))
        self.rejections += rejections
        if self.archive is not None:
            self.archive.take_from(self.ledger)
        changes = checkpoint.changes(self.ledger)
        checkpoint.merge(self.parts, changes)
        return sum(len(part or b"") for part in changes.values())

    def send(self, *events, at=0):
        self.add(*events, at=at)
        self.commit()
        return self.ledger.summary()

    def restart(self):
        self.ledger = checkpoint.restore(self.settings, self.parts, archive=self.archive)

    def rebuild(self, **changes):
        store = checkpoint.restore(self.settings, self.parts, archive=self.archive).store
        relearner = Relearner(store, changed_settings(self.settings, changes))
        relearner.catch_up(store)
        swap_in(self.ledger, relearner.pack())
        self.settings = self.ledger.store.settings
        return self.send()

    def _change(self, change):
        apply_change(self.ledger, change, 0)
        self.settings = self.ledger.store.settings
        return self.send()

    @property
    def finals(self):
        return [forecast for forecast in self.forecasts if forecast.final]


def make_data(rounds, experts, seed=0, asleep=0.0):
    rng = np.random.default_rng(seed)
    outcomes = 10 + rng.normal(size=rounds)
    values = outcomes[:, None] + rng.normal(size=(rounds, experts)) * np.linspace(0.5, 2, experts)
    sleeping = rng.random(values.shape) < asleep
    sleeping[np.arange(rounds), rng.integers(experts, size=rounds)] = False
    return np.where(sleeping, np.nan, values), outcomes


def numpy_ewa(values, outcomes, eta):
    """Textbook EWA under square loss: the forecasts, their loss and their regret."""
    losses = (values - outcomes[:, None]) ** 2
    before = np.cumsum(losses, axis=0) - losses
    weights = np.exp(-eta * (before - before.min(axis=1, keepdims=True)))
    forecasts = (weights * values).sum(axis=1) / weights.sum(axis=1)
    loss = ((forecasts - outcomes) ** 2).sum()
    return forecasts, loss, loss - losses.sum(axis=0).min()


def xadd(client, task, *events, **fields):
    return client.xadd(TaskKeys.of(task).events, {"json": json.dumps(events), **fields})


def final_forecasts(client, task):
    return [one for entry in read_forecasts(client, task) for one in entry if one.final]


@contextmanager
def working(url, archive=None):
    worker = Worker(connect(url), archive=archive)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join()


@contextmanager
def doing_jobs(url):
    """A job worker's loop in a thread, which is quicker to start than the real one."""

    def loop():
        while not stop.wait(0.02):
            send_heartbeat(client, "here")
            for job_id in client.smembers(records.UNFINISHED):
                perform(client, job_id.decode(), "here")

    client, stop = connect(url), threading.Event()
    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def work_until_idle(worker):
    worker.rebalance()
    while worker.work(0):
        pass


def eventually(check, seconds=60):
    """The first true value of `check`. The limit only stops a broken test from hanging."""
    give_up = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)
    return value


def run_cli(*arguments, code=0, **options):
    command = [*HEDGEROW, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120, **options
    )
    assert done.returncode == code, done.stderr
    return done
