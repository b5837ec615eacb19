"""Places the rows of each series in time, so that looking back is not thrown by a missing row."""

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.tables.frequency import DAY, HOUR, WEEK, Frequency

_SLACK = 0.25  # Of a step: how far from its time a reading may be.


class Timeline:
    """Over rows sorted by series. `start` is where each row's series starts; -1 is no row."""

    def __init__(self, rows: pl.DataFrame, frequency: Frequency) -> None:
        self._frequency = frequency
        self._start = rows["start"].to_numpy()
        places = rows.select(_place(frequency)).to_series()
        self._placed = places.is_not_null().to_numpy()
        self._elapsed = self._local = places.fill_null(0).to_numpy()
        if frequency.unit == "microsecond":
            # Clocks change by an hour at most. A greater change is another zone's spelling.
            change = pl.col("offset").diff()
            changes = pl.when(change.abs() <= HOUR).then(change).otherwise(0).cum_sum()
            self._local = self._elapsed + rows.select(changes).to_series().to_numpy()

    def steps(self, since: Ints, until: Ints) -> Floats:
        """How many steps apart the rows are, or NaN if an id does not say."""
        clock = self._clock(1)
        steps = (clock[until] - clock[since]) / self._frequency.step
        return np.where(self._placed[since] & self._placed[until], steps, np.nan)

    def seasons_back(self, season: int, rows: Ints, latest: Ints) -> tuple[Ints, Ints]:
        """The rows at the fewest whole seasons earlier that bring `rows` to `latest` or before."""
        seasons = np.ceil((np.nan_to_num(self.steps(latest, rows)) - _SLACK) / season).clip(1)
        back, clock = season * seasons.astype(np.int64), self._clock(season)
        then, base = self._before(rows, back, clock), self._before(latest, back, clock)
        if self._frequency.unit != "microsecond" or season in self._frequency.seasons:
            return then, base
        by_rows, back = self._fills_days(season, rows), season * -((latest - rows) // season)
        return np.where(by_rows, rows - back, then), np.where(by_rows, latest - back, base)

    def _clock(self, steps: int) -> Ints:
        """Days follow the clock on the wall, and shorter spans the time that has passed."""
        return self._elapsed if steps * self._frequency.step % DAY else self._local

    def _fills_days(self, season: int, rows: Ints) -> Flags:
        """Where that many rows keep making whole days or weeks, as a shop's opening hours do."""
        now, once, twice = (self._local[(rows - n * season).clip(0)] for n in range(3))
        cycle = DAY if self._frequency.step < DAY else WEEK
        repeats = (now - once == once - twice) & ((now - once) % cycle == 0)
        return np.asarray(repeats & (rows - 2 * season >= self._start[rows]))

    def _before(self, rows: Ints, steps: Ints, clock: Ints) -> Ints:
        step, start = self._frequency.step, self._start[rows]
        earliest = clock.min() if len(clock) else 0  # Spares most first seasons a search.
        wanted, slack = clock[rows] - steps * step, int(step * _SLACK)
        possible = (rows >= 0) & self._placed[rows] & (wanted + slack >= earliest)
        found = np.maximum(rows - steps, start)  # Right unless rows are missing in between.
        if len(missed := np.flatnonzero(possible & (clock[found] != wanted))):
            found[missed] = self._nearest(start[missed], wanted[missed], clock, slack)
        return np.where(possible, found, -1)

    def _nearest(self, start: Ints, wanted: Ints, clock: Ints, slack: int) -> Ints:
        rows = np.flatnonzero(self._placed)
        # numpy orders complex numbers by their real part first: here by series, then by time.
        keys, sought = self._start[rows] + 1j * clock[rows], start + 1j * wanted
        order = np.argsort(keys, kind="stable")
        after = np.searchsorted(keys[order], sought)
        found, least = np.full(len(sought), -1), np.full(len(sought), slack + 1)
        for side in (after, after - 1):
            row = rows[order.take(side, mode="clip")]
            distance = np.abs(clock[row] - wanted)
            nearer = (self._start[row] == start) & (distance < least)
            found[nearer], least[nearer] = row[nearer], distance[nearer]
        return found


def _place(frequency: Frequency) -> pl.Expr:
    """Each row's place in the frequency's unit."""
    day = (pl.col("instant") + pl.col("offset").fill_null(0)).cast(pl.Datetime("us")).dt.date()
    weekday = pl.business_day_count(pl.date(1970, 1, 1), day)
    return {
        "row": pl.col("number"),
        "counter": pl.col("round").cast(pl.Int64, strict=False),
        "microsecond": pl.col("instant"),
        "weekday": pl.when(day.dt.is_business_day()).then(weekday),
        "month": 12 * day.dt.year() + day.dt.month(),
    }[frequency.unit].cast(pl.Int64)
