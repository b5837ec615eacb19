"""A worker as a process: start-up, metrics and signals."""

import gc
import logging
import os
import signal
import sys

import numpy as np

from hedgerow.learning.sampling import draw_actions
from hedgerow.ledger import checkpoint
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.events import Malformed, Outcome, Prediction
from hedgerow.schema.settings import make_settings
from hedgerow.views.task import Viewer
from hedgerow_producer.archive import ARCHIVE_VARIABLE, archive_from_environment
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.metrics.exporter import serve_metrics
from hedgerow_worker.server_checks import check_server
from hedgerow_worker.worker import Worker

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_log = logging.getLogger("hedgerow")


def run_worker(client: Client, metrics_host: str, metrics_port: int | None) -> None:
    """Work until SIGTERM or Ctrl-C, then finish the batch and hand the tasks back."""
    check_server(client)
    worker = Worker(client, archive=(archive := archive_from_environment()))
    if archive is None:
        _log.warning("%s is not set, so tasks forget their oldest rounds", ARCHIVE_VARIABLE)
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))  # Nothing is held while compiling.
    port = serve_metrics(client, worker, metrics_host, metrics_port)
    load_kernels()
    _tune_memory()
    sys.setswitchinterval(0.001)  # How long a loader can hold up the loop each time that it wakes.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: worker.stop())
    _log.info("worker ready; metrics on http://%s:%d/metrics", metrics_host, port)
    worker.run()
    _log.info("worker stopped")
    os._exit(0)  # Python would wait for a thread that is still loading or compiling.


def load_kernels() -> None:
    """Compile or load the kernels now, rather than while events are waiting.

    While a loader compiles a rule, numba makes every other thread wait for its next new kernel.
    """
    ledger = Ledger(make_settings())
    for number in range(100):
        ledger.add_events([Prediction(number, "a", 0.0), Outcome(number - 1, 0.0)], 0, "")
    ledger.add_events([Malformed("", b"")], 0, "")
    ledger.drain()
    ledger = checkpoint.restore(ledger.store.settings, _saved(ledger))
    ledger.add_events([Prediction(98, "b", 0.0), Prediction(99, "b", 0.0)], 0, "")
    ledger.drain()
    ledger.update_recent()
    ledger.summary()
    for round in ("98", "99"):  # One in the history, and one open.
        receipt_of(ledger, "", round)
        Viewer(ledger).round("", "", round)
    Viewer(ledger).track("", "", 1)
    draw_actions(0, [("", "")], ["a"], np.ones((1, 1)))
    swap_in(ledger, Relearner(ledger.store, make_settings(loss="absolute")).pack())
    ledger.store.seal()
    ledger.add_events([Outcome(0, 0.0), Outcome("0 0", 0.0)], 0, "")  # One sealed, and one not.
    ledger.drain()
    classes = [Prediction(0, "a", {name: 1.0}) for name in "xy"]  # The second joins an open round.
    Ledger(make_settings(kind="probabilities")).add_events(classes, 0, "")


def _saved(ledger: Ledger) -> dict[str, bytes]:
    return {name: part for name, part in checkpoint.changes(ledger).items() if part is not None}


def _tune_memory() -> None:
    gc.freeze()  # numba's many objects would otherwise be walked at every full collection.
    gc.set_threshold(100_000)  # A batch makes many objects, and no cycles.
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh
    # pages for every batch.
    bytes(24 * 2**20)
