"""A wide table: a line for each row, and a column for each expert."""

from dataclasses import replace
from typing import NoReturn

import numpy as np
import polars as pl

from hedgerow.schema.arrays import Floats
from hedgerow.schema.texts import grouped
from hedgerow.tables.parse.cells import OUTCOME_TEXT, Cells
from hedgerow.tables.parse.header import IGNORED, KEYS, PREDICTIONS, RESERVED, TIMES
from hedgerow.tables.reshape.row_ids import digests, made_up_ids, salt


def expert_columns(cells: Cells) -> list[str]:
    return [name for name in cells.frame.columns if name not in (*RESERVED, OUTCOME_TEXT)]


def refuse_for_no_experts(cells: Cells) -> NoReturn:
    ignored = [name for name, role in cells.origins[0].roles.items() if role == IGNORED]
    aside = f" (not taken for experts: {', '.join(ignored[:12])})" if ignored else ""
    cells.fail(f"no column holds an expert's predictions{aside}")


def matrix(cells: Cells, experts: list[str]) -> Floats:
    if not experts:
        return np.empty((len(cells), 0))
    return cells.frame.select(pl.selectors.by_name(experts)).to_numpy(order="c", writable=True)


def ids_from_content(cells: Cells, others: dict[str, Floats], experts: list[str]) -> pl.Series:
    sums = np.zeros(len(cells), np.uint64)
    for name in (*others, *experts):
        sums += digests(others[name] if name in others else cells.numbers(name), salt(name))
    return made_up_ids(cells.ordinals, sums)


def refuse_repeated_keys(cells: Cells, values: Floats) -> None:
    """Rows that differ under one key are told apart by a column that was not taken for a key."""
    keys = cells.frame.select(name for name in KEYS + TIMES if name in cells)
    if keys.n_unique() == len(keys):
        return
    lines = np.flatnonzero(~np.isnan(values).all(axis=1))
    groups, firsts = grouped(keys[lines])
    earlier = lines[firsts][groups]
    differs = ~np.isclose(values[lines], values[earlier], 0, 0, equal_nan=True).all(axis=1)
    if differs.any():
        problems = [
            f"is also on {cells.place(line)}; name the columns that tell such rows apart, as in"
            f" --column {'expert' if 'value' in cells else 'series'}=NAME"
            for line in earlier[differs]
        ]
        cells.refuse_lines("round", lines[differs], problems)


def is_split_by_expert(cells: Cells) -> bool:
    """Whether files with different experts share rounds, so that their rows must be merged."""
    experts = {
        frozenset(name for name, role in origin.roles.items() if role == PREDICTIONS)
        for origin in cells.origins
    }
    if len(experts) == 1 or "round" not in cells:
        return False
    return cells.frame.select(name for name in KEYS if name in cells).n_unique() < len(cells)


def as_long(cells: Cells) -> Cells:
    experts = expert_columns(cells)
    values = matrix(cells, experts)
    given = ~np.isnan(values)
    given[:, 0] |= ~given.any(axis=1)  # A row may bring only its outcome.
    lines, columns = np.nonzero(given)
    long = replace(cells.without(*experts).taking(lines), whole=cells.whole)
    return long.adding(
        pl.Series("expert", experts).gather(columns),
        pl.Series("value", values[given], nan_to_null=True),
    )
