"""The sections of a task's history that may hold some series and horizons."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.ledger.archive.life import as_filed, open_rows
from hedgerow.ledger.archive.manifest import ROUNDS, File
from hedgerow.ledger.archive.parquet import read_file, read_stretch
from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.open_rounds import FREE
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.ledger.store import Store

KEY = "series", "horizon"
ISSUE = "issued_position", "issued_at"  # Rounds between the same two records share a position.
MOST_FILES = 64  # For one question. A worker reads them while its tasks wait.


class Section(NamedTuple):
    """An archived file, a sealed piece, or the recent history."""

    start: int
    read: Callable[[], pl.DataFrame]  # The keys' rows in it.
    is_file: bool = False


def sections_of(store: Store, keys: Sequence[tuple[str, str]], since: int = 0) -> list[Section]:
    """Oldest first, leaving out what was written before this position."""
    sealed, names, wanted = store.sealed, [series for series, _ in keys], set(keys)
    frame = pl.DataFrame(keys, dict.fromkeys(KEY, pl.String), orient="row")

    def of_file(file: File) -> pl.DataFrame:
        rows = read_file(sealed, file, ROUNDS, pl.col("series").is_in(names))
        return as_filed(rows.join(frame, KEY, "semi", maintain_order="left"))

    def of_stretch(stretch: Stretch, numbers: list[int]) -> pl.DataFrame:
        records = stretch.records[stretch.start + stretch.records >= since]
        return as_filed(read_stretch(sealed, stretch, records, numbers))

    unread = np.array([file.stop > since for file in sealed.files], np.bool_)
    files = (sealed.files[at] for at in sealed.series_index.find(name_hashes(names), unread))
    found = [Section(one.start, partial(of_file, one), True) for one in files if one.stop > since]
    for piece in sealed.pieces:
        if piece.span.stop > since and (
            numbers := [number for number, key in piece.span.keys.items() if key in wanted]
        ):
            found.append(Section(piece.span.start, partial(of_stretch, piece.stretch, numbers)))
    recent, numbers = store.recent, [store.symbols.key_of(*key) for key in keys]
    return [*found, Section(recent.start, partial(of_stretch, recent, numbers))]


def open_rows_of(store: Store, keys: Sequence[tuple[str, str]], most: int) -> pl.DataFrame:
    """The last of their rounds to have been opened."""
    table, numbers = store.state.open.rows, [store.symbols.key_of(*key) for key in keys]
    rows = np.flatnonzero((table["state"] != FREE) & np.isin(table["key"], numbers))
    return open_rows(store, rows[np.argsort(table["order"][rows])][-most:])
