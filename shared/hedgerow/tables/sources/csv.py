"""CSV and its like: the separator, the header, and the rows under it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Ints
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import BadLines, BadRow
from hedgerow.tables.parse.header import (
    IGNORED,
    NUMERIC,
    PREDICTIONS,
    SEARCHED_ROWS,
    find_header,
    header_rank,
)
from hedgerow.tables.reader_state import Layout
from hedgerow.tables.sources.raw import Raw, column_names

UNDECODED = "\ufffd"
ONE_COLUMN = "\x1f"  # A separator that no line has, so that a lone column's commas are its own.
_LINES_IN_A_CELL = 20
_MARKERS = ("NA", "#N/A", "N/A", "null", "NULL", "None")


def undecodable(reading: Reading) -> str:
    encoding = reading.encoding.upper()
    return f"it is not {encoding}; name its encoding, as in --encoding cp1252 or --encoding utf-16"


def learn_header(head: list[str], layout: Layout, reading: Reading, *, final: bool) -> int:
    """Put the separator and header in the layout. Returns how many lines they take, or 0."""
    named = [*(name for _, name in reading.columns), *reading.experts, *reading.ignore]
    choices = []
    text = "".join(head)
    for separator in reading.separator or [mark for mark in ",;\t|" if mark in text] or ",":
        rows, ends = _first_rows(head, separator)
        if (place := find_header(rows, named)) is not None:
            rank = header_rank(rows[place], named)
            choices.append((rank, separator, rows[place], ends[place], rows[place + 1 :]))
    if not choices:
        return 0
    _, separator, header, end, below = max(choices, key=lambda choice: choice[0])
    has_data = (len(row) >= len(header) and re.search(r"\d", "".join(row)) for row in below)
    if not final and len(head) < SEARCHED_ROWS and not any(has_data):
        return 0  # So far it may be a title.
    layout.separator = separator if len(header) > 1 else ONE_COLUMN
    layout.header = header
    return end


def parse(
    data: bytes, skip: int, source: str, layout: Layout, reading: Reading, *, final: bool
) -> Raw:
    """The rows after `skip` lines. A quoted cell that is still open is left pending."""
    first, unreadable = layout.lines + skip + 1, dict[int, str]()
    lines = cache(lambda: data.decode().split("\n"))
    frame = _read(data, skip, layout, reading)
    if frame is not None and _is_regular(frame, data, skip, layout):
        starts, count = np.arange(len(frame)), len(frame)
    else:
        mended, starts, unreadable, count = _mend(data, skip, source, layout, reading, final)
        frame = _read(mended, 0, layout, reading, strict=True)
    assert frame is not None
    layout.lines += skip + count
    return Raw(
        source,
        "line",
        layout.header,
        frame.get_columns(),
        first + starts,
        unreadable,
        lambda row: lines()[skip + starts[row]],
    )


def _first_rows(head: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    if separator != " " and not any('"' in line for line in head):
        return [line.split(separator) for line in head], list(range(1, len(head) + 1))
    rows, ends, start = [], [], 0
    while start < len(head):
        try:
            row, count = _record(head[start : start + _LINES_IN_A_CELL], separator)
        except csv.Error:
            row, count = [], 1
        start += count
        rows.append(row)
        ends.append(start)
    return rows, ends


def _record(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """The first row of these lines, and how many of them it takes."""
    padding = rf'(?<="){" " if separator != " " else "$^"}+(?={re.escape(separator)}|$)'
    unpadded: Iterator[str] = (re.sub(padding, "", line) + "\n" for line in lines)
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    return next(reader, []), reader.line_num


def _read(
    data: bytes, skip: int, layout: Layout, reading: Reading, *, strict: bool = False
) -> pl.DataFrame | None:
    """With numbers as numbers if they all are plain ones, which is far quicker than as text."""
    texts = {str(place): pl.String for place in range(len(layout.header))}

    comma = (layout.decimal or reading.decimal) == ","

    def read(numeric: list[str]) -> pl.DataFrame:
        head, separator = data[:65536], layout.separator
        marker = next((m for m in _MARKERS if f"{separator}{m}".encode() in head), None)
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=skip,
            schema=texts | dict.fromkeys(numeric, pl.Float64),
            null_values=dict.fromkeys(numeric, marker) if marker and numeric else None,
            missing_columns="insert",
            raise_if_empty=False,
            decimal_comma=comma and bool(numeric),
        )

    with suppress(pl.exceptions.PolarsError):
        if numeric := _numeric_columns(layout, reading):
            frame = read(numeric)
            # polars takes a point for the decimal mark too, where here it parts thousands.
            if not (comma and _outside_texts(".", frame, data, skip)):
                return frame
    try:
        return read([])
    except pl.exceptions.PolarsError:
        if strict:
            raise
        return None


def _numeric_columns(layout: Layout, reading: Reading) -> list[str]:
    if layout.separator == ";" and not (layout.decimal or reading.decimal):
        return []
    undecided = IGNORED if layout.maker == "hub" else PREDICTIONS
    roles = [layout.roles.get(name, undecided) for name in column_names(layout.header)]
    classes = "class" in roles or reading.of_outcomes
    return [
        str(place)
        for place, role in enumerate(roles)
        if layout.roles and role in NUMERIC and not (role == "outcome" and classes)
    ]


def _is_regular(frame: pl.DataFrame, data: bytes, skip: int, layout: Layout) -> bool:
    """Whether each line was one row with every field. polars pads a short row in silence."""
    if layout.separator == " " or (not data.isascii() and UNDECODED.encode() in data):
        return False
    if b'"' in data and (
        data.count(b"\n") != skip + len(frame) or _has_padded_quotes(data, layout)
    ):
        return False
    if frame.width == 1 or not frame.to_series(-1).has_nulls():
        return True
    return _outside_texts(layout.separator, frame, data, skip) == (frame.width - 1) * len(frame)


def _outside_texts(mark: str, frame: pl.DataFrame, data: bytes, skip: int) -> int:
    """How often the rows have this mark, other than inside a cell that was read as text."""
    above = b"".join(islice(io.BytesIO(data), skip))
    count = data.count(mark.encode()) - above.count(mark.encode())
    if count and pl.String in frame.dtypes:
        count -= sum(
            frame.select(pl.col(pl.String).str.count_matches(mark, literal=True).sum()).row(0)
        )
    return count


def _has_padded_quotes(data: bytes, layout: Layout) -> bool:
    return b' "' in data or f'" {layout.separator}'.encode() in data


def _mend(
    data: bytes, skip: int, source: str, layout: Layout, reading: Reading, final: bool
) -> tuple[bytes, Ints, dict[int, str], int]:
    """Regular text for the rows, the line that each starts on, their problems, and lines used."""
    lines = pl.Series([data]).cast(pl.String).str.split("\n")[0][skip:-1]
    width, separator = len(layout.header), layout.separator
    needed = max(place for place, name in enumerate(layout.header) if name.strip()) + 1
    mark = rf"\x{ord(separator):02x}"
    fields = lines.str.replace_all(rf'(^|{mark})"(?:[^"]|"")*"', "${1}\x00")
    marks = fields.str.count_matches(separator, literal=True)
    if (spare := (marks == width) & lines.str.ends_with(separator)).any():
        lines = lines.str.strip_suffix(separator).zip_with(spare, lines)
    regular = (marks == width - 1) | spare
    regular &= ~fields.str.contains(rf'"|\x00[^{mark}]') & ~lines.str.contains(UNDECODED)
    regular &= separator != " "

    kept, count = np.ones(len(lines), bool), len(lines)
    mended, problems = dict[int, str](), dict[int, str]()
    for start in (~regular).arg_true():
        if not kept[start]:
            continue
        some, row, problem = lines[start : start + _LINES_IN_A_CELL].to_list(), list[str](), None
        try:
            row, taken = _record(some, separator)
        except csv.Error as error:
            if "end of data" in str(error) and len(some) < _LINES_IN_A_CELL and not final:
                layout.pending, count, kept[start:] = "\n".join([*some, ""]), start, False
                break
            problem, taken = "its quotes do not match", 1
        if any(UNDECODED in line for line in some[:taken]):
            problem = undecodable(reading)
        elif "".join(row).strip() and (len(row) < needed or "".join(row[width:]).strip()):
            problem, taken = f"the header has {width} fields, but this has {len(row)}", 1
        kept[start + 1 : start + taken] = False
        if problem and not reading.skip_bad_rows:
            place = f"line {layout.lines + skip + start + 1}"
            raise BadLines(BadRow(source, place, "", problem, some[0]), np.array([start]))
        if problem:
            problems[start], row = problem, []
        cells = [*row, *[""] * width][:width]
        mended[start] = separator.join(
            '"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells
        )
    if mended:
        lines = lines.scatter(list(mended), list(mended.values()))
    starts = np.flatnonzero(kept)
    text = (lines.filter(kept) + "\n").str.join("").cast(pl.Binary)[0]
    rows = np.searchsorted(starts, list(problems)).tolist()
    return text, starts, dict(zip(rows, problems.values(), strict=True)), count
