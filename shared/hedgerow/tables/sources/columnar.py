"""Reads Parquet and Arrow's file format as typed rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.sources import limits
from hedgerow.tables.sources.raw import RawRows, errors_from

_PARQUET, _ARROW_FILE, _ARROW_STREAM, _OLD_FEATHER = b"PAR1", b"ARROW1\0", b"\xff" * 4, b"FEA1\0"
COLUMNAR = (_PARQUET, _ARROW_FILE, _ARROW_STREAM, _OLD_FEATHER)


def columnar_pieces(
    data: Path | bytes, start: bytes, source: str, size: int
) -> Iterator[tuple[RawRows, bool]]:
    """Rows of about `size` bytes at a time, and whether they are the last. `start` is its magic."""
    form = "Parquet" if start.startswith(_PARQUET) else "Arrow"
    packed = data.stat().st_size if isinstance(data, Path) else len(data)
    try:
        with errors_from(source):
            scan, count, width = _scan(data, start, packed)
        step = max(1, size // (8 * max(1, width)))
        for first in range(0, max(1, count), step):
            frame = scan.slice(first, step).collect()
            with errors_from(source):  # Before each step of parsing copies it.
                limits.check_inflation(_text_bytes(frame), packed)
            places = first + 1 + np.arange(len(frame))
            raw = RawRows(source, "row", frame.columns, frame.get_columns(), places, typed=True)
            yield raw, first + step >= count
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{source}: it cannot be read as {form} ({reason})") from None


def _scan(data: Path | bytes, start: bytes, size: int) -> tuple[pl.LazyFrame, int, int]:
    """The table, with its height and width."""
    if start.startswith((_OLD_FEATHER, _ARROW_STREAM)):
        raise InputError(
            "it is an Arrow stream or Feather 1; save it as an Arrow file, or Feather 2"
        )
    is_parquet = start.startswith(_PARQUET)
    scan = (pl.scan_parquet if is_parquet else pl.scan_ipc)(
        data, glob=False, hive_partitioning=False
    )
    count, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    limits.check_cells(count * max(1, width), size, limits.INFLATION)
    # Arrow is often one batch, which each slice would unpack again.
    return scan if is_parquet else scan.collect().lazy(), count, width


def _text_bytes(frame: pl.DataFrame) -> int:
    texts = frame.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    return sum(int(one.cast(pl.String).str.len_bytes().cast(pl.Int64).sum()) for one in texts)
