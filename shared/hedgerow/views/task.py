"""Answers what the dashboard asks about one ledger."""

from itertools import islice
from typing import get_args
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import polars as pl

from hedgerow.ledger.archive.life import IS_OPEN
from hedgerow.ledger.archive.rows import arrays_of, experts_in
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.symbols import VACANT
from hedgerow.schema.calibration import Calibration
from hedgerow.schema.groups import GROUPS_SHOWN, By, Groups
from hedgerow.schema.key_names import matcher, named_key
from hedgerow.schema.queries import MOST_ROUNDS
from hedgerow.views.around import Around, row_named
from hedgerow.views.calibration import calibration_of
from hedgerow.views.change_words import MARKS_SHOWN, change_in_words
from hedgerow.views.curves import Curves, Points, curves_of
from hedgerow.views.latest import Latest
from hedgerow.views.series import Shown, Track, explained_track, track_of

_MATCHES = 50
_SCANS_KEPT = 16

# Each ledger's scans by key, the least recently used first. They go when the ledger does.
_scans: WeakKeyDictionary[Ledger, dict[tuple[str, str], Latest]] = WeakKeyDictionary()


class Matches(msgspec.Struct):
    """The first few (series, horizon) that a search found."""

    found: list[tuple[str, str]]
    more: bool
    total: int  # Whether they match or not.


class Viewer:
    """Ask only when the ledger is drained."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._store = ledger, ledger.store
        self._scans = _scans.setdefault(ledger, {})

    def curves(self) -> Curves:
        summary = self._ledger.summary()
        return curves_of(Points.of(self._store.learners), summary)

    def by(self, by: By, limit: int | None = None) -> Groups:
        return self._store.key_sums().by(by, limit)

    def groups(self) -> list[Groups]:
        """The worst few series and horizons, of each if there are several."""
        both = (self.by(by, GROUPS_SHOWN) for by in get_args(By))
        return [groups for groups in both if groups.total > 1]

    def calibration(self) -> Calibration:
        return calibration_of(self._store)

    def search(self, text: str) -> Matches:
        """Those with the text in their names. That very series comes first.

        One that is parked is found only by its whole name.
        """
        symbols, (series, horizon) = self._store.symbols, named_key(text)
        exact = [(series, each) for each in symbols.horizons if symbols.key_of(series, each)]
        exact.sort(key=lambda key: symbols.key_of(*key))
        for number, _ in [] if exact else self._store.parked.find([series])[:1]:
            exact = [key for key in self._store.parked.lot(number).keys if key[0] == series]
        exact = [key for key in exact if horizon in (None, key[1])]
        keys = (key for key in islice(symbols.keys, 1, None) if key[0] != VACANT)
        others = (key for key in filter(matcher(text), keys) if key not in exact)
        found = exact + list(islice(others, _MATCHES + 1))
        return Matches(found[:_MATCHES], len(found) > _MATCHES, symbols.key_count)

    def track(self, series: str, horizon: str, count: int, around: str = "") -> Track | None:
        """The last `count` rounds of the history, and up to half as many open ones.

        Or as many `around` a round, given by its id or a time. None if there is no such thing.
        """
        store, key = self._store, (series, horizon)
        if not (store.symbols.key_of(*key) or store.parked.find([series])):
            return None
        if around:
            search = Around(store, key)
            if not len(row := search.find(around)):
                return None
            track = track_of(store, self._shown([key], search.rows(row, count))[0])
            return msgspec.structs.replace(track, found=row["round"].item())
        latest = self._scans.pop(key) if key in self._scans else Latest([key], MOST_ROUNDS)
        self._scans[key] = latest
        if len(self._scans) > _SCANS_KEPT:
            del self._scans[next(iter(self._scans))]
        return track_of(store, self._shown([key], latest.rows(store, count))[0])

    def round(self, series: str, horizon: str, name: str) -> Track | None:
        """A track of one round, with its breakdown."""
        if not len(row := row_named(self._store, key := (series, horizon), name)):
            return None
        return explained_track(self._store, self._shown([key], row)[0])

    def explained_tracks(self, keys: list[tuple[str, str]], count: int) -> list[Track]:
        """`track` for many keys in one pass, with every round's breakdown."""
        found = self._shown(keys, Latest(keys, count).rows(self._store, count)) if keys else []
        return [explained_track(self._store, each) for each in found]

    def _shown(self, keys: list[tuple[str, str]], rows: pl.DataFrame) -> list[Shown]:
        symbols = self._store.symbols
        experts = symbols.in_order(experts_in(rows))
        state = pl.when(~IS_OPEN).then(pl.lit("filed")).when("final").then(pl.lit("waiting"))
        states = rows.select(state.otherwise(pl.lit("provisional"))).to_series()
        arrays, outcomes = arrays_of(rows, symbols.names, experts), rows["outcome"].to_numpy()
        groups = rows.with_row_index().group_by("series", "horizon").agg("index")
        places = {(series, horizon): own for series, horizon, own in groups.rows()}
        shown, issued = [], rows["issued_position"].to_numpy()
        changes = list(islice(self._store.change_log.altering(), MARKS_SHOWN))[::-1]
        for key in keys:
            own = np.array(places.get(key, ()), np.int64)
            ids, of_own = (column.gather(own).to_list() for column in (rows["round"], states))
            firsts = ((int(issued[own].searchsorted(at)), one) for at, one in changes)
            marks = [(at, change_in_words(one)) for at, one in firsts if 0 < at < len(own)]
            shown.append(Shown(key, ids, of_own, outcomes[own], arrays.some(own), marks))
        return shown
