"""Opens a file, tells its format by its first bytes, and gives its rows in pieces."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.options import Reading
from hedgerow.tables.reader_state import Layout
from hedgerow.tables.sources.excel import read_sheet
from hedgerow.tables.sources.raw import Raw
from hedgerow.tables.sources.stream import TextReader

_GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def opened(path: Path, reading: Reading) -> Iterator[tuple[Any, str]]:
    """The file's bytes, unzipped, and its name for messages. `-` is standard input."""
    source = "standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            file: Any = (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            )
            if file.peek(2).startswith(_GZIP):
                file = stack.enter_context(gzip.GzipFile(fileobj=file))
            yield file, source
    except UnicodeError:
        raise InputError(f"{source}: it is not {reading.encoding}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}") from None


def raw_pieces(
    path: Path, layout: Layout, reading: Reading, size: int
) -> Iterator[tuple[Raw, bool]]:
    """About so many bytes at a time, and whether they are the last. Updates the layout."""
    with opened(path, reading) as (file, source):
        on_disk = str(path) != "-" and path.is_file() and not isinstance(file, gzip.GzipFile)
        start = file.peek(64)
        if start.startswith(WORKBOOKS):
            yield read_sheet(file.read(), source, reading), True
        elif start.startswith(PARQUET):
            yield from parquet_pieces(path if on_disk else file.read(), source, size)
        else:
            reader = TextReader(source, replace(reading, encoding="utf-8"))
            is_array = start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"[")
            for lines, last in _chunks(file, reading.encoding, -1 if is_array else size):
                if (raw := reader.parse(lines, layout, last=last)) is not None:
                    yield raw, last


def _chunks(file: IO[bytes], encoding: str, size: int) -> Iterator[tuple[bytes, bool]]:
    """Whole lines in UTF-8, and whether they are the last."""
    text = None if encoding == "utf-8" else io.TextIOWrapper(file, encoding, errors="replace")

    def read() -> bytes:
        if text is None:
            return file.read(size) + file.readline()
        return (text.read(size) + text.readline()).encode()

    held = read()
    while following := read():
        if following.isspace():
            held += following
        else:
            yield held, False
            held = following
    yield held, True


def parquet_pieces(data: Path | bytes, source: str, size: int) -> Iterator[tuple[Raw, bool]]:
    try:
        scan = pl.scan_parquet(data, glob=False, hive_partitioning=False)
        count, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        step = max(1, size // (8 * max(1, width)))
        for start in range(0, max(1, count), step):
            frame = scan.slice(start, step).collect()
            places = start + 1 + np.arange(len(frame))
            raw = Raw(source, "row", frame.columns, frame.get_columns(), places, typed=True)
            yield raw, start + step >= count
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source}: it cannot be read as Parquet ({reason})") from None
