"""Moves a series' rows out of the task's tables, and back in when it returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.learning.metrics.key_sums import KEY_SUMS
from hedgerow.ledger.archive.parked import Lot
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints, Records
from hedgerow.storage.row_table import RowTable

_LOT_BYTES = 2**24  # All of a lot is read when one of its series returns.


def park(store: Store, series: Ints) -> None:
    """They must have nothing open, and nothing in the history that is not sealed."""
    symbols, learners = store.symbols, store.learners
    keys, owners = symbols.keys_in_use()
    keys, owners = (each[np.isin(owners, series)] for each in (keys, owners))
    keyed = np.unique(owners)
    size = store.room.learnt_bytes(len(symbols.experts), len(keys), len(keyed))
    size += len(keys) * learners.learning.keys.itemsize
    for some in (
        np.array_split(keyed, min(len(keyed), 1 + size // _LOT_BYTES)) if len(keyed) else ()
    ):
        own = keys[np.isin(owners, some)]
        lot = Lot(
            [symbols.series[number] for number in some.tolist()],
            [symbols.keys[key] for key in own.tolist()],
            {name: table.pack(some) for name, table in _tables_by_series(store).items()},
            {name: table.pack(own) for name, table in learners.tables_by_key().items()},
            int(store.counts["rebuilds"]),
            int(store.counts["rescorings"]),
        )
        store.parked.add(lot, store.settings.history_bytes)
        _add_sums(store, lot.keys, learners.learning.keys[own], 1)
    store.counts["parked_series"] += len(keyed)
    learners.clear(series, keys)
    store.series.clear(series)
    symbols.remove_series(series.tolist(), keys.tolist())


def unpark(store: Store, series: list[int]) -> None:
    """Give back their rows to those of these new series that were parked."""
    names = {store.symbols.series[number] for number in series}
    for number, found in store.parked.find(list(names)):
        if names.intersection(found):
            lot = store.parked.lot(number)
            returning = names.intersection(found, lot.series)
            _restore(store, lot, returning)
            names -= returning


def _restore(store: Store, lot: Lot, names: set[str]) -> None:
    """After a rebuild, what the old rule learnt is of no use, but the scores still are."""
    symbols, counts = store.symbols, store.counts
    series = [place for place, name in enumerate(lot.series) if name in names]
    places = [place for place, (name, _) in enumerate(lot.keys) if name in names]
    store.add_keys(keys := [lot.keys[place] for place in places])
    numbers = [symbols.series_numbers[lot.series[place]] for place in series]
    for tables, segments, theirs, ours in (
        (_tables_by_series(store), lot.of_series, series, numbers),
        (store.learners.tables_by_key(), lot.of_keys, places, [symbols.key_of(*k) for k in keys]),
    ):
        for name, table in tables.items():
            if lot.rebuilds == counts["rebuilds"] or name in ("use", "lanes"):
                _, stored, experts = table.unpack(segments[name])
                columns: dict[str, NDArray[Any]] = {n: one[theirs] for n, one in stored.items()}
                if name == "lanes":
                    _take_sums(store, lot, keys, columns[name])
                table.put(np.array(ours, np.int64), columns, experts)
                table.changed[ours] = True
    counts["parked_series"] -= len(series)


def _take_sums(store: Store, lot: Lot, keys: list[tuple[str, str]], rows: Records) -> None:
    if lot.rescorings == store.counts["rescorings"]:
        _add_sums(store, keys, rows, -1)
    else:  # They are of another loss.
        for name in KEY_SUMS.names or ():
            rows[name] = 0.0


def _add_sums(store: Store, keys: list[tuple[str, str]], rows: Records, sign: int) -> None:
    horizons, groups = np.unique([horizon for _, horizon in keys], return_inverse=True)
    sums = np.array([np.bincount(groups, rows[name]) for name in KEY_SUMS.names or ()]).T
    for horizon, amounts in zip(horizons.tolist(), sums, strict=True):
        store.parked_sums[horizon] = (store.parked_sums.get(horizon, 0) + sign * amounts).tolist()


def _tables_by_series(store: Store) -> dict[str, RowTable]:
    return {"use": store.series, "series": store.learners.pooled.tables["series"]}
