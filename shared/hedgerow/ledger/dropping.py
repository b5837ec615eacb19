"""Frees the places of experts and series that are long gone, when a newcomer needs one.

Time goes in turns, one for each event, so the log alone decides. To be gone is to have been silent
for longer than the whole stay before that. The history is sealed first, since it knows them by
number. docs/archive.md gives these rules in words.
"""

from collections.abc import Collection

import numpy as np

from hedgerow.jit import padded_width
from hedgerow.learning.state import FIRST_KEY
from hedgerow.ledger import parking
from hedgerow.ledger.batch import row_batch
from hedgerow.ledger.running import run
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Flags, Ints

_SMALL_WIDTH = 32  # No expert is dropped from a task this small, unless it is at a limit.
_FEWEST_SERIES, _MOST_GROWTH = 4096, 2**17  # That a review waits for.
_SILENT_TURNS, _SERIES_SILENT_TURNS = 100, 2**14
_SILENT_STEPS = 32


def drop_experts(store: Store, wanted: Collection[str], new: int, *, at_limit: bool) -> None:
    """Before `new` experts join. None of those `wanted` goes, nor any that is declared."""
    learners, symbols, count = store.learners, store.symbols, len(store.symbols.experts)
    if not at_limit and padded_width(count + new) <= max(learners.width, _SMALL_WIDTH):
        return
    counts = learners.learning.expert_counts
    first, last = counts.first_turn[:count], counts.last_turn[:count]
    gone = store.counts["turn"] - last > np.maximum(last - first, _SILENT_TURNS)
    kept = {*wanted, *(set(store.settings.experts) - store.change_log.retired)}
    gone[[symbols.columns[name] for name in kept if name in symbols.columns]] = False
    columns = np.flatnonzero(gone)
    if not at_limit:
        columns = columns[_steps_missed(store, columns) > _SILENT_STEPS]
    # Dropping moves every row, so it waits until it frees a good share of them.
    if not len(columns) or (not at_limit and 3 * len(columns) < count):
        return
    names = {symbols.experts[column] for column in columns}
    store.counts["dropped_experts"] += len(names)
    store.counts["dropped_unusable"] += counts.unusable[columns].sum()
    rows = store.open.in_order()
    awake = ~np.isnan(store.state.open.rounds.predictions[rows[:, np.newaxis], 0, columns])
    _expire_and_seal(store, rows[awake.any(axis=1)])
    with store.changing_names():
        symbols.remove_experts(names)


def review_is_due(store: Store, new: int, *, at_limit: bool) -> bool:
    """Whether to look through the series before `new` ones join. That visits them all."""
    counts, series = store.counts, len(store.symbols.series_numbers)
    if at_limit and counts["turn"] - counts["reviewed_turn"] >= store.symbols.key_count // 16:
        return True
    return bool(new and series + new > max(counts["review_at"], _FEWEST_SERIES))


def park_series(store: Store, wanted: Collection[str], *, at_limit: bool) -> None:
    """One that has had only outcomes always goes. With no archive, others go only at a limit."""
    symbols, counts = store.symbols, store.counts
    use = store.state.series[: len(symbols.series)]
    silent = counts["turn"] - use["last_turn"]
    stay = np.maximum(use["last_turn"] - use["first_turn"], _SERIES_SILENT_TURNS)
    gone = silent > (_SILENT_TURNS if at_limit else stay)
    gone &= at_limit or store.sealed.archive is not None

    rows = store.open.in_order()
    owners = store.state.open.rows["series"][rows]
    gone &= ~_among(owners, len(use)) | (
        store.learners.clock["step"] - use["last_step"] > _SILENT_STEPS
    )
    keys, of_keys = symbols.keys_in_use()
    gone |= ~_among(of_keys, len(use))
    gone &= _among(np.fromiter(symbols.series_numbers.values(), np.int64), len(use))
    gone[[symbols.series_numbers[name] for name in wanted if name in symbols.series_numbers]] = (
        False
    )
    gone[of_keys[keys == FIRST_KEY]] = False  # It has what a task that pools has learnt.
    if gone.any():
        _expire_and_seal(store, rows[gone[owners]])
        parking.park(store, np.flatnonzero(gone))
    left = len(symbols.series_numbers)
    counts["review_at"] = left + min(max(left // 2, _FEWEST_SERIES // 2), _MOST_GROWTH)
    counts["reviewed_turn"] = counts["turn"] if at_limit else counts["reviewed_turn"]


def _steps_missed(store: Store, columns: Ints) -> Ints:
    """By the series that each expert served, since a quiet one has not missed it."""
    learning, now = store.learners.learning, int(store.learners.clock["step"])
    steps = learning.keys["step"][: len(store.symbols.keys)]
    latest = [
        now if learning.pool else steps[learning.seen[: len(steps), column]].max(initial=0) or now
        for column in columns
    ]
    return np.array(latest, np.int64) - learning.expert_counts.heard_step[columns]


def _among(numbers: Ints, count: int) -> Flags:
    return np.bincount(numbers, minlength=count) > 0


def _expire_and_seal(store: Store, rows: Ints) -> None:
    run(store, row_batch(rows, expires=True))
    store.seal()
