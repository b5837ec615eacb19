"""Works out the calibration of a task's latest forecasts, over all its series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.learning.metrics.scores import SET_ASIDE
from hedgerow.ledger.archive.parquet import read_columns
from hedgerow.ledger.archive.rows import numbers_of
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.calibration import Calibration, added_calibrations
from hedgerow.views.sections import MOST_FILES

_MOST_ROUNDS, _MOST_NUMBERS = 20_000, 2**20
_BINS = 10
_PART_BITS = 16
_COLUMNS = "settled_position", "part", "step", "outcome", "lower", "upper", "forecast"


class _Rounds(NamedTuple):
    """Oldest first. A round comes again for each correction."""

    ids: Ints
    steps: Floats
    outcomes: Floats
    lower: Floats
    upper: Floats
    forecasts: Floats


def calibration_of(store: Store) -> Calibration:
    """As in the scores, revisions count, and rounds with a suspect outcome do not."""
    kind, labels = store.settings.kind, store.learners.labels
    if kind == "actions":
        return Calibration()
    room = min(_MOST_ROUNDS, _MOST_NUMBERS // store.learners.components)
    seen, parts = np.zeros(0, np.int64), []
    for rounds in _newest_first(store, room):
        ids, from_end = np.unique(rounds.ids[::-1], return_index=True)
        rows = len(rounds.ids) - 1 - np.sort(from_end[~np.isin(ids, seen)])
        seen = np.append(seen, ids)
        rows = rows[(rounds.steps[rows] > SET_ASIDE) & ~np.isnan(rounds.outcomes[rows])][:room]
        _, _, outcomes, lower, upper, forecasts = _Rounds._make(each[rows] for each in rounds)
        if kind == "point":
            given = np.isfinite(lower) & np.isfinite(upper)
            parts.append(_of_levels(np.c_[lower, upper][given], outcomes[given], np.zeros(2)))
        elif kind == "quantiles" and labels:
            parts.append(_of_levels(forecasts, outcomes, np.array(labels, float)))
        elif kind == "probabilities":
            is_class = np.arange(forecasts.shape[1]) == outcomes[:, np.newaxis]
            parts.append(_of_chances(forecasts, is_class if labels else outcomes))
        if not (room := room - len(rows)):
            break
    return added_calibrations(parts)


def _of_levels(values: Floats, outcomes: Floats, levels: Floats) -> Calibration:
    cases, gaps = np.full(len(levels), float(len(values))), values - outcomes[:, np.newaxis]
    sums = cases, cases * levels, (gaps > 0).sum(axis=0), (gaps >= 0).sum(axis=0)
    return Calibration(len(values), *(each.tolist() for each in sums))


def _of_chances(chances: Floats, happened: Floats) -> Calibration:
    bins = np.minimum(chances.ravel() * _BINS, _BINS - 1).astype(np.int64)
    cases, stated, came = (
        np.bincount(bins, each.ravel(), _BINS).tolist()
        for each in (np.ones(len(bins)), chances, happened.astype(float))
    )
    return Calibration(len(chances), cases, stated, came, came)


def _newest_first(store: Store, most: int) -> Iterator[_Rounds]:
    sealed = store.sealed
    for stretch in (store.recent, *(piece.stretch for piece in reversed(sealed.pieces))):
        for stop in range(len(stretch.records), 0, -most):
            yield _of_stretch(stretch, stretch.records[max(0, stop - most) : stop])
    for file in [file for file in sealed.files if file.rows][: -MOST_FILES - 1 : -1]:
        rows = read_columns(sealed, file, _COLUMNS).drop_nulls(["settled_position", "forecast"])
        ids = pl.col("settled_position") * 2**_PART_BITS + pl.col("part")
        numbers = rows.select(ids, "step", "outcome", "lower", "upper").get_columns()
        forecasts = numbers_of(rows["forecast"], store.learners.components)
        yield _Rounds._make([*(column.to_numpy() for column in numbers), forecasts])


def _of_stretch(stretch: Stretch, records: Ints) -> _Rounds:
    parts = stretch.parts(stretch.headers(records))
    parts = parts.some(
        (parts.heads["change"] != log.CARRIED) & (parts.heads["settled"] != log.NEVER)
    )
    lower, upper, _, forecasts, _ = stretch.outputs(parts)
    ids = parts.heads["settled"] << _PART_BITS | parts.numbers
    outcomes = stretch.outcomes(records[parts.owners])
    return _Rounds(ids, parts.heads["step"], outcomes, lower, upper, forecasts)
