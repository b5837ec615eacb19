"""Reads table files of any format, whole or in pieces. Start here."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeAlias

from hedgerow.errors import InputError
from hedgerow.schema.phrases import first_few
from hedgerow.tables.interpret import interpret
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse.cells import BadRowsError, Cells
from hedgerow.tables.parse.normalise import to_cells
from hedgerow.tables.reshape import TableFile, hubs
from hedgerow.tables.sources import folders
from hedgerow.tables.sources.detect import raw_pieces
from hedgerow.tables.sources.raw import RawRows, stacked

Paths: TypeAlias = Path | Sequence[Path]
PIECE_BYTES = 2**23
_STACKED_ROWS = 2**17


def read_table(
    paths: Paths,
    outcomes: Paths | None = None,
    options: Mapping[str, Any] | None = None,
    read_options: ReadOptions | None = None,
) -> TableFile:
    """Read whole files, or raise InputError naming the file, line and column at fault.

    `options` are settings as given, of which the kind and its classes or levels matter here.
    """
    read_options = read_options or ReadOptions()
    try:
        cells = _whole(_pieces(paths, read_options))
        of_classes = hubs.has_classes(cells, options or {}, read_options.target)
        outcomes = outcomes or folders.target_data(_listed(paths), of_classes=of_classes)
        if others := folders.passed_over([*_listed(paths), *_listed(outcomes)]):
            cells = cells.with_warning(f"Left out files in other formats: {first_few(others)}.")
        separate = _whole(_pieces(outcomes, read_options.for_outcomes())) if outcomes else None
        return interpret(cells, separate, options or {}, read_options)
    except BadRowsError as bad:
        raise InputError(f"{bad}. --skip-bad-rows leaves such rows out") from None


def read_pieces(
    paths: Paths, read_options: ReadOptions, piece_bytes: int = PIECE_BYTES
) -> Iterator[Cells]:
    """The cells, a piece at a time. Hub and Nixtla tables are not in time order, so come whole."""
    pieces = _pieces(paths, read_options, piece_bytes)
    first = next(pieces)
    second = None if first.convention else next(pieces, None)
    if second is None:
        yield _whole(chain([first], pieces))
    else:
        yield from chain([first, second], pieces)


def _listed(paths: Paths) -> list[Path]:
    return [paths] if isinstance(paths, Path) else list(paths)


def _whole(pieces: Iterable[Cells]) -> Cells:
    return replace(Cells.concat(list(pieces)), whole=True)


def _pieces(paths: Paths, read_options: ReadOptions, size: int = PIECE_BYTES) -> Iterator[Cells]:
    """The cells of these files and folders in turn. `-` is standard input."""
    state, files = ReaderState(), folders.table_files(_listed(paths))
    for path in files:
        state = state.for_next_file()
        state.constants = folders.partition_columns(path)
        for raw, last in raw_pieces(path, state, read_options, size):
            cells = to_cells(raw, state, read_options, last=last)
            yield folders.with_models(cells, [path], read_options)
        if state.convention == "hub":
            yield from _rest_of_hub(files, state, read_options, size)


def _rest_of_hub(
    files: Iterable[Path], state: ReaderState, read_options: ReadOptions, size: int
) -> Iterator[Cells]:
    """A hub has thousands of small files, so those with the same header are parsed together."""
    first = copy.deepcopy(state)  # The reading thread's own.

    def pieces() -> Iterator[tuple[tuple[Any, ...], Path, RawRows]]:
        rows = 0
        for path in files:
            own = first.for_next_file()
            for raw, _ in raw_pieces(path, own, read_options, size):
                rows += len(raw.line_numbers)
                types = [column.dtype for column in raw.columns]
                layout = own.form, own.separator, folders.partition_columns(path), raw.header, types
                yield (*layout, rows // _STACKED_ROWS), path, raw

    # One thread reads the next files while this one parses.
    groups = ((layout, list(alike)) for layout, alike in groupby(pieces(), lambda piece: piece[0]))
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, groups, None)
        while group := coming.result():
            coming = reader.submit(next, groups, None)
            state.form, state.separator, state.constants = group[0][:3]
            _, paths, raws = zip(*group[1], strict=True)
            cells = to_cells(stacked(raws), state, read_options)
            yield folders.with_models(cells, paths, read_options)
