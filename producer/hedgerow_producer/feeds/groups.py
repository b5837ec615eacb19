"""Where a table's lines may be cut without changing the order in which they take effect."""

import numpy as np

from hedgerow.tables import Cells, line_keys
from hedgerow.tables.parse.header import is_long


def has_groups(cells: Cells) -> bool:
    """Whether several lines may make up one step, as the series of a round do."""
    return is_long(cells) or any(name in cells for name in ("series", "horizon", "issued_at"))


def is_by_expert(cells: Cells) -> bool:
    """Whether a round's experts have lines of their own, and so may come at different times."""
    return is_long(cells) and "round" in cells


def complete_lines(cells: Cells) -> int:
    """How many lines come before the last group, to which more may yet be added."""
    if not has_groups(cells):
        return len(cells)
    keys = line_keys(cells)["issued_at" if "issued_at" in cells else "round"]
    return int(np.argmax(keys.rle_id().to_numpy()))


def first_lines(cells: Cells, count: int) -> Cells:
    return cells.filter(np.arange(len(cells)) < count)
