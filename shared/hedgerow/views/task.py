"""Answers what the dashboard asks about one ledger."""

from itertools import islice
from typing import get_args
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from hedgerow.learning.groups import KeySums
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.reading import RoundArrays, find_round, open_items, read_rounds
from hedgerow.schema.groups import GROUPS_SHOWN, By, Groups
from hedgerow.schema.queries import MOST_ROUNDS
from hedgerow.views.curves import Curves, Points, curves_of
from hedgerow.views.latest import LatestParts, latest_rounds
from hedgerow.views.series import Track, explained_track, recall_weights, track_of

_MATCHES = 50
_SCANS_KEPT = 16

# Each ledger's scans by key, the least recently used first. They go when the ledger does.
_scans: WeakKeyDictionary[Ledger, dict[int, LatestParts]] = WeakKeyDictionary()


class Matches(msgspec.Struct):
    """The first few (series, horizon) that a search found."""

    found: list[tuple[str, str]]
    more: bool
    total: int  # Whether they match or not.


class Viewer:
    """Ask only when the ledger is drained. It works best on one restored with `explains`."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._store = ledger, ledger.store
        self._scans = _scans.setdefault(ledger, {})

    def curves(self) -> Curves:
        summary = self._ledger.summary()
        return curves_of(Points.of(self._store.learners), summary)

    def by(self, by: By, limit: int | None = None) -> Groups:
        return KeySums.of(self._store.learners, self._store.symbols.keys).by(by, limit)

    def groups(self) -> list[Groups]:
        """The worst few series and horizons, of each if there are several."""
        both = (self.by(by, GROUPS_SHOWN) for by in get_args(By))
        return [groups for groups in both if groups.total > 1]

    def search(self, text: str) -> Matches:
        """Those with the text, in any case, in "series horizon". That very series comes first."""
        symbols, wanted = self._store.symbols, text.casefold()
        exact = [(text, horizon) for horizon in symbols.horizons if symbols.key_of(text, horizon)]
        exact.sort(key=lambda key: symbols.key_of(*key))
        keys = islice(symbols.keys, 1, None)
        others = (key for key in keys if wanted in " ".join(key).casefold() and key[0] != text)
        found = exact + list(islice(others, _MATCHES + 1))
        return Matches(found[:_MATCHES], len(found) > _MATCHES, len(symbols.keys) - 1)

    def track(self, series: str, horizon: str, count: int) -> Track | None:
        """The last `count` rounds of the history, and up to half as many open ones."""
        store = self._store
        if not (key := store.symbols.key_of(series, horizon)):
            return None
        parts = self._scans.pop(key, None) or LatestParts([key], 2 * MOST_ROUNDS)
        self._scans[key] = parts
        if len(self._scans) > _SCANS_KEPT:
            del self._scans[next(iter(self._scans))]
        parts.advance(store.state.history)
        whole, waiting = store.settings.kind == "actions", open_items(store, [key])
        return track_of(store, key, latest_rounds(store, parts, key, waiting, count, whole=whole))

    def round(self, series: str, horizon: str, name: str) -> Track | None:
        """A track of one round, with its breakdown."""
        store = self._store
        if not (key := store.symbols.key_of(series, horizon)):
            return None
        items, _ = find_round(store, store.symbols.series_numbers[series], name)
        found = read_rounds(store, items[items["key"] == key], predictions=True, weights=True)
        return self._explained({key: found})[0] if found.ids else None

    def explained_tracks(self, keys: list[int], count: int) -> list[Track]:
        """`track` for many keys in one pass, with every round's breakdown."""
        store, parts, latest = self._store, LatestParts(keys, 2 * count), {}
        parts.advance(store.state.history)
        waiting = open_items(store, keys)
        waiting = waiting[np.argsort(waiting["key"], kind="stable")]
        bounds = np.searchsorted(waiting["key"], np.add.outer(keys, (0, 1)))
        for key, (start, stop) in zip(keys, bounds, strict=True):
            latest[key] = latest_rounds(store, parts, key, waiting[start:stop], count, whole=True)
        return self._explained(latest) if keys else []

    def _explained(self, by_key: dict[int, RoundArrays]) -> list[Track]:
        if self._store.settings.kind != "actions":  # Those have their weights in the history.
            recall_weights(self._store, by_key)
        return [explained_track(self._store, key, found) for key, found in by_key.items()]
