"""Prints each speed target, the ratio to its yardstick in this run, and the peak memory.

The work and its yardstick take turns, each with new data. Memory is read as Linux gives it.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import latency
import service
from command_line import write
from harness import fresh_redis, make_data, peak_mib, server_version, worker_peaks
from hedgerow import Mixture, replay
from start_up import time_command

EWA, MLPOL, AUTO = service.EWA, {"rule": "mlpol"}, {}
median = statistics.median


def show(work, figure, ratio, yardstick, target, peak, *, at_most=False):
    met = ratio <= target if at_most else ratio >= target
    cells = [work, figure, f"{ratio:.3g}x {yardstick}", f"{'at most ' * at_most}{target}x"]
    cells += ["met" if met else "**missed**", f"{peak:,.0f}"]
    print("|", " | ".join(cells), "|", flush=True)


def show_rates(work, ours, theirs, yardstick, target, peak):
    rate = float(f"{median(ours):.3g}")
    show(work, f"{rate:,.0f} rounds/s", median(ours) / median(theirs), yardstick, target, peak)


def library_rates(interface, experts, options, runs):
    import library  # River is loaded only here.

    ours, rounds, yardstick, its_rounds = {
        "replay": (library.arrays, 10_000_000 // experts, library.numpy_loop, 20_000),
        "Mixture": (library.mixture, 300_000 // experts, library.river, 300_000 // experts),
    }[interface]
    ours(*make_data(10, experts), **options)  # Loads the kernels.
    rates = [], []
    for seed in range(runs):
        rates[0].append(rounds / ours(*make_data(rounds, experts, seed), **options))
        rates[1].append(its_rounds / yardstick(*make_data(its_rounds, experts, seed)))
    return *rates, peak_mib(os.getpid())


def library_rows(options):
    Mixture().predict([0.0])  # Here and below, so that compiling is in no row's peak.
    for interface, experts, rule, target in (
        ("replay", 10, EWA, 50),
        ("replay", 10, MLPOL, 60),
        ("replay", 1000, EWA, 2),
        ("replay", 1000, MLPOL, 5),
        ("replay", 10, AUTO, 3),
        ("Mixture", 3, EWA, 2),
        ("Mixture", 10, EWA, 4),
        ("Mixture", 100, EWA, 10),
    ):
        replay(*make_data(1, experts)[1:], **rule)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
            task = new_process.submit(library_rates, interface, experts, rule, 3 * options.runs)
            ours, theirs, peak = task.result()
        work = f"`{interface}`, `{rule.get('rule', 'auto')}`, {experts:,} experts"
        yardstick = "the numpy loop" if interface == "replay" else "River"
        show_rates(work, ours, theirs, yardstick, target, peak)


def service_rate(run, rounds, seed, options):
    with fresh_redis(options.durable) as url:
        return rounds / run(url, *make_data(rounds, 10, seed))


def service_rows(options):
    sent, drained = service.time_baseline, partial(service.time_baseline, waiting=True)
    for work, run, rounds, yardstick, target in (
        ("Service, calls, `ewa`", service.time_calls, 300_000, sent, 4),
        ("Service, calls, `auto`", partial(service.time_calls, options=AUTO), 300_000, sent, 2),
        ("Service, `send_block`, 1 million rounds", service.time_blocks, 10**6, sent, 50),
        ("Service, `send_block`, 10 million rounds", service.time_blocks, 10**7, sent, 50),
        ("Worker draining one-event entries", service.time_entries, 150_000, drained, 2),
    ):
        ours, theirs = [], []
        worker_peaks.clear()
        for seed in range(options.runs):
            ours.append(service_rate(run, rounds, seed, options))
            theirs.append(service_rate(yardstick, 40_000, seed, options))
        show_rates(work, ours, theirs, "the baseline worker", target, max(worker_peaks))


def latency_rows(options):
    for work, share, percentile, target in (
        ("Send to forecast, idle, median", 0, 50, 2),
        ("The same at half the greatest rate, 99th percentile", 0.5, 99, 30),
    ):
        ours, bare, peaks = [], [], []
        for seed in range(options.runs):
            load = share and share * service_rate(service.time_calls, 300_000, seed, options)
            with fresh_redis(options.durable) as url:
                bare += latency.bare_round_trips(url, 200)
                ours += latency.round_trips(url, 200, EWA, load)
            peaks.append(worker_peaks[-1])
        seconds = statistics.quantiles(ours, n=100)[percentile - 1]
        figure, ratio = f"{1000 * seconds:.2f} ms", seconds / median(bare)
        show(work, figure, ratio, "the bare round trip", target, max(peaks), at_most=True)


def start_up_rows(options):
    python, hedgerow = (sys.executable, "-c"), Path(sys.executable).with_name("hedgerow")
    with tempfile.TemporaryDirectory() as folder:
        small = write(Path(folder) / "small.csv", 100)
        for work, command, modules in (
            ("`hedgerow --help`", (hedgerow, "--help"), "redis"),
            (
                "Importing the producer",
                (*python, "from hedgerow_producer import Producer"),
                "redis",
            ),
            ("`hedgerow replay`, 100 rows", (hedgerow, "replay", small), "numba, polars"),
        ):
            time_command(*command)  # Compiles the kernels, if need be.
            ours, theirs = [], []
            for _ in range(3 * options.runs):
                seconds, peak = time_command(*command)
                ours.append(seconds)
                theirs.append(time_command(*python, f"import {modules}")[0])
            figure, ratio = f"{median(ours):.2f} s", median(ours) / median(theirs)
            show(work, figure, ratio, f"`import {modules}`", 2, peak, at_most=True)


def main():
    parts = ["library", "service", "start-up"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--durable", action="store_true", help="sync every write, as `up` does")
    options = parser.parse_args()
    print(f"Python {sys.version.split()[0]}, {server_version()}, {os.cpu_count()} cores\n")
    print("| Work | Measured | Ratio | Target | | Peak MiB |\n" + "| --- " * 6 + "|")
    if "library" in options.only:
        library_rows(options)
    if "service" in options.only:
        service_rows(options)
        latency_rows(options)
    if "start-up" in options.only:
        start_up_rows(options)


if __name__ == "__main__":
    main()
