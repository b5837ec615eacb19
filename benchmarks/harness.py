"""What the benchmarks share: data, a Redis of their own, and the table of results."""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hedgerow_console.local.processes import check_running, child
from hedgerow_console.local.redis_server import INSTALL_HINT, find_server, real_server
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.archive import ARCHIVE_VARIABLE
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect, socket_url

ETA = 0.05
HEDGEROW = [sys.executable, "-m", "hedgerow_console"]
worker_peaks = []  # The peak memory of each `ready_worker` so far, in MiB.


def make_data(rounds, experts, seed=0):
    """Names, predictions and outcomes, with experts of differing skill."""
    rng = np.random.default_rng(seed)
    outcomes = rng.normal(size=rounds)
    predictions = rng.normal(size=(rounds, experts))
    predictions *= np.linspace(0.5, 1.5, experts)
    predictions += outcomes[:, None]
    return [f"expert{number}" for number in range(experts)], predictions, outcomes


def as_dicts(names, predictions):
    return [dict(zip(names, row, strict=True)) for row in predictions.tolist()]


def ewa_step(losses, values, outcome):
    """One round of textbook EWA in numpy. Returns the forecast."""
    weights = np.exp(-ETA * (losses - losses.min()))
    forecast = weights @ values / weights.sum()
    losses += (values - outcome) ** 2
    return forecast


@contextmanager
def fresh_redis(durable):
    program = find_server()
    if not program:
        raise SystemExit(f"this benchmark needs a real Redis: {INSTALL_HINT}")
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "redis.sock"
        with real_server(program, socket, Path(folder), durable=durable):
            yield socket_url(socket)


@contextmanager
def ready_worker(url, task, settings):
    """A new task, and a worker process that has loaded it."""
    client = connect(url)
    create_task(client, task, settings)
    with child([*HEDGEROW, "worker", "--redis", url], stderr=subprocess.DEVNULL) as worker:
        while not read_status(client, task).worker:
            check_running("the worker", worker)
            time.sleep(0.05)
        time.sleep(0.5)
        yield
        worker_peaks.append(peak_mib(worker.pid))


@contextmanager
def fresh_archive():
    """Workers that are started meanwhile use it."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ[ARCHIVE_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[ARCHIVE_VARIABLE]


def seconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def in_new_process(call, *arguments):
    """What it returns, and the process's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(call, *arguments).result(), peak_mib(
            process.submit(os.getpid).result()
        )


def memory_bytes(pid, measure="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(rf"{measure}:\s*(\d+)", status)[1])


def peak_mib(pid):
    return memory_bytes(pid, "VmHWM") / 2**20


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def server_version():
    return " ".join(subprocess.check_output([find_server(), "--version"], text=True).split()[:3])


def print_rates(title, rates, yardstick, targets=None):
    """Each case's median rate and range, and its ratio to the yardstick's median."""
    print(f"\n{title}")
    base = statistics.median(rates[yardstick])
    for name, runs in rates.items():
        median = statistics.median(runs)
        spread = f"({min(runs):,.0f} to {max(runs):,.0f})"
        line = f"  {name:<34}{median:>12,.0f} rounds/s {spread:<28}{median / base:6.2f}x"
        if target := (targets or {}).get(name):
            line += f"  target {target}x {'met' if median >= target * base else 'MISSED'}"
        print(line, flush=True)


def show_row(work, figure, target, met, peak=None):
    cells = [work, figure, target, "met" if met else "**missed**", f"{peak:,.0f}" if peak else ""]
    print("|", " | ".join(cells), "|", flush=True)


def show_ratio(work, figure, ratio, yardstick, target, peak=None, *, at_most=False):
    met = ratio <= target if at_most else ratio >= target
    figure = f"{figure}, {ratio:.3g}x {yardstick}"
    show_row(work, figure, f"{'at most ' * at_most}{target}x", met, peak)


def show_rates(work, ours, theirs, yardstick, target, peak=None):
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    figure = f"{float(f'{ours:.3g}'):,.0f} rounds/s"
    show_ratio(work, figure, ours / theirs, yardstick, target, peak)
