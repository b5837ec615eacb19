"""Reads files of any format, whole or in pieces."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeAlias

from hedgerow.errors import InputError
from hedgerow.tables.interpret import interpret
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import BadLines, Cells
from hedgerow.tables.parse.normalise import tidy
from hedgerow.tables.reader_state import Layout
from hedgerow.tables.reshape.assembly import TableFile
from hedgerow.tables.sources import folders
from hedgerow.tables.sources.detect import raw_pieces
from hedgerow.tables.sources.raw import Raw, stacked

Paths: TypeAlias = Path | Sequence[Path]
PIECE_BYTES = 2**23
_STACKED_ROWS = 2**17


def read_table(
    paths: Paths,
    outcomes: Paths | None = None,
    options: Mapping[str, Any] | None = None,
    reading: Reading | None = None,
) -> TableFile:
    """Read whole files, or raise InputError naming the file, line and column at fault.

    `options` are settings as given, of which the kind and its classes or levels matter here.
    """
    reading = reading or Reading()
    try:
        cells = read_cells(paths, reading)
        outcomes = outcomes or folders.target_data(_listed(paths))
        apart = read_cells(outcomes, reading.for_outcomes()) if outcomes else None
        return interpret(cells, apart, options or {}, reading)
    except BadLines as bad:
        raise InputError(f"{bad}. --skip-bad-rows leaves such rows out") from None


def read_cells(paths: Paths, reading: Reading) -> Cells:
    """All the lines of these files and folders. `-` is standard input."""
    return _whole(_pieces(paths, reading, PIECE_BYTES))


def read_pieces(paths: Paths, reading: Reading, piece_bytes: int = PIECE_BYTES) -> Iterator[Cells]:
    """The same lines, a piece at a time. A hub's or Nixtla's are unordered, so come whole."""
    pieces = _pieces(paths, reading, piece_bytes)
    first = next(pieces)
    second = None if first.maker else next(pieces, None)
    if second is None:
        yield _whole(chain([first], pieces))
    else:
        yield from chain([first, second], pieces)


def _listed(paths: Paths) -> list[Path]:
    return [paths] if isinstance(paths, Path) else list(paths)


def _whole(pieces: Iterable[Cells]) -> Cells:
    return replace(Cells.joined(list(pieces)), whole=True)


def _pieces(paths: Paths, reading: Reading, size: int) -> Iterator[Cells]:
    layout, files = Layout(), folders.table_files(_listed(paths))
    for path in files:
        layout = layout.for_next_file()
        for raw, last in raw_pieces(path, layout, reading, size):
            yield folders.with_models(tidy(raw, layout, reading, last=last), [path], reading)
        if layout.maker == "hub":
            yield from _rest_of_hub(files, layout, reading, size)


def _rest_of_hub(
    files: Iterable[Path], layout: Layout, reading: Reading, size: int
) -> Iterator[Cells]:
    """A hub has thousands of small files, so those of one form are tidied together."""

    def pieces() -> Iterator[tuple[tuple[Any, ...], Path, Raw]]:
        rows = 0
        for path in files:
            own = layout.for_next_file()
            for raw, _ in raw_pieces(path, own, reading, size):
                rows += len(raw.places)
                types = [column.dtype for column in raw.columns]
                yield (own.form, own.separator, raw.header, types, rows // _STACKED_ROWS), path, raw

    for form, alike in groupby(pieces(), key=lambda piece: piece[0]):
        _, paths, raws = zip(*alike, strict=True)
        layout.form, layout.separator = form[:2]
        yield folders.with_models(tidy(stacked(raws), layout, reading), paths, reading)
