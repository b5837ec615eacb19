"""Every final forecast that a task has issued, read from its history and not from its stream."""

from collections.abc import Iterator

import polars as pl

from hedgerow.ledger.archive.life import life
from hedgerow.ledger.archive.rows import arrays_of, experts_in, in_narrow_pieces
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.store import Store
from hedgerow.schema.forecasts import Forecast

_AT_ONCE = 2**14


def past_forecasts(store: Store, series: str | None = None) -> Iterator[list[Forecast]]:
    """In the order of issue; of one series, or of all."""
    for window in life(store):
        wanted = window.filter("final", True if series is None else pl.col("series") == series)
        yield from (forecasts_in(store, rows) for rows in in_narrow_pieces(wanted, _AT_ONCE))


def forecasts_in(store: Store, rows: pl.DataFrame) -> list[Forecast]:
    experts = experts_in(rows)
    outputs = arrays_of(rows, store.symbols.names, experts).outputs
    ids, keys = rows["round"].to_list(), rows.select("series", "horizon").rows()
    return as_forecasts(store.learners, outputs, ids, keys, final=True, experts=experts)
