"""A task's corrected history as a table, which replays in the order that things happened."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.ledger.history.scan import NEVER
from hedgerow.ledger.reading import open_items, read_rounds, settled_items
from hedgerow.ledger.store import Store
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats, Records
from hedgerow.schema.context_columns import shown_column
from hedgerow.schema.table import Table
from hedgerow.schema.texts import Texts

_MOST_BYTES = 4 * 2**30
_LINES = 2**19


class HistoryTable(NamedTuple):
    """The times in the table count outcomes: a row is issued at the number known by then."""

    table: Table
    forecasts: Floats  # As issued, by row and component.
    settled: Records  # An ITEM for each settled round.


def history_table(store: Store) -> HistoryTable:
    """The store must be drained. Rounds that have no outcome yet are in the table too."""
    symbols, learners, kind = store.symbols, store.learners, store.settings.kind
    waits = kind != "actions"  # A choice with no losses has no line in a table.
    items = settled_items(store, expired=waits)
    settled = items[items["settled"] != NEVER]
    items = np.concatenate([items, open_items(store)]) if waits else items
    items = items[np.argsort(items["issued"], kind="stable")]

    shape = len(items), len(symbols.experts), learners.components
    if 8 * np.prod(shape) > _MOST_BYTES:
        raise InputError(f"{shape[0]:,} rounds by {shape[1]:,} experts would take over 4 GiB")
    found = read_rounds(store, items, predictions=True, weights=False)
    predictions = found.predictions
    if waits:
        predictions[abs(predictions) > limits.MAGNITUDE] = np.nan

    known = np.unique(settled["settled"])
    issued_at = np.searchsorted(known, items["issued"]).astype(np.float64)
    known_at = np.searchsorted(known, items["settled"]).astype(np.float64) + 1
    known_at[items["settled"] == NEVER] = np.nan
    series, horizons = (
        Texts(pl.Series(keys, dtype=pl.String).gather(items["key"].copy())) if any(keys) else None
        for keys in zip(*symbols.keys, strict=True)
    )
    table = Table(
        list(symbols.experts),
        Texts.of(found.ids),
        predictions if learners.labels else predictions[..., 0],
        items["outcome"].copy() if waits else np.zeros(len(items)),
        series,
        horizons,
        issued_at,
        known_at,
        kind,
        learners.labels,
        context=dict(zip(symbols.context, map(shown_column, found.context.T), strict=True)),
    )
    return HistoryTable(table, found.split().values, settled)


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
    for name, times in (("issued_at", table.issued_at), ("known_at", table.known_at)):
        by_row[name] = pl.Series(times, nan_to_null=True).cast(pl.Int64)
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
