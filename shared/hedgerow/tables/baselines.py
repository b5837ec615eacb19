"""Baseline experts (last value, means, smoothing, drift, seasonal) for a series that has none.

Each uses only the outcomes that were known before its round.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.context_columns import padded
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, joined
from hedgerow.tables.frequency import next_round, runs_backwards, seasons_of
from hedgerow.tables.slices import rows_of

_WINDOWS, _SMOOTHING, _DRIFT_ROUNDS = (4, 16), (0.5, 0.1), 16
_REMEMBERED = 400  # Rounds, beyond a season. The slowest smoothing has forgotten them to rounding.
_SAMPLED, _EVEN = 12, 3  # How many ids it takes to infer the seasons, and the next round.
_KEY = ["series", "round"]
_SCHEMA = {"series": pl.String, "round": pl.String, "value": pl.Float64, "known_at": pl.Float64}


class Baselines:
    """Remembers the end of each series, so that a table can come in pieces."""

    def __init__(self, seasons: Sequence[int] = (), memory: bytes = b"") -> None:
        if any(season < 2 for season in seasons):
            raise InputError("a season is at least 2 rounds long")
        self._given = self._seasons = tuple(seasons)
        self._past = pl.DataFrame(schema={**_SCHEMA, "forecast": pl.Boolean})
        if memory:
            self._past = pl.read_ipc(memory)

    def memory(self) -> bytes:
        """The saved state, from which a new instance can resume."""
        return self._past.write_ipc(None, compression="zstd").getvalue()

    def add_to(self, table: Table) -> Table:
        """The table with the baselines as more experts. A round is never forecast twice."""
        if table.kind != "point" or table.horizons or table.reports:
            raise InputError("baselines need one number for each series and round, in one table")
        rows, places = self._merged(table)
        self._seasons = self._given or self._seasons_of(rows)
        latest = _latest_known(rows, places, table.issued_at)
        columns = _predict(rows, places, latest, self._seasons)
        predictions = np.column_stack([table.predictions, *columns.values()])
        done = rows["forecast"].to_numpy(writable=True)
        predictions[done[places]] = np.nan
        # A round with no prediction keeps its outcome here: the task could not match it.
        done[places] |= ~np.isnan(predictions).all(axis=1)
        outcomes = np.where(done[places], table.outcomes, np.nan)

        kept = _REMEMBERED + max(self._seasons, default=0)
        from_end = pl.len().over("series") - pl.int_range(pl.len()).over("series")
        self._past = rows.with_columns(forecast=done).filter(from_end <= kept)
        if clash := columns.keys() & set(table.experts):
            raise InputError(f"an expert is already named {min(clash)!r}, as a baseline is")
        experts = [*table.experts, *columns]
        return replace(table, experts=experts, predictions=predictions, outcomes=outcomes)

    def upcoming(self) -> Table | None:
        """Predictions for the next round of each series, where its id can be extrapolated."""
        ends = self._past.group_by("series", maintain_order=True).agg(
            pl.col("round").tail(_EVEN), pl.col("value").last()
        )
        after = cache(next_round)  # Most series end on the same ids.
        found = {
            series: following
            for series, rounds, value in ends.iter_rows()
            if value is not None and (following := after(tuple(rounds)))
        }
        if not found:
            return None
        empty, unknown = np.empty((len(found), 0)), np.full(len(found), np.nan)
        series = list(found) if any(found) else None
        return self.add_to(Table([], list(found.values()), empty, unknown, series))

    def _merged(self, table: Table) -> tuple[pl.DataFrame, Ints]:
        """Remembered and new rows, sorted by series, and the index there of each new row."""
        count = len(table.rounds)
        given = {
            "series": Texts.of(table.series or [""] * count).column,
            "round": Texts.of(table.rounds).column,
            "value": table.outcomes,
            "known_at": np.full(count, np.nan) if table.known_at is None else table.known_at,
        }
        new = pl.DataFrame(given, _SCHEMA, nan_to_null=True).with_columns(forecast=False)
        rows = (
            pl.concat([self._past, new])
            .group_by(_KEY, maintain_order=True)
            .agg(pl.col("value", "known_at").last(ignore_nulls=True), pl.col("forecast").any())
            .sort("series", maintain_order=True)
        )
        found = new.join(rows.select(_KEY).with_row_index(), on=_KEY, maintain_order="left")
        return rows, found["index"].to_numpy().astype(np.int64)

    def _seasons_of(self, rows: pl.DataFrame) -> tuple[int, ...]:
        first = rows.filter(pl.col("series") == pl.col("series").first())["round"]
        rounds = first.head(_SAMPLED).to_list()
        if len(rounds) > 2 and runs_backwards(rounds):
            raise InputError(
                "the rounds run from newest to oldest; baselines need the oldest first"
            )
        settled = self._seasons and (self._past["series"].unique_counts() >= _SAMPLED).any()
        return self._seasons if settled else seasons_of(rounds)


def with_baselines(table: Table, seasons: Sequence[int]) -> Table:
    """A whole table with baselines. One with only outcomes also gains its next round."""
    baselines = Baselines(seasons)
    if runs_backwards(table.rounds):
        table = rows_of(table, np.arange(len(table.rounds))[::-1])
    past = baselines.add_to(table)
    if not is_bare(table) or (ahead := baselines.upcoming()) is None:
        return past
    return replace(
        past,
        rounds=joined(past.rounds, ahead.rounds),
        predictions=np.concatenate([past.predictions, ahead.predictions]),
        outcomes=np.append(past.outcomes, ahead.outcomes),
        series=past.series and joined(past.series, ahead.series or [""]),
        context=padded(past.context, len(ahead.rounds)),
    )


def is_bare(table: Table) -> bool:
    """Whether it has no experts and no times, so that its next round can be forecast now."""
    return not table.experts and table.issued_at is None


def _latest_known(rows: pl.DataFrame, places: Ints, issued_at: Floats | None) -> Ints:
    """For each place, the last row before it whose value was known in time, or -1."""
    indexed = rows.with_row_index().with_columns(pl.col("index").cast(pl.Int64))
    limit = places - 1
    if issued_at is not None:
        times = pl.col("known_at").fill_null(-np.inf).cum_max().over("series")
        known = indexed.select("series", "index", time=times).sort("time", "index")
        asked = pl.DataFrame({"series": rows["series"][places], "time": issued_at})
        asked = asked.with_row_index("row").sort("time")
        found = asked.join_asof(known, on="time", by="series", check_sortedness=False)
        limit = np.minimum(limit, found.sort("row")["index"].fill_null(-1).to_numpy())
    with_value = pl.when(pl.col("value").is_not_null()).then("index").forward_fill().fill_null(-1)
    latest = indexed.select(with_value).to_series().to_numpy()
    return np.where(limit >= 0, latest[limit], -1)


def _predict(
    rows: pl.DataFrame, places: Ints, latest: Ints, seasons: Sequence[int]
) -> dict[str, Floats]:
    value = pl.col("value")
    smooth = partial(value.ewm_mean, adjust=False, ignore_nulls=True)
    states = rows.select(
        value,
        start=(pl.int_range(pl.len()) - pl.int_range(pl.len()).over("series")),
        filled=value.forward_fill().over("series"),
        **{f"smooth_{rate}": smooth(alpha=rate).over("series") for rate in _SMOOTHING},
    )
    start, ahead = states["start"].to_numpy()[places], places - latest
    arrays = {name: states[name].to_numpy() for name in states.columns}

    def at(name: str, row: Ints) -> Floats:
        return np.where((row >= start) & (latest >= start), arrays[name][row.clip(0)], np.nan)

    last = at("value", latest)
    columns = {"last": last}
    for window in _WINDOWS:
        columns[f"mean_{window}"] = np.mean(
            [at("filled", latest - back) for back in range(window)], axis=0
        )
    columns |= {f"smooth_{rate}": at(f"smooth_{rate}", latest) for rate in _SMOOTHING}
    columns["drift"] = last + ahead * (last - at("filled", latest - _DRIFT_ROUNDS)) / _DRIFT_ROUNDS
    for season in seasons:
        back = season * -(-ahead // season)
        columns[f"season_{season}"] = then = at("value", places - back)
        columns[f"season_{season}_change"] = last + then - at("value", latest - back)
    return columns
