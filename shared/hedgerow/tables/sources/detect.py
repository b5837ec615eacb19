"""Opens a file or stream, detects its format from its first bytes, and reads it in pieces."""

import codecs
import copy
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import SEARCHED_ROWS
from hedgerow.tables.parse.normalise import to_cells
from hedgerow.tables.sources import csv, json
from hedgerow.tables.sources.excel import read_sheet
from hedgerow.tables.sources.raw import RawRows, column_names, errors_from

_GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_LINES = re.compile(rb"\s*(?:(?://|```)[^\n]*\s*)?\{")
_JSON_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_SAMPLE_BYTES = 2**17


@contextmanager
def opened(path: Path, options: ReadOptions) -> Iterator[tuple[Any, str]]:
    """The file's bytes, unzipped, and its name for messages. `-` is standard input."""
    piped = str(path) == "-"
    source = "standard input" if piped else str(path)
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(_GZIP):
                file = stack.enter_context(gzip.GzipFile(fileobj=file))
            yield file, source
    except UnicodeError:
        raise InputError(f"{source}: it is not {options.encoding}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}") from None


def raw_pieces(
    path: Path, state: ReaderState, options: ReadOptions, size: int
) -> Iterator[tuple[RawRows, bool]]:
    """Rows from about `size` bytes at a time, and whether they are the last. Updates the state."""
    with opened(path, options) as (file, source):
        on_disk = str(path) != "-" and path.is_file() and not isinstance(file, gzip.GzipFile)
        start = file.peek(64)
        if start.startswith(WORKBOOKS):
            yield read_sheet(file.read(), source, options), True
        elif start.startswith(PARQUET):
            yield from parquet_pieces(path if on_disk else file.read(), source, size)
        else:
            reader = TextReader(source, replace(options, encoding="utf-8"))
            is_array = start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"[")
            for lines, last in _chunks(file, options.encoding, -1 if is_array else size):
                if (raw := reader.parse(lines, state, last=last)) is not None:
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


def parquet_pieces(data: Path | bytes, source: str, size: int) -> Iterator[tuple[RawRows, bool]]:
    try:
        scan = pl.scan_parquet(data, glob=False, hive_partitioning=False)
        count, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        step = max(1, size // (8 * max(1, width)))
        for start in range(0, max(1, count), step):
            frame = scan.slice(start, step).collect()
            places = start + 1 + np.arange(len(frame))
            raw = RawRows(source, "row", frame.columns, frame.get_columns(), places, typed=True)
            yield raw, start + step >= count
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source}: it cannot be read as Parquet ({reason})") from None


class TextReader:
    """Reads CSV or JSON in pieces. The first lines fix the format for all the later ones."""

    def __init__(self, source: str, options: ReadOptions, state: ReaderState | None = None) -> None:
        self.source, self.options = source, options
        self.state = ReaderState() if state is None else state

    def read(self, whole_lines: bytes, *, last: bool = False) -> Cells | None:
        """The rows in these lines, or None if there is no header yet. `last` says no more follow.

        `state` is replaced rather than changed, and stays as it was if this raises InputError.
        """
        state = copy.deepcopy(self.state)
        raw = self.parse(whole_lines, state, last=last)
        cells = None if raw is None else to_cells(raw, state, self.options, last=last)
        self.state = state
        return cells

    def _in_utf8(self, data: bytes) -> bytes:
        """With every line ending in a line feed, and U+FFFD for what cannot be decoded."""
        if codecs.lookup(self.options.encoding).name != "utf-8" or not data.isascii():
            data = data.decode(self.options.encoding, "replace").replace("\ufeff", "").encode()
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data + b"\n" if data and not data.endswith(b"\n") else data

    def parse(self, whole_lines: bytes, state: ReaderState, *, last: bool) -> RawRows | None:
        """The raw rows in these lines, continuing from this state and updating it."""
        source, options = self.source, self.options
        data, state.pending = state.pending.encode() + self._in_utf8(whole_lines), ""
        if state.form != "delimited" and not state.lines and _JSON_ARRAY.match(data):
            state.form = "json"
            return json.parse_array(data, source, options)
        if state.form == "json" or (not state.form and _JSON_LINES.match(data)):
            state.form = "json"
            return json.parse_lines(data, source, state, options)
        skip = 0
        if not state.form and not (skip := self._detect_header(data, state, last)):
            state.pending = data.decode()
            return None
        if not state.roles and len(data) > 2 * _SAMPLE_BYTES:
            self._detect_roles(data[: data.rfind(b"\n", 0, _SAMPLE_BYTES) + 1], skip, state)
        return csv.parse(data, skip, source, state, options, final=last)

    def _detect_header(self, data: bytes, state: ReaderState, last: bool) -> int:
        head = [line[:-1].decode() for line in islice(io.BytesIO(data), SEARCHED_ROWS)]
        skip = csv.detect_header(head, state, self.options, final=last)
        spelt = "".join(state.header if skip else head if last else head[:1])
        if csv.UNDECODED in spelt or "\0" in spelt:
            raise InputError(f"{self.source}: {csv.undecodable(self.options)}")
        if skip:
            state.form = "delimited"
            with errors_from(self.source):
                column_names(state.header)
        elif last or len(head) == SEARCHED_ROWS:
            problem = "it has no header that names its columns" if data.strip() else "it is empty"
            raise InputError(f"{self.source}: {problem}")
        return skip

    def _detect_roles(self, sample: bytes, skip: int, state: ReaderState) -> None:
        """Finds the numeric columns from a sample, so that the whole need not be read as text."""
        trial, lenient = copy.deepcopy(state), replace(self.options, skip_bad_rows=True)
        with suppress(InputError):  # The full read may resolve it, or else raises it again.
            raw = csv.parse(sample, skip, self.source, trial, lenient, final=False)
            try:
                to_cells(raw, trial, lenient)
            finally:
                if trial.decimal or len(trial.roles) == len(trial.header):
                    state.roles, state.convention = trial.roles, trial.convention
                    state.guessed_keys, state.decimal = trial.guessed_keys, trial.decimal
