"""Format 1 took each spelling of a moment for a round of its own. This joins those still open."""

import numpy as np
import polars as pl

from hedgerow.ledger.archive.life import open_rows, versions_of
from hedgerow.ledger.archive.rows import ROUND, identified
from hedgerow.ledger.batch import row_batch
from hedgerow.ledger.open_rounds import FREE
from hedgerow.ledger.running import run
from hedgerow.ledger.statuses import REPEAT
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints

_ROWS_AT_ONCE = 2**14


def drop_second_spellings(store: Store) -> Ints:
    """Take out each open row that repeats another, or one in the history.

    Returns the rows whose outcome has come under another spelling.
    """
    keys = [
        open_rows(store, rows).select("series", "round", "horizon", "row")
        for rows in store.open.in_turns(_ROWS_AT_ONCE)
    ]
    if not keys:
        return np.zeros(0, np.int64)
    waiting = identified(pl.concat(keys))
    filed = identified(versions_of(store, waiting))
    kept = waiting.unique([*ROUND, "horizon"], keep="first", maintain_order=True)
    kept = kept.join(filed, [*ROUND, "horizon"], "anti", maintain_order="left")

    repeats, table = np.setdiff1d(waiting["row"], kept["row"]), store.open.table.columns["rows"]
    store.counts["shadowed"] -= np.count_nonzero(table["shadow"][repeats])
    table["state"][repeats], table["shadow"][repeats] = FREE, 0
    store.statuses[REPEAT] += len(repeats)
    store.open.relink()
    store.rebind()

    known = filed.sort("position").unique(ROUND, keep="last").drop_nulls("outcome")
    answered = kept.join(known, ROUND, maintain_order="left")
    return answered.filter(pl.col("round") != pl.col("round_right"))["row"].to_numpy(writable=True)


def settle_answered(store: Store, rows: Ints) -> None:
    """A row that expires is settled by any outcome that its round has."""
    if len(rows):
        expired = int(store.counts["expired"])
        run(store, row_batch(rows, expires=True))
        store.counts["expired"] = expired
