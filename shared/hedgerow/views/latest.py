"""Finds the latest rounds of some series and horizons, for their charts."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from hedgerow.ledger.archive.life import IS_OPEN, as_filed, open_rows
from hedgerow.ledger.archive.manifest import ROUNDS
from hedgerow.ledger.archive.parquet import read_file, read_stretch
from hedgerow.ledger.archive.rows import newest
from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.open_rounds import FREE
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.ledger.store import Store

_KEY = "series", "horizon"
_ISSUE = "issued_position", "issued_at"  # Rounds between the same two records share a position.
_MOST_FILES = 64  # A worker reads them while its tasks wait.


class Latest:
    """Remembers what it found, so that asking again costs only what was added since."""

    def __init__(self, keys: Sequence[tuple[str, str]], most: int) -> None:
        self._keys, self._most = keys, most
        self._wanted = pl.DataFrame(keys, dict.fromkeys(_KEY, pl.String), orient="row")
        self._found: list[pl.DataFrame] = []
        self._position = self._outdated = 0

    def rows(self, store: Store, count: int) -> pl.DataFrame:
        """Each key's last `count` rounds of the history and some open ones, in order of issue."""
        self._advance(store)
        filed = _last(self._found[0], count)
        table, keys = store.state.open.rows, [store.symbols.key_of(*key) for key in self._keys]
        rows = np.flatnonzero((table["state"] != FREE) & np.isin(table["key"], keys))
        if not len(rows):
            return filed
        waiting = open_rows(store, rows[np.argsort(table["order"][rows])][-count * len(keys) :])
        room = pl.max_horizontal(count - (~IS_OPEN).sum().over(_KEY).cast(pl.Int64), count // 2, 1)
        later = IS_OPEN.cum_sum(reverse=True).over(_KEY)
        both = pl.concat([filed, waiting]).filter(~IS_OPEN | (later <= room))
        return both.sort(_ISSUE, maintain_order=True)

    def _advance(self, store: Store) -> None:
        outdated = int(store.sealed.numbers["forgotten"] + store.counts["rewrites"])
        if outdated != self._outdated:
            self._found, self._position, self._outdated = [], 0, outdated
        if self._found and self._position == store.history.log["head"]:
            return
        new: list[pl.DataFrame] = []
        counts = dict.fromkeys(self._keys, 0)
        for rows in self._newest_first(store):
            new.append(as_filed(rows.join(self._wanted, _KEY, "semi", maintain_order="left")))
            for *key, count in new[-1].filter(~pl.col("revision")).group_by(_KEY).len().rows():
                counts[key[0], key[1]] += count
            if min(counts.values()) >= self._most:
                break
        old = [rows for rows in self._found if len(rows)]
        rows = newest(pl.concat([*old, *new[::-1]]).unique(["position", "part"], keep="last"))
        self._found = [_last(rows.sort(*_ISSUE, "position"), self._most)]
        self._position = int(store.history.log["head"])

    def _newest_first(self, store: Store) -> Iterator[pl.DataFrame]:
        sealed, names, wanted = store.sealed, [series for series, _ in self._keys], set(self._keys)
        yield self._of(store, store.recent, [store.symbols.key_of(*key) for key in self._keys])
        for piece in reversed(sealed.pieces):
            if piece.span.stop > self._position:
                named: Mapping[int, tuple[str, str]] = piece.span.keys
                if keys := [number for number, key in named.items() if key in wanted]:
                    yield self._of(store, piece.stretch, keys)
        unread = np.array([file.stop > self._position for file in sealed.files], np.bool_)
        numbers = [at for at in sealed.series_index.find(name_hashes(names), unread) if unread[at]]
        for number in numbers[: -_MOST_FILES - 1 : -1]:
            yield read_file(sealed, sealed.files[number], ROUNDS, pl.col("series").is_in(names))

    def _of(self, store: Store, stretch: Stretch, keys: list[int]) -> pl.DataFrame:
        records = stretch.records[stretch.start + stretch.records >= self._position]
        return read_stretch(store.sealed, stretch, records, keys)


def _last(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    return rows.filter(pl.int_range(pl.len(), 0, -1).over(_KEY) <= count)
