"""Fills in issued_at and known_at, so that no forecast can learn from a later outcome."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from hedgerow.schema.codes import combined, greatest
from hedgerow.schema.phrases import UNTIMED
from hedgerow.schema.texts import codes_of, joined
from hedgerow.tables.options import Delay, ReadOptions
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.dates import iso_seconds, round_seconds
from hedgerow.tables.parse.expert_names import lead_of
from hedgerow.tables.parse.header import is_long
from hedgerow.tables.reshape.outcomes import has_outcome
from hedgerow.tables.reshape.wide import expert_columns

_LONGEST_LATE_RUN = 20
_HUB_DELAY = Delay(86400, in_seconds=True)
_SHORTER = 0.9  # A local day or a month may be a little short.


def round_times(cells: Cells, like: Cells | None = None) -> pl.Series:
    """Each round as a time of the kind that issued_at is, or null."""
    like = like or cells
    if like.numeric_times:
        return cells["round"].cast(pl.Float64, strict=False)
    return cells.texts("round").map(round_seconds)


def with_times(
    cells: Cells, separate: Cells | None, kind: str, options: ReadOptions
) -> tuple[Cells, Cells | None, str]:
    """Both tables with issued_at and known_at, or with neither, and in words what was assumed.

    Refuses anything ambiguous.
    """
    outcomes = cells if separate is None else separate
    has_outcomes = "outcome" in outcomes or kind == "actions"
    delay, assumed = options.parsed_delay(), ""
    if delay:
        rounds = cells.counted * " rounds"
        assumed = f"{options.delay}{rounds} after its own round (--delay)"
    elif "known_at" in outcomes and "issued_at" not in cells and _is_dated(cells, outcomes):
        _check_leads(cells)
        issued = replace(cells, numeric_times=False)
        cells = issued.with_columns(round_times(issued).alias("issued_at"))
        outcomes = cells if separate is None else separate
        assumed = "at its known_at, and each forecast as issued at its round's time"
    if delay and "known_at" in outcomes:
        outcomes.fail("it says when each outcome was known, so it takes no --delay")
    if not delay and "known_at" not in outcomes and "issued_at" in cells:
        if cells.convention == "nixtla":
            delay, assumed = Delay(0, not cells.numeric_times), "at its round's time (--delay)"
        elif cells.convention == "hub" and has_outcomes:
            delay, assumed = _HUB_DELAY, "a day after its date (--delay)"
        elif outcomes.open_ended and not outcomes.whole and not outcomes.filled("outcome"):
            outcomes = outcomes.with_columns(
                pl.Series("known_at", [None] * len(outcomes), pl.Float64)
            )
    if delay and "issued_at" in cells:
        if cells.counted and "round" in cells:  # Another file may have had the round first.
            first = pl.col("issued_at").min().over("round")
            cells = cells.with_columns(*cells.select(["issued_at", "round"]).select(first))
        outcomes = cells if separate is None else outcomes
        outcomes = outcomes.with_columns(_known_at(cells, separate, delay))
        outcomes = replace(outcomes, numeric_times=cells.numeric_times)

    if "known_at" in outcomes and "issued_at" not in cells:
        cells.fail("it has no issued_at column to go with known_at; give both or neither")
    if "issued_at" in cells and "known_at" not in outcomes and has_outcomes:
        round = cells.origins[0].column("round")
        hint = f", or --column known_at={round} if that is when" * _is_dated(cells, cells)
        outcomes.fail(
            f"it has no known_at column to go with issued_at; give both, or --delay{hint}"
        )
    if {cells.numeric_times, outcomes.numeric_times} == {True, False}:
        outcomes.fail("one of issued_at and known_at is dates, and the other plain numbers")
    timing = f"Each outcome counts as known {assumed}." if assumed and has_outcomes else ""
    if "issued_at" not in cells and (
        kind == "actions" or not cells.whole or has_outcome(outcomes).any()
    ):
        _check_leads(cells)
        _check_order(cells)
        timing = f"{UNTIMED.removesuffix('.')} (--delay)." * has_outcomes
    return (outcomes, None, timing) if separate is None else (cells, outcomes, timing)


def _is_dated(cells: Cells, timed: Cells) -> bool:
    dated = "round" in cells and not round_seconds(cells.texts("round").unique()).has_nulls()
    return dated and not timed.numeric_times


def _known_at(cells: Cells, separate: Cells | None, delay: Delay) -> pl.Series:
    """The delay runs from the round's own time, or from its last prediction if that is later."""
    if cells.numeric_times is not None and delay.in_seconds == cells.numeric_times:
        cells.fail(
            "its times are plain numbers, so give --delay as a number in the same units"
            if cells.numeric_times
            else "its times are dates, so give --delay with a unit, as in 2h or 1d"
        )
    start = cells.numbers("issued_at")
    if "round" in cells:
        outcomes = cells if separate is None else separate
        on = [name for name in ("series", "round") if name in cells]
        keys = (
            cells.texts(n) if separate is None else joined(cells.texts(n), separate.texts(n))
            for n in on
        )
        rounds = combined(map(codes_of, keys))
        start = greatest(rounds, start)[rounds.numbers[len(rounds.numbers) - len(outcomes) :]]
        if not cells.numeric_times or cells.convention == "nixtla":
            start = np.fmax(start, round_times(outcomes, cells).to_numpy())
        latest = np.nan_to_num(np.fmax.reduce(cells.numbers("issued_at")))
        start[np.isnan(start)] = latest  # It has no predictions.
    return pl.Series("known_at", start + delay.amount, nan_to_null=True)


def _check_leads(cells: Cells) -> None:
    """With no issued_at, a row may learn from the one before. Refuse if it was forecast earlier."""
    if "horizon" in cells and not cells.texts("horizon").unique().is_in(["0", "1"]).all():
        cells.fail(
            "it has horizons but no times, so a forecast could learn from outcomes that came after"
            " it; add issued_at and known_at, or give the longest horizon as --delay"
        )
    names = cells.texts("expert").unique().drop_nulls() if is_long(cells) else expert_columns(cells)
    for name, lead in ((name, lead) for name in names if (lead := lead_of(name))):
        step = _spacing(cells) if lead.in_seconds else 1
        if step and step < _SHORTER * lead.amount:
            hours = lead.amount / 3600
            enough = f"{hours:g}h" if lead.in_seconds else lead.amount
            apart = f", but the rows are {timedelta(seconds=step)} apart" * lead.in_seconds
            cells.fail(
                f"{name!r} is forecast further ahead than the row before{apart}, so it would learn"
                f" from outcomes that were not known yet; give --delay, which is at least {enough}"
            )


def _spacing(cells: Cells) -> float | None:
    """The usual seconds from one round to the next, if they are times."""
    times = round_seconds(cells["round"].unique()) if "round" in cells else pl.Series([0.0])
    steps = np.diff(np.unique(times.drop_nulls().to_numpy()))
    return float(np.median(steps)) if len(steps) else None


def _check_order(cells: Cells) -> None:
    if not cells.guessed_keys or "round" not in cells or cells["round"].is_sorted():
        return
    rounds = cells["round"].unique(maintain_order=True)
    steps = iso_seconds(rounds).diff()
    # A few lines of a stream may be late ones, but not a whole run of them.
    backwards = len(rounds) > _LONGEST_LATE_RUN and steps.count() and (steps < 0).all()
    if backwards or (cells.whole and (steps < 0).any()):
        place = (steps < 0).arg_true()[0]
        cells.fail(
            f"{rounds[place]} comes after {rounds[place - 1]}, so its forecast would learn from"
            " the future; sort the rows, or give --delay 0s to take them in order of time"
        )
