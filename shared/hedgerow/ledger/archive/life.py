"""Reads a task's whole life, from its archive to its open rounds, a part at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.ledger.archive.manifest import ROUNDS
from hedgerow.ledger.archive.parquet import read_file, read_matches, read_stretch
from hedgerow.ledger.archive.rows import newest, of_rounds, round_rows
from hedgerow.ledger.archive.sealed import Sealed
from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.open_rounds import CLOSED
from hedgerow.ledger.reading import find_sealed, open_stretch
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints

_OPEN_NUMBERS = 2**21  # That are read at once.
_SPOOLED_BYTES = 2**26

# Rounds that were learnt from, and whose outcome stands.
IS_SETTLED = (pl.col("settled_position") >= 0) & pl.col("outcome").is_not_null()
IS_OPEN = pl.col("row").is_not_null()


class Settled(NamedTuple):
    """How many settled rounds some work covered, and when the first and last were settled."""

    rounds: int = 0
    first_ms: int | None = None
    last_ms: int | None = None

    def adding(self, rows: pl.DataFrame) -> "Settled":
        times = rows["settled_at"].dt.epoch("ms")
        ends = [
            end
            for end in (self.first_ms, self.last_ms, times.min(), times.max())
            if isinstance(end, int)
        ]
        return Settled(self.rounds + len(rows), min(ends, default=None), max(ends, default=None))


class _Source(NamedTuple):
    start: int
    first_issued: int
    read: Callable[[pl.Expr], pl.DataFrame]  # The rows that pass a test.


def life(
    store: Store, since: int = 0, progress: Callable[[float], None] = lambda _: None
) -> Iterator[pl.DataFrame]:
    """The forecasts that are open, or were written from this position on, in the order of issue.

    Each comes once, as it was last corrected. The store must be drained, and stay as it is.
    """
    sources, is_new = _sources(store, since), pl.col("position") >= since
    starts = np.array([source.start for source in sources])
    # A round is written when it is settled, which may be many files after it was issued.
    earlier = (
        source.read(is_new & (pl.col("issued_position") < source.start))
        for source in sources[1:]
        if source.first_issued < source.start
    )
    with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        moved: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for frames in (map(as_filed, earlier), _open_frames(store)):
            for rows in frames:
                homes = starts[1:].searchsorted(rows["issued_position"].to_numpy(), "right")
                for home in np.unique(homes).tolist():
                    packed = (
                        rows.filter(homes == home).write_ipc(None, compression="lz4").getvalue()
                    )
                    moved[home].append((spool.tell(), len(packed)))
                    spool.write(packed)
        for number, source in enumerate(sources):
            own = pl.col("issued_position") >= (source.start if number else -np.inf)
            found = [as_filed(source.read(is_new & own))]
            for offset, size in moved.pop(number, ()):
                spool.seek(offset)
                found.append(pl.read_ipc(spool.read(size)))
            order = "issued_position", pl.coalesce("settled_position", "position"), "part"
            yield newest(pl.concat(found)).sort(order)
            progress((number + 1) / len(sources))


def settled_in(store: Store) -> Settled:
    return reduce(Settled.adding, (rows.filter(IS_SETTLED) for rows in life(store)), Settled())


def open_rows(store: Store, rows: Ints) -> pl.DataFrame:
    """Their `position` only orders them: after the history, by when each was opened."""
    stretch = open_stretch(store, rows)
    return round_rows(stretch, stretch.records).with_columns(
        position=stretch.start + store.open.open.rows["order"][rows],
        row=rows,
        final=store.open.open.rows["state"][rows] == CLOSED,
    )


def as_filed(rows: pl.DataFrame) -> pl.DataFrame:
    """With the two columns that tell open rounds from the history's."""
    return rows.with_columns(row=pl.lit(None, pl.Int64), final=True)


def versions_of(store: Store, wanted: pl.DataFrame) -> pl.DataFrame:
    """Every row that the history has for some series and rounds."""
    wanted = wanted.select("series", "round").unique()
    matches = find_sealed(store, wanted["series"].to_list(), wanted["round"].to_list())
    recent = store.recent
    frames = [*read_matches(store.sealed, matches)[0], round_rows(recent, recent.records)]
    return of_rounds(pl.concat(frames), wanted)


def _sources(store: Store, since: int) -> list[_Source]:
    """The same whichever files have been written, since a rebuild frees names between them."""
    sealed, recent = store.sealed, store.recent
    files = (file for file in sealed.files if file.stop > since and file.rows)
    groups = (
        _Source(
            pieces[0].span.start,
            min(piece.span.first_issued for piece in pieces),
            partial(_read, sealed, [piece.stretch for piece in pieces], since),
        )
        for pieces in sealed.groups()
        if pieces[-1].span.stop > since and any(piece.span.rows for piece in pieces)
    )
    return [
        *(_Source(f.start, f.first_issued, partial(read_file, sealed, f, ROUNDS)) for f in files),
        *groups,
        _Source(recent.start, -1, partial(_read, sealed, [recent], since)),
    ]


def _read(sealed: Sealed, stretches: list[Stretch], since: int, test: pl.Expr) -> pl.DataFrame:
    frames = (
        read_stretch(sealed, one, one.records[one.start + one.records >= since])
        for one in stretches
    )
    return pl.concat(frames).filter(test)


def _open_frames(store: Store) -> Iterator[pl.DataFrame]:
    most = max(1, _OPEN_NUMBERS // (store.learners.width * store.learners.components))
    return (open_rows(store, rows) for rows in store.open.in_turns(most))
