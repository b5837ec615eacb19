"""Opens state that was stored in format 1.

Only the ledger in memory changes. Its next save writes each converted part anew and deletes the old
ones, so until that save is whole, the old state is.
"""

from collections.abc import Callable, Mapping

from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.migration import format_1
from hedgerow.ledger.migration.history import load_history
from hedgerow.ledger.migration.sums import fill_sums
from hedgerow.ledger.migration.tables import load_tables
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.swap import copy_rows, swap_in
from hedgerow.ledger.store import Store
from hedgerow.storage.row_table import PackedArray


def load(
    store: Store, arrays: Mapping[str, PackedArray], parts_of: Callable[[str], dict[int, bytes]]
) -> None:
    """Fill a store that has its names and numbers. `parts_of` gives a group's stored parts."""
    load_tables(store, arrays, parts_of)
    load_history(store, parts_of("history"))


def relearn(ledger: Ledger) -> None:
    """Learn from the history whatever could not be loaded. It is no user's rebuild."""
    store = ledger.store
    fill_sums(store)
    if store.settings.rule in format_1.OUTDATED_RULES:
        rebuilds = int(store.counts["rebuilds"])
        swap_in(ledger, Relearner(store, store.settings, any_size=True).pack())
        store.counts["rebuilds"] = rebuilds
    elif store.learners.coverage:  # The rule keeps its state, and only the intervals are new.
        relearner = Relearner(store, store.settings, any_size=True)
        relearner.catch_up(store)
        relearner.learners.reserve(store.symbols.series_of_keys, store.symbols.experts)
        for name, table in store.learners.pooled.tables.items():
            copy_rows(relearner.learners.pooled.tables[name], table)
