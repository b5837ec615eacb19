"""Converts a forecast hub's model output and target data to the standard columns."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow.tables.parse.cells import OUTCOME_TEXT, Cells
from hedgerow.tables.parse.dates import iso_seconds
from hedgerow.tables.parse.header import HUB, plain
from hedgerow.tables.settings import asked_kind
from hedgerow.tables.sources.folders import time_unit

_POINTS = ("mean", "median", "point")
_OUTPUT_TYPES = {
    None: ("quantile", *_POINTS, "pmf"),
    "point": _POINTS,
    "probabilities": ("pmf",),
}
_AHEAD = r"^(?:(\d+) )?((?:wk|day) ahead )"
_UNITS = {"day": ("d", 1, 1), "week": ("w", 7, 7), "month": ("mo", 28, 31)}  # With their days.
_UNIT_WORDS = {"day": "day|days|daily", "week": "wk|week|weeks|weekly", "month": "month|monthly"}


def has_classes(cells: Cells, options: Mapping[str, Any], target: str | None) -> bool:
    """Whether these are a hub's, and the output to be read is its probabilities of classes."""
    return cells.convention == "hub" and _output_type(cells, options, target) == "pmf"


def from_hub(
    cells: Cells, outcomes: Cells | None, options: Mapping[str, Any], target: str | None
) -> tuple[Cells, Cells | None]:
    """The lines of one output type and one target."""
    chosen = _output_type(cells, options, target)
    cells = _only(cells, "output_type", chosen)
    if is_old := plain(cells.origins[0].column("output_type")) == "type":
        cells = _with_horizons(cells, target)
    if "round" in cells:
        cells = _dated(cells)
    if targets := _distinct(cells, "target"):
        found = _alike(target, targets) if target else targets
        if len(found) != 1:
            cells.fail(f"choose one of its targets with --target: {', '.join(targets)}")
        cells = _only(cells, "target", target := found[0])
    if outcomes is not None:
        outcomes = _of_type(_of_target(outcomes, target), chosen)
    if outcomes is not None and is_old and str(target).startswith("wk ahead inc "):
        outcomes = _by_week(outcomes)
    if "round" not in cells:
        cells = _dated(_with_target_dates(cells, outcomes, target))
    if chosen == "quantile":
        levels = cells.texts("output_type_id").map(lambda some: some.cast(float, strict=False))
        cells.refuse("output_type_id", levels.is_null(), "is not a level from 0 to 1")
        cells = cells.with_columns(levels.alias("quantile"))
    elif chosen == "pmf":
        cells = cells.with_columns(**{"class": cells.texts("output_type_id")})
    return cells.drop(*HUB), outcomes


def _output_type(cells: Cells, options: Mapping[str, Any], target: str | None) -> str:
    if target and (own := _alike(target, _distinct(cells, "target"))):
        cells = cells.keeping(cells.texts("target").map(lambda some: some.is_in(own)))
    wanted = _OUTPUT_TYPES.get(asked_kind(options), ("quantile",))
    types = _distinct(cells, "output_type")
    if types and not set(types) & set(wanted):
        whose = f"its target {target} has" if target else "it has"
        cells.fail(f"{whose} no {' or '.join(wanted)} output, only {', '.join(types)}")
    return next((one for one in wanted if one in types), wanted[0])


def _alike(target: str, targets: list[str]) -> list[str]:
    """The target itself, or else those that add to it only how far ahead they are."""
    if target in targets:
        return [target]
    names = (re.sub(_AHEAD, r"\2", one) for one in targets)
    bare = [one for one, name in zip(targets, names, strict=True) if name == target]
    return bare or [one for one in targets if re.sub(_AHEAD, "", one) == re.sub(_AHEAD, "", target)]


def _with_horizons(cells: Cells, target: str | None) -> Cells:
    """The older layout has a target for each horizon, such as `2 wk ahead inc death`."""
    if target in _distinct(cells, "target"):
        cells = _only(cells, "target", str(target))
    names = cells.texts("target")
    if "horizon" not in cells and names.unique().str.contains(_AHEAD).any():
        cells = cells.with_columns(horizon=names.respelt(lambda some: some.str.extract(_AHEAD)))
    return cells.with_columns(target=names.respelt(lambda some: some.str.replace(_AHEAD, "${2}")))


def _dated(cells: Cells) -> Cells:
    if undated := cells.columns["round"].null_count():
        cells = cells.keeping(cells["round"].is_not_null())
        cells = cells.with_warning(f"Left out the lines with no target date: {undated:,}.")
    return cells


def _of_target(outcomes: Cells, target: str | None) -> Cells:
    if not (targets := _distinct(outcomes, "target")) or (not target and len(targets) == 1):
        return outcomes
    if len(found := _alike(target or "", targets)) != 1:
        outcomes.fail(
            f"it has no outcomes for {target or 'these forecasts'}, only for {', '.join(targets)};"
            " give the right ones with --outcomes"
        )
    return _only(outcomes, "target", found[0])


def _of_type(outcomes: Cells, chosen: str) -> Cells:
    """A hub's oracle-output repeats each outcome for each type, for some as probabilities."""
    if not (types := _distinct(outcomes, "output_type")):
        return outcomes
    wanted = ("pmf",) if chosen == "pmf" else ("quantile", *_POINTS, "sample")
    if not (stated := [one for one in wanted if one in types]):
        outcomes.fail(f"it has no outcomes for {chosen} output, only for {', '.join(types)}")
    outcomes = _only(outcomes, "output_type", stated[0])
    if chosen != "pmf" or "outcome" not in outcomes:
        return outcomes
    outcomes = outcomes.keeping(outcomes["outcome"] == 1)
    classes = outcomes["output_type_id"].alias(OUTCOME_TEXT)
    return outcomes.with_columns(classes, outcomes["outcome"].clear(len(outcomes)))


def _by_week(outcomes: Cells) -> Cells:
    """The older hubs publish each day's count, and forecast the sum of the week that ends then."""
    if "outcome" not in outcomes or _days_apart(outcomes) != 1:
        return outcomes
    groups = [name for name in ("series", "known_at") if name in outcomes]
    days = outcomes.select([*groups, "outcome"]).with_columns(
        day=outcomes.texts("round").map(iso_seconds).cast(pl.Int64)
    )
    outcomes.refuse("round", days["day"].is_null(), "is not a date")
    week = pl.col("outcome").rolling_sum_by("day", f"{7 * 86400}i", min_samples=7)
    sums = days.select(week.over(groups) if groups else week).to_series()
    summed = outcomes.drop(OUTCOME_TEXT).with_columns(sums)
    return summed.with_warning("Summed the daily outcomes over the week that ends on each date.")


def _with_target_dates(cells: Cells, outcomes: Cells | None, target: str | None) -> Cells:
    """With no target date, it is the origin plus the horizon."""
    if "horizon" not in cells or "issued_at" not in cells or cells.numeric_times:
        cells.fail("it has no target_end_date; name the date forecast with --column round=NAME")
    apart = _days_apart(outcomes) if outcomes else None
    units = [
        *filter(None, [time_unit(Path(cells.origins[0].name), target)]),
        *(u for u, words in _UNIT_WORDS.items() if re.search(rf"\b({words})\b", target or "")),
        *(u for u, (_, least, most) in _UNITS.items() if apart and least <= apart <= most),
    ]
    if not units or (unit := units[0]) not in _UNITS:
        cells.fail(
            "it has no target_end_date, and neither hub-config, the target's name nor the dates of"
            " the outcomes say whether a horizon is a day, a week or a month"
        )
    steps = (horizons := cells["horizon"]).cast(pl.Int32, strict=False)
    cells.refuse("horizon", steps.is_null() & horizons.is_not_null(), "is not a whole number")
    origins = (cells["issued_at"] // 86400).cast(pl.Int32).cast(pl.Date)
    rounds = origins.dt.offset_by(steps.cast(pl.String) + _UNITS[unit][0]).cast(pl.String)
    warning = f"Took the target date to be the origin plus the horizon, in {unit}s."
    return cells.with_columns(rounds.alias("round")).with_warning(warning)


def _days_apart(outcomes: Cells) -> float | None:
    if "round" not in outcomes:
        return None
    steps = iso_seconds(outcomes["round"].unique()).drop_nulls().sort().diff().drop_nulls()
    return float(steps.to_numpy().min()) / 86400 if len(steps) else None


def _distinct(cells: Cells, name: str) -> list[str]:
    return sorted(cells.texts(name).unique().drop_nulls()) if name in cells else []


def _only(cells: Cells, name: str, value: str) -> Cells:
    if others := [other for other in _distinct(cells, name) if other != value]:
        warning = f"Took the {name} {value}, and left out: {', '.join(others)}."
        return cells.keeping(cells.texts(name).map(lambda some: some == value)).with_warning(
            warning
        )
    return cells
