"""Reads JSON Lines, or a JSON array of objects, as raw rows."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Ints
from hedgerow.schema.events import key_text
from hedgerow.tables.options import ReaderState, ReadOptions
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.normalise import to_cells
from hedgerow.tables.parse.numbers import unambiguous_text
from hedgerow.tables.sources import limits
from hedgerow.tables.sources.csv import UNDECODED, undecodable
from hedgerow.tables.sources.raw import RawRows, errors_from
from hedgerow.tables.sources.streams import filled_lines

_WORTH_POLARS, _SHORT_LINE = 2**16, 2**17  # Bytes.
_KEY = r'"[^"\n]*"\s*:'
_LEAST_BYTES = len('"a": 1, ')  # What a value counts for once it is parsed.


def cells_from_records(
    records: Sequence[Any], source: str, options: ReadOptions, state: ReaderState | None = None
) -> Cells:
    """Dicts as rows. Pass the same state each time to read several lists as one table."""
    state = ReaderState() if state is None else state
    state.form = "json"
    return to_cells(
        _raw(records, source, "record", state.rows + 1 + np.arange(len(records)), {}),
        state,
        options,
    )


def parse_array(data: bytes, source: str, options: ReadOptions) -> RawRows:
    if UNDECODED.encode() in data:
        raise InputError(f"{source}: {undecodable(options)}")
    try:
        records = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: it is not valid JSON: {error}") from None
    return _raw(records, source, "record", 1 + np.arange(len(records)), {})


def parse_lines(data: bytes, source: str, state: ReaderState, options: ReadOptions) -> RawRows:
    first = state.lines + 1
    state.lines += data.count(b"\n")
    data, filled = filled_lines(data, b" \t")
    places, count = first + filled, len(filled)
    lines = cache(lambda: data.decode().split("\n")[:-1])
    if len(data) > _WORTH_POLARS and UNDECODED.encode() not in data and _has_short_lines(data):
        # Counting every key is slow, so an eighth of the text says whether there is cause to.
        sample = b"\n".join(data[start : start + 128] for start in range(0, len(data), 1024))
        if limits.is_too_spread(count * 8 * _count_keys(sample), len(data)):
            _check_size(count, _count_keys(data), len(data), source)
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            frame = pl.read_ndjson(data, infer_schema_length=None)
            frame = frame.unnest([name for name, t in frame.schema.items() if t == pl.Struct])
            if len(frame) == count:
                raw = RawRows(
                    source, "line", frame.columns, frame.get_columns(), places, typed=True
                )
                return replace(raw, text=lambda row: lines()[row])
    records: list[Any] = [{}] * count
    unreadable = {}
    for row, line in enumerate(lines()):
        try:
            if UNDECODED in line:
                unreadable[row] = undecodable(options)
            elif line.strip():
                records[row] = json.loads(line)
        except json.JSONDecodeError as error:
            unreadable[row] = f"it is not valid JSON: {error.msg} at character {error.colno}"
        except (ValueError, RecursionError):
            unreadable[row] = (
                "it is not valid JSON: it is nested too deeply, or a number is too long"
            )
    return replace(_raw(records, source, "line", places, unreadable), text=lambda row: lines()[row])


def _raw(
    records: Sequence[Any], source: str, unit: str, places: Ints, unreadable: dict[int, str]
) -> RawRows:
    rows = []
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            unreadable[row] = "it is not a JSON object"
        rows.append(_flat(record) if isinstance(record, dict) else {})
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    _check_size(len(rows), len(names), _LEAST_BYTES * sum(map(len, rows)), source)
    columns = [_column([row.get(name) for row in rows]) for name in names]
    header = [_encodable(str(name)) for name in names]
    return RawRows(source, unit, header, columns, places, unreadable, typed=True)


def _has_short_lines(data: bytes) -> bool:
    """polars takes hundreds of times a line's bytes to infer the types of the lists in it."""
    starts = range(0, len(data), _SHORT_LINE)
    return all(data.find(b"\n", start, start + _SHORT_LINE) >= 0 for start in starts)


def _count_keys(data: bytes) -> int:
    return int(pl.Series([data.decode(errors="replace")]).str.extract_all(_KEY)[0].n_unique())


def _check_size(rows: int, keys: int, size: int, source: str) -> None:
    """Every key is a column, however few records have it."""
    with errors_from(source):
        limits.check_width(keys)
        if limits.is_too_spread(rows * keys, size):
            raise InputError(
                f"its {rows:,} records have {keys:,} different keys, so it is nearly all empty"
            )


def _flat(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """An object inside, as in {"predictions": {"a": 1}}, gives columns of its own."""
    if dict not in map(type, record.values()):
        return record
    flat = {name: value for name, value in record.items() if not isinstance(value, dict)}
    for name, value in record.items():
        for inner, cell in value.items() if isinstance(value, dict) else ():
            flat[f"{name}.{inner}" if inner in flat else inner] = cell
    return flat


def _column(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    with suppress(OverflowError, TypeError, ValueError):
        if kinds <= {int, float}:
            return pl.Series(values, dtype=pl.Int64 if kinds == {int} else pl.Float64)
        if kinds == {str}:
            return pl.Series(values, dtype=pl.String)
    texts = [_encodable(str(v).lower() if isinstance(v, bool) else key_text(v)) for v in values]
    floats = pl.Series([v if type(v) is float else None for v in values], dtype=pl.Float64)
    return unambiguous_text(floats).fill_null(pl.Series(texts, dtype=pl.String))


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
