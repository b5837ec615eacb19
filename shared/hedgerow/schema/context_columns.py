"""The context of many rounds, as a column for each name."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.context import (
    ContextValue,
    checked_value,
    shown_value,
    stored_value,
)
from hedgerow.schema.events import checked_names, key_text

# A column holds floats with NaN for missing or, if it may have categories, `ContextValue` objects.
ContextColumns: TypeAlias = dict[str, NDArray[Any]]


def read_columns(given: Any, rows: int) -> ContextColumns:
    """Check a caller's mapping of names to columns, or data frame."""
    if given is None:
        return {}
    if not hasattr(given, "columns") and not hasattr(given, "keys"):
        raise InputError("context must have a column for each name, as in {'temp': [21.5, 19.0]}")
    keys = list(getattr(given, "columns", given))
    names = zip(checked_names(keys), keys, strict=True)
    return {name: _read_column(name, given[key], rows) for name, key in names}


def listed_names(context: Any) -> list[Any]:
    """The names, if `context` only says which of a frame's columns it is. Otherwise none."""
    if context is None or hasattr(context, "columns") or hasattr(context, "keys"):
        return []
    return (
        list(context) if isinstance(context, Iterable) and type(context) is not str else [context]
    )


def split_frame(frame: Any, context: Any) -> tuple[Any, Any]:
    """The frame without the columns that `context` names, and those columns."""
    if not (names := listed_names(context)):
        return frame, None if isinstance(context, list | tuple) else context
    if not hasattr(frame, "columns"):
        return frame, context
    for name in names:
        if name not in list(frame.columns):
            listed = ", ".join(map(str, frame.columns[:24]))
            raise InputError(f"no column is named {name!r}; the columns are {listed}")
    others = [name for name in frame.columns if name not in names]
    return frame[others], {name: frame[name] for name in names}


def some_rows(columns: ContextColumns, rows: Ints | slice) -> ContextColumns:
    return {name: column[rows] for name, column in columns.items()}


def padded(columns: ContextColumns, rows: int) -> ContextColumns:
    """With this many more rows, in which everything is missing."""
    return {name: np.append(one, np.full(rows, None, one.dtype)) for name, one in columns.items()}


def row_of(columns: ContextColumns, row: int) -> dict[str, ContextValue] | None:
    """One row as an event has it. Missing values are kept, so that names join in their order."""
    return {name: checked_value(name, column[row]) for name, column in columns.items()} or None


def stored_column(name: str, column: NDArray[Any]) -> Floats:
    """`stored_value` of each."""
    if column.dtype != object:
        return column
    values = column.tolist()
    stored = {value: stored_value(name, value) for value in set(values)}
    return np.fromiter(map(stored.__getitem__, values), np.float64, len(values))


def shown_column(stored: Floats, *, mixed: bool) -> NDArray[Any]:
    """The reverse of `stored_column`, with each category as its code if it is `mixed` with any."""
    if not mixed:
        return stored
    distinct, places = np.unique(stored, return_inverse=True)
    return np.array(list(map(shown_value, distinct.tolist())), object)[places]


def _read_column(name: str, given: Any, rows: int) -> NDArray[Any]:
    # numpy would turn the numbers of a mixed list into text.
    column = np.fromiter(given, object) if isinstance(given, list | tuple) else np.asarray(given)
    if column.shape != (rows,):
        raise InputError(f"there are {rows} rows but context {name!r} has shape {column.shape}")
    categorical = str(getattr(given, "dtype", "")) == "category"
    if column.dtype.kind in "biuf" and not categorical:
        column = column.astype(np.float64)
        for huge in column[np.abs(column) > limits.MAGNITUDE][:1]:
            checked_value(name, huge)
        return column
    if column.dtype.kind in "mM":
        raise InputError(f"context {name!r} holds times; give them as the rounds, or as numbers")
    if hasattr(given, "isna"):  # pandas has missing values of its own.
        column = np.where(given.isna(), np.array(None), given.astype(object))
    values = map(key_text, column.tolist()) if categorical else column.tolist()
    return np.fromiter((checked_value(name, value) for value in values), object, rows)
