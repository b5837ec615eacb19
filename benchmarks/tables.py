"""Times each format and shape of table at two sizes, beside polars reading the same files."""

import argparse
import gzip
import tempfile
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow
from harness import make_data
from hedgerow.backtest.engine import Replayer
from hedgerow.tables import ReadOptions, read_table, settings_for
from hedgerow.tables.baselines import with_baselines
from hedgerow_console.terminal.export import write_replay

LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]


def wide(values, experts=10, series=1):
    names, predictions, outcomes = make_data(values // experts, experts)
    rows = np.arange(len(outcomes))
    keys = {"round": rows // series} | ({"series": rows % series} if series > 1 else {})
    table = pl.DataFrame(keys | {"outcome": outcomes})
    return table.hstack(pl.DataFrame(predictions, schema=names))


def long(values, series=1):
    table = wide(values, series=series)
    keys = [name for name in table.columns if not name.startswith("expert")]
    return table.unpivot(index=keys, variable_name="expert").sort("round", maintain_order=True)


def quantiles(values, series=1):
    table = long(values // len(LEVELS), series)
    table = table.join(pl.DataFrame({"quantile": LEVELS}), how="cross", maintain_order="left")
    return table.with_columns(pl.col("value") + pl.col("quantile"))


def classes(values):
    table = long(values // 2).join(pl.DataFrame({"class": ["up", "down"]}), how="cross")
    chance = 1 / (1 + pl.col("value").exp())
    return table.with_columns(
        value=pl.when(pl.col("class") == "down").then(chance).otherwise(1 - chance),
        outcome=pl.when(pl.col("outcome") > 0).then(pl.lit("up")).otherwise(pl.lit("down")),
    )


def dated(table, spelling="%Y-%m-%d %H:%M"):
    hours = pl.datetime(2000, 1, 1) + pl.duration(hours="round")
    return table.with_columns(round=hours.dt.to_string(spelling))


def nixtla(values):
    day = pl.date(2000, 1, 1)
    table = wide(values, series=1000).with_columns(
        ds=day + pl.duration(days=pl.col("round") + 1),
        cutoff=day + pl.duration(days=pl.col("round") // 5 * 5),
    )
    return table.drop("round").rename({"series": "unique_id", "outcome": "y"})


def text(table, folder, **options):
    table.write_csv(path := folder / "table.csv", **options)
    return partial(read_table, path), partial(pl.read_csv, path, **options)


def zipped(table, folder):
    (path := folder / "table.csv.gz").write_bytes(gzip.compress(table.write_csv().encode(), 1))
    return partial(read_table, path), partial(pl.read_csv, path)


def written(form, table, folder):
    getattr(table, f"write_{form}")(path := folder / f"table.{form}")
    return partial(read_table, path), partial(getattr(pl, f"read_{form}"), path)


def hub(values, folder):
    """A file of 250 lines for each model and week."""
    table = quantiles(values, series=50).rename({"series": "location"})
    weeks = pl.date(2000, 1, 8) + pl.duration(weeks="round")
    table = table.with_columns(target_end_date=weeks, target=pl.lit("cases"))
    (folder / "target-data").mkdir()
    truth = table.select("target_end_date", "location", observation="outcome").unique()
    truth.write_csv(folder / "target-data" / "time-series.csv")
    for (week, model), lines in table.group_by("round", "expert"):
        issued = date(2000, 1, 1) + timedelta(weeks=week)
        (own := folder / "model-output" / model).mkdir(parents=True, exist_ok=True)
        lines.select(
            *("target", "target_end_date", "location", "value"),
            reference_date=issued,
            horizon=1,
            output_type=pl.lit("quantile"),
            output_type_id="quantile",
        ).write_csv(own / f"{issued}-{model}.csv")
    files = list(folder.rglob("*.csv"))
    return partial(read_table, folder), lambda: list(map(pl.read_csv, files))


def frame(table, folder, in_pandas=False):
    given = table
    if in_pandas:
        import pandas as pd

        given = pd.DataFrame({column.name: column.to_numpy() for column in table})
    return lambda: hedgerow.replay(given, rule="mlpol").frame, text(table, folder)[1]


def out(table, folder):
    source = text(table, folder)[0]()
    result = Replayer(source.table).replay(settings_for(source.table, {"rule": "mlpol"}))
    write = partial(write_replay, folder / "out.csv", source, result)
    write()
    return write, partial(pl.read_csv, folder / "out.csv")


def baselines(table, folder):
    read, yardstick = text(table.drop("^expert.*$"), folder)
    return lambda: with_baselines(read(read_options=ReadOptions(bare=True)).table, []), yardstick


def sleepy(table):
    awake = np.random.default_rng(1).random((10, len(table))) > 0.1
    return table.with_columns(
        pl.when(pl.Series(own)).then(f"expert{n}") for n, own in enumerate(awake)
    )


def compare(table, folder, **options):
    return partial(hedgerow.compare, table, **options), text(table, folder)[1]


# Each takes a number of values and a folder, and gives Hedgerow's work and polars'.
CASES = {
    "CSV": lambda n, to: text(wide(n), to),
    "CSV, 3 experts": lambda n, to: text(wide(n, 3), to),
    "CSV, 1,000 experts": lambda n, to: text(wide(n, 1000), to),
    "CSV, a series a row": lambda n, to: text(wide(n, series=n // 20), to),
    "CSV, no round": lambda n, to: text(wide(n).drop("round"), to),
    "CSV, ISO dates": lambda n, to: text(dated(wide(n)), to),
    "CSV, other dates": lambda n, to: text(dated(wide(n), "%d/%m/%Y %H:%M"), to),
    "CSV, decimal comma": lambda n, to: text(wide(n), to, separator=";", decimal_comma=True),
    "CSV, gzip": lambda n, to: zipped(wide(n), to),
    "JSON Lines": lambda n, to: written("ndjson", wide(n), to),
    "JSON array": lambda n, to: written("json", wide(n), to),
    "Parquet": lambda n, to: written("parquet", wide(n), to),
    "Parquet, 1,000 experts": lambda n, to: written("parquet", wide(n, 1000), to),
    "xlsx, a tenth the size": lambda n, to: written("excel", wide(n // 10), to),
    "long": lambda n, to: text(long(n), to),
    "long, a series a row": lambda n, to: text(long(n, n // 20), to),
    "quantiles": lambda n, to: text(quantiles(n), to),
    "classes": lambda n, to: text(classes(n), to),
    "hub, a tenth the size": lambda n, to: hub(n // 10, to),
    "Nixtla": lambda n, to: text(nixtla(n), to),
    "replay, polars": lambda n, to: frame(wide(n), to),
    "replay, pandas": lambda n, to: frame(wide(n), to, in_pandas=True),
    "replay, pandas, Nixtla": lambda n, to: frame(nixtla(n), to, in_pandas=True),
    "writing --out": lambda n, to: out(wide(n), to),
    "writing --out, classes": lambda n, to: out(classes(n), to),
    "adding --baselines": lambda n, to: baselines(dated(wide(n)), to),
    "adding --baselines, short series": lambda n, to: baselines(wide(n, series=n // 200), to),
    "compare": lambda n, to: compare(wide(n), to),
    "compare, sleepers": lambda n, to: compare(sleepy(wide(n)), to),
    "compare, absolute loss": lambda n, to: compare(wide(n), to, loss="absolute"),
}


def least_seconds(work, runs):
    """Processor time, summed over threads."""
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds)


def time_case(case, values, runs):
    with tempfile.TemporaryDirectory() as folder:
        return [least_seconds(work, runs) for work in case(values, Path(folder))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=int, default=2_000_000, help="in the larger table")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of some cases' names")
    options = parser.parse_args()
    sizes = options.values // 10, options.values
    print(f"\nProcessor seconds for {sizes[0]:,} and {sizes[1]:,} predictions")
    for name, case in CASES.items():
        if name.startswith(tuple(options.only)):
            (small, _), (large, polars) = (time_case(case, size, options.runs) for size in sizes)
            print(
                f"  {name:<34}{small:7.3f}{large:8.3f}  growth {large / small:4.1f}x"
                f"  polars reads it in {polars:.3f} {large / polars:6.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
