"""A worker as a process: start-up, metrics and signals."""

import gc
import logging
import os
import signal
import sys

from hedgerow_producer.archive import ARCHIVE_VARIABLE, archive_from_environment
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.metrics.exporter import serve_metrics
from hedgerow_worker.server_checks import check_server
from hedgerow_worker.warm_up import load_kernels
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


def _tune_memory() -> None:
    gc.freeze()  # numba's many objects would otherwise be walked at every full collection.
    gc.set_threshold(100_000)  # A batch makes many objects, and no cycles.
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh
    # pages for every batch.
    bytes(24 * 2**20)
