"""JSON: one object a line, or an array of them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.schema.events import key_text
from hedgerow.tables.options import Reading
from hedgerow.tables.parse.cells import Cells
from hedgerow.tables.parse.normalise import tidy
from hedgerow.tables.parse.numbers import unmistakable
from hedgerow.tables.reader_state import Layout
from hedgerow.tables.sources.csv import UNDECODED, undecodable
from hedgerow.tables.sources.raw import Raw

_WORTH_POLARS = 2**16  # Bytes.


def cells_from_records(
    records: Sequence[Any], source: str, reading: Reading, layout: Layout | None = None
) -> Cells:
    """Dicts as rows. Give the same layout each time, for several lists to be read as one table."""
    layout = Layout() if layout is None else layout
    layout.form = "json"
    return tidy(_raw(records, source, "record", layout.rows + 1, {}), layout, reading)


def parse_array(data: bytes, source: str, reading: Reading) -> Raw:
    if UNDECODED.encode() in data:
        raise InputError(f"{source}: {undecodable(reading)}")
    try:
        return _raw(json.loads(data), source, "record", 1, {})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: it is not valid JSON: {error}") from None


def parse_lines(data: bytes, source: str, layout: Layout, reading: Reading) -> Raw:
    first, count = layout.lines + 1, data.count(b"\n")
    layout.lines += count
    lines = cache(lambda: data.decode().split("\n")[:-1])
    if len(data) > _WORTH_POLARS and UNDECODED.encode() not in data:
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            frame = pl.read_ndjson(data, infer_schema_length=None)
            frame = frame.unnest([name for name, t in frame.schema.items() if t == pl.Struct])
            if len(frame) == count:
                places = first + np.arange(count)
                raw = Raw(source, "line", frame.columns, frame.get_columns(), places, typed=True)
                return replace(raw, text=lambda row: lines()[row])
    records: list[Any] = [{}] * count
    unreadable = {}
    for row, line in enumerate(lines()):
        try:
            if UNDECODED in line:
                unreadable[row] = undecodable(reading)
            elif line.strip():
                records[row] = json.loads(line)
        except json.JSONDecodeError as error:
            unreadable[row] = f"it is not valid JSON: {error.msg} at character {error.colno}"
        except (ValueError, RecursionError):
            unreadable[row] = (
                "it is not valid JSON: it is nested too deeply, or a number is too long"
            )
    return replace(_raw(records, source, "line", first, unreadable), text=lambda row: lines()[row])


def _raw(
    records: Sequence[Any], source: str, unit: str, first: int, unreadable: dict[int, str]
) -> Raw:
    rows = []
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            unreadable[row] = "it is not a JSON object"
        rows.append(_flat(record) if isinstance(record, dict) else {})
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    columns = [_column([row.get(name) for row in rows]) for name in names]
    places = first + np.arange(len(rows))
    header = [_encodable(str(name)) for name in names]
    return Raw(source, unit, header, columns, places, unreadable, typed=True)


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
    texts = pl.Series(list(_texts(values)), dtype=pl.String)
    floats = pl.Series(
        [value if type(value) is float else None for value in values], dtype=pl.Float64
    )
    return unmistakable(floats).fill_null(texts)


def _texts(values: list[Any]) -> Iterable[str]:
    return (_encodable(str(v).lower() if isinstance(v, bool) else key_text(v)) for v in values)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
