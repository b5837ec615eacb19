"""Times `hedgerow replay` and `feed --wait`, start-up included, beside polars reading the file."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import polars as pl

from harness import HEDGEROW, fresh_redis, make_data, print_rates, ready_worker
from hedgerow.settings import make_settings

POLARS = "polars.read_csv in a new process"


def timed(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for rows in options.rows:
        names, predictions, outcomes = make_data(rows, 10)
        rates = defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            table = pl.DataFrame(predictions, schema=names).with_columns(outcome=outcomes)
            table.with_row_index("round").write_csv(path)
            read = "import sys, polars; polars.read_csv(sys.argv[1])"
            for _ in range(options.runs):
                rates[POLARS].append(rows / timed(sys.executable, "-c", read, path))
                rates["hedgerow replay"].append(rows / timed(*HEDGEROW, "replay", path))
                with fresh_redis(durable=True) as url, ready_worker(url, "t", make_settings()):
                    seconds = timed(*HEDGEROW, "feed", "t", path, "--wait", "--redis", url)
                rates["hedgerow feed --wait"].append(rows / seconds)
        print_rates(f"{rows:,} rows, 10 experts, mlpol", rates, POLARS)


if __name__ == "__main__":
    main()
