"""Opens state that was stored in format 1.

Only the ledger in memory changes. Its next save writes each converted part anew and deletes the old
ones, so until that save is whole, the old state is.
"""

from collections.abc import Callable, Mapping

from hedgerow.learning.metrics.scores import SCALED
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.migration import format_1
from hedgerow.ledger.migration.bound import start_bound
from hedgerow.ledger.migration.history import find_latest, load_history
from hedgerow.ledger.migration.spellings import drop_second_spellings, settle_answered
from hedgerow.ledger.migration.tables import load_tables
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.ledger.rebuild.rescore import take_key_sums
from hedgerow.ledger.rebuild.swap import adopt
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Record
from hedgerow.storage.packed_array import PackedArray


def load(
    store: Store,
    records: Mapping[str, Record],
    numbers: Mapping[str, int | float],
    arrays: Mapping[str, PackedArray],
    parts_of: Callable[[str], dict[int, bytes]],
) -> None:
    """Fill a store that has its names. `parts_of` gives a group's stored parts.

    Each of the `records` holds the number of its name. One that format 1 lacks stays as it is.
    """
    for name in records.keys() & numbers.keys():
        records[name][name] = numbers[name]
    store.symbols.keep_numbered()
    load_tables(store, arrays, parts_of)
    load_history(store, int(numbers["tail"]), int(numbers["head"]), parts_of("history"))


def relearn(ledger: Ledger) -> None:
    """Work out from the history whatever format 1 did not keep. It is no user's rebuild.

    That is each key's sums, the scale-free ones, the quantiles' coverage, and the intervals.
    """
    store, learners = ledger.store, ledger.store.learners
    answered = drop_second_spellings(store)
    find_latest(store)
    relearner = Relearner(store, store.settings, migrating=True)
    _, waiting = relearner.catch_up(store, last=True)
    roster = relearner.roster
    if scorer := roster.scorer:
        take_key_sums(learners, roster, scorer, store)
        for name in (*SCALED, *("intervals", "covered") * (store.settings.kind == "quantiles")):
            learners.learning.scores.overall[name] = scorer.learning.scores.overall[name]
        learners.scores.changed[:], roster.scorer = True, None
    if store.settings.rule in format_1.OUTDATED_RULES:
        adopt(store, roster, waiting)
    elif learners.coverage:
        roster.copy_into(store, learners, learners.pooled.tables)
    if store.settings.rule == "ewa":
        start_bound(learners)
    settle_answered(store, answered)
