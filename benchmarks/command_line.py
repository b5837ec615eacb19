"""Times `hedgerow replay` and `feed --wait` beside polars reading the same file."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import polars as pl

from harness import HEDGEROW, fresh_redis, make_data, print_rates, ready_worker
from hedgerow.schema.settings import make_settings

POLARS, REPLAY = "polars.read_csv", "hedgerow replay"
READ = "import sys, polars; polars.read_csv(sys.argv[1])"
TARGET = 3


def timed(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def write(path, rows):
    names, predictions, outcomes = make_data(rows, 10)
    table = pl.DataFrame(predictions, schema=names).with_columns(outcome=outcomes)
    table.with_row_index("round").write_csv(path)
    return path


def time_commands(path, runs):
    """Each command's seconds, in a new process every time."""
    seconds = defaultdict(list)
    for _ in range(runs):
        seconds[POLARS].append(timed(sys.executable, "-c", READ, path))
        seconds[REPLAY].append(timed(*HEDGEROW, "replay", path, "--rule", "mlpol"))
    return seconds


def time_feed(path):
    with fresh_redis(durable=True) as url, ready_worker(url, "t", make_settings(rule="mlpol")):
        return timed(*HEDGEROW, "feed", "t", path, "--wait", "--redis", url)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-feed", action="store_true", help="time only the replay")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tiny = time_commands(write(Path(folder) / "tiny.csv", 10), options.runs)
        start_up = {name: statistics.median(runs) for name, runs in tiny.items()}
        print(", ".join(f"{name} starts in {seconds:.2f} s" for name, seconds in start_up.items()))
        for rows in options.rows:
            path = write(Path(folder) / "table.csv", rows)
            seconds = time_commands(path, options.runs)
            if not options.no_feed:
                seconds["hedgerow feed --wait"] = [time_feed(path) for _ in range(options.runs)]
            rates = {name: [rows / one for one in runs] for name, runs in seconds.items()}
            print_rates(f"{rows:,} rows, 10 experts, mlpol, start-up included", rates, POLARS)
            if rows >= 1_000_000:  # Any fewer take less time than start-up varies by.
                read, replay = (statistics.median(seconds[n]) - start_up[n] for n in start_up)
                verdict = "met" if replay <= TARGET * read else "MISSED"
                print(
                    f"  beyond start-up: replay {replay:.2f} s, polars {read:.2f} s,"
                    f" {replay / read:.2f}x; target at most {TARGET}x {verdict}"
                )


if __name__ == "__main__":
    main()
