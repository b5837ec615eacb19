"""Reads a game's payoff matrix, with or without labels."""

import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.games.payoffs import Matrix, as_matrix
from hedgerow.schema.events import check_name
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.header import plain
from hedgerow.tables.sources.detect import PARQUET, WORKBOOKS, opened, parquet_pieces
from hedgerow.tables.sources.excel import read_sheet
from hedgerow.tables.sources.grids import Grid, is_number, is_word, sheet_grid, text_grid
from hedgerow.tables.sources.raw import naming

# For each choice: whether the first row holds labels, and whether the first column does.
LABELS = {
    "none": (False, False),
    "rows": (False, True),
    "columns": (True, False),
    "both": (True, True),
}
_CORNERS = {"action", "id", "index", "label", "model", "move", "name", "row", "strategy"}
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")


class Payoffs(NamedTuple):
    matrix: Matrix
    rows: list[str] | None = None
    columns: list[str] | None = None


def read_payoffs(path: Path, reading: Reading | None = None, labels: str | None = None) -> Payoffs:
    """`labels` says which the file has, one of LABELS, where the file itself leaves that open."""
    if labels is not None and labels not in LABELS:
        raise InputError(f"--labels takes {', '.join(LABELS)}")
    reading = reading or Reading()
    with opened(path, reading) as (file, source):
        data = file.read()
    grid = frame = None
    if data.startswith(PARQUET):
        pieces = parquet_pieces(data, source, 2**62)
        frame = pl.DataFrame(list(next(pieces)[0].columns))
    elif data.startswith(WORKBOOKS) and not _is_numpy_archive(data):
        raw = read_sheet(data, source, reading, headed=False)
        with naming(source := raw.source):
            grid = sheet_grid(raw)
    with naming(source):
        if frame is not None:
            found = _from_frame(frame)
        elif data.startswith((b"\x93NUMPY", b"%%MatrixMarket")) or _is_numpy_archive(data):
            found = Payoffs(_stored_array(data))
        elif _JSON.match(data):
            found = _from_json(data, reading)
        else:
            found = _from_grid(grid or text_grid(data, reading), reading, labels)
        matrix = as_matrix(found.matrix)
        return Payoffs(matrix, _names("row", found.rows), _names("column", found.columns))


def aligned(first: Payoffs, second: Payoffs) -> tuple[Payoffs, Matrix]:
    """The first with any labels that only the second has, and the second's matrix in its order."""
    matrix, rows, columns = second

    def differ(ours: list[str] | None, theirs: list[str] | None) -> bool:
        return bool(ours and theirs and set(ours) != set(theirs))

    if differ(first.rows, rows) and columns and not differ(first.rows, columns):
        matrix, rows, columns = matrix.T, columns, rows  # It has its own player's actions as rows.
    if matrix.shape != first.matrix.shape:
        shapes = (" x ".join(map(str, one.shape)) for one in (first.matrix, matrix))
        raise InputError(
            "the two matrices are {} and {}; both need the row player's actions as rows".format(
                *shapes
            )
        )
    for axis, (ours, theirs) in enumerate([(first.rows, rows), (first.columns, columns)]):
        if ours and theirs:
            places = {name: place for place, name in enumerate(theirs)}
            if missing := [name for name in ours if name not in places]:
                raise InputError(f"the second file has no {('row', 'column')[axis]} {missing[0]!r}")
            matrix = matrix.take([places[name] for name in ours], axis)
    return Payoffs(first.matrix, first.rows or rows, first.columns or columns), matrix


def _from_grid(grid: Grid, reading: Reading, labels: str | None) -> Payoffs:
    top, left = LABELS[labels] if labels else _labelled_sides(grid)
    body = grid.without(top, left)
    if not body.index.size:
        raise InputError("it has labels, but no numbers")
    return Payoffs(
        body.numbers(reading),
        grid.texts(slice(int(top), None), 0).to_list() if left else None,
        grid.texts(0, slice(int(left), None)).to_list() if top else None,
    )


def _labelled_sides(grid: Grid) -> tuple[bool, bool]:
    """Words are labels. Numbers are too if the corner says so, and are in doubt if they count."""
    first_row, first_column = grid.texts(0, slice(None)), grid.texts(slice(None), 0)
    corner, across, down = first_row[0], first_row[1:], first_column[1:]
    top, left = _are_words(across), _are_words(down)
    if not corner:
        if top or left or (_rises(across) and _rises(down)):
            return True, True
    elif is_word(first_row[:1])[0]:
        if not (len(across) and len(down)):  # One row or one column, after its label.
            top = top or not len(across)
            return top, left or not top
        if (top and left) or "\\" in corner or plain(corner).removesuffix("s") in _CORNERS:
            return True, True
        if top or left:
            _refuse_counting(down if top else across, "column" if top else "row", 3)
            return top, left
    elif top or left:
        # An odd word among numbers is a slip, to be reported where it stands.
        fewest = 2 if is_number(first_row[:1])[0] else 1
        top, left = (len(one) >= fewest and bool(is_word(one).all()) for one in (across, down))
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


def _are_words(texts: pl.Series) -> bool:
    """Some labels may read as numbers, or as marks for a missing one."""
    words = is_word(texts).sum()
    return bool(words and words >= is_number(texts).sum())


def _rises(texts: pl.Series) -> bool:
    values = texts.cast(pl.Float64, strict=False).to_numpy()
    return len(values) > 1 and bool((np.diff(values) > 0).all())


def _refuse_counting(texts: pl.Series, side: str, fewest: int) -> None:
    values = texts.cast(pl.Int64, strict=False).to_numpy()
    if len(values) >= fewest and (np.diff(values) == 1).all():
        raise InputError(
            f"its first {side} counts up from {texts[0]}, so it may hold labels or payoffs;"
            f" say which of them have labels, as --labels {'|'.join(LABELS)}"
        )


def _from_frame(frame: pl.DataFrame) -> Payoffs:
    texts = [one.name for one in frame if not one.dtype.is_numeric()]
    texts = texts or [name for name in frame.columns if name == "__index_level_0__"]  # pandas's.
    if len(texts) > 1:
        raise InputError(
            f"columns {texts[0]!r} and {texts[1]!r} are not numbers; one may be labels"
        )
    rows = [str(name or "") for name in frame[texts[0]].cast(pl.String)] if texts else None
    payoffs = frame.drop(texts).cast(pl.Float64)
    return Payoffs(payoffs.to_numpy(), rows, payoffs.columns)


def _from_json(data: bytes, reading: Reading) -> Payoffs:
    """An array of rows. A row is an array of numbers, or an object with a key for each column."""
    try:
        text = data.decode(reading.encoding).removeprefix("\ufeff")
        lined = text.lstrip().startswith("{") or re.search(r"\]\s*\n\s*\[", text)
        rows = msgspec.json.Decoder().decode_lines(text) if lined else msgspec.json.decode(text)
        if rows and all(isinstance(row, dict) for row in rows):
            return _from_frame(pl.DataFrame(rows, infer_schema_length=None))
    except (msgspec.DecodeError, UnicodeError, RecursionError, pl.exceptions.PolarsError) as error:
        raise InputError(f"it is not a JSON array of rows: {error}") from None
    return Payoffs(rows)


def _is_numpy_archive(data: bytes) -> bool:
    return data.startswith(b"PK") and re.match(rb"[\w.-]+\.npy", data[30:130]) is not None


def _stored_array(data: bytes) -> Any:
    """What numpy or scipy saved. Nothing is unpickled."""
    file = io.BytesIO(data)
    try:
        if data.startswith(b"%%"):
            from scipy.io import mmread

            return mmread(file, spmatrix=False)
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
