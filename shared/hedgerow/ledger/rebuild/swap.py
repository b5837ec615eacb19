"""Swaps a rebuilt rule into a live ledger. The history, and every issued forecast, stay."""

import numpy as np

from hedgerow.learning.learners import Learners
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.open_rounds import FREE, OpenTable
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.rescore import take_key_sums, take_scores
from hedgerow.ledger.rebuild.roster import Roster, copy_rows
from hedgerow.ledger.shadow_rounds import new_shadow_table
from hedgerow.ledger.store import Store
from hedgerow.rules.interface import OUTLIERS
from hedgerow.schema.arrays import Ints
from hedgerow.schema.changes import Rebuild
from hedgerow.schema.events import Tick
from hedgerow.schema.setting_changes import differences

_OF_THE_RULE = ("learnt", "learners", "corrections")
_OF_THE_TASK = "scores", "timeline", "clock", "timeline_clock", "totals", "expert_counts"


def swap_in(ledger: Ledger, document: bytes, time_ms: int = 0, sender: str = "") -> None:
    """Take what `Relearner.pack` gave, or raise InputError having changed nothing."""
    ledger.add_events([Tick()], time_ms, "")
    ledger.run_queue()
    finish(ledger.store, Relearner.unpack(document, ledger.store), sender)


def finish(store: Store, relearner: Relearner, sender: str = "") -> None:
    """Make the last pass, and go on under what has been relearnt."""
    before, (_, waiting) = store.settings, relearner.catch_up(store, last=True)
    adopt(store, relearner.roster, waiting)
    store.counts["rebuilds"] += 1
    store.record(Rebuild(differences(before, store.settings)), sender)


def adopt(store: Store, roster: Roster, waiting: Ints) -> None:
    """The roster has made its last pass, and has a shadow for each of these open rows."""
    learners = _learners(store, roster)
    shadows, rows = new_shadow_table(learners), np.arange(len(waiting))
    copy_rows(roster.shadows, shadows, rows, rows, ids=roster.ids_in(store))
    store.replace(learners, _open_rounds(store, learners, waiting), shadows)
    store.counts["shadowed"] = len(waiting)


def _learners(store: Store, roster: Roster) -> Learners:
    """The rebuilt rule, with the task's own scores."""
    old, rebuilt, symbols = store.learners, roster.learners, store.symbols
    new = Learners(rebuilt.settings, old.labels, store.custom_loss)
    new.context_size, new.pins = old.context_size, old.pins
    new.reserve(symbols.series_of_keys, symbols.experts, symbols.ids)
    roster.copy_into(store, new, new.learnt_tables().keys() - {"lanes"})
    keys = np.arange(len(symbols.keys))
    copy_rows(old.keys, new.keys, keys, keys, ids=old.ids)
    for name in _OF_THE_TASK:
        setattr(new, name, getattr(old, name))
    new.reserve(symbols.series_of_keys, symbols.experts, symbols.ids)
    for name in _OF_THE_RULE:
        new.totals[name] = rebuilt.totals[name]
    if roster.scorer:
        take_key_sums(new, roster, roster.scorer, store)
        take_scores(new, roster, roster.scorer, store)
        store.parked_sums = {}
        store.counts["rescorings"] += 1
    return new


def _open_rounds(store: Store, learners: Learners, waiting: Ints) -> OpenTable:
    """The same rows, shaped for the new rule, each with its shadow."""
    old, new = store.open.open, OpenTable(learners)
    size = len(old.rows)
    new.table.reserve(size)
    new.reserve(old.ids.shape[1])
    columns = new.table.columns
    for name in columns.keys() - {"memo", "marks", "context"}:
        columns[name][:size] = store.open.table.columns[name]
    if learners.rule.finds_outliers and store.learners.rule.finds_outliers:
        new.open.rounds.expert_memo[:size, OUTLIERS] = old.rounds.expert_memo[:, OUTLIERS]
    columns["rows"]["shadow"][waiting] = np.arange(1, len(waiting) + 1)
    new.table.changed[:] = columns["rows"]["state"] != FREE
    new.relink()
    new.open.unpublished[:size] = old.unpublished
    return new
