"""Fills in issued_at and known_at, so that no forecast can learn from a later outcome."""

from dataclasses import replace

import polars as pl

from hedgerow.tables.options import Delay, ReadOptions
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.dates import iso_seconds

_LONGEST_LATE_RUN = 20
_HUB_DELAY = Delay(86400, in_seconds=True)
_HUB_WARNING = "Each outcome counts as known a day after its date (--delay)."


def round_times(cells: Cells, like: Cells | None = None) -> pl.Series:
    """Each round as a time of the kind that issued_at is, or null."""
    like = like or cells
    if like.numeric_times:
        return cells.frame["round"].cast(pl.Float64, strict=False)
    return iso_seconds(cells.frame["round"])


def with_times(
    cells: Cells, separate: Cells | None, kind: str, options: ReadOptions
) -> tuple[Cells, Cells | None]:
    """Both tables with issued_at and known_at, or with neither. Refuses anything ambiguous."""
    outcomes = cells if separate is None else separate
    has_outcomes = "outcome" in outcomes or kind == "actions"
    delay = options.parsed_delay()
    if delay and "known_at" in outcomes:
        outcomes.fail("it says when each outcome was known, so it takes no --delay")
    if not delay and "known_at" not in outcomes and "issued_at" in cells:
        if cells.convention == "nixtla":
            delay = Delay(0, not cells.numeric_times)
        elif cells.convention == "hub" and has_outcomes:
            delay = _HUB_DELAY
            cells = cells.with_warning(_HUB_WARNING)
        elif outcomes.open_ended and not outcomes.whole and not outcomes.filled("outcome"):
            outcomes = outcomes.with_columns(
                pl.Series("known_at", [None] * len(outcomes), pl.Float64)
            )
    if delay and "issued_at" in cells:
        if cells.counted and "round" in cells:  # Another file may have had the round first.
            cells = cells.with_columns(*cells.frame.select(pl.col("issued_at").min().over("round")))
        outcomes = cells if separate is None else outcomes
        outcomes = outcomes.with_columns(_known_at(cells, separate, delay))
        outcomes = replace(outcomes, numeric_times=cells.numeric_times)
    elif separate is None:
        outcomes = replace(outcomes, warnings=cells.warnings)

    if "known_at" in outcomes and "issued_at" not in cells:
        cells.fail("it has no issued_at column to go with known_at; give both or neither")
    if "issued_at" in cells and "known_at" not in outcomes and has_outcomes:
        outcomes.fail("it has no known_at column to go with issued_at; give both, or --delay")
    if {cells.numeric_times, outcomes.numeric_times} == {True, False}:
        outcomes.fail("one of issued_at and known_at is dates, and the other plain numbers")
    if "issued_at" not in cells:
        _check_untimed(cells)
    return (outcomes, None) if separate is None else (cells, outcomes)


def _known_at(cells: Cells, separate: Cells | None, delay: Delay) -> pl.Series:
    """The delay runs from the round's own time, or from its last prediction if that is later."""
    if cells.numeric_times is not None and delay.in_seconds == cells.numeric_times:
        cells.fail(
            "its times are plain numbers, so give --delay as a number in the same units"
            if cells.numeric_times
            else "its times are dates, so give --delay with a unit, as in 2h or 1d"
        )
    start = cells.frame["issued_at"]
    if "round" in cells:
        outcomes = cells if separate is None else separate
        on = [name for name in ("round", "series") if name in cells]
        issued = cells.frame.group_by(on).agg(pl.col("issued_at").max())
        found = outcomes.frame.select(on).join(
            issued, on=on, how="left", nulls_equal=True, maintain_order="left"
        )
        if not cells.numeric_times or cells.convention == "nixtla":
            found = found.with_columns(at=round_times(outcomes, cells))
        start = found.select(pl.max_horizontal(pl.exclude(on))).to_series()
        start = start.fill_null(cells.frame["issued_at"].max() or 0.0)  # It has no predictions.
    return (start + delay.amount).alias("known_at")


def _check_untimed(cells: Cells) -> None:
    """With no times, each outcome is learnt before the next row. Refuse if that would leak."""
    if "horizon" in cells and not cells.frame["horizon"].is_in(["0", "1"]).all():
        cells.fail(
            "it has horizons but no times, so a forecast could learn from outcomes that came after"
            " it; add issued_at and known_at, or give the longest horizon as --delay"
        )
    if not cells.guessed_keys or "round" not in cells or cells.frame["round"].is_sorted():
        return
    rounds = cells.frame["round"].unique(maintain_order=True)
    steps = iso_seconds(rounds).diff()
    # A few lines of a stream may be late ones, but not a whole run of them.
    backwards = len(rounds) > _LONGEST_LATE_RUN and steps.count() and (steps < 0).all()
    if backwards or (cells.whole and (steps < 0).any()):
        place = (steps < 0).arg_true()[0]
        cells.fail(
            f"{rounds[place]} comes after {rounds[place - 1]}, so its forecast would learn from"
            " the future; sort the rows, or give --delay 0s to take them in order of time"
        )
