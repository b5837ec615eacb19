"""Swaps a rebuilt rule into a live ledger. The history, and every issued forecast, stay."""

import numpy as np

from hedgerow.learning.learners import Learners
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.open_rounds import FREE, OpenTable
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.rescore import take_key_sums, take_scores
from hedgerow.ledger.store import Store
from hedgerow.rules.interface import OUTLIERS
from hedgerow.schema.arrays import Records
from hedgerow.storage.row_table import RowTable

_OF_THE_RULE = ("learnt", "delayed", "learners", "slack", "corrections")
_OF_THE_TASK = "scores", "timeline", "clock", "timeline_clock", "totals", "expert_counts", "recent"


def swap_in(ledger: Ledger, document: bytes) -> None:
    """Take what `Relearner.pack` gave, or raise InputError having changed nothing."""
    ledger.run_queue()
    store = ledger.store
    relearner = Relearner.unpack(document, store)
    _, waiting = relearner.catch_up(store, last=True)
    learners = _learners(store, relearner)
    relearner.shadows.changed[:] = True
    store.replace(learners, _open_rounds(store, learners, waiting), relearner.shadows)
    store.counts["rebuilds"] += 1
    store.counts["shadowed"] = len(waiting)


def _learners(store: Store, relearner: Relearner) -> Learners:
    """The rebuilt rule, with the task's own scores."""
    old, rebuilt, symbols = store.learners, relearner.learners, store.symbols
    new = Learners(relearner.settings, old.labels, store.custom_loss, store.recent_bytes)
    for learners in (new, rebuilt):
        learners.context_size = old.context_size
        learners.reserve(symbols.series_of_keys, symbols.experts)
    for name, table in new.learnt_tables().items():
        copy_rows(rebuilt.learnt_tables()[name], table)
    keys = len(symbols.keys)
    new.keys.columns["lanes"]["step"][:keys] = old.keys.columns["lanes"]["step"][:keys]
    for name in _OF_THE_TASK:
        setattr(new, name, getattr(old, name))
    new.reserve(symbols.series_of_keys, symbols.experts)
    for name in _OF_THE_RULE:
        new.totals[name] = rebuilt.totals[name]
    take_key_sums(new, relearner.scorer or old, keys)
    if relearner.scorer:
        take_scores(new, relearner.scorer)
    return new


def _open_rounds(store: Store, learners: Learners, waiting: Records) -> OpenTable:
    """The same rows, shaped for the new rule, each with its shadow."""
    old, new = store.open.open, OpenTable(learners)
    size = len(old.rows)
    new.table.reserve(size)
    new.reserve(learners.width, old.ids.shape[1])
    columns = new.table.columns
    for name in ("rows", "rounds", "predictions", "weights", "forecast", "notes"):
        columns[name][:size] = store.open.table.columns[name]
    if learners.rule.finds_outliers and store.learners.rule.finds_outliers:
        new.open.rounds.expert_memo[:size, OUTLIERS] = old.rounds.expert_memo[:, OUTLIERS]
    columns["rows"]["shadow"][waiting["row"]] = np.arange(1, len(waiting) + 1)
    new.table.changed[:] = columns["rows"]["state"] != FREE
    new.relink()
    new.open.unpublished[:size] = old.unpublished
    return new


def copy_rows(source: RowTable, target: RowTable) -> None:
    """Both must have room for the rows in use."""
    rows = min(len(source), len(target))
    for name, column in source.columns.items():
        target.columns[name][:rows] = column[:rows]
    target.changed[:rows] = True
