"""Baseline experts (last value, means, smoothing, drift, seasonal) for a series that has none.

Each uses only the outcomes that were known before its round.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import msgspec
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.context_columns import padded
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts, grouped, joined
from hedgerow.tables.frequency import (
    SAMPLED,
    Frequency,
    frequency_of,
    instants_of,
    next_round,
    runs_backwards,
)
from hedgerow.tables.slices import rows_of
from hedgerow.tables.timeline import Timeline

_WINDOWS, _SMOOTHING, _DRIFT_VALUES = (4, 16), (0.5, 0.1), 16
_REMEMBERED = 400  # Rounds, beyond a season. The slowest smoothing has forgotten them to rounding.
_GIVEN = {"series": pl.String, "round": pl.String, "value": pl.Float64, "known_at": pl.Float64}
# A guessed round is one that `upcoming` made up, and that no table has had since.
_STORED = {**_GIVEN, "forecast": pl.Boolean, "guessed": pl.Boolean}


class Baselines:
    """Remembers the end of each series, so that a table can come in pieces."""

    def __init__(self, seasons: Sequence[int] = (), memory: bytes = b"") -> None:
        if any(season < 2 for season in seasons):
            raise InputError("a season is at least 2 rounds long")
        self._given = tuple(seasons)
        past = pl.read_ipc(memory) if memory else pl.DataFrame(schema=_STORED)
        if "guessed" not in past:  # An earlier release stored it.
            past = past.with_columns(guessed=False)
        self._past = _with_instants(past.select(*_STORED))
        settled = past["frequency"].first() if "frequency" in past else None
        self._settled = msgspec.json.decode(str(settled or "null"), type=Frequency | None)

    def memory(self) -> bytes:
        """The saved state, from which a new instance can resume."""
        frequency = pl.lit(msgspec.json.encode(self._settled).decode())
        stored = self._past.select(*_STORED).with_columns(frequency=frequency)
        return stored.write_ipc(None, compression="zstd").getvalue()

    def add_to(self, table: Table) -> Table:
        """The table with the baselines as more experts. A round is never forecast twice."""
        return self._add(table, guessed=False)

    def upcoming(self) -> Table | None:
        """Predictions for the next round of each series, where its id can be extrapolated."""
        ends = self._past.group_by("series", maintain_order=True).agg(
            pl.col("round").filter(~pl.col("guessed")).tail(SAMPLED), pl.col("value").last()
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
        return self._add(Table([], list(found.values()), empty, unknown, series), guessed=True)

    def _add(self, table: Table, *, guessed: bool) -> Table:
        if table.kind != "point" or table.horizons or table.reports:
            raise InputError("baselines need one number for each series and round, in one table")
        rows, places = self._merged(table, guessed)
        frequency = self._settled or self._frequency_of(rows)
        seasons = self._given or frequency.seasons
        kept = _REMEMBERED + max(seasons, default=0)
        latest = _latest_known(rows, places, table.issued_at)
        timeline = Timeline(rows, frequency)
        columns = _from_last_values(rows, places, latest, timeline)
        for season in seasons:
            columns |= _from_season(rows, places, latest, timeline, season, kept)
        predictions = np.column_stack([table.predictions, *columns.values()])
        done = rows["forecast"].to_numpy(writable=True)
        predictions[done[places]] = np.nan
        # A round with no prediction keeps its outcome here: the task could not match it.
        done[places] |= ~np.isnan(predictions).all(axis=1)
        outcomes = np.where(done[places], table.outcomes, np.nan)

        from_end = pl.col("number").max().over("start") - pl.col("number")
        rows = rows.with_columns(forecast=done).filter(from_end <= kept)
        self._past = rows.select(self._past.columns)
        if clash := columns.keys() & set(table.experts):
            raise InputError(f"an expert is already named {min(clash)!r}, as a baseline is")
        experts = [*table.experts, *columns]
        return replace(table, experts=experts, predictions=predictions, outcomes=outcomes)

    def _merged(self, table: Table, guessed: bool) -> tuple[pl.DataFrame, Ints]:
        """Remembered and new rows, sorted by series, and the index there of each new row.

        A row's `number` counts the rows before it that were not guessed, and `start` is the index
        of its series' first row.
        """
        count = len(table.rounds)
        given = {
            "series": Texts.of(table.series or [""] * count).column,
            "round": Texts.of(table.rounds).column,
            "value": table.outcomes,
            "known_at": np.full(count, np.nan) if table.known_at is None else table.known_at,
        }
        new = pl.DataFrame(given, _GIVEN, nan_to_null=True)
        new = _with_instants(new.with_columns(forecast=False, guessed=guessed))
        both = pl.concat([self._past, new])
        # One moment is one round, however it is spelt.
        text = pl.when(pl.col("instant").is_null()).then("round")
        groups, firsts = grouped(*both.select("series", "instant", text))
        rows = both.with_row_index("arrival")
        if len(firsts) < len(both):
            came = pl.when(~pl.col("guessed")).then("arrival")
            rows = (
                rows.with_columns(group=groups, came=came)
                .group_by("group", maintain_order=True)
                .agg(
                    pl.col("series", "round", "instant", "offset").last(),
                    pl.col("value", "known_at").last(ignore_nulls=True),
                    pl.col("forecast").any(),
                    pl.col("guessed").all(),
                    arrival=pl.col("came").min().fill_null(pl.col("arrival").min()),
                )
            )
        rows = rows.with_row_index("was").sort("arrival").sort("series", maintain_order=True)
        index, real = pl.int_range(pl.len()), (~pl.col("guessed")).cast(pl.Int64)
        opens = pl.col("series").ne_missing(pl.col("series").shift())
        rows = rows.with_columns(
            start=pl.when(opens).then(index).forward_fill(), number=real.cum_sum() - real
        )
        places = np.empty(len(rows), np.int64)
        places[rows["was"].to_numpy()] = np.arange(len(rows))
        return rows, places[groups[len(self._past) :]]

    def _frequency_of(self, rows: pl.DataFrame) -> Frequency:
        """That of the first series to have enough rounds, wherever the table is cut into pieces."""
        rank = pl.col("number") - pl.col("number").gather("start")
        heads = rows.select("start", "round", "arrival", "guessed", rank=rank)
        heads = heads.filter(pl.col("rank") < SAMPLED, ~pl.col("guessed"))
        longest = pl.col("start").sort_by(-pl.col("rank"), "arrival").first()
        rounds = heads.filter(pl.col("start") == longest)["round"].to_list()
        if len(rounds) > 2 and runs_backwards(rounds):
            raise InputError(
                "the rounds run from newest to oldest; baselines need the oldest first"
            )
        frequency = frequency_of(rounds)
        self._settled = frequency if len(rounds) == SAMPLED else None
        return frequency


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


def _with_instants(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.hstack(instants_of(rows["round"]))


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


def _from_last_values(
    rows: pl.DataFrame, places: Ints, latest: Ints, timeline: Timeline
) -> dict[str, Floats]:
    """These pass over a missing value, whether its row is empty or absent."""
    smooth = partial(pl.col("value").ewm_mean, adjust=False, ignore_nulls=True)
    smoothed = rows.select(**{f"smooth_{r}": smooth(alpha=r).over("start") for r in _SMOOTHING})
    start, has_value = rows["start"].to_numpy()[places], rows["value"].is_not_null().to_numpy()
    values, valued = rows["value"].to_numpy(), np.append(-1, np.flatnonzero(has_value))
    count = np.where(latest >= start, np.cumsum(has_value)[latest], 0)

    def row_of(back: int) -> Ints:
        return np.asarray(valued.take(count - back, mode="clip"))

    def at(column: Floats, row: Ints) -> Floats:
        return np.where(row >= start, column[row], np.nan)

    recent = [at(values, row_of(back)) for back in range(max(_WINDOWS))]
    columns = {"last": recent[0]}
    columns |= {f"mean_{window}": np.mean(recent[:window], axis=0) for window in _WINDOWS}
    columns |= {column.name: at(column.to_numpy(), latest) for column in smoothed}
    oldest = row_of(_DRIFT_VALUES)
    span = timeline.steps(oldest, latest)
    rise = timeline.steps(latest, places) * (recent[0] - at(values, oldest))
    return columns | {"drift": recent[0] + rise / np.where(span > 0, span, np.nan)}


def _from_season(
    rows: pl.DataFrame, places: Ints, latest: Ints, timeline: Timeline, season: int, kept: int
) -> dict[str, Floats]:
    values, number = rows["value"].to_numpy(), rows["number"].to_numpy()
    start, oldest = rows["start"].to_numpy()[places], number[places] - kept

    def at(row: Ints) -> Floats:
        # A whole table looks no further back than one in pieces can remember.
        known = (row >= start) & (row <= latest) & (number[row.clip(0)] >= oldest)
        return np.where(known, values[row.clip(0)], np.nan)

    then, base = map(at, timeline.seasons_back(season, places, latest))
    return {f"season_{season}": then, f"season_{season}_change": at(latest) + then - base}
