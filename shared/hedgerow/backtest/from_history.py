"""A task's corrected history as a table, which replays in the order that things happened."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.ledger.archive.life import IS_SETTLED, Settled, life
from hedgerow.ledger.archive.rows import arrays_of, experts_in, in_narrow_pieces
from hedgerow.ledger.store import Store
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.context_columns import shown_column
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts

_MOST_BYTES = 4 * 2**30
_LINES, _ROWS = 2**19, 2**16


class HistoryTable(NamedTuple):
    """The times in the table count outcomes: a row is issued at the number known by then."""

    table: Table
    forecasts: Floats  # As issued, by row and component.
    settled: Settled
    real_times: tuple[Floats, Floats]  # `issued_at` and `known_at` in microseconds since 1970.
    chances: Floats | None  # Under bandit feedback, those of each row's draw.


class HistoryTables:
    """Rounds that have no outcome yet are in them too. The store must be drained, and stay so."""

    def __init__(self, store: Store) -> None:
        """This goes through the history once, so that every table has the same columns."""
        self._store, self.settled, self.rows = store, Settled(), 0
        self._experts, self._categories = dict.fromkeys(store.symbols.experts), set[str]()
        self._keys, known = set[str](), [np.zeros((0, 2), np.int64)]
        for rows in self._windows():
            self.settled, self.rows = (
                self.settled.adding(settled := rows.filter(IS_SETTLED)),
                self.rows + len(rows),
            )
            times = pl.col("settled_at").dt.epoch("us").fill_null(0)
            known.append(settled.select("settled_position", times).unique().to_numpy())
            self._experts |= dict.fromkeys(experts_in(rows))
            self._keys.update(name for name in ("series", "horizon") if (rows[name] != "").any())
            context = rows["context"].explode(empty_as_null=False).struct.unnest()
            self._categories.update(context.drop_nulls("category")["name"].unique())
        positions, times_us = np.concatenate(known).T
        self._known, firsts = np.unique(positions, return_index=True)
        self._known_us = _rising(times_us[firsts])

    def whole(self) -> HistoryTable:
        shape = self.rows, len(self._experts), self._store.learners.components
        if 8 * np.prod(shape) > _MOST_BYTES:
            raise InputError(f"{shape[0]:,} rounds by {shape[1]:,} experts would take over 4 GiB")
        return self._table(pl.concat(self._windows()), list(self._experts))

    def pieces(self) -> Iterator[HistoryTable]:
        """In order, each with only its own experts. There is at least one."""
        if not self.rows:
            yield self.whole()
        order = {name: place for place, name in enumerate(self._experts)}
        for window in self._windows():
            for rows in in_narrow_pieces(window, _ROWS):
                yield self._table(rows, sorted(experts_in(rows), key=order.__getitem__))

    def _windows(self) -> Iterator[pl.DataFrame]:
        waits = self._store.settings.kind != "actions"  # A choice with no losses has no line.
        wanted = IS_SETTLED | pl.col("settled_position").is_null() if waits else IS_SETTLED
        return (rows.filter(wanted) for rows in life(self._store))

    def _table(self, rows: pl.DataFrame, experts: list[str]) -> HistoryTable:
        names = self._store.symbols.names
        found, waits = arrays_of(rows, names, experts), names.kind != "actions"
        predictions, outcomes = found.predictions, rows["outcome"].to_numpy(writable=True)
        if waits:
            predictions[abs(predictions) > limits.MAGNITUDE] = np.nan
        issued_at = np.searchsorted(self._known, found.heads["issued"]).astype(np.float64)
        known_at = np.searchsorted(self._known, found.heads["settled"]).astype(np.float64) + 1
        known_at[np.isnan(outcomes)] = np.nan
        series, horizons = (
            Texts(rows[name]) if name in self._keys else None for name in ("series", "horizon")
        )
        context = {
            name: shown_column(column, mixed=name in self._categories)
            for name, column in zip(names.context, found.context.T, strict=True)
        }
        table = Table(
            experts,
            Texts(rows["round"]),
            predictions if names.labels else predictions[..., 0],
            outcomes if waits else np.zeros(len(rows)),
            series,
            horizons,
            issued_at,
            known_at,
            names.kind,
            names.labels,
            context=context,
        )
        # Each time of issue stays between the outcomes that came before and after it.
        ends = np.concatenate([[0], self._known_us, [np.inf]])
        before = issued_at.astype(np.int64)
        issued_us = (1000.0 * found.heads["issued_ms"]).clip(ends[before], ends[before + 1] - 1)
        issued_us = np.where(issued_us > 0, issued_us, np.nan_to_num(ends[1] - 1, posinf=0))
        known_us = np.where(np.isnan(known_at), np.nan, ends[np.nan_to_num(known_at).astype(int)])
        *_, forecasts, weights = found.split()
        chances = weights if self._store.settings.is_bandit else None
        return HistoryTable(table, forecasts, self.settled, (issued_us, known_us), chances)


def _rising(times_us: Ints) -> Ints:
    """A microsecond apart at least, so that they keep their order. 0 is an unknown time."""
    steps = np.arange(len(times_us))
    first = next(iter(times_us[times_us > 0]), 1)
    return np.maximum.accumulate(np.where(times_us > 0, times_us, first) - steps) + steps


def history_table(store: Store) -> HistoryTable:
    return HistoryTables(store).whole()


def long_frames(
    past: HistoryTable, shown: Callable[[pl.Series], pl.Series] = lambda texts: texts
) -> Iterator[pl.DataFrame]:
    """A line for each value, a piece at a time, with all text passed through `shown`.

    In a wide table, an expert's name could be taken for a role, as could a bare name of context.
    """
    table = past.table
    values = table.predictions if table.labels else table.predictions[..., np.newaxis]
    keys = {"round": table.rounds, "series": table.series, "horizon": table.horizons}
    by_row = {name: shown(Texts.of(key).column) for name, key in keys.items() if key is not None}
    for name, times in zip(("issued_at", "known_at"), past.real_times, strict=True):
        whole = pl.Series(times, nan_to_null=True).cast(pl.Int64)
        by_row[name] = whole.cast(pl.Datetime("us", "UTC"))
    context = {f"context_{name}": _as_series(column) for name, column in table.context.items()}
    experts, labels = (pl.Series(names, dtype=pl.String) for names in (table.experts, table.labels))
    outcomes = pl.Series(table.outcomes, nan_to_null=True)
    if table.kind == "quantiles":
        by_label = {"quantile": labels.cast(pl.Float64)}
    else:
        by_label = {"class": shown(labels)} if table.labels else {}
        outcomes = shown(labels).gather(outcomes.cast(pl.UInt32)) if table.labels else outcomes
    step = max(1, _LINES // max(1, values.shape[1] * values.shape[2]))
    for start in range(0, max(1, len(values)), step):
        given = ~np.isnan(piece := values[start : start + step])
        rows, whose, which = np.nonzero(given)
        rows += start
        columns = {name: column.gather(rows) for name, column in by_row.items()}
        columns["expert"] = shown(experts).gather(whose)
        columns |= {name: column.gather(which) for name, column in by_label.items()}
        columns["value"] = pl.Series(piece[given])
        if past.chances is not None:
            columns["value"] = columns["value"].replace(np.inf, None)
            columns["probability"] = pl.Series(past.chances[rows, whose]).fill_nan(0.0)
        if table.kind != "actions":
            columns["outcome"] = outcomes.gather(rows)
            columns["blend"] = pl.Series(past.forecasts[rows, which], nan_to_null=True)
        columns |= {name: column.gather(rows) for name, column in context.items()}
        yield pl.DataFrame(columns)


def _as_series(column: NDArray[Any]) -> pl.Series:
    """A column of context. Beside categories, numbers are text too."""
    if column.dtype != object:
        return pl.Series(column, nan_to_null=True)
    return pl.Series([None if one is None else str(one) for one in column], dtype=pl.String)
