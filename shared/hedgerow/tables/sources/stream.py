"""Reads CSV, TSV or JSON Lines as it comes."""

import codecs
import copy
import io
import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from hedgerow.errors import InputError
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.header import SEARCHED_ROWS
from hedgerow.tables.parse.normalise import tidy
from hedgerow.tables.reader_state import Layout
from hedgerow.tables.sources import csv, json
from hedgerow.tables.sources.raw import Raw, column_names, naming

_JSON_LINES = re.compile(rb"\s*(?:(?://|```)[^\n]*\s*)?\{")
_JSON_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_SAMPLE_BYTES = 2**17


class TextReader:
    """Learns a source's form from its first lines, and reads every later line the same way."""

    def __init__(self, source: str, reading: Reading, layout: Layout | None = None) -> None:
        self.source, self.reading = source, reading
        self.layout = Layout() if layout is None else layout

    def read(self, whole_lines: bytes, *, last: bool = False) -> Cells | None:
        """The rows in these lines, or None if there is no header yet. `last` says no more follow.

        `layout` is replaced rather than changed, and stays as it was if this raises InputError.
        """
        layout = copy.deepcopy(self.layout)
        raw = self.parse(whole_lines, layout, last=last)
        cells = None if raw is None else tidy(raw, layout, self.reading, last=last)
        self.layout = layout
        return cells

    def _in_utf8(self, data: bytes) -> bytes:
        """With every line ending in a line feed, and U+FFFD for what cannot be decoded."""
        if codecs.lookup(self.reading.encoding).name != "utf-8" or not data.isascii():
            data = data.decode(self.reading.encoding, "replace").replace("\ufeff", "").encode()
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data + b"\n" if data and not data.endswith(b"\n") else data

    def parse(self, whole_lines: bytes, layout: Layout, *, last: bool) -> Raw | None:
        """The rows as they are written, going on from this layout and updating it."""
        source, reading = self.source, self.reading
        data, layout.pending = layout.pending.encode() + self._in_utf8(whole_lines), ""
        if layout.form != "delimited" and not layout.lines and _JSON_ARRAY.match(data):
            layout.form = "json"
            return json.parse_array(data, source, reading)
        if layout.form == "json" or (not layout.form and _JSON_LINES.match(data)):
            layout.form = "json"
            return json.parse_lines(data, source, layout, reading)
        skip = 0
        if not layout.form and not (skip := self._learn_header(data, layout, last)):
            layout.pending = data.decode()
            return None
        if not layout.roles and len(data) > 2 * _SAMPLE_BYTES:
            self._learn_roles(data[: data.rfind(b"\n", 0, _SAMPLE_BYTES) + 1], skip, layout)
        return csv.parse(data, skip, source, layout, reading, final=last)

    def _learn_header(self, data: bytes, layout: Layout, last: bool) -> int:
        head = [line[:-1].decode() for line in islice(io.BytesIO(data), SEARCHED_ROWS)]
        skip = csv.learn_header(head, layout, self.reading, final=last)
        spelt = "".join(layout.header if skip else head if last else head[:1])
        if csv.UNDECODED in spelt or "\0" in spelt:
            raise InputError(f"{self.source}: {csv.undecodable(self.reading)}")
        if skip:
            layout.form = "delimited"
            with naming(self.source):
                column_names(layout.header)
        elif last or len(head) == SEARCHED_ROWS:
            problem = "it has no header that names its columns" if data.strip() else "it is empty"
            raise InputError(f"{self.source}: {problem}")
        return skip

    def _learn_roles(self, sample: bytes, skip: int, layout: Layout) -> None:
        """Knowing which columns hold numbers, the rest need not be read as text first."""
        trial, lenient = copy.deepcopy(layout), replace(self.reading, skip_bad_rows=True)
        with suppress(InputError):  # The whole may settle it, and otherwise raises it again.
            raw = csv.parse(sample, skip, self.source, trial, lenient, final=False)
            try:
                tidy(raw, trial, lenient)
            finally:
                if trial.decimal or len(trial.roles) == len(trial.header):
                    layout.roles, layout.maker = trial.roles, trial.maker
                    layout.guessed_keys, layout.decimal = trial.guessed_keys, trial.decimal
