"""The rows of `targets.py` for the work that users bring: panels, hubs and a task that grows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from harness import (
    HEDGEROW,
    fresh_archive,
    fresh_redis,
    in_new_process,
    make_data,
    ready_worker,
    seconds,
    show_rates,
    show_ratio,
    show_row,
    worker_peaks,
)
from hedgerow import compare, replay
from hedgerow.schema.settings import make_settings
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.transport.connection import connect
from panel import HORIZONS, WINDOWS, by_hand, in_pandas, make_panel

SERIES = 3000
ROWS = SERIES * WINDOWS * HORIZONS
_RESTING_SECONDS = 3  # For the last files to reach the archive.
_LEVEL = 1.5  # What still counts as no slower, for timings that scatter as these do.


def replay_panel(series, seed=0, rule="auto", form=pl.DataFrame):
    """The rows a second."""
    panel = form(make_panel(series, seed))
    return len(panel) / seconds(lambda: replay(panel, rule=rule).frame)


def feed_panel(seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_archive(),
        fresh_redis(durable=False) as url,
        ready_worker(url, "t", make_settings()),
    ):
        make_panel(SERIES, seed).write_parquet(file := Path(folder) / "panel.parquet")
        command = [*HEDGEROW, "feed", "t", file, "--wait", "--redis", url]
        taken = seconds(subprocess.run, command, check=True, capture_output=True)
        status = read_status(connect(url), "t")
    assert status.rounds + status.left_out == ROWS
    return ROWS / taken


def panel_rows(options):
    ways = {"mlpol": ["mlpol"], "auto": [], "pandas": ["auto", in_pandas]}
    rates, theirs = {name: [] for name in ways}, []
    for seed in range(3 * options.runs + 1):  # The first loads the kernels.
        for name, way in ways.items():
            rates[name].append(replay_panel(SERIES, seed, *way))
        theirs.append(ROWS / seconds(by_hand, make_panel(SERIES, seed)))
    for rule, target in (("mlpol", 0.5), ("auto", 0.125)):
        work = f"`replay(panel).frame`, `{rule}`"
        show_rates(work, rates[rule][1:], theirs, "the blend by hand", target)
    ratio = (auto := median(rates["auto"][1:])) / median(rates["pandas"][1:])
    figure = f"{ratio * ROWS / auto:.2f} s"
    show_ratio("The same from pandas", figure, ratio, "as long", 1.3, at_most=True)
    _, peak = in_new_process(replay_panel, SERIES)
    show_row("Its peak memory", f"{peak:,.0f} MiB", "at most 385 MiB", peak <= 385)
    rate, peak = in_new_process(replay_panel, 10 * SERIES)
    figure, work = f"{10 * ROWS / rate:.1f} s", "Ten times the series"
    show_ratio(work, figure, 10 * auto / rate, "as long", 10, peak, at_most=True)
    fed = list(map(feed_panel, range(options.runs)))
    work = "The panel fed to the service, archive on"
    show_rates(work, fed, [auto], "its replay", 0.5, worker_peaks[-1])


def replay_hub(folder):
    return seconds(replay, folder)


def hub_rows(options):
    from hub import write_hub

    with tempfile.TemporaryDirectory() as folder:
        files, ours, theirs = write_hub(Path(folder)), [], []
        replay(folder)
        for _ in range(options.runs):
            ours.append(replay_hub(folder))
            theirs.append(seconds(list, map(pl.read_csv, files)))
        _, peak = in_new_process(replay_hub, folder)
    figure, ratio = f"{median(ours):.1f} s", median(ours) / median(theirs)
    show_ratio("`replay` of a hub", figure, ratio, "polars reading it", 3, peak, at_most=True)


def time_compare(rounds, seed):
    compare(*make_data(100, 10)[1:])
    return seconds(compare, *make_data(rounds, 10, seed)[1:])


def compare_rows(options):
    runs, peaks = zip(
        *(in_new_process(time_compare, 10**6, seed) for seed in range(3)), strict=True
    )
    figure, met = f"{median(runs):.1f} s", median(runs) <= 10
    show_row("`compare`, a million rounds", figure, "at most 10 s", met, max(peaks))


def first_run_rows(options):
    program = "from hedgerow_worker.warm_up import load_kernels; load_kernels()"
    with tempfile.TemporaryDirectory() as empty:
        settings = {"env": os.environ | {"NUMBA_CACHE_DIR": empty}, "capture_output": True}
        taken = seconds(subprocess.run, [sys.executable, "-c", program], check=True, **settings)
    show_row("A worker's first start", f"{taken:.0f} s", "at most 30 s", taken <= 30)


def read_times(rounds, series=1000, asked=200):
    """Median seconds for a series' latest forecast, and for the receipt of an archived round."""
    rng, (names, predictions, outcomes) = np.random.default_rng(0), make_data(rounds, 10)
    ids, keys = np.divmod(np.arange(rounds), series)
    with (
        fresh_archive(),
        fresh_redis(durable=False) as url,
        ready_worker(url, "t", make_settings(rule="mlpol", history_bytes=2**24)),
        Producer("t", url) as producer,
    ):
        producer.send_block(ids, names, predictions, outcomes, series=keys)
        producer.send_block([rounds] * series, names, predictions[:series], series=range(series))
        producer.wait(600)
        time.sleep(_RESTING_SECONDS)
        archived = read_status(connect(url), "t").archived // series
        assert archived > len(ids) // series // 2
        some = list(
            zip(*rng.integers([[archived], [series]], size=(2, asked)).tolist(), strict=True)
        )
        return (
            median(seconds(producer.latest, key) for _, key in some),
            median(seconds(producer.receipt, round, series=key) for round, key in some),
        )


def growth_rows(options):
    works = "A latest forecast", "An archived round's receipt"
    for work, small, large in zip(works, read_times(400_000), read_times(4_000_000), strict=True):
        work, figure = f"{work}, at ten times the rounds", f"{1000 * large:.1f} ms"
        show_ratio(work, figure, large / small, "as long", _LEVEL, at_most=True)
