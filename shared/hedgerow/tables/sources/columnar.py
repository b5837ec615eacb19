"""Reads Parquet, and Arrow's file and stream formats, as typed rows."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.sources import limits
from hedgerow.tables.sources.raw import RawRows, errors_from

_PARQUET, _ARROW_FILE, _ARROW_STREAM, _OLD_FEATHER = b"PAR1", b"ARROW1\0", b"\xff" * 4, b"FEA1\0"
COLUMNAR = (_PARQUET, _ARROW_FILE, _ARROW_STREAM, _OLD_FEATHER)
_RECORD_BATCH = 3


def columnar_pieces(
    data: Path | bytes, start: bytes, source: str, size: int
) -> Iterator[tuple[RawRows, bool]]:
    """Rows of about `size` bytes at a time, and whether they are the last. `start` is its magic."""
    form = "Parquet" if start.startswith(_PARQUET) else "Arrow"
    try:
        with errors_from(source):
            scan, count, width = _scan(data, start)
        step = max(1, size // (8 * max(1, width)))
        for first in range(0, max(1, count), step):
            frame = scan.slice(first, step).collect()
            places = first + 1 + np.arange(len(frame))
            raw = RawRows(source, "row", frame.columns, frame.get_columns(), places, typed=True)
            yield raw, first + step >= count
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        EOFError,
        struct.error,
    ) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{source}: it cannot be read as {form} ({reason})") from None


def _scan(data: Path | bytes, start: bytes) -> tuple[pl.LazyFrame, int, int]:
    """The table, with its height and width."""
    size = data.stat().st_size if isinstance(data, Path) else len(data)
    if start.startswith(_OLD_FEATHER):
        raise InputError("it is version 1 of Feather; save it as version 2, which is Arrow")
    if start.startswith(_ARROW_STREAM):
        data = data.read_bytes() if isinstance(data, Path) else data
        limits.check_cells(_cells_in_stream(data), size, limits.INFLATION)
        frame = pl.read_ipc_stream(data)
        return frame.lazy(), *frame.shape
    is_parquet = start.startswith(_PARQUET)
    scan = (pl.scan_parquet if is_parquet else pl.scan_ipc)(
        data, glob=False, hive_partitioning=False
    )
    count, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    limits.check_cells(count * max(1, width), size, limits.INFLATION)
    # Arrow is often one batch, which each slice would unpack again.
    return scan if is_parquet else scan.collect().lazy(), count, width


def _cells_in_stream(data: bytes) -> int:
    """As its batches declare, in Arrow's Message.fbs. polars would unpack them to tell."""

    def number(form: str, place: int | None) -> int:
        return 0 if place is None else int(struct.unpack_from("<" + form, data, place)[0])

    def field(table: int, index: int) -> int | None:
        layout, slot = table - number("i", table), 4 + 2 * index
        offset = number("H", layout + slot) if slot < number("H", layout) else 0
        return table + offset if offset else None

    def target(pointer: int | None) -> int:
        return (pointer or 0) + number("I", pointer)

    cells = place = 0
    while place < len(data) and (length := number("I", place + 4)):
        message = target(place + 8)
        if number("B", field(message, 1)) == _RECORD_BATCH:
            batch = target(field(message, 2))
            cells += number("Q", field(batch, 0)) * max(1, number("I", target(field(batch, 1))))
        place += 8 + length + number("Q", field(message, 3))
    if place > len(data):  # polars would give the batches before it, and say nothing.
        raise EOFError("it is cut short")
    return cells
