"""Finds the latest rounds of some series and horizons, for their charts."""

import numpy as np

from hedgerow.jit import entry
from hedgerow.ledger.history.records import History
from hedgerow.ledger.history.scan import ITEM, scan
from hedgerow.ledger.open_rounds import NO_ROW
from hedgerow.ledger.reading import RoundArrays, read_rounds
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints, Records

_UNWANTED = -1
_PART = np.dtype([("position", "<i8"), ("part", "<i8")])


class LatestParts:
    """Remembers how far it has scanned, so that asking again costs only what was added since."""

    def __init__(self, keys: list[int], most: int) -> None:
        self._rows = np.full(max(keys, default=0) + 1, _UNWANTED)
        self._rows[keys] = np.arange(len(keys))
        self._rings = np.zeros((len(keys), most), _PART)
        self._counts = np.zeros(len(keys), np.int64)
        self._position = 0

    def advance(self, history: History) -> None:
        for items in scan(history, self._position):
            _keep(items, int(history.log["base"]), self._rows, self._rings, self._counts)
        self._position = int(history.log["head"])

    def items(self, history: History, key: int, most: int) -> Records:
        """The key's last parts that are still in the history, oldest first."""
        ring, count = self._rings[self._rows[key]], self._counts[self._rows[key]]
        found = ring[np.arange(count - min(count, most, len(ring)), count) % len(ring)]
        found = found[found["position"] >= history.log["tail"]]
        items = np.zeros(len(found), ITEM)
        items["record"], items["part"] = found["position"] - history.log["base"], found["part"]
        items["row"], items["key"] = NO_ROW, key
        return items


def latest_rounds(
    store: Store, parts: LatestParts, key: int, waiting: Records, count: int, *, whole: bool
) -> RoundArrays:
    """The last `count` rounds of the history and some of those `waiting`, in the order of issue."""
    # Twice as many, since a revised round is in the history twice.
    items = parts.items(store.state.history, key, 2 * count)
    items = np.concatenate([items, waiting[-max(1, count - len(items), count // 2) :]])
    found = read_rounds(store, items, predictions=whole, weights=whole)
    newest = {name: row for row, name in enumerate(found.ids)}
    rows = sorted(newest.values(), key=found.items["issued"].tolist().__getitem__)
    in_history = np.flatnonzero(found.items["row"][rows] == NO_ROW)
    rows = rows[in_history[-count] if len(in_history) > count else 0 :]
    ids = [found.ids[row] for row in rows]
    return RoundArrays(found.items[rows], ids, found.outputs[rows], found.predictions[rows])


@entry
def _keep(items: Records, base: int, rows: Ints, rings: Records, counts: Ints) -> None:
    for index in range(len(items)):
        item = items[index]
        row = rows[item.key] if item.key < len(rows) else _UNWANTED
        if row != _UNWANTED:
            kept = rings[row, counts[row] % rings.shape[1]]
            kept.position, kept.part = base + item.record, item.part
            counts[row] += 1
