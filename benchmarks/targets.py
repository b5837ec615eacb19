"""Prints each speed target, the ratio to its yardstick in this run, and the peak memory.

The work and its yardstick take turns, each with new data. Memory is read as Linux gives it.
"""

import argparse
import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import everyday
import latency
import service
from command_line import write
from harness import (
    fresh_redis,
    in_new_process,
    make_data,
    server_version,
    show_rates,
    show_ratio,
    worker_peaks,
)
from hedgerow import Mixture, replay
from start_up import time_command

EWA, MLPOL, AUTO = service.EWA, {"rule": "mlpol"}, {}
median = statistics.median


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
    return rates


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
        (ours, theirs), peak = in_new_process(
            library_rates, interface, experts, rule, 3 * options.runs
        )
        work = f"`{interface}`, `{rule.get('rule', 'auto')}`, {experts:,} experts"
        yardstick = "the numpy loop" if interface == "replay" else "River"
        show_rates(work, ours, theirs, yardstick, target, peak)


def service_rate(run, rounds, seed, durable=False):
    with fresh_redis(durable) as url:
        return rounds / run(url, *make_data(rounds, 10, seed))


def service_rows(options):
    sent, drained = service.time_baseline, partial(service.time_baseline, waiting=True)
    calls, blocks = service.time_calls, service.time_blocks
    for work, run, rounds, yardstick, target, durable in (
        ("Service, calls", calls, 300_000, sent, 4, False),
        ("The same, syncing every write", calls, 300_000, sent, 5, True),
        ("Service, calls, `auto`", partial(calls, options=AUTO), 300_000, sent, 2, False),
        ("Service, `send_block`, 1 million rounds", blocks, 10**6, sent, 50, False),
        ("The same, syncing every write", blocks, 10**6, sent, 50, True),
        ("Service, `send_block`, 10 million rounds", blocks, 10**7, sent, 50, False),
        ("Worker draining one-event entries", service.time_entries, 150_000, drained, 2, False),
    ):
        ours, theirs = [], []
        worker_peaks.clear()
        for seed in range(options.runs):
            ours.append(service_rate(run, rounds, seed, durable))
            theirs.append(service_rate(yardstick, 40_000, seed, durable))
        show_rates(work, ours, theirs, "the baseline worker", target, max(worker_peaks))


def series_rows(options):
    ours, theirs = [], []
    for seed in range(options.runs):
        theirs.append(service_rate(service.time_blocks, 2 * 10**6, seed))
        ours.append(service_rate(service.time_series_blocks, 2 * 10**6, seed))
    show_rates(
        "`send_block` over 100,000 series", ours, theirs, "one series", 0.5, worker_peaks[-1]
    )


def latency_rows(options):
    for work, share, percentile, target in (
        ("Send to forecast, idle, median", 0, 50, 2),
        ("The same at half the greatest rate, 99th percentile", 0.5, 99, 30),
    ):
        ours, bare, peaks = [], [], []
        for seed in range(options.runs):
            load = share and share * service_rate(service.time_calls, 300_000, seed)
            with fresh_redis(durable=False) as url:
                bare += latency.bare_round_trips(url, 200)
                ours += latency.round_trips(url, 200, EWA, load)
            peaks.append(worker_peaks[-1])
        seconds = statistics.quantiles(ours, n=100)[percentile - 1]
        figure, ratio = f"{1000 * seconds:.2f} ms", seconds / median(bare)
        show_ratio(work, figure, ratio, "the bare round trip", target, max(peaks), at_most=True)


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
            show_ratio(work, figure, ratio, f"`import {modules}`", 2, peak, at_most=True)


PARTS = {
    "panel": everyday.panel_rows,
    "hub": everyday.hub_rows,
    "compare": everyday.compare_rows,
    "library": library_rows,
    "service": service_rows,
    "series": series_rows,
    "latency": latency_rows,
    "growth": everyday.growth_rows,
    "start-up": start_up_rows,
    "first-run": everyday.first_run_rows,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print(f"Python {sys.version.split()[0]}, {server_version()}, {os.cpu_count()} cores\n")
    print("| Work | Measured | Target | | Peak MiB |\n" + "| --- " * 5 + "|")
    for part in options.only:
        PARTS[part](options)


if __name__ == "__main__":
    main()
