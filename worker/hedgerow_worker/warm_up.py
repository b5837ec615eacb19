"""Compiles or loads a worker's kernels before any event waits for them.

While a loader compiles a rule, numba makes every other thread wait for its next new kernel. It
compiles on one core, so on a first start a second process puts the ledger in the cache meanwhile.
"""

import gc
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hedgerow.learning.sampling import draw_actions
from hedgerow.ledger import checkpoint
from hedgerow.ledger.batch_loop import apply_batch
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.events import Malformed, Outcome, Prediction
from hedgerow.schema.settings import make_settings
from hedgerow.views.task import Viewer

_PROGRESS_SECONDS = 5
_log = logging.getLogger("hedgerow")


def load_kernels() -> None:
    if not apply_batch.awaits_compiling:
        _use_all([])
        return
    command = [sys.executable, "-P", "-m", __name__]
    # Leaving the block closes the pipe, which also happens if this process is killed.
    with (
        _progress() as stages,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL),
    ):
        _use_all(stages)


@contextmanager
def _progress() -> Iterator[list[str]]:
    stages, done, start = list[str](), threading.Event(), time.monotonic()

    def tell() -> None:
        while not done.wait(_PROGRESS_SECONDS):
            seconds = time.monotonic() - start
            _log.info("compiling, step %d of 3: %s (%.0f s)", len(stages), stages[-1], seconds)

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield stages
    finally:
        done.set()


def _use_without_events() -> None:
    ledger = Ledger(make_settings())
    ledger.add_events([Malformed("", b"")], 0, "")
    ledger.update_recent()
    ledger.summary()
    ledger.store.seal()
    draw_actions(0, [("", "")], ["a"], np.ones((1, 1)))


def _lived(rule: str) -> Ledger:
    ledger = Ledger(make_settings(rule=rule))
    for number in range(100):
        ledger.add_events([Prediction(number, "a", 0.0), Outcome(number - 1, 0.0)], 0, "")
    ledger.drain()
    return ledger


def _rebuild(ledger: Ledger) -> None:
    settings = make_settings(rule=ledger.store.settings.rule, loss="absolute")
    swap_in(ledger, Relearner(ledger.store, settings).pack())


def _use_all(stages: list[str]) -> None:
    """What the second process does comes late. The cache waits for a kernel that it has begun."""
    stages.append("the default rule")
    _use_without_events()
    stages.append("the handling of events")
    ledger = _lived("auto")
    stages.append("receipts and charts")
    parts = {name: part for name, part in checkpoint.changes(ledger).items() if part is not None}
    ledger = checkpoint.restore(ledger.store.settings, parts)
    ledger.add_events([Prediction(98, "b", 0.0), Prediction(99, "b", 0.0)], 0, "")
    ledger.drain()
    for round in ("98", "99"):  # One in the history, and one open.
        receipt_of(ledger, "", round)
        Viewer(ledger).round("", "", round)
    Viewer(ledger).track("", "", 1)
    ledger.store.seal()
    ledger.add_events([Outcome(0, 0.0), Outcome("0 0", 0.0)], 0, "")  # One sealed, and one not.
    ledger.drain()
    classes = [Prediction(0, "a", {name: 1.0}) for name in "xy"]  # The second joins an open round.
    Ledger(make_settings(kind="probabilities")).add_events(classes, 0, "")
    _rebuild(ledger)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Compiling makes a great many objects.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _rebuild(_lived("mean"))  # The ledger's kernels are the same under every rule.
