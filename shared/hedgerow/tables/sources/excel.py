"""Reads one sheet of an Excel workbook as raw rows."""

from functools import cache
from itertools import compress
from typing import Final

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.parse.header import SEARCHED_ROWS, find_header, header_rank
from hedgerow.tables.parse.numbers import unambiguous_text
from hedgerow.tables.sources.raw import RawRows, errors_from
from hedgerow.tables.sources.workbook_size import check_workbook

_DTYPES: Final = ("string", "float", "boolean")


def read_sheet(data: bytes, source: str, options: ReadOptions, *, headed: bool = True) -> RawRows:
    """The sheet that is named, or else the only one that holds a table.

    Unless it is `headed`, every row is data.
    """
    import fastexcel

    @cache
    def load(name: str, kind: "fastexcel.DType", rows: int | None) -> pl.DataFrame:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind)
        return pl.DataFrame(sheet) if sheet.width else pl.DataFrame()

    if data.startswith(b"PK"):  # The older format has room for only 256 columns.
        with errors_from(source):
            check_workbook(data, options.sheet)
    try:
        book = fastexcel.read_excel(data)
        names = [options.sheet] if options.sheet in book.sheet_names else book.sheet_names
        rows = SEARCHED_ROWS if len(names) > 1 else None  # A lone sheet is needed whole anyway.
        heads = {
            name: load(name, "string", rows).head(SEARCHED_ROWS).fill_null("").rows()
            for name in names
        }
        name, place = _choose(heads, source, options, headed)
        texts, numbers, truths = (load(name, kind, None).slice(place + 1) for kind in _DTYPES)
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source}: it cannot be read as a workbook ({reason})") from None
    header = [cell.removesuffix(" 00:00:00") for cell in heads[name][place] if headed]
    # A stray cell may bring thousands of empty columns. A matrix counts them, for its messages.
    used = [not headed or header[n] or one.count() for n, one in enumerate(texts)]
    columns = [_cells(*reads) for reads in compress(zip(texts, numbers, truths, strict=True), used)]
    header = list(compress(header, used))
    source = source if len(book.sheet_names) == 1 else f"{source} (sheet {name})"
    return RawRows(source, "row", header, columns, place + 2 + np.arange(len(texts)), typed=True)


def _choose(
    heads: dict[str, list[tuple[str, ...]]], source: str, options: ReadOptions, headed: bool
) -> tuple[str, int]:
    """The sheet, and the place of its header."""
    named = [*(name for _, name in options.columns), *options.experts]
    places = {name: find_header(rows, named) for name, rows in heads.items()}
    if not headed:
        places = {name: -1 for name, rows in heads.items() if rows}
    found = {name: place for name, place in places.items() if place is not None}
    listed = ", ".join(heads)
    if options.sheet in heads:
        found = {name: place for name, place in found.items() if name == options.sheet}
    elif options.sheet is not None and not (options.of_outcomes and len(heads) == 1):
        raise InputError(f"{source}: it has no sheet {options.sheet!r}, among {listed}")
    if not found:
        raise InputError(f"{source}: it is empty, or has no header that names its columns")

    def rank(name: str) -> tuple[bool, bool]:
        below = [cell for row in heads[name][found[name] + 1 :] for cell in row]
        has_numbers = pl.Series(below, dtype=pl.String).cast(pl.Float64, strict=False).count() > 0
        return has_numbers, headed and header_rank(heads[name][found[name]], named)[0]

    ranks = {name: rank(name) for name in found}
    best = [name for name in found if ranks[name] == max(ranks.values())]
    if len(best) > 1:
        raise InputError(f"{source}: sheets {', '.join(best)} hold tables; choose one with --sheet")
    return best[0], found[best[0]]


def _cells(texts: pl.Series, numbers: pl.Series, truths: pl.Series) -> pl.Series:
    """Merges a column's text, float and boolean reads. As text, fastexcel keeps nine decimals."""
    if not texts.count():
        return numbers
    # Only a numeric cell also reads as a boolean. This keeps the text 06 from becoming 6.
    stored = truths.is_not_null() & texts.cast(pl.Float64, strict=False).is_not_null()
    if stored.sum() == texts.count():
        return numbers
    cells = unambiguous_text(numbers).zip_with(stored, texts)
    timed = cells.str.contains(r"^\d{4}-\d\d-\d\d \d\d:") & ~cells.str.ends_with(" 00:00:00")
    return cells if timed.any() else cells.str.strip_suffix(" 00:00:00")
