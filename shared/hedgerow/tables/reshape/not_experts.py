"""Keeps a wide table's columns that are not forecasts from becoming experts."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.phrases import first_few, number
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, grouped
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.expert_names import not_forecasts
from hedgerow.tables.parse.header import ALIASES, plain
from hedgerow.tables.reshape.wide import expert_columns

_FEWEST_ROWS, _FEWEST_SAMPLED, _MOST_NUMBERS = 6, 100, 2**15
_FACTOR, _TIMES_SPREAD, _TINY = 4, 3, 10
_COVARIATE = re.compile(
    r"(^|_)(temp|temperature|humidity|wind|rain|price|promo|promotion|holidays?|season|flag"
    r"|weekend|dow|dayofweek)(_|\d|$)|^(is|has)_"
)


def without_bounds(cells: Cells, wanted: Collection[str]) -> Cells:
    """Without the bounds of intervals and the parameters of distributions, unless `wanted`."""
    if found := [name for name in not_forecasts(expert_columns(cells)) if name not in wanted]:
        return cells.drop(*found).with_warning(
            f"Left out bounds and parameters: {first_few(found)}."
        )
    return cells


def check_experts(source: str, table: Table, trusted: Collection[str] = ()) -> None:
    """Ask about each column that copies the outcome, or is plainly on another scale.

    With no outcomes, the scale is that of the `trusted` experts, about whom nothing is asked.
    """
    is_trusted = np.array([name in trusted for name in table.experts], bool)
    if table.kind == "actions" or table.labels or is_trusted.all():
        return
    outcomes, rows = table.outcomes, np.flatnonzero(~np.isnan(table.outcomes))
    has_outcomes = len(rows) > 0
    if not has_outcomes and is_trusted.any():
        outcomes = table.predictions[:, is_trusted.argmax()]
        rows = np.flatnonzero(np.isfinite(outcomes))
    most = max(_FEWEST_SAMPLED, _MOST_NUMBERS // len(table.experts))
    if len(rows) > most:  # Not at even steps, which could all fall on one hour of the day.
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    if not len(rows):
        return
    spread = _spread(outcomes[rows], table.series, rows)
    doubts = _doubts(table.experts, table.predictions[rows], outcomes[rows], spread, has_outcomes)
    if doubts := {name: doubt for name, doubt in doubts.items() if name not in trusted}:
        said = "; ".join(f"column {name!r} {doubt}" for name, doubt in list(doubts.items())[:6])
        raise InputError(
            f"{source}: {said}. Leave such a column out with --ignore, give it as --context,"
            " or list the real experts with --experts"
        )


def _spread(outcomes: Floats, series: Sequence[str] | None, rows: Ints) -> float:
    """The mean error of the laziest forecast: each series' own mean."""
    groups = np.zeros(len(rows), np.int64)
    if series:
        groups = grouped(Texts.of(series).gather(rows))[0]
    counts = np.bincount(groups)
    errors = np.abs(outcomes - (np.bincount(groups, outcomes) / counts)[groups])
    return float(errors.sum() / max(1, np.count_nonzero(counts[groups] > 1)))


def _doubts(
    names: list[str], values: Floats, outcomes: Floats, spread: float, has_outcomes: bool
) -> dict[str, str]:
    frame = pl.DataFrame(
        {
            "column": np.tile(np.arange(len(names)), len(values)),
            "x": values.ravel(),
            "y": outcomes.repeat(len(names)),
        }
    )
    x, y = pl.col("x"), pl.col("y")
    error, sizes = (x - y).abs(), (x.abs(), y.abs())
    found = (
        frame.filter(x.is_finite())
        .group_by("column", maintain_order=True)
        .agg(
            count=pl.len(),
            copies=(error <= 1e-6 * y.abs()).all() & (y.n_unique() > 1),
            error=error.median(),
            mean_error=error.mean(),
            factor=(pl.max_horizontal(sizes) / pl.min_horizontal(sizes)).filter(y != 0).median(),
            tiny=(y.min() >= 0) & x.abs().max().is_between(0, y.quantile(0.75) / _TINY, "none"),
            usual=x.median(),
        )
    )
    least, doubts = found["mean_error"].min(), {}
    for column, count, copies, miss, mean_miss, factor, tiny, usual in found.rows():
        name, enough = plain(names[column]), count >= _FEWEST_ROWS and spread > 0
        far = (factor or 0) >= _FACTOR and miss >= _TIMES_SPREAD * spread
        unlike = _COVARIATE.search(name) and mean_miss > spread and (factor or 0) >= 1.5
        if has_outcomes and copies and count >= _FEWEST_ROWS:
            doubts[names[column]] = "equals the outcome"
        elif has_outcomes and name in ALIASES["outcome"] and mean_miss == least:
            doubts[names[column]] = "is named like the outcome, and is the nearest to it"
        elif enough and (far or tiny or unlike):
            rival = "the outcome" if has_outcomes else "the other experts"
            doubts[names[column]] = (
                f"is on another scale, at about {number(usual)}"
                f" against {number(float(np.median(outcomes)))} for {rival}"
            )
    return doubts
