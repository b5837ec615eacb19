"""Answers what the dashboard asks about one ledger."""

from itertools import islice
from weakref import WeakKeyDictionary

import msgspec

from hedgerow.ledger.ledger import Ledger
from hedgerow.schema.queries import MOST_ROUNDS
from hedgerow.views import rounds
from hedgerow.views.curves import Curves, Points, curves_of
from hedgerow.views.scan import Scan
from hedgerow.views.series import Track, explained_track, track_of

_MATCHES = 50
_SCANS_KEPT = 16

# Each ledger's scans by lane, the least recently used first. They go when the ledger does.
_scans: WeakKeyDictionary[Ledger, dict[int, Scan]] = WeakKeyDictionary()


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

    def search(self, text: str) -> Matches:
        """Those with the text, in any case, in "series horizon". That very series comes first."""
        names, wanted = self._store.names, text.casefold()
        exact = [(text, horizon) for horizon in names.horizons if names.lane_of(text, horizon)]
        exact.sort(key=lambda key: names.lane_of(*key))
        lanes = islice(names.lanes, 1, None)
        others = (key for key in lanes if wanted in " ".join(key).casefold() and key[0] != text)
        found = exact + list(islice(others, _MATCHES + 1))
        return Matches(found[:_MATCHES], len(found) > _MATCHES, len(names.lanes) - 1)

    def track(self, series: str, horizon: str, count: int) -> Track | None:
        """The last `count` filed rounds, and up to half as many open ones."""
        if not (lane := self._lane(series, horizon)):
            return None
        whole = self._store.settings.kind == "actions"
        latest = self._latest([lane], self._scan(lane), count, whole=whole)
        return track_of(self._store, lane, latest[lane])

    def round(self, series: str, horizon: str, name: str) -> Track | None:
        """A track of one round, with its breakdown."""
        if not (lane := self._lane(series, horizon)):
            return None
        found = rounds.one_round(self._ledger, lane, name)
        return self._explained({lane: found})[0] if found.ids else None

    def explained_tracks(self, lanes: list[int], count: int) -> list[Track]:
        """`track` for many lanes in one pass, with every round's breakdown."""
        scan = Scan(lanes, 2 * count)
        scan.advance(self._store.history.history)
        return self._explained(self._latest(lanes, scan, count, whole=True)) if lanes else []

    def _latest(
        self, lanes: list[int], scan: Scan, count: int, *, whole: bool
    ) -> dict[int, rounds.Rounds]:
        store, latest = self._store, {}
        for lane, rows in rounds.open_rows(store, lanes).items():
            # Twice as many, since a revised round is in the history twice.
            places = scan.latest(store.history.history, lane, 2 * count)
            rows = rows[-max(1, count - len(places), count // 2) :]
            both = rounds.in_order(
                rounds.filed_rounds(store, places, whole=whole),
                rounds.open_rounds(store, rows, whole=whole),
            )
            filed = [row for row, state in enumerate(both.states) if state == rounds.FILED]
            first = filed[-count] if len(filed) > count else 0
            latest[lane] = both.pick(list(range(first, len(both.ids))))
        return latest

    def _explained(self, by_lane: dict[int, rounds.Rounds]) -> list[Track]:
        store = self._store
        if store.settings.kind != "actions":  # Those have their weights in the history.
            rounds.recall_weights(store, by_lane)
        return [explained_track(store, lane, found) for lane, found in by_lane.items()]

    def _lane(self, series: str, horizon: str) -> int:
        """0 if there is none."""
        self._store.fit()
        return self._store.names.lane_of(series, horizon)

    def _scan(self, lane: int) -> Scan:
        scan = self._scans.pop(lane) if lane in self._scans else Scan([lane], 2 * MOST_ROUNDS)
        self._scans[lane] = scan
        if len(self._scans) > _SCANS_KEPT:
            del self._scans[next(iter(self._scans))]
        scan.advance(self._store.history.history)
        return scan
