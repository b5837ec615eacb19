"""Runs a whole table through a ledger, and collects the forecast of each row."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.issued import issued_from
from hedgerow.ledger.ledger import Ledger, Rejection
from hedgerow.schema.blocks import PREDICT
from hedgerow.schema.issued import Issued
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.table import Table

Advance: TypeAlias = Callable[[float], None]  # Told each share of the work as it is done.


def run_table(
    ledger: Ledger, table: Table, advance: Advance | None = None, *, weights: bool = False
) -> Issued:
    """If any of it is rejected, the rest takes effect, and then this raises InputError."""
    store, rejections, outputs = ledger.store, list[Rejection](), None
    experts = len(table.experts) * (weights or table.kind == "actions")
    for block, rows in in_blocks(table):
        new = ledger.apply_block(block, 0, "", weights=weights)[0]
        new = new if len(rows) == len(new) else new[block.steps & PREDICT != 0]
        size = store.learners.output_size() - len(store.learners.experts) * (
            table.kind == "actions"
        )
        if outputs is None:  # Only now are the labels known.
            outputs = np.full((len(table.rounds), size + experts), np.nan)
        outputs[rows, :size] = new[:, :size]
        if experts:
            names = map(store.change_log.name_of, table.experts)
            columns = np.array([store.symbols.columns.get(name, -1) for name in names])
            own = np.flatnonzero((columns >= 0) & (columns < new.shape[1] - size))
            outputs[np.ix_(rows, size + own)] = new[:, size + columns[own]]
        if advance:
            advance(len(rows) / len(table.rounds))
        rejections += ledger.drain().rejections
    if rejections:
        first, more = rejections[0], len(rejections) - 1
        others = f" (and {more:,} more)" * bool(more)
        raise InputError(f"{first.reason}: {first.payload.decode()}{others}")
    if outputs is None:
        outputs = np.full((len(table.rounds), store.learners.output_size() + experts), np.nan)
    keys = table.rounds, table.series
    return issued_from(store.learners, outputs, table.experts, *keys, weights=weights)
