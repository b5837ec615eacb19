"""A rectangle of cells that may have no header, from delimited text or a workbook."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.tables.options import Reading
from hedgerow.tables.parse import numbers
from hedgerow.tables.parse.cells import shown
from hedgerow.tables.parse.columns import any_has
from hedgerow.tables.sources.csv import ONE_COLUMN, UNDECODED, undecodable
from hedgerow.tables.sources.raw import Raw

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 12, 300
_COMMENT = re.compile(r"#(?:\s|$)")


@dataclass(frozen=True, slots=True)
class Grid:
    """`index` gives each cell's place in `cells`, whose last is the empty cell."""

    cells: pl.Series
    index: Ints
    places: Ints  # Of the rows, in the source.
    unit: str
    separator: str = ""  # Empty for a workbook.
    first_column: int = 1

    def texts(self, rows: int | slice, columns: int | slice) -> pl.Series:
        return self.cells.gather(self.index[rows, columns].ravel())

    def without(self, rows: int, columns: int) -> Self:
        """Less so many of the first rows and columns."""
        return replace(
            self,
            index=self.index[rows:, columns:],
            places=self.places[rows:],
            first_column=self.first_column + columns,
        )

    def numbers(self, reading: Reading) -> Floats:
        """Raises InputError for the first cell that is not a finite number."""
        texts = self.texts(slice(None), slice(None))
        decimal = reading.decimal or numbers.decimal_mark([texts])
        for mark in "" if decimal else ",." if self.separator == ";" else ",":
            if any_has(texts, f"[{mark}]") and (unsure := numbers.either_way(texts, mark)).any():
                raise InputError(f"{self._cell(unsure.arg_true()[0], texts)} {numbers.AMBIGUOUS}")
        values = numbers.read_numbers(texts, decimal or ".", typed=not self.separator)
        if len(bad := (~values.is_finite().fill_null(False)).arg_true()):
            problem = "a number" if values[bad[0]] is None else "a finite number"
            problem = f"is not {problem}" if texts[bad[0]] else "is empty, and needs a number"
            raise InputError(f"{self._cell(bad[0], texts)} {problem}")
        return values.to_numpy().reshape(self.index.shape)

    def _cell(self, place: int, texts: pl.Series) -> str:
        row, column = divmod(place, self.index.shape[1])
        where = f"{self.unit} {self.places[row]}, column {self.first_column + column}"
        return f"{where}: {shown(texts[place])}" if texts[place] else where


def is_number(texts: pl.Series) -> Flags:
    return numbers.with_either_mark(texts).is_not_null().to_numpy()


def is_word(texts: pl.Series) -> Flags:
    """Neither a number, nor empty, nor a mark for a missing one."""
    given: Flags = numbers.without_markers(texts, ()).is_not_null().to_numpy()
    return given & ~is_number(texts)


def text_grid(data: bytes, reading: Reading) -> Grid:
    text = data.decode(reading.encoding, "replace").replace("\ufeff", "")
    if UNDECODED in text or "\0" in text:
        raise InputError(undecodable(reading))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = ["" if _COMMENT.match(line) else line for line in text.split("\n")]
    separator = reading.separator or _separator(lines)
    if '"' in text:
        rows, places = _quoted_rows(lines, separator)
        cells, widths = pl.Series(list(chain(*rows)), dtype=pl.String), list(map(len, rows))
        return _grid(cells, np.array(widths), np.array(places), "line", separator)
    whole = pl.Series(lines, dtype=pl.String)
    if separator == " ":
        whole = whole.str.strip_chars().str.replace_all(" {2,}", " ")
    fields = whole.str.split(separator)
    lengths = fields.list.len().to_numpy().astype(np.int64)
    return _grid(fields.explode(), lengths, np.arange(len(lines)) + 1, "line", separator)


def sheet_grid(raw: Raw) -> Grid:
    height, width = len(raw.places), len(raw.columns)
    texts = [one if one.dtype == pl.String else numbers.unmistakable(one) for one in raw.columns]
    by_row = pl.concat(texts).gather(np.arange(height * width).reshape(width, height).T.ravel())
    return _grid(by_row.fill_null(""), np.full(height, width), raw.places, raw.unit, "")


def _separator(lines: list[str]) -> str:
    """The one that makes numbers of the largest share of the last lines' cells."""
    filled = [line for line in lines[-5 * _SAMPLE_LINES :] if line.strip()][-_SAMPLE_LINES:]
    sample = [line[:_SAMPLE_CHARACTERS].strip(" ") for line in filled]

    def share(mark: str) -> float:
        rows = csv.reader(sample, delimiter=mark, skipinitialspace=True)
        cells = pl.Series([cell.strip() for row in rows for cell in row if cell], dtype=pl.String)
        return float(is_number(cells).mean()) if len(cells) else 0.0

    present = [mark for mark in "\t;|, " if any(mark in line for line in sample)]
    return max([*present, ONE_COLUMN], key=share)


def _quoted_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    stream = io.StringIO("\n".join(line.strip(" ") for line in lines))
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    rows, places = [], []
    try:
        for row in reader:
            rows.append(row or [""])
            places.append(reader.line_num)
    except csv.Error:
        raise InputError(
            f"line {places[-1] + 1 if places else 1}: its quotes do not match"
        ) from None
    return rows, places


def _grid(cells: pl.Series, widths: Ints, places: Ints, unit: str, separator: str) -> Grid:
    """Without titles, blank lines and blank margins."""
    cells = cells.str.strip_chars().append(pl.Series([""]))
    starts, filled = np.cumsum(widths) - widths, (cells != "").to_numpy()
    counts = np.add.reduceat(filled, starts, dtype=np.int64)
    rows = np.flatnonzero(counts)
    if not len(rows):
        raise InputError("it is empty")
    # A title is alone on its line, and is not a header over the only column of numbers.
    while counts[rows[0]] == 1 < counts[rows[-1]]:
        title = cells.slice(int(starts[rows[0]]), int(widths[rows[0]]))
        if not is_word(title).any() or (counts[rows[-1]] == 2 and not title[0]):
            break
        rows = rows[1:]
    starts, widths, places = starts[rows], widths[rows], places[rows]

    # R writes no corner above the row labels.
    cornerless = len(rows) > 1 and widths[0] + 1 == widths[1] == counts[rows[1]]
    cornerless = cornerless and is_word(cells.slice(int(starts[0]), int(widths[0]))).all()
    starts[0] -= cornerless
    widths[0] += cornerless
    lasts = np.maximum.accumulate(np.where(filled, np.arange(len(filled)), 0))[starts + widths - 1]
    reaches = lasts - starts + 1
    width = int(reaches.max())
    if widths.min() < width:
        short, long = int(widths.argmin()), int(reaches.argmax())
        raise InputError(
            f"it is ragged: {unit} {places[long]} has {width:,} cells,"
            f" but {unit} {places[short]} has {widths[short]:,}"
        )
    index = starts[:, np.newaxis] + np.arange(width)
    if cornerless:
        index[0, 0] = len(cells) - 1
    margin = int(filled[index].any(axis=0).argmax())
    return Grid(cells, index, places, unit, separator).without(0, margin)
