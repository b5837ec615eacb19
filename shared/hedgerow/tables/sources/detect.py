"""Opens a file or stream, detects its format from its first bytes, and reads it in pieces."""

import codecs
import copy
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from hedgerow.errors import InputError
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import SEARCHED_ROWS
from hedgerow.tables.parse.normalise import to_cells
from hedgerow.tables.sources import csv, json, limits, streams
from hedgerow.tables.sources.columnar import COLUMNAR, columnar_pieces
from hedgerow.tables.sources.excel import read_sheet
from hedgerow.tables.sources.raw import RawRows, column_names, errors_from

_GZIP, WORKBOOKS = b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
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
                file = io.BufferedReader(streams.Gunzipped(file))
            yield file, source
    except UnicodeError:
        raise InputError(f"{source}: it is not {options.encoding}") from None
    except (OSError, EOFError, zlib.error, streams.TooLargeError) as error:
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}") from None


def raw_pieces(
    path: Path, state: ReaderState, options: ReadOptions, size: int
) -> Iterator[tuple[RawRows, bool]]:
    """Rows from about `size` bytes at a time, and whether they are the last. Updates the state."""
    with opened(path, options) as (file, source):
        on_disk = str(path) != "-" and path.is_file() and file.seekable()
        start = file.peek(64)
        if start.startswith(WORKBOOKS):
            yield read_sheet(streams.whole(streams.blocks_of(file)), source, options), True
        elif start.startswith(COLUMNAR):
            data = path if on_disk else streams.whole(streams.blocks_of(file))
            yield from columnar_pieces(data, start, source, size)
        else:
            reader = TextReader(source, replace(options, encoding="utf-8"))
            pieces = streams.line_pieces(file, options.encoding, size)
            if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"["):
                pieces = iter([(streams.whole(streams.text_blocks(file, options.encoding)), True)])
            for lines, last in pieces:
                if (raw := reader.parse(lines, state, last=last)) is not None:
                    yield raw, last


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
        with errors_from(self.source):
            skip = csv.detect_header(head, state, self.options, final=last)
        spelt = "".join(state.header if skip else head if last else head[:1])
        if csv.UNDECODED in spelt or "\0" in spelt:
            raise InputError(f"{self.source}: {csv.undecodable(self.options)}")
        if skip:
            state.form = "delimited"
            with errors_from(self.source):
                limits.check_width(len(state.header), state.header)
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
