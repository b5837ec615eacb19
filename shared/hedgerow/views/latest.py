"""Finds the latest rounds of some series and horizons, for their charts."""

from collections.abc import Sequence

import polars as pl

from hedgerow.ledger.archive.life import IS_OPEN
from hedgerow.ledger.archive.rows import newest
from hedgerow.ledger.store import Store
from hedgerow.views.sections import ISSUE, KEY, MOST_FILES, open_rows_of, sections_of


class Latest:
    """Remembers what it found, so that asking again costs only what was added since."""

    def __init__(self, keys: Sequence[tuple[str, str]], most: int) -> None:
        self._keys, self._most = keys, most
        self._found: list[pl.DataFrame] = []
        self._position = self._outdated = 0

    def rows(self, store: Store, count: int) -> pl.DataFrame:
        """Each key's last `count` rounds of the history and some open ones, in order of issue."""
        self._advance(store)
        filed = _last(self._found[0], count)
        if not len(waiting := open_rows_of(store, self._keys, count * len(self._keys))):
            return filed
        room = pl.max_horizontal(count - (~IS_OPEN).sum().over(KEY).cast(pl.Int64), count // 2, 1)
        later = IS_OPEN.cum_sum(reverse=True).over(KEY)
        both = pl.concat([filed, waiting]).filter(~IS_OPEN | (later <= room))
        return both.sort(ISSUE, maintain_order=True)

    def _advance(self, store: Store) -> None:
        outdated = int(store.sealed.numbers["forgotten"] + store.counts["rewrites"])
        if outdated != self._outdated:
            self._found, self._position, self._outdated = [], 0, outdated
        if self._found and self._position == store.history.log["head"]:
            return
        new: list[pl.DataFrame] = []
        counts = dict.fromkeys(self._keys, 0)
        sections = sections_of(store, self._keys, self._position)
        too_old = max(0, sum(section.is_file for section in sections) - MOST_FILES)
        for section in reversed(sections[too_old:]):
            new.append(section.read())
            for *key, count in new[-1].filter(~pl.col("revision")).group_by(KEY).len().rows():
                counts[key[0], key[1]] += count
            if min(counts.values()) >= self._most:
                break
        old = [rows for rows in self._found if len(rows)]
        rows = newest(pl.concat([*old, *new[::-1]]).unique(["position", "part"], keep="last"))
        self._found = [_last(rows.sort(*ISSUE, "position"), self._most)]
        self._position = int(store.history.log["head"])


def _last(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    return rows.filter(pl.int_range(pl.len(), 0, -1).over(KEY) <= count)
