"""A cross-validation frame in Nixtla's layout, and the blend that a user would write for it."""

import numpy as np
import polars as pl

from harness import make_data

HORIZONS, WINDOWS, MODELS = 12, 20, 6


def make_panel(series, seed=0, windows=WINDOWS):
    """By series and then by cutoff, as `cross_validation` gives it."""
    own, window, ahead = np.indices((series, windows, HORIZONS)).reshape(3, -1)
    names, predictions, outcomes = make_data(len(own), MODELS, seed)
    cutoff = np.datetime64("2020-01-01") + HORIZONS * window
    ids = pl.Series([f"item_{number}" for number in range(series)]).gather(own)
    keys = {"unique_id": ids, "ds": cutoff + ahead + 1, "cutoff": cutoff, "y": outcomes}
    return pl.DataFrame(keys | dict(zip(names, predictions.T, strict=True)))


def by_hand(panel):
    """Weighs each model by the inverse of its squared error in the series' earlier windows."""
    names, window = panel.columns[4:], ["unique_id", "cutoff"]
    errors = panel.group_by(window).agg(((pl.col(names) - pl.col("y")) ** 2).sum()).sort(window)
    trust = errors.with_columns((pl.col(names).cum_sum() ** -1).shift().over("unique_id"))
    trust = trust.fill_null(1)
    both = panel.join(trust, window, suffix="_w", maintain_order="left")
    weighted = pl.sum_horizontal(pl.col(name) * pl.col(f"{name}_w") for name in names)
    return both.select(*panel.columns[:4], forecast=weighted / pl.sum_horizontal("^.*_w$"))


def in_pandas(panel):
    import pandas as pd

    return pd.DataFrame({column.name: column.to_numpy() for column in panel})
