"""Sends files to a task: whole, in pieces, or at a pace."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from hedgerow.schema.blocks import PREDICT, pack
from hedgerow.schema.table import Table
from hedgerow.tables import ReadOptions, read_pieces, target_data
from hedgerow.tables.baselines import Baselines
from hedgerow.tables.sources.folders import table_files
from hedgerow_console.terminal.progress import progress
from hedgerow_console.terminal.table_report import describe, read_and_describe
from hedgerow_producer.blocks import packed_blocks
from hedgerow_producer.feeds.bulk import BlockBuffer, OutOfOrder
from hedgerow_producer.feeds.pacing import Pace
from hedgerow_producer.feeds.sink import Destination

READ_WHOLE_BYTES = PIECE_BYTES = 2**23


def send_files(
    to: Destination,
    files: list[Path],
    outcomes: list[Path] | None,
    read_options: ReadOptions,
    speed: float | None,
) -> int:
    """Returns the number of rows. Nothing is sent until all of them have been read."""
    if not (outcomes or speed or target_data(files)):
        with _rereadable(files) as size:
            if size > READ_WHOLE_BYTES:
                try:
                    return _send_in_pieces(to, files, read_options)
                except OutOfOrder:
                    print("The rows cannot go in pieces, so all are read at once.", file=sys.stderr)
    table = read_and_describe(files, outcomes, to.table_settings(), read_options, to.seasons).table
    table = replace(table, revises=to.revises)
    to.prepare_for(table)
    if speed:
        _play(to, table, speed)
    else:
        _send(to, packed_blocks(table), table.predictions.nbytes)
    return len(table.rounds)


@contextmanager
def _rereadable(files: list[Path]) -> Iterator[int]:
    """The size of the files, or 0 if one can be read only once. Standard input goes to disk."""
    piped = Path("-") in files
    if piped:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
            copy.flush()
            os.dup2(copy.fileno(), 0)
        _rewind_input()
    paths = [path for path in table_files(files) if str(path) != "-"]
    sizes = [path.stat().st_size for path in paths if path.is_file()]
    try:
        yield (sum(sizes) + piped * os.fstat(0).st_size) * (len(sizes) == len(paths))
    finally:
        if piped:
            _rewind_input()


def _rewind_input() -> None:
    os.lseek(0, 0, os.SEEK_SET)
    sys.stdin = os.fdopen(0, closefd=False)


def _send_in_pieces(to: Destination, files: list[Path], read_options: ReadOptions) -> int:
    with tempfile.TemporaryFile() as file:
        buffer = BlockBuffer(
            file, None if to.seasons is None else Baselines(to.seasons), to.revises
        )
        pieces = read_pieces(files, read_options, PIECE_BYTES)
        first, rows, notes, bad_rows = None, 0, dict[str, None](), []
        with progress("Reading", None) as advance:
            for source in buffer.fill(pieces, to.table_settings(), read_options):
                first, rows = first or source, rows + len(source.table.rounds)
                notes |= dict.fromkeys(source.warnings)
                bad_rows += source.bad_rows
                advance(1)
        assert first is not None
        assert buffer.shape is not None
        whole = replace(buffer.shape, rounds=range(rows))  # type: ignore[arg-type]
        describe(replace(first, table=whole, warnings=list(notes), bad_rows=bad_rows))
        partitions, size = to.prepare_for(buffer.shape).partitions, file.tell()
        _send(to, buffer.payloads(partitions), size)
    return rows


def _send(to: Destination, payloads: Iterable[bytes], size: int) -> None:
    with progress("Sending", size) as advance:
        for payload in payloads:
            to.send_once("block", payload)
            advance(len(payload))


def _play(to: Destination, table: Table, speed: float) -> None:
    pace = Pace(table, speed)
    print(f"At this speed it takes {timedelta(seconds=round(pace.seconds))}.", file=sys.stderr)
    with progress("Playing", len(table.rounds)) as advance:
        for block in pace.blocks():
            to.send_once("block", pack(block))
            advance(int((block.steps & PREDICT).sum()))
