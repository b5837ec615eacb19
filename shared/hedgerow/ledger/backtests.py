"""Gives past rounds the predictions of experts who were not there. A rebuild then learns them."""

from dataclasses import replace
from itertools import chain, compress

import numpy as np

from hedgerow.errors import InputError
from hedgerow.ledger import statuses as status
from hedgerow.ledger.admission import admit_keys
from hedgerow.ledger.batch import ADD, PADDED, EventBatch
from hedgerow.ledger.encode.blocks import block_batch, without_sleepers
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.running import run
from hedgerow.ledger.store import Store
from hedgerow.schema.blocks import PREDICT, Block
from hedgerow.schema.changes import Add
from hedgerow.schema.control import check_backtest
from hedgerow.schema.events import Tick
from hedgerow.schema.ids import select_ids


def add_backtest(ledger: Ledger, block: Block, time_ms: int, sender: str = "") -> Add:
    """Only the block's predictions count, and none replaces one that a round has.

    Raises InputError if it does not suit the task. If no row matches, no expert joins.
    """
    store = ledger.store
    check_backtest(store.settings)
    ledger.add_events([Tick()], time_ms, "")
    ledger.run_queue()
    if not store.symbols.labels.settled:
        raise InputError("the task has no rounds yet; feed it the backtest instead")
    block, rows = _of_known_keys(store, without_sleepers(block)), len(block.predictions)
    if matched := _count_matches(store, block):
        batch = _batch(store, block)  # This is what may be refused.
        store.change_log.use_roles()
        store.refit()
        store.counts["rewrites"] += 1
        run(store, batch)
    added = Add(
        list(map(store.change_log.name_of, block.experts)) * bool(matched), matched, rows - matched
    )
    store.record(added, sender)
    return added


def _count_matches(store: Store, block: Block) -> int:
    if not len(block.steps):
        return 0
    nobody = replace(block, experts=[], predictions=block.predictions[:, :0])
    run(store, batch := _batch(store, nobody))
    return int(np.count_nonzero(batch.statuses[:, 0] == status.APPLIED))


def _batch(store: Store, block: Block) -> EventBatch:
    batch = block_batch(block, store, 0)
    batch.events["step"] = ADD | PADDED
    return batch


def _of_known_keys(store: Store, block: Block) -> Block:
    """The rows that have predictions, for series and horizons that the task has or has parked."""
    symbols, blank = store.symbols, [""] * len(block.steps)
    series, horizons = block.series or blank, block.horizons or blank
    names = dict.fromkeys(series)
    if parked := store.parked.find([name for name in names if name not in symbols.series_numbers]):
        present = (name for name in names if name in symbols.series_numbers)
        admit_keys(store, ((name, None) for name in chain(present, *(some for _, some in parked))))
    lines = block.steps & PREDICT != 0
    kept = lines & (np.fromiter(map(symbols.key_of, series, horizons), np.int64, len(lines)) > 0)
    return Block(
        block.experts,
        select_ids(block.ids, kept),
        np.full(kept.sum(), PREDICT, np.uint8),
        block.predictions[kept[lines]],
        np.full(kept.sum(), np.nan),
        list(compress(series, kept)),
        list(compress(horizons, kept)),
        block.kind,
        block.labels,
    )
