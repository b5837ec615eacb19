"""Reads pandas and polars data frames as tables, without importing pandas or pyarrow."""

import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.context_columns import listed_names, read_columns, some_rows, split_frame
from hedgerow.schema.events import key_text
from hedgerow.tables.interpret import interpret
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.output import Frame, key_places, take_rows, with_made_keys
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.expert_names import columns_of
from hedgerow.tables.parse.header import ALIASES, KEYS, LONG, RESERVED, is_long, plain
from hedgerow.tables.parse.normalise import to_cells
from hedgerow.tables.parse.roles import names_a_key
from hedgerow.tables.reshape import TableFile
from hedgerow.tables.reshape.context import with_context
from hedgerow.tables.sources.raw import RawRows, column_names


class TableFrame(NamedTuple):
    """A table read from a data frame."""

    source: TableFile
    keys: Frame  # Each row's keys as they came, in the frame's own library.


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame) or _is_pandas(value, "DataFrame")


def refuse_other_frames(value: object) -> None:
    if hasattr(value, "columns") and not is_frame(value):
        raise InputError(f"{type(value).__name__} is not a pandas or polars DataFrame")


def is_keyed(predictions: Frame, outcomes: object) -> bool:
    """Whether the frame has keys or outcomes of its own, or the outcomes have keys."""
    names = set(_role_names(_with_index_as_keys(predictions, unnamed=False).columns))
    keyed = not names.isdisjoint(RESERVED) or is_long(names) or any(map(names_a_key, names))
    return keyed or outcomes is None or is_frame(outcomes) or _has_own_index(outcomes, predictions)


def read_frame(
    frame: Frame,
    outcomes: Any = None,
    options: Mapping[str, Any] | None = None,
    context: Any = None,
    how: ReadOptions | None = None,
) -> TableFrame:
    """Read a frame as a file is read. Outcomes may be a frame, or one value for each line.

    `context` lists some of the frame's columns, or has a value for each line under each name.
    """
    if _has_own_index(outcomes, frame):
        outcomes = outcomes.to_frame("outcome")
    frame, index_names = _keyed(frame)
    columns = read_columns(split_frame(frame, context)[1], len(frame))
    read_options = replace(how or ReadOptions(), context=tuple(map(str, listed_names(context))))
    separate = None
    if is_frame(outcomes):
        separate = _cells(_with_index_as_keys(outcomes), "outcomes", read_options.for_outcomes())
    elif outcomes is not None:
        frame = _with_outcomes(frame, outcomes)
    cells = _cells(frame, "predictions", read_options)
    # Unlike a file, a frame knows its numbers from its text.
    cells = with_context(cells, some_rows(columns, cells.line_numbers))
    source = interpret(
        cells, separate, options or {}, replace(read_options, context=tuple(columns))
    )
    places = key_places(cells.origins, column_names(list(map(str, frame.columns))))
    keys = take_rows(
        _some_columns(frame, [place for _, place in places], index_names), source.line_numbers
    )
    return TableFrame(source, with_made_keys(keys, source, [role for role, _ in places]))


def keys_of(frame: Frame) -> Frame:
    """The keys of a frame that is not read as a table: none, or its index as the round."""
    keyed, index_names = _keyed(frame)
    return _some_columns(keyed, range(len(index_names)), index_names)


def has_experts(frame: Frame, experts: Collection[str], how: ReadOptions) -> bool:
    """Whether it has a column of any of these experts, or one that names experts."""
    names = list(map(str, frame.columns))
    flagged = [name for role, name in how.columns if role == "expert"]
    long = not set(map(plain, names)).isdisjoint(
        map(plain, ["expert", *ALIASES["expert"], *flagged])
    )
    return long or any(name in names or columns_of(name, names) for name in experts)


def _is_pandas(value: object, class_name: str) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever holds one of its objects has imported it.
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def _has_default_index(indexed: Any) -> bool:
    index = indexed.index
    return index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))


def _index_is_row_numbers(frame: Frame, header: list[str]) -> bool:
    """Whether the index is just row numbers, perhaps with gaps left by filtering a long frame."""
    filtered = is_long(header) and frame.index.dtype.kind == "i" and frame.index.is_unique
    return filtered or _has_default_index(frame)


def _has_own_index(outcomes: Any, frame: Frame) -> bool:
    """Whether these are a Series to be matched to the rounds by its index, not line by line."""
    if not _is_pandas(outcomes, "Series") or _has_default_index(outcomes):
        return False
    aligned = not isinstance(frame, pl.DataFrame) and frame.index.equals(outcomes.index)
    return not aligned and "round" in _role_names(_with_index_as_keys(frame).columns)


def _role_names(names: Any) -> list[str]:
    """The canonical names, with an alias of round or series replaced by that role."""
    spelt = [plain(str(name)) for name in names]
    for role in ("round", "series"):
        usual = [name for name in ALIASES[role] if name in spelt]
        if usual and role not in spelt:
            spelt[spelt.index(usual[0])] = role
    return spelt


def _with_index_as_keys(frame: Frame, *, unnamed: bool = True) -> Frame:
    """Moves a pandas index into columns. An index with no known name is taken as the round."""
    if isinstance(frame, pl.DataFrame):
        return frame
    header, levels = _role_names(frame.columns), _role_names(frame.index.names)
    if len(levels) > 1 or (levels[0] in RESERVED and levels[0] not in header):
        others = [name for name in levels if name not in RESERVED + LONG]
        if len(others) > ("round" not in header + levels):
            raise InputError(f"name the levels of the index from {', '.join(KEYS)}")
        levels = ["round" if name in others else name for name in levels]
    elif unnamed and "round" not in header and not _index_is_row_numbers(frame, header):
        levels = ["round"]
    else:
        return frame
    return frame.reset_index(names=levels, allow_duplicates=True)


def _with_outcomes(frame: Frame, outcomes: Any) -> Frame:
    if "outcome" in _role_names(frame.columns):
        raise InputError("outcomes are given twice: in a column, and apart")
    if np.shape(outcomes) != (len(frame),):
        raise InputError(
            f"there are {len(frame)} rows of predictions but outcomes of shape {np.shape(outcomes)}"
        )
    if isinstance(frame, pl.DataFrame):
        values = outcomes.tolist() if _is_pandas(outcomes, "Series") else outcomes
        return frame.with_columns(pl.Series("outcome", values, strict=False))
    return frame.assign(outcome=getattr(outcomes, "array", outcomes))


def _keyed(frame: Any) -> tuple[Frame, list[Any]]:
    """`_with_index_as_keys`, and the name of each level that it moved (None if it had none)."""
    keyed = _with_index_as_keys(frame)
    return keyed, [] if keyed is frame else list(frame.index.names)


def _some_columns(frame: Frame, places: Iterable[int], index_names: list[Any]) -> Frame:
    """Those that were a pandas index have their own names again."""
    places = list(places)
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame(list(map(frame.to_series, places)))
    names = [name or frame.columns[place] for place, name in enumerate(index_names)]
    return frame.set_axis([*names, *frame.columns[len(names) :]], axis=1).iloc[:, places]


def _cells(frame: Frame, source: str, read_options: ReadOptions) -> Cells:
    if isinstance(frame, pl.DataFrame):
        columns = [_from_polars(column) for column in frame]
    else:
        columns = [_from_pandas(column) for _, column in frame.items()]
    header, places = [str(name) for name in frame.columns], np.arange(len(frame))
    raw = RawRows(source, "row", header, columns, places, typed=True, keep_blank=True)
    return replace(to_cells(raw, ReaderState(), read_options, last=True), whole=True)


def _from_polars(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Boolean:
        return column.replace_strict({True: "True", False: "False"}, return_dtype=pl.String)
    return column.fill_nan(None) if column.dtype.is_float() and column.is_nan().any() else column


def _from_pandas(column: Any) -> pl.Series:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if column.dtype.kind in "iu" and not column.hasnans:
        return pl.Series(np.asarray(column, f"{column.dtype.kind}8"))
    if column.dtype.kind == "f":
        width = np.float32 if column.dtype.itemsize == 4 else np.float64
        return pl.Series(column.to_numpy(width, na_value=np.nan), nan_to_null=True)
    codes, distinct = column.factorize()  # A missing value's code is -1.
    texts = pl.Series(list(map(key_text, [*distinct.array, None])), dtype=pl.String)
    return texts.cast(pl.Enum(texts.drop_nulls().unique())).gather(codes)
