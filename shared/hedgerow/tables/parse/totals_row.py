"""A spreadsheet's last row of sums, which would be learnt as one enormous round."""

import math
from collections.abc import Sequence

import polars as pl

from hedgerow.tables.reader_state import Layout

_LABELS = ("total", "totals", "sum", "grand total")


def ends_in_totals(
    columns: Sequence[pl.Series], end: int, label: object, rows: int, layout: Layout
) -> bool:
    """Whether row `end` is the totals, if no more come. Adds these rows to the layout's sums."""
    if not columns:
        return False
    for column in columns:
        layout.sums[column.name] = layout.sums.get(column.name, 0.0) + _finite(column.sum())
    before = max(layout.largest, _finite(columns[0][:end].abs().max()))
    layout.largest = max(before, abs(_finite(columns[0][end])))
    adds_up = all(
        math.isclose(2 * (column[end] or 0), layout.sums[column.name], rel_tol=1e-6)
        for column in columns
    )
    # One column alone may add up by chance, as 1, 2, 3, 6 does.
    convincing = rows > 3 and layout.largest > before and (len(columns) > 1 or label is None)
    return (adds_up and convincing) or str(label).lower().rstrip(":") in _LABELS


def _finite(number: object) -> float:
    return number if isinstance(number, float) and math.isfinite(number) else 0.0
