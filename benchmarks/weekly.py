"""Times the weekly routine through each interface, on a small, a usual and a large panel.

python benchmarks/weekly.py [SERIES]

A panel has 12 horizons, 20 windows and 6 models. The yardstick weighs each model by the inverse of
its summed squared error in the series, in polars, which learns nothing along the way.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from harness import HEDGEROW, fresh_redis, ready_worker
from hedgerow import Mixture, replay
from hedgerow.schema.settings import make_settings
from panel import WINDOWS, make_panel


def frames(series):
    """The backtest, the next window's forecasts, and their actuals."""
    panel = make_panel(series, windows=WINDOWS + 1)
    is_last = pl.col("cutoff") == pl.col("cutoff").max()
    last = panel.filter(is_last).drop("cutoff")
    return panel.filter(~is_last), last.drop("y"), last.select("unique_id", "ds", "y")


def by_hand(backtest, future):
    names = future.columns[2:]
    trust = backtest.group_by("unique_id").agg(((pl.col(names) - pl.col("y")) ** 2).sum() ** -1)
    both = future.join(trust, "unique_id", suffix="_w")
    weighted = pl.sum_horizontal(pl.col(name) * pl.col(f"{name}_w") for name in names)
    return both.select(weighted / pl.sum_horizontal("^.*_w$"))


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def command(*arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return timed(lambda: subprocess.run([*HEDGEROW, *map(str, arguments)], check=True, **quiet))[1]


def measure(series, folder):
    backtest, future, actuals = given = frames(series)
    yield "yardstick", timed(by_hand, backtest, future)[1]
    result, seconds = timed(replay, backtest)
    yield "replay(backtest)", seconds
    yield "predict(future)", timed(result.predict, future)[1]
    yield "update(actuals)", timed(result.update, actuals)[1]
    yield "save", timed(result.save, folder / "saved")[1]
    yield "load", timed(Mixture.load, folder / "saved")[1]
    yield "saved MiB", (folder / "saved").stat().st_size / 2**20

    files = [folder / f"{name}.csv" for name in ("cv", "future", "actuals")]
    for frame, file in zip(given, files, strict=True):
        frame.write_csv(file)
    yield "replay cv.csv future.csv", command("replay", *files[:2], "--out", folder / "out.csv")
    with fresh_redis(durable=False) as url, ready_worker(url, "t", make_settings()):
        for file in files:
            yield f"feed {file.name} --wait", command("feed", "t", file, "--wait", "--redis", url)


def main(series="300"):
    replay(frames(1)[0]).predict(frames(1)[1])  # Loads the kernels.
    columns = []
    for size in (3, int(series), 10 * int(series)):
        with tempfile.TemporaryDirectory() as folder:
            columns.append({"series": size, **dict(measure(size, Path(folder)))})
    for name in columns[0]:
        print(f"{name:<28}" + "".join(f"{column[name]:>12,.3f}" for column in columns))


if __name__ == "__main__":
    main(*sys.argv[1:])
