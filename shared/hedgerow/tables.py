"""Reads a wide CSV file: an outcome column, optional key columns, and a column per expert."""

import zlib
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from hedgerow import limits
from hedgerow.arrays import Flags, Floats
from hedgerow.errors import InputError
from hedgerow.events import check_name
from hedgerow.order import Table

_KEYS = ("round", "series", "horizon")
_TIMES = ("issued_at", "known_at")
_RESERVED = ("outcome", *_KEYS, *_TIMES)
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
_INDEX_HEADERS = ("", "Unnamed: 0")  # What pandas and R leave above their row numbers.
_NOT_EXPERTS = (
    "id",
    "index",
    "date",
    "time",
    "timestamp",
    "datetime",
    "year",
    "month",
    "week",
    "day",
)
_LINE = "\0line"


@dataclass(frozen=True, slots=True)
class TableFile:
    """A table, and which of round, series and horizon the file had."""

    table: Table
    keys: tuple[str, ...]


def read_table(path: Path) -> TableFile:
    """Read the whole file, or raise InputError naming the line and column at fault."""
    try:
        return _interpret(_cells(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _cells(path: Path) -> pl.DataFrame:
    """Every cell as text, under a cleaned header, with its line's number and no blank rows."""
    try:
        with path.open("rb") as file:
            raw = pl.read_csv(file, has_header=False, infer_schema=False)
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except pl.exceptions.PolarsError as error:
        raise InputError(
            "cannot be read as comma-separated UTF-8 with the header on its first line"
            f" ({str(error).splitlines()[0]})"
        ) from None

    header = [(cell or "").strip() for cell in raw.row(0)]
    names = [name.lower() if name.lower() in _RESERVED else name for name in header]
    body = raw.slice(1).select(pl.all().str.strip_chars().replace("", None))
    kept = [
        (name, column)
        for place, (name, column) in enumerate(zip(names, body, strict=True))
        if not (place == 0 and name in _INDEX_HEADERS) and (name or column.is_not_null().any())
    ]
    _check_header([name for name, _ in kept])
    cells = pl.DataFrame(dict(kept)).with_row_index(_LINE, offset=2)
    return cells.filter(pl.any_horizontal(pl.exclude(_LINE).is_not_null()))


def _check_header(names: list[str]) -> None:
    if any("\r" in name for name in names):
        raise InputError("its lines end in a bare carriage return; save it with LF or CRLF")
    if {"expert", "value"} <= {name.lower() for name in names}:
        raise InputError("this is a long table; give each expert a column of its own")
    if "outcome" not in names:
        if len(names) == 1 and {";", "\t", "|"} & set(names[0]):
            raise InputError("its columns are not separated by commas")
        raise InputError(f"no column is named outcome; the first line has {', '.join(names[:12])}")
    for name, count in Counter(names).items():
        check_name("a column's name", name)
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}")
        if name.lower() in _NOT_EXPERTS:
            raise InputError(f"column {name!r} would be an expert; name it round, or remove it")
    if (_TIMES[0] in names) != (_TIMES[1] in names):
        raise InputError("issued_at and known_at go together; give both or neither")
    if set(names) <= set(_RESERVED):
        raise InputError("no column holds an expert's predictions")


def _interpret(cells: pl.DataFrame) -> TableFile:
    if cells.is_empty():
        raise InputError("there are no rows under the header")
    experts = [name for name in cells.columns if name not in (_LINE, *_RESERVED)]
    predictions = np.column_stack([_numbers(cells, name) for name in experts])
    outcomes = _numbers(cells, "outcome")
    _refuse(cells, "outcome", pl.Series(np.abs(outcomes) > limits.MAGNITUDE), "is out of range")
    _refuse_total_row(cells, predictions, outcomes)
    keys = {name: _texts(cells, name) for name in _KEYS if name in cells}
    issued_at, known_at = (
        _times(cells, ~np.isnan(outcomes)) if "issued_at" in cells else (None, None)
    )
    rounds = keys.get("round") or _made_up_ids(experts, predictions, outcomes)
    table = Table(
        experts,
        rounds,
        predictions,
        outcomes,
        keys.get("series"),
        keys.get("horizon"),
        issued_at,
        known_at,
    )
    return TableFile(table, tuple(keys))


def _numbers(cells: pl.DataFrame, name: str) -> Floats:
    numbers = cells[name].cast(pl.Float64, strict=False)
    if numbers.null_count() > cells[name].null_count():
        missing = cells[name].fill_null("").str.to_lowercase().is_in(_MISSING)
        _refuse(cells, name, numbers.is_null() & ~missing, "is not a number")
    return numbers.to_numpy()


def _refuse_total_row(cells: pl.DataFrame, predictions: Floats, outcomes: Floats) -> None:
    """A spreadsheet's last row of sums would be learnt as one enormous round."""
    label = (cells["round"][-1] or "").lower() if "round" in cells else ""
    stands_out = len(cells) > 3 and not (np.abs(outcomes[:-1]) >= abs(outcomes[-1])).any()
    adds_up = stands_out and all(
        np.isclose(column[-1], np.nansum(column[:-1]), rtol=1e-6, atol=0)
        for column in (outcomes, *predictions.T)
    )
    if label in ("total", "totals", "sum") or adds_up:
        raise InputError(f"line {cells[_LINE][-1]} is a row of totals; remove it")


def _texts(cells: pl.DataFrame, name: str) -> list[str]:
    texts = cells[name].fill_null("")
    if name == "round":
        _refuse(cells, name, texts == "", "is empty")
    _refuse(cells, name, texts.str.len_chars() > limits.NAME_CHARACTERS, "is too long")
    _refuse(cells, name, texts.str.contains("\0", literal=True), "contains a NUL character")
    return texts.to_list()


def _times(cells: pl.DataFrame, has_outcome: Flags) -> tuple[Floats, Floats]:
    """Both columns on one scale: ISO 8601 times, or else plain numbers."""
    numeric = cells["issued_at"].cast(pl.Float64, strict=False)[0] is not None
    columns = []
    for name, needed in zip(_TIMES, (True, pl.Series(has_outcome)), strict=True):
        texts = cells[name].fill_null("")
        if numeric:
            times = texts.cast(pl.Float64, strict=False).fill_nan(None)
        else:
            seconds = {text: _iso_seconds(text) for text in texts.unique()}
            times = texts.replace_strict(seconds, return_dtype=pl.Float64)
        problem = (
            "is not a number" if numeric else "is not a time such as 2024-01-31 or 2024-01-31T18:00"
        )
        _refuse(cells, name, times.is_null() & needed, problem)
        columns.append(times.to_numpy())
    return columns[0], columns[1]


def _iso_seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _refuse(cells: pl.DataFrame, name: str, bad: pl.Series, problem: str) -> None:
    if bad.any():
        row = bad.arg_true()[0]
        cell = (cells[name][row] or "")[:60]
        raise InputError(f"line {cells[_LINE][row]}, column {name}: {cell!r} {problem}")


def _made_up_ids(experts: list[str], predictions: Floats, outcomes: Floats) -> list[str]:
    """Row number and content, so that the same file is a repeat and another file is not."""
    digests = np.zeros(len(outcomes), np.uint64)
    for name, column in zip(["outcome", *experts], [outcomes, *predictions.T], strict=True):
        mixed = (column + 0.0).view(np.uint64) ^ np.uint64(zlib.crc32(name.encode()))
        for _ in range(2):
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x2545F4914F6CDD1D)
        digests += np.where(np.isnan(column), np.uint64(0), mixed)
    return [
        f"{row}-{digest:010x}" for row, digest in enumerate((digests >> np.uint64(24)).tolist(), 1)
    ]
