"""Windows of forecasts, as Nixtla's libraries give them: a series' next rounds, issued together.

A backtest's windows have a cutoff. A file of new forecasts has none, and is one window a series.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.codes import Codes, combined, greatest, ranks_of
from hedgerow.schema.phrases import first_few
from hedgerow.schema.texts import Coded, Texts, codes_of
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse.cells import OUTCOME_TEXT, Cells
from hedgerow.tables.parse.dates import round_seconds
from hedgerow.tables.parse.header import PREDICTIONS, plain
from hedgerow.tables.reshape.outcomes import check_pair, has_outcome
from hedgerow.tables.settings import Known

_NO_TIME = "is not a time of the same kind as the cutoff"


def has_nixtla_names(cells: Cells) -> bool:
    return {"unique_id", "ds"} <= set(map(plain, cells.origins[0].roles))


def with_windows(
    cells: Cells, outcomes: Cells | None, known: Known | None, options: ReadOptions
) -> tuple[Cells, Cells | None]:
    """Gives horizons and times of issue to the lines of windows that lack them."""
    if "round" not in cells:
        return cells, outcomes
    if cells.convention == "nixtla":
        if "series" in cells and not (named := cells.have("series")).all():
            lacking = cells.origins[cells.origin_of[named.argmin()]].name
            raise InputError(f"{lacking}: it needs a series column, as the other files have one")
        cells, outcomes = _outcomes_apart(cells, outcomes)
        cells = _ranked(cells)
    elif known and cells.whole and outcomes is None and not has_outcome(cells).any():
        cells = _for_task(cells, known)
    if (timed := cells.have("issued_at")).any() and not timed.all():
        cells = _issued(_ranked(cells) if "horizon" in cells else cells, outcomes, options)
    return cells, outcomes


def _for_task(cells: Cells, known: Known) -> Cells:
    """New forecasts take the horizons that the task has learnt."""
    if "horizon" in cells:
        return cells
    if known.needs_horizons or (
        not known.experts and has_nixtla_names(cells) and "outcome" not in cells
    ):
        _check_counted(cells, list(known.horizons))
        return _ranked(cells)
    return cells


def _check_counted(cells: Cells, horizons: list[str]) -> None:
    if set(horizons) != set(map(str, range(1, len(horizons) + 1))):
        cells.fail(f"new forecasts need a horizon column, with some of {first_few(horizons)}")


def _outcomes_apart(cells: Cells, outcomes: Cells | None) -> tuple[Cells, Cells | None]:
    """A backtest's own outcomes join those that came later, in other files."""
    predicts = cells.have(PREDICTIONS, "value")
    if "outcome" not in cells or not predicts.any() or (outcomes is None and predicts.all()):
        return cells, outcomes
    if outcomes is not None:
        check_pair(cells.drop("outcome", "known_at"), outcomes)
    names = ("round", "series", "outcome", OUTCOME_TEXT, "known_at")
    own = replace(cells.drop(*set(cells.columns).difference(names)), warnings=[])
    joined = own if outcomes is None else replace(Cells.concat([own, outcomes]), whole=own.whole)
    joined.refuse("round", _times(joined).is_null(), _NO_TIME)
    return cells.keeping(predicts).drop(*names[2:]), joined


def _ranked(cells: Cells) -> Cells:
    """Where a source has no horizon, that is a line's place in time within its window."""
    if (given := cells.have("horizon")).all():
        return cells
    places, rounds = cells.texts("round").coded
    times = _times_of(cells, rounds)
    if times.has_nulls():
        cells.refuse("round", times.is_null().to_numpy()[places] & ~given, _NO_TIME)
    windows, ranks = _windows(cells), ranks_of(times.to_numpy())
    in_time = combined([windows, Codes(ranks.numbers[places], ranks.size)]).numbers
    firsts = np.full(windows.size, len(cells))
    np.minimum.at(firsts, windows.numbers, in_time)
    ahead = in_time - firsts[windows.numbers]
    horizons = Texts(Coded(ahead, pl.int_range(1, ahead.max() + 2, eager=True).cast(pl.String)))
    if given.any():
        _check_counted(cells, cells["horizon"].filter(given).unique().sort().to_list())
        horizons = Texts(cells["horizon"].zip_with(pl.Series(given), horizons.column))
    return cells.with_columns(horizon=horizons)


def _issued(cells: Cells, outcomes: Cells | None, options: ReadOptions) -> Cells:
    """New forecasts come after all else, but before any outcome of theirs or of a later round."""
    settled = cells if outcomes is None else outcomes
    settled = settled.keeping(has_outcome(settled))
    new, delay = ~cells.have("issued_at"), options.parsed_delay()
    past = pl.DataFrame({"series": _series(settled).column, "last": _times(settled)})
    known_at = settled["known_at"] if "known_at" in settled else past["last"] + (delay or [0])[0]
    latest = pl.concat([cells["issued_at"].filter(~new), known_at]).max()

    windows, series = _windows(cells), _series(cells).column.to_frame("series")
    first = -greatest(windows, -_times(cells).to_numpy())[windows.numbers]
    lines = series.join(past.group_by("series").max(), "series", "left", maintain_order="left")
    last = lines["last"].to_numpy()
    issued_at = np.where(last >= first, np.nextafter(first, -np.inf), np.array(latest, np.float64))
    times = np.where(new, issued_at, cells.numbers("issued_at"))
    return cells.with_columns(pl.Series("issued_at", times, nan_to_null=True))


def _windows(cells: Cells) -> Codes:
    """They are the same for the lines of one window."""
    parts, timed = [codes_of(_series(cells))], cells.have("issued_at")
    if timed.any():
        parts.append(ranks_of(cells.numbers("issued_at")))
    if not timed.all():
        parts.append(
            Codes(np.where(timed, 0, cells.origin_of.astype(np.int64) + 1), 1 + len(cells.origins))
        )
    return combined(parts)


def _series(cells: Cells) -> Texts:
    return (
        cells.names("series", optional=True) if "series" in cells else Texts.alike("", len(cells))
    )


def _times(cells: Cells) -> pl.Series:
    return cells.texts("round").map(lambda rounds: _times_of(cells, rounds))


def _times_of(cells: Cells, rounds: pl.Series) -> pl.Series:
    """Some of its rounds as times, of the kind that issued_at is if there is one."""
    if cells.numeric_times is False or (
        not cells.numeric_times and round_seconds(cells.texts("round")[:1].column).count()
    ):
        return round_seconds(rounds)
    return rounds.cast(pl.Float64, strict=False)
