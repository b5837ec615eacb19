"""Reads a game's payoff matrix, with or without labels, from a file of any format."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.games import fractions
from hedgerow.games.nfg import GAMBIT, read_nfg
from hedgerow.games.payoffs import Matrix, as_matrix
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.events import check_name
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse import numbers
from hedgerow.tables.parse.cells import quoted
from hedgerow.tables.parse.columns import any_has
from hedgerow.tables.parse.header import plain
from hedgerow.tables.sources import limits, streams
from hedgerow.tables.sources.columnar import COLUMNAR, columnar_pieces
from hedgerow.tables.sources.csv import ONE_COLUMN, UNDECODED, undecodable
from hedgerow.tables.sources.detect import WORKBOOKS, opened
from hedgerow.tables.sources.excel import read_sheet
from hedgerow.tables.sources.raw import RawRows, errors_from
from hedgerow.tables.sources.workbook_size import check_zip

# For each choice: whether the first row holds labels, and whether the first column does.
LABELS = {
    "none": (False, False),
    "rows": (False, True),
    "columns": (True, False),
    "both": (True, True),
}
_ASK = f"say which of them have labels, as --labels {'|'.join(LABELS)}"
_CORNERS = {"action", "id", "index", "label", "model", "move", "name", "row", "strategy"}
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_NUMPY = b"\x93NUMPY"
_FREE_ARRAY_BYTES = 256 * limits.MIB  # Zeros pack very well, and an array takes only its own bytes.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 12, 300
_COMMENT = re.compile(r"#(?:\s|$)")


class Payoffs(NamedTuple):
    matrix: Matrix
    rows: list[str] | None = None
    columns: list[str] | None = None
    other: Matrix | None = None  # The column player's, if the file holds both.


@dataclass(frozen=True, slots=True)
class _Grid:
    """A rectangle of text. `index` points into `cells`, whose last item is the empty cell."""

    cells: pl.Series
    index: Ints
    line_numbers: Ints  # Each row's number in the source.
    unit: str
    separator: str = ""  # Empty for a workbook.
    first_column: int = 1

    def texts(self, rows: int | slice, columns: int | slice) -> pl.Series:
        return self.cells.gather(self.index[rows, columns].ravel())

    def without(self, rows: int, columns: int) -> Self:
        """Drops this many leading rows and columns."""
        return replace(
            self,
            index=self.index[rows:, columns:],
            line_numbers=self.line_numbers[rows:],
            first_column=self.first_column + columns,
        )

    def numbers(self, options: ReadOptions) -> Floats:
        """Raises InputError for the first cell that is not a finite number."""
        texts = self.texts(slice(None), slice(None))
        spelt = [texts]
        if (parts := fractions.parts_of(texts)) is not None:
            spelt += [parts["above"], parts["below"]]
        decimal = options.decimal or numbers.decimal_mark(spelt)
        for mark, some in product("" if decimal else ",." if self.separator == ";" else ",", spelt):
            if any_has(some, f"[{mark}]") and (unsure := numbers.is_ambiguous(some, mark)).any():
                raise InputError(f"{self._cell(unsure.arg_true()[0], texts)} {numbers.AMBIGUOUS}")
        values = fractions.finite_payoffs(
            texts, lambda place: self._cell(place, texts), decimal or ".", typed=not self.separator
        )
        return values.to_numpy().reshape(self.index.shape)

    def _cell(self, place: int, texts: pl.Series) -> str:
        row, column = divmod(place, self.index.shape[1])
        where = f"{self.unit} {self.line_numbers[row]}, column {self.first_column + column}"
        return f"{where}: {quoted(texts[place])}" if texts[place] else where


def read_payoffs(
    path: Path, options: ReadOptions | None = None, labels: str | None = None
) -> Payoffs:
    """`labels`, a key of LABELS, says which sides have labels when the file is ambiguous."""
    if labels is not None and labels not in LABELS:
        raise InputError(f"--labels takes {', '.join(LABELS)}")
    options = options or ReadOptions()
    with opened(path, options) as (file, source):
        is_text = not file.peek(64).startswith((*COLUMNAR, *WORKBOOKS, _NUMPY))
        blocks = streams.text_blocks(file, options.encoding) if is_text else streams.blocks_of(file)
        data = streams.whole(blocks)
    grid = frame = None
    if data.startswith(COLUMNAR):
        pieces = columnar_pieces(data, data, source, 2**62)
        frame = pl.DataFrame(list(next(pieces)[0].columns))
    elif data.startswith(WORKBOOKS) and not _is_numpy_archive(data):
        raw = read_sheet(data, source, options, headed=False)
        with errors_from(source := raw.source):
            grid = _sheet_grid(raw)
    with errors_from(source):
        if frame is not None:
            found = _from_frame(frame)
        elif data.startswith((_NUMPY, b"%%MatrixMarket")) or _is_numpy_archive(data):
            found = Payoffs(_stored_array(data))
        elif _JSON.match(data):
            found = _from_json(_decoded(data, options))
        elif grid:
            found = _from_grid(grid, options, labels)
        elif GAMBIT.match(text := _decoded(data, options)):
            game = read_nfg(text)
            found = Payoffs(game.first, game.rows, game.columns, as_matrix(game.second))
        else:
            found = _from_grid(_text_grid(text, options), options, labels)
        rows, columns = _names("row", found.rows), _names("column", found.columns)
        return Payoffs(as_matrix(found.matrix), rows, columns, found.other)


def aligned(first: Payoffs, second: Payoffs) -> tuple[Payoffs, Matrix]:
    """The first player's payoffs with labels from either file, and the second's in that order."""
    if first.other is not None or second.other is not None:
        raise InputError("a .nfg file holds both players' payoffs, so give it alone")
    matrix, rows, columns, _ = second

    def differ(ours: list[str] | None, theirs: list[str] | None) -> bool:
        return bool(ours and theirs and set(ours) != set(theirs))

    if differ(first.rows, rows) and columns and not differ(first.rows, columns):
        matrix, rows, columns = matrix.T, columns, rows  # It has its own player's actions as rows.
    if matrix.shape != first.matrix.shape:
        shapes = " and ".join(" x ".join(map(str, one.shape)) for one in (first.matrix, matrix))
        raise InputError(
            f"the two matrices are {shapes}; both need the row player's actions as rows"
        )
    for axis, (ours, theirs) in enumerate([(first.rows, rows), (first.columns, columns)]):
        if ours and theirs:
            places = {name: place for place, name in enumerate(theirs)}
            if missing := [name for name in ours if name not in places]:
                raise InputError(f"the second file has no {('row', 'column')[axis]} {missing[0]!r}")
            matrix = matrix.take([places[name] for name in ours], axis)
    return Payoffs(first.matrix, first.rows or rows, first.columns or columns), matrix


def _from_grid(grid: _Grid, options: ReadOptions, labels: str | None) -> Payoffs:
    top, left = LABELS[labels] if labels else _labelled_sides(grid)
    body = grid.without(top, left)
    if not labels and body.index.size:
        _refuse_names(None if top else body.texts(0, slice(None)), "first row")
        _refuse_names(None if left else body.texts(slice(None), 0), "first column")
    if not body.index.size:
        raise InputError("it has labels, but no numbers")
    return Payoffs(
        body.numbers(options),
        grid.texts(slice(int(top), None), 0).to_list() if left else None,
        grid.texts(0, slice(int(left), None)).to_list() if top else None,
    )


def _labelled_sides(grid: _Grid) -> tuple[bool, bool]:
    """Whether the first row and the first column hold labels.

    Words are labels. So are numbers, if the corner cell is empty or names the actions. Numbers that
    count up could be either, so they are refused.
    """
    first_row, first_column = grid.texts(0, slice(None)), grid.texts(slice(None), 0)
    corner, across, down = first_row[0], first_row[1:], first_column[1:]
    top, left = _are_words(across), _are_words(down)
    if not corner:
        if top or left or (_is_scale(across) and _is_scale(down)):
            return True, True
    elif _is_word(first_row[:1])[0]:
        if not (len(across) and len(down)):  # One row or one column, after its label.
            top = top or not len(across)
            return top, left or not top
        if (top and left) or _names_actions(corner):
            return True, True
        if top or left:
            _refuse_counting(down if top else across, "column" if top else "row", 3)
            return top, left
    elif top or left:
        # A lone word among numbers is a typo, to be reported in its cell.
        fewest = 2 if _is_number(first_row[:1])[0] else 1
        top, left = (len(one) >= fewest and bool(_is_word(one).all()) for one in (across, down))
        return top, left
    elif len(down) and len(across):
        rest = grid.texts(slice(1, None), slice(None))
        fractional = rest.cast(pl.Int64, strict=False).null_count()
        if fractional or grid.index.shape[0] != grid.index.shape[1]:
            # pandas numbers the columns from 0, and writes every float with a point.
            fewest = 4 if corner != "0" else 2 if fractional == len(rest) else 3
            _refuse_counting(first_row, "row", fewest)
            _refuse_counting(first_column, "column", 4)
    return False, False


def _names_actions(corner: str) -> bool:
    return "\\" in corner or plain(corner).removesuffix("s") in _CORNERS


def _are_words(texts: pl.Series) -> bool:
    """Mostly words is enough, since a few labels may look like numbers or NA."""
    words = _is_word(texts).sum()
    return bool(words and words >= _is_number(texts).sum())


def _is_scale(texts: pl.Series) -> bool:
    """Whether these numbers rise or are all fractions, as labels beside an empty corner may."""
    values = fractions.read_payoff_numbers(texts).to_numpy()
    return len(values) > 1 and bool(
        (np.diff(values) > 0).all() or fractions.is_fraction(texts).all()
    )


def _refuse_names(texts: pl.Series | None, side: str) -> None:
    if texts is not None and len(texts) > 1 and fractions.may_be_names(texts):
        raise InputError(f"its {side}, from {texts[0]} on, may hold labels or fractions; {_ASK}")


def _refuse_counting(texts: pl.Series, side: str, fewest: int) -> None:
    values = texts.cast(pl.Int64, strict=False).to_numpy()
    if len(values) >= fewest and (np.diff(values) == 1).all():
        raise InputError(
            f"its first {side} counts up from {texts[0]}, so it may hold labels or payoffs; {_ASK}"
        )


def _from_frame(frame: pl.DataFrame) -> Payoffs:
    frame = frame.with_columns(
        _from_texts(one, f"column {one.name!r}, row") for one in frame if _holds_fractions(one)
    )
    texts = [one.name for one in frame if not one.dtype.is_numeric()]
    texts = texts or [name for name in frame.columns if name == "__index_level_0__"]  # pandas's.
    if len(texts) > 1:
        raise InputError(
            f"columns {texts[0]!r} and {texts[1]!r} are not numbers; one may be labels"
        )
    rows = [str(name or "") for name in frame[texts[0]].cast(pl.String)] if texts else None
    payoffs = frame.drop(texts).cast(pl.Float64)
    return Payoffs(payoffs.to_numpy(), rows, payoffs.columns)


def _holds_fractions(column: pl.Series) -> bool:
    """Whether a typed file has this column as text only for the sake of its fractions."""
    if column.dtype != pl.String or _names_actions(column.name) or fractions.may_be_names(column):
        return False
    return bool(fractions.is_fraction(column).any() and not _is_word(column).any())


def _from_texts(texts: pl.Series, where: str) -> pl.Series:
    values = fractions.finite_payoffs(
        texts, lambda place: f"{where} {place + 1}: {quoted(texts[place])}"
    )
    return values.alias(texts.name)


def _from_json(text: str) -> Payoffs:
    """An array of rows. A row is an array of numbers, or an object with a key for each column."""
    try:
        lined = text.lstrip().startswith("{") or re.search(r"\]\s*\n\s*\[", text)
        rows = msgspec.json.Decoder().decode_lines(text) if lined else msgspec.json.decode(text)
        if rows and all(isinstance(row, dict) for row in rows):
            _check_records(rows)
            return _from_frame(pl.DataFrame(rows, infer_schema_length=None))
    except (msgspec.DecodeError, RecursionError, pl.exceptions.PolarsError) as error:
        raise InputError(f"it is not a JSON array of rows: {error}") from None
    if '"' in text and all(isinstance(row, list) for row in rows):  # A fraction has to be a string.
        texts = (pl.Series(list(map(str, row)), dtype=pl.String) for row in rows)
        rows = [_from_texts(row, f"row {n}, column").to_numpy() for n, row in enumerate(texts, 1)]
    return Payoffs(rows)


def _check_records(rows: list[dict[str, Any]]) -> None:
    """Before polars fills in every absent key, or spells out what is nested."""
    for number, row in enumerate(rows, 1):
        if differing := row.keys() ^ rows[0].keys():
            raise InputError(
                f"it is ragged: only one of rows 1 and {number} has {min(differing)!r}"
            )
        if not {list, dict}.isdisjoint(map(type, row.values())):
            raise InputError(f"row {number} must have one number in each cell")


def _is_numpy_archive(data: bytes) -> bool:
    return data.startswith(b"PK") and re.match(rb"[\w.-]+\.npy", data[30:130]) is not None


def _stored_array(data: bytes) -> Any:
    """What numpy or scipy saved. Nothing is unpickled."""
    file = io.BytesIO(data)
    try:
        if data.startswith(b"%%"):
            from scipy.io import mmread

            return mmread(file, spmatrix=False)
        if _is_numpy_archive(data):
            check_zip(data, _FREE_ARRAY_BYTES)
        saved = np.load(file)
        if isinstance(saved, np.ndarray):
            return saved
        if len(saved) == 1:
            return saved[saved.files[0]]
        from scipy.sparse import load_npz

        matrix = load_npz(io.BytesIO(data))
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return matrix
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"it cannot be read as one matrix ({error})") from None


def _names(side: str, given: Iterable[str] | None) -> list[str] | None:
    if given is None:
        return None
    names = [unicodedata.normalize("NFC", name) for name in given]
    for name, count in Counter(names).items():
        if not name:
            raise InputError(f"{side} {names.index(name) + 1} of the matrix has no label")
        check_name(f"a {side}'s label", name)
        if count > 1:
            raise InputError(f"{count} {side}s are labelled {name!r}")
    return names


def _is_number(texts: pl.Series) -> Flags:
    return (numbers.with_either_mark(texts).is_not_null() | fractions.is_fraction(texts)).to_numpy()


def _is_word(texts: pl.Series) -> Flags:
    """Neither a number, nor empty, nor a mark for a missing one."""
    given: Flags = numbers.without_markers(texts, ()).is_not_null().to_numpy()
    return given & ~_is_number(texts)


def _decoded(data: bytes, options: ReadOptions) -> str:
    text = data.decode(errors="replace").replace("\ufeff", "")
    if UNDECODED in text or "\0" in text:
        raise InputError(undecodable(options))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _text_grid(text: str, options: ReadOptions) -> _Grid:
    if "/" in text:  # So that the spaces in 1 / 2 do not separate cells.
        text = re.sub(r"(?<=\d) *+/ *+(?=[-+.]?\d)", "/", text)
    data, places = streams.filled_lines((text.rstrip("\n") + "\n").encode(), streams.BLANKS)
    lines = ["" if _COMMENT.match(line) else line for line in data.decode().split("\n")[:-1]]
    if not lines:
        raise InputError("it is empty")
    separator = options.separator or _separator(lines)
    if '"' in text:
        rows, ends = _quoted_rows(lines, places + 1, separator)
        cells, widths = pl.Series(list(chain(*rows)), dtype=pl.String), list(map(len, rows))
        return _grid(cells, np.array(widths), np.array(ends), "line", separator)
    whole = pl.Series(lines, dtype=pl.String)
    if separator == " ":
        whole = whole.str.strip_chars().str.replace_all(" {2,}", " ")
    fields = whole.str.split(separator)
    lengths = fields.list.len().to_numpy().astype(np.int64)
    return _grid(fields.explode(), lengths, places + 1, "line", separator)


def _sheet_grid(raw: RawRows) -> _Grid:
    height, width = len(raw.line_numbers), len(raw.columns)
    texts = [
        one if one.dtype == pl.String else numbers.unambiguous_text(one) for one in raw.columns
    ]
    by_row = pl.concat(texts).gather(np.arange(height * width).reshape(width, height).T.ravel())
    return _grid(by_row.fill_null(""), np.full(height, width), raw.line_numbers, raw.unit, "")


def _separator(lines: list[str]) -> str:
    """The separator under which most of the last lines' cells parse as numbers."""
    filled = [line for line in lines[-5 * _SAMPLE_LINES :] if line.strip()][-_SAMPLE_LINES:]
    sample = [line[:_SAMPLE_CHARACTERS].strip(" ") for line in filled]

    def share(mark: str) -> float:
        rows = csv.reader(sample, delimiter=mark, skipinitialspace=True)
        cells = pl.Series([cell.strip() for row in rows for cell in row if cell], dtype=pl.String)
        return float(_is_number(cells).mean()) if len(cells) else 0.0

    present = [mark for mark in "\t;|, " if any(mark in line for line in sample)]
    return max([*present, ONE_COLUMN], key=share)


def _quoted_rows(
    lines: list[str], line_numbers: Ints, separator: str
) -> tuple[list[list[str]], list[int]]:
    stream = io.StringIO("\n".join(line.strip(" ") for line in lines))
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    rows, places, taken = [], [], 0
    try:
        for row in reader:
            rows.append(row or [""])
            places.append(line_numbers[(taken := reader.line_num) - 1])
    except csv.Error:
        raise InputError(f"line {line_numbers[taken]}: its quotes do not match") from None
    return rows, places


def _grid(cells: pl.Series, widths: Ints, places: Ints, unit: str, separator: str) -> _Grid:
    """Builds the grid, dropping titles, blank lines and blank margins."""
    cells = cells.str.strip_chars().append(pl.Series([""]))
    starts, filled = np.cumsum(widths) - widths, (cells != "").to_numpy()
    counts = np.add.reduceat(filled, starts, dtype=np.int64)
    rows = np.flatnonzero(counts)
    if not len(rows):
        raise InputError("it is empty")
    # A title is alone on its line, and is not a header over the only column of numbers.
    while counts[rows[0]] == 1 < counts[rows[-1]]:
        title = cells.slice(int(starts[rows[0]]), int(widths[rows[0]]))
        if not _is_word(title).any() or (counts[rows[-1]] == 2 and not title[0]):
            break
        rows = rows[1:]
    starts, widths, places = starts[rows], widths[rows], places[rows]

    # R writes no corner above the row labels.
    cornerless = len(rows) > 1 and widths[0] + 1 == widths[1] == counts[rows[1]]
    cornerless = cornerless and _is_word(cells.slice(int(starts[0]), int(widths[0]))).all()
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
    return _Grid(cells, index, places, unit, separator).without(0, margin)
