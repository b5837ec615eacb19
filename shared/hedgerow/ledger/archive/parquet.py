"""Writes and reads the archive's files."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
import polars as pl

from hedgerow.errors import StateError
from hedgerow.learning.sampling import draw_actions
from hedgerow.ledger.archive.manifest import NOTES, ROUND_INDEX, ROUNDS, SERIES_INDEX, File
from hedgerow.ledger.archive.rows import arrays_of, note_rows, renamed, round_rows
from hedgerow.ledger.archive.sealed import Matches, Sealed
from hedgerow.ledger.history.stretch import Stretch
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.schema.arrays import Ints
from hedgerow.schema.changes import Renamed

_GROUP_ROWS = 4096  # What one round costs to read.
_RECORDS_AT_ONCE = 2**14
_STORED = pl.exclude("action")  # That one is only for queries.


def encode_file(
    file: File, pieces: Sequence[tuple[Stretch, Ints]], seed: int, renames: Sequence[Renamed]
) -> dict[str, bytes]:
    """Each of the file's paths, with its content. A piece comes with its records' hashes."""
    rounds, notes = list[pl.DataFrame](), list[pl.DataFrame]()
    of_rounds, of_notes = list[Ints](), list[Ints]()
    for stretch, hashes in pieces:
        for start in range(0, len(stretch.records), _RECORDS_AT_ONCE):
            records = stretch.records[start : start + _RECORDS_AT_ONCE]
            rounds.append(_with_actions(round_rows(stretch, records), stretch, seed, renames))
            notes.append(note_rows(stretch, records))
            for rows, index in ((rounds[-1], of_rounds), (notes[-1], of_notes)):
                places = rows["position"].to_numpy() - stretch.start
                index.append(hashes[stretch.records.searchsorted(places)])
    series = {name for stretch, _ in pieces for name in _series_of(stretch)}
    contents = {
        ROUND_INDEX: b"".join(each.tobytes() for each in of_rounds + of_notes),
        SERIES_INDEX: name_hashes(sorted(series)).tobytes(),
    }
    for kind, frames, count in ((ROUNDS, rounds, file.rows), (NOTES, notes, file.notes)):
        if sum(map(len, frames)) != count:
            raise StateError(f"{kind.format(file.name)} would not have its {count:,} rows")
        if count:
            pl.concat(frames).write_parquet(buffer := BytesIO(), row_group_size=_GROUP_ROWS)
            contents[kind] = buffer.getvalue()
    return {kind.format(file.name): content for kind, content in contents.items()}


def read_file(
    sealed: Sealed, file: File, kind: str, rows: Ints | pl.Expr | None = None
) -> pl.DataFrame:
    """All of a file's rounds or notes, or those with these numbers, or those that pass a test."""
    found = _read(sealed, kind.format(file.name), rows)
    return renamed(found, sealed.renames) if kind == ROUNDS else found


def read_columns(sealed: Sealed, file: File, columns: Sequence[str]) -> pl.DataFrame:
    """Of all its rounds, with no experts."""
    return _read(sealed, ROUNDS.format(file.name), None, pl.col(columns))


def read_stretch(
    sealed: Sealed, stretch: Stretch, records: Ints, keys: Sequence[int] | None = None
) -> pl.DataFrame:
    """`round_rows`, with today's names as `read_file` gives them."""
    return renamed(round_rows(stretch, records, keys), sealed.renames)


def _read(
    sealed: Sealed, path: str, rows: Ints | pl.Expr | None, columns: pl.Expr = _STORED
) -> pl.DataFrame:
    try:
        found = pl.scan_parquet(sealed.read(path)).select(columns)
        if rows is None or isinstance(rows, pl.Expr):
            return (found if rows is None else found.filter(rows)).collect()
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 2 * _GROUP_ROWS) + 1)
        return pl.concat(
            found.slice(int(run[0]), int(run[-1] - run[0]) + 1).collect()[run - run[0]]
            for run in runs
        )
    except pl.exceptions.PolarsError as error:
        raise StateError(f"{path} in the archive is damaged: {error}") from None


def read_matches(sealed: Sealed, matches: Matches) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
    """Rounds and notes, oldest first. Another round may have had the same hash."""
    rounds, notes = [], []
    for file, rows in matches.files:
        if len(own := rows[rows < file.rows]):
            rounds.append(read_file(sealed, file, ROUNDS, own))
        if len(own := rows[rows >= file.rows]):
            notes.append(read_file(sealed, file, NOTES, own - file.rows))
    for stretch, records in matches.pieces:
        markers = stretch.headers(records).are_markers
        rounds += [] if markers.all() else [read_stretch(sealed, stretch, records)]
        notes += [note_rows(stretch, records)] if markers.any() else []
    return rounds, notes


def _series_of(stretch: Stretch) -> list[str]:
    keys = stretch.parts(stretch.headers(stretch.records)).heads["key"]
    return [stretch.names.keys[key][0] for key in np.unique(keys).tolist()]


def _with_actions(
    rows: pl.DataFrame, stretch: Stretch, seed: int, renames: Sequence[Renamed]
) -> pl.DataFrame:
    """The ledger can work them out again, but a query cannot."""
    if (names := stretch.names).kind != "actions":
        return rows
    chosen = rows.filter(given := rows["horizon"].is_not_null())
    chances = arrays_of(chosen, names, names.experts).split().weights
    keys, earlier = (
        chosen.select("series", "round").rows(),
        [one for one in renames if one.position <= stretch.start],
    )
    drawn = draw_actions(seed, keys, names.experts, chances, earlier)
    actions = pl.Series([None] * len(rows), dtype=pl.String)
    return rows.with_columns(
        action=actions.scatter(given.arg_true(), pl.Series(drawn, dtype=pl.String))
    )
