"""Reads what a Python caller gives as a table: a data frame or a path, and flags as keywords."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from hedgerow.errors import InputError
from hedgerow.schema.context_columns import listed_names
from hedgerow.schema.matrices import Matrices, as_table, read_matrices
from hedgerow.tables import dataframes
from hedgerow.tables.dataframes import TableFrame
from hedgerow.tables.files import read_table
from hedgerow.tables.options import ReadOptions
from hedgerow.tables.output import key_frame
from hedgerow.tables.parse.expert_names import lead_of, not_forecasts
from hedgerow.tables.reshape.not_experts import check_experts

_LISTS = ("experts", "ignore", "missing")
_AS_THEY_ARE = ("timezone", "odds", "day_first", "decimal", "target", "skip_bad_rows")
_OF_FILES = ("encoding", "separator", "sheet")
_READING = ("columns", "delay", *_LISTS, *_AS_THEY_ARE, *_OF_FILES)
_FLAG = re.compile(r"--column (\w+)=(\w+)|--([a-z-]+)")


def split_options(
    options: Mapping[str, Any], experts: Sequence[str] | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that say how to read a table, and the others, which are settings."""
    reading = {name: value for name, value in options.items() if name in _READING}
    settings = {name: value for name, value in options.items() if name not in reading}
    return reading | ({} if experts is None else {"experts": experts}), settings


def read_options(reading: Mapping[str, Any], remembered: Mapping[str, Any] = {}) -> ReadOptions:
    """The columns that `remembered` names may be missing, as a backtest's outcome is later."""
    for name in reading.keys() - set(_READING):
        raise InputError(f"unknown option {name!r}; a table takes {', '.join(_READING)}")
    given = {name: value for name, value in {**remembered, **reading}.items() if value is not None}
    for name in given.keys() & set(_LISTS):
        given[name] = _names(given[name])
    if not hasattr(columns := given.get("columns", {}), "items"):
        raise InputError('columns gives the column for each role, as in {"outcome": "sales"}')
    given["columns"] = tuple((role, one) for role, own in columns.items() for one in _names(own))
    if isinstance(delay := given.get("delay"), timedelta):
        delay = f"{delay.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    given["delay"] = None if delay is None else str(delay)
    with _as_keywords():
        how = ReadOptions(**given)
    earlier = read_options(remembered).named_columns if remembered else ()
    return replace(how, optional=(*earlier, *how.experts))


def is_table(
    predictions: Any, outcomes: Any, options: Mapping[str, Any], reading: Mapping[str, Any]
) -> bool:
    """Whether these need `read_input`, being more than a column for each expert and an array."""
    if isinstance(predictions, str | os.PathLike):
        return True
    keywords = [name for name in reading if name != "experts" and reading[name] is not None]
    dataframes.refuse_other_frames(predictions)
    if not dataframes.is_frame(predictions):
        if keywords:
            raise InputError(f"{keywords[0]} is for data frames and files, not for arrays")
        return False
    names = list(map(str, predictions.columns))
    labelled = options.get("classes") or options.get("levels") or options.get("kind") == "quantiles"
    telling = not_forecasts(names) or any(map(lead_of, names)) or labelled
    chosen = set() < set(_names(reading.get("experts", ()))) < set(names)
    return bool(keywords or telling or chosen or dataframes.is_keyed(predictions, outcomes))


def read_input(
    given: Any,
    outcomes: Any,
    options: Mapping[str, Any],
    how: ReadOptions,
    context: Any = None,
) -> TableFrame:
    """A frame, as `read_frame` reads it, or a path. The keys of a path's rows are in polars."""
    with _as_keywords():
        if dataframes.is_frame(given):
            source, keys = dataframes.read_frame(given, outcomes, options, context, how)
        else:
            if not (outcomes is None or isinstance(outcomes, str | os.PathLike)):
                raise InputError("the outcomes of a file are in it, or in a second file")
            how = replace(how, context=_names(context), keeps_keys=True)
            source = read_table(Path(given), Path(outcomes) if outcomes else None, options, how)
            keys = key_frame(source)
    timing = source.timing.replace(" (--delay)", "")
    warnings = list(map(_with_keywords, source.warnings))
    return TableFrame(replace(source, timing=timing, warnings=warnings), keys)


def read_columns_alone(
    predictions: Any,
    outcomes: Any,
    experts: Sequence[str] | None,
    options: dict[str, Any],
    context: Any,
) -> Matrices:
    """`read_matrices`, asking about a frame's columns as `read_input` does."""
    given = read_matrices(predictions, outcomes, experts, options, context)
    if experts is None and dataframes.is_frame(predictions):
        with _as_keywords():
            check_experts("predictions", as_table(given._replace(rounds=[""])))
    return given


def _names(given: Any) -> tuple[str, ...]:
    return tuple(map(str, listed_names(given)))


@contextmanager
def _as_keywords() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_with_keywords(str(error))) from None


def _with_keywords(text: str) -> str:
    """With the command line's flags spelt as a Python caller gives them."""

    def keyword(found: re.Match[str]) -> str:
        if found[1]:
            return f'columns={{"{found[1]}": "{found[2]}"}}'
        name = found[3].replace("-", "_")
        if name in ("odds", "skip_bad_rows", "day_first", "month_first"):
            return "day_first=False" if name == "month_first" else f"{name}=True"
        return f"{name}=" if name in (*_READING, "context", "outcomes") else found[0]

    return _FLAG.sub(keyword, text)
