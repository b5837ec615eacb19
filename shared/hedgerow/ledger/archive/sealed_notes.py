"""Reads notes back out of the sealed history."""

from collections.abc import Iterator

import msgspec
import polars as pl

from hedgerow.ledger.archive.manifest import NOTES
from hedgerow.ledger.archive.parquet import read_file
from hedgerow.ledger.archive.sealed import Sealed
from hedgerow.ledger.history.note_reading import read_notes
from hedgerow.ledger.history.records import ANNOTATION, BODY, KEY_SHIFT, OUTCOME
from hedgerow.ledger.statuses import CONFLICT, LATE, REFUSED, UNMATCHED
from hedgerow.schema.receipts import Note

_CODES = {
    "late": (LATE, LATE),
    "unmatched": (UNMATCHED, UNMATCHED),
    "rejected": (CONFLICT, REFUSED),
}
_CODE_WORD = list(BODY.names or ()).index("code_and_key")
_MOST_FILES = 8  # The dashboard asks for these at every poll.
_decode = msgspec.json.Decoder(Note).decode


def notes_in(rows: pl.DataFrame) -> list[Note]:
    return list(map(_decode, rows["note"].drop_nulls()))


def latest_notes(sealed: Sealed, kind: str, most: int, before: int) -> list[Note]:
    """Newest first. None of this kind is at or after the position `before`."""
    found: list[Note] = []
    for some in _by_source(sealed, kind, most, before):
        if len(found := found + some[::-1]) >= most:
            break
    return found[:most]


def _by_source(sealed: Sealed, kind: str, most: int, before: int) -> Iterator[list[Note]]:
    for piece in reversed(sealed.pieces):
        if piece.span.notes and piece.span.start < before:
            stretch, (first, last) = piece.stretch, _CODES[kind]
            headers = stretch.headers(stretch.records)
            noted = headers.are_markers & (stretch.words[headers.records + OUTCOME] == ANNOTATION)
            codes = stretch.words[headers.bodies[noted] + _CODE_WORD] & (1 << KEY_SHIFT) - 1
            yield read_notes(
                stretch, headers.records[noted][(first <= codes) & (codes <= last)][-most:]
            )
    files = [file for file in sealed.files if file.notes and file.start < before]
    for file in reversed(files[-_MOST_FILES:]):
        yield notes_in(read_file(sealed, file, NOTES, pl.col("kind") == kind).tail(most))
