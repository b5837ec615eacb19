"""Converts hubverse model output and Nixtla cross-validation output to the standard columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import HUB
from hedgerow.tables.reshape.timing import round_times

_OUTPUT_TYPES = {None: ("quantile", "mean", "median"), "point": ("mean", "median")}
_POINT_LOSSES = ("square", "absolute", "percentage")


def from_hub(
    cells: Cells, outcomes: Cells | None, options: Mapping[str, Any], target: str | None
) -> tuple[Cells, Cells | None]:
    """The lines of one output type and one target."""
    if "round" not in cells:
        cells.fail("it has no target_end_date; name the date forecast with --column round=NAME")
    kind = options.get("kind") or ("point" if options.get("loss") in _POINT_LOSSES else None)
    wanted = _OUTPUT_TYPES.get(kind, ("quantile",))
    types = _distinct(cells, "output_type")
    if not (chosen := next((one for one in wanted if one in types), None)):
        cells.fail(f"it has no {' or '.join(wanted)} output, only {', '.join(types)}")
    cells = _only(cells, "output_type", chosen)
    if undated := cells.frame["round"].null_count():
        cells = cells.gather(np.flatnonzero(cells.frame["round"].is_not_null().to_numpy()))
        cells = cells.with_warning(f"Left out the lines with no target date: {undated:,}.")

    targets = _distinct(cells, "target")
    if targets and (target not in targets if target else len(targets) > 1):
        cells.fail(f"choose one of its targets with --target: {', '.join(targets)}")
    if targets:
        target = target or targets[0]
        cells = _only(cells, "target", target)
    if outcomes is not None:
        if target in _distinct(outcomes, "target"):
            outcomes = _only(outcomes, "target", target)
        elif len(others := _distinct(outcomes, "target")) > 1:
            outcomes.fail(f"it has no outcomes for {target}, only for {', '.join(others)}")
        # A hub's oracle-output repeats each outcome for each type, for some as probabilities.
        stated = [one for one in _OUTPUT_TYPES[None] if one in _distinct(outcomes, "output_type")]
        if stated:
            outcomes = _only(outcomes, "output_type", stated[0])
    if chosen == "quantile":
        levels = cells.frame["output_type_id"].cast(pl.Float64, strict=False)
        cells.refuse("output_type_id", levels.is_null(), "is not a level between 0 and 1")
        cells = cells.with_columns(levels.alias("quantile"))
    return cells.drop(*HUB), outcomes


def from_nixtla(cells: Cells) -> Cells:
    """Adds the horizon, which is a row's rank among those with the same cutoff."""
    if "horizon" in cells or "round" not in cells or "issued_at" not in cells:
        return cells
    window = [name for name in ("series", "issued_at") if name in cells]
    timed = cells.frame.select(window).with_columns(at=round_times(cells))
    cells.refuse("round", timed["at"].is_null(), "is not a time of the same kind as its cutoff")
    steps = timed.select(horizon=pl.col("at").rank("dense").over(window).cast(pl.String))
    return cells.with_columns(steps.to_series())


def _distinct(cells: Cells, name: str) -> list[str]:
    return sorted(cells.frame[name].drop_nulls().unique()) if name in cells else []


def _only(cells: Cells, name: str, value: str) -> Cells:
    if others := [other for other in _distinct(cells, name) if other != value]:
        kept = (cells.frame[name] == value).fill_null(False).to_numpy()
        warning = f"Took the {name} {value}, and left out: {', '.join(others)}."
        return cells.gather(np.flatnonzero(kept)).with_warning(warning)
    return cells
