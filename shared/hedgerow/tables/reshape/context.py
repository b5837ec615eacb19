"""Reads the columns of context out of cells, and writes them into cells."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from hedgerow.schema.context_columns import ContextColumns
from hedgerow.tables.parse.cells import CONTEXT_NUMBERS, CONTEXT_TEXTS, Cells


def read_context(cells: Cells, names: Iterable[str]) -> ContextColumns:
    """A value for each line. A piece that lacks a column still has its name."""
    columns: ContextColumns = {}
    for name in names:
        if CONTEXT_NUMBERS + name not in cells:
            if cells.whole:
                listed = ", ".join(list(cells.origins[0].roles)[:24])
                cells.fail(f"no column is named {name!r}; the columns are {listed}")
            columns[name] = np.full(len(cells), np.nan)
        elif cells.filled(CONTEXT_TEXTS + name):
            texts, numbers = (cells[part + name] for part in (CONTEXT_TEXTS, CONTEXT_NUMBERS))
            columns[name] = np.where(texts.is_null(), _objects(numbers), _objects(texts))
        else:
            columns[name] = cells.numbers(CONTEXT_NUMBERS + name)
    return columns


def with_context(cells: Cells, columns: ContextColumns) -> Cells:
    """The reverse of `read_context`."""
    for name, column in columns.items():
        if column.dtype == object:
            is_text = np.array([type(value) is str for value in column.tolist()], bool)
            texts = np.where(is_text, column, np.array(None)).tolist()
            cells = cells.with_columns(pl.Series(CONTEXT_TEXTS + name, texts, pl.String))
            numbers = np.where(is_text, np.nan, column).astype(np.float64)
        else:
            cells, numbers = cells.drop(CONTEXT_TEXTS + name), column
        cells = cells.with_columns(pl.Series(CONTEXT_NUMBERS + name, numbers, nan_to_null=True))
    return cells


def _objects(column: pl.Series) -> np.ndarray:
    return np.fromiter(column.to_list(), object, len(column))
