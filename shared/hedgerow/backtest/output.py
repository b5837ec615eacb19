"""The columns in which a replay's forecasts go out, to a file or to a data frame."""

from typing import TypeAlias

import numpy as np
import polars as pl

from hedgerow.backtest.result import Replay
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.tables.dataframes import Frame, take_rows

Column: TypeAlias = Floats | list[str | None]  # NaN and None are empty cells.


def forecast_columns(kind: str, outcomes: Floats, result: Replay) -> tuple[Ints, dict[str, Column]]:
    """The row that each line of output is for, and the columns that follow its keys."""
    count, labels = len(outcomes), result.labels
    if result.actions is not None and result.expected_losses is not None:
        return np.arange(count), {
            "forecast": result.actions,
            "expected_loss": result.expected_losses,
        }

    rows = np.repeat(np.arange(count), len(labels) or 1)
    columns: dict[str, Column] = {}
    if kind == "quantiles":
        columns["quantile"] = np.tile(np.array(labels, np.float64), count)
    elif labels:
        columns["class"] = [*labels] * count
    columns["forecast"] = result.forecasts.ravel()
    if kind == "point":
        columns |= {"lower": result.lower, "upper": result.upper, "correction": result.corrections}
    columns["outcome"] = (
        _class_names(outcomes[rows], labels) if "class" in columns else outcomes[rows]
    )
    return rows, columns


def in_polars(columns: dict[str, Column]) -> list[pl.Series]:
    return [
        pl.Series(name, cells, pl.String if isinstance(cells, list) else None, nan_to_null=True)
        for name, cells in columns.items()
    ]


def _class_names(indexes: Floats, classes: tuple[str, ...]) -> list[str | None]:
    return [classes[int(index)] if index == index else None for index in indexes.tolist()]


def output_frame(keys: Frame, kind: str, outcomes: Floats, result: Replay) -> Frame:
    """The columns of `--out`, in a frame of the same library as the keys."""
    rows, columns = forecast_columns(kind, outcomes, result)
    if not isinstance(keys, pl.DataFrame):
        return take_rows(keys, rows).assign(**columns)
    return pl.DataFrame([*take_rows(keys, rows), *in_polars(columns)])
