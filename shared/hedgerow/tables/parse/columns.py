"""Helpers for one polars column, whatever type its source gave it."""

from collections.abc import Callable

import polars as pl

from hedgerow.schema.events import key_text
from hedgerow.schema.spreadsheets import ESCAPED
from hedgerow.schema.texts import Texts, coded

_SAMPLE = 2000


def text_or_numbers(column: pl.Series) -> pl.Series:
    """Numbers, or else text without padding and with null for empty."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64) if column.dtype.is_decimal() else column
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        cells = [None if one is None else str(one) for one in column.to_list()]
        return pl.Series(cells, dtype=pl.String)
    if isinstance(column.dtype, pl.Datetime):  # As `datetime.isoformat` spells them.
        spelling = "%Y-%m-%dT%H:%M:%S%.6f" + "%:z" * (column.dtype.time_zone is not None)
        return column.dt.to_string(spelling).str.replace(".000000", "", literal=True)
    if column.dtype.is_temporal() and column.dtype != pl.Date:
        column = pl.Series(list(map(key_text, column)), dtype=pl.String)
    column = column.cast(pl.String).str.strip_chars()
    return null_where(column, column == "")


def repeating_texts(column: pl.Series, read: Callable[[pl.Series], pl.Series]) -> Texts | None:
    """What `read` gives, by distinct value, for a column that is likely to be a key."""
    head = column.head(_SAMPLE)
    repeats = column.dtype == pl.String and 2 * head.n_unique() < len(head)
    if repeats or column.dtype.is_temporal() or column.dtype in (pl.Categorical, pl.Enum):
        return Texts(coded(column)).respelt(read)
    return None


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():  # A key is often an integer that was stored as a float.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def nfc(texts: pl.Series) -> pl.Series:
    """Unicode NFC, so that two encodings of the same accented name match."""
    return texts.str.normalize("NFC") if any_has(texts, r"[^\x00-\x7f]") else texts


def unescaped(column: pl.Series) -> pl.Series:
    """Undoes `spreadsheet_safe`."""
    if column.dtype != pl.String or not column.str.starts_with("'").any():
        return column
    return column.str.replace(ESCAPED, "$1")


def any_has(texts: pl.Series, character: str) -> bool:
    return bool(texts.str.join("").str.contains(character).item())


def null_where(column: pl.Series, which: pl.Series) -> pl.Series:
    return column.set(which.fill_null(False), None) if which.any() else column
