"""Reads delimited text with polars, first repairing any lines that polars would misread."""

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
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse import header
from hedgerow.tables.parse.cells import BadRow, BadRowsError
from hedgerow.tables.sources import limits
from hedgerow.tables.sources.raw import RawRows, column_names, errors_from
from hedgerow.tables.sources.streams import filled_lines

UNDECODED = "\ufffd"
ONE_COLUMN = "\x1f"  # A separator that no line has, so that a lone column's commas are its own.
_LINES_IN_A_CELL = 20
_MARKERS = ("NA", "#N/A", "N/A", "null", "NULL", "None")


def undecodable(options: ReadOptions) -> str:
    encoding = options.encoding.upper()
    return f"it is not {encoding}; name its encoding, as in --encoding cp1252 or --encoding utf-16"


def detect_header(head: list[str], state: ReaderState, options: ReadOptions, *, final: bool) -> int:
    """Put the separator and header in the state. Returns how many lines they take, or 0."""
    named, text, choices = options.named_columns, "".join(head), []
    for separator in options.separator or [mark for mark in ",;\t|" if mark in text] or ",":
        limits.check_width(1 + max((line.count(separator) for line in head), default=0))
        rows, ends = _first_rows(head, separator)
        if (place := header.find_header(rows, named)) is not None:
            rank = header.header_rank(rows[place], named)
            choices.append((rank, separator, rows[place], ends[place], rows[place + 1 :]))
    if not choices:
        return 0
    _, separator, names, end, below = max(choices, key=lambda choice: choice[0])
    has_data = (len(row) >= len(names) and re.search(r"\d", "".join(row)) for row in below)
    if not final and len(head) < header.SEARCHED_ROWS and not any(has_data):
        return 0  # So far it may be a title.
    state.separator = separator if len(names) > 1 else ONE_COLUMN
    state.header = names
    return end


def parse(
    data: bytes, skip: int, source: str, state: ReaderState, options: ReadOptions, *, final: bool
) -> RawRows:
    """The rows after `skip` lines. A quoted cell that is still open is left pending."""
    first, unreadable = state.lines + skip + 1, dict[int, str]()
    lines = cache(lambda: data.decode().split("\n"))
    # polars pads every line to the header's width. Regular lines have a byte for each cell.
    ends = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    fits = (ends - skip) * len(state.header) <= len(data)
    frame = _read(data, skip, state, options) if fits else None
    if frame is not None and _is_regular(frame, data, skip, state):
        starts, count = np.arange(len(frame)), len(frame)
    else:
        repaired, starts, unreadable, count = _repair(data, skip, source, state, options, final)
        frame = _read(repaired, 0, state, options, strict=True)
    assert frame is not None
    state.lines += skip + count
    return RawRows(
        source,
        "line",
        state.header,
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
    data: bytes, skip: int, state: ReaderState, options: ReadOptions, *, strict: bool = False
) -> pl.DataFrame | None:
    """Parses the numeric columns as floats if it can, which is far quicker than as text."""
    texts = {str(place): pl.String for place in range(len(state.header))}
    comma = (state.decimal or options.decimal) == ","

    def read(numeric: list[str]) -> pl.DataFrame:
        head, separator = data[:65536], state.separator
        likely = (m for m in _MARKERS if m[-1].encode() in head)  # One byte is quick to find.
        marker = next((m for m in likely if f"{separator}{m}".encode() in head), None)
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
        if numeric := _numeric_columns(state, options):
            frame = read(numeric)
            # With decimal_comma polars also accepts a point, which here separates thousands.
            if not (comma and _outside_texts(".", frame, data, skip)):
                return frame
    try:
        return read([])
    except pl.exceptions.PolarsError:
        if strict:
            raise
        return None


def _numeric_columns(state: ReaderState, options: ReadOptions) -> list[str]:
    if state.separator == ";" and not (state.decimal or options.decimal):
        return []
    undecided = header.IGNORED if state.convention == "hub" else header.PREDICTIONS
    roles = [state.roles.get(name, undecided) for name in column_names(state.header)]
    classes = "class" in roles or options.of_outcomes
    return [
        str(place)
        for place, role in enumerate(roles)
        if state.roles and role in header.NUMERIC and not (role == "outcome" and classes)
    ]


def _is_regular(frame: pl.DataFrame, data: bytes, skip: int, state: ReaderState) -> bool:
    """Whether each line was one row with every field. polars pads a short row in silence."""
    if state.separator == " " or (not data.isascii() and UNDECODED.encode() in data):
        return False
    if b'"' in data:
        padded = b' "' in data or f'" {state.separator}'.encode() in data
        if padded or data.count(b"\n") != skip + len(frame):
            return False
    if frame.width == 1 or not frame.to_series(-1).has_nulls():
        return True
    return _outside_texts(state.separator, frame, data, skip) == (frame.width - 1) * len(frame)


def _outside_texts(mark: str, frame: pl.DataFrame, data: bytes, skip: int) -> int:
    """How often the rows have this mark, other than inside a cell that was read as text."""
    above = b"".join(islice(io.BytesIO(data), skip))
    count = data.count(mark.encode()) - above.count(mark.encode())
    if count and pl.String in frame.dtypes:
        inside = frame.select(pl.col(pl.String).str.count_matches(mark, literal=True).sum())
        count -= sum(inside.row(0))
    return count


def _repair(
    data: bytes, skip: int, source: str, state: ReaderState, options: ReadOptions, final: bool
) -> tuple[bytes, Ints, dict[int, str], int]:
    """The rows as regular CSV, the line that each starts on, their problems, and the lines used."""
    lines = pl.Series([data]).cast(pl.String).str.split("\n")[0][skip:-1]
    width, separator = len(state.header), state.separator
    filled = filled_lines(data, b" \t" + separator.encode())[1] - skip
    filled = filled[filled >= 0]
    with errors_from(source):
        limits.check_cells(len(filled) * width * options.skip_bad_rows, len(data))
    every, lines = lines, lines.gather(filled)  # Blank lines count only inside a quoted cell.
    needed = max(place for place, name in enumerate(state.header) if name.strip()) + 1
    mark = rf"\x{ord(separator):02x}"
    fields = lines.str.replace_all(rf'(^|{mark})"(?:[^"]|"")*"', "${1}\x00")
    marks = fields.str.count_matches(separator, literal=True)
    if (spare := (marks == width) & lines.str.ends_with(separator)).any():
        lines = lines.str.strip_suffix(separator).zip_with(spare, lines)
    regular = (marks == width - 1) | spare
    regular &= ~fields.str.contains(rf'"|\x00[^{mark}]') & ~lines.str.contains(UNDECODED)
    regular &= separator != " "

    kept, count = np.zeros(len(every), bool), len(every)
    kept[filled] = True
    repaired, problems = dict[int, str](), dict[int, str]()
    for start in map(int, filled[~regular.to_numpy()]):
        if not kept[start]:
            continue
        some, row, problem = every[start : start + _LINES_IN_A_CELL].to_list(), list[str](), None
        try:
            row, taken = _record(some, separator)
        except csv.Error as error:
            if "end of data" in str(error) and len(some) < _LINES_IN_A_CELL and not final:
                state.pending, count, kept[start:] = "\n".join([*some, ""]), start, False
                break
            problem, taken = "its quotes do not match", 1
        if any(UNDECODED in line for line in some[:taken]):
            problem = undecodable(options)
        elif "".join(row).strip() and (len(row) < needed or "".join(row[width:]).strip()):
            problem, taken = f"the header has {width} fields, but this has {len(row)}", 1
        kept[start + 1 : start + taken] = False
        if problem and not options.skip_bad_rows:
            place = f"line {state.lines + skip + start + 1}"
            raise BadRowsError(BadRow(source, place, "", problem, some[0]), np.array([start]))
        if problem:
            problems[start], row = problem, []
        cells = [*row, *[""] * width][:width]
        repaired[start] = separator.join(
            '"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells
        )
    if repaired:
        lines = lines.scatter(np.searchsorted(filled, list(repaired)), list(repaired.values()))
    starts = np.flatnonzero(kept)
    text = (lines.filter(kept[filled]) + "\n").str.join("").cast(pl.Binary)[0]
    rows = np.searchsorted(starts, list(problems)).tolist()
    return text, starts, dict(zip(rows, problems.values(), strict=True)), count
