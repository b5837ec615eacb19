"""The one pass over the history, which has no index by series or by time."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from hedgerow.jit import entry, inlined
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.ledger.open_rounds import NO_ROW
from hedgerow.schema import limits
from hedgerow.schema.arrays import Records

NEVER: Final = 2**62
_CHUNK = 4 * limits.HORIZONS  # A record's parts are never split.

# One forecast: a series, horizon and round. Times are positions in the history.
ITEM = np.dtype(
    [
        ("record", "<i8"),  # Where it is: a part of a record,
        ("part", "<i4"),
        ("row", "<i4"),  # or else a row of the open rounds.
        ("key", "<i8"),
        # `reading` fills in the rest.
        ("issued", "<i8"),
        ("settled", "<i8"),  # When it was first learnt from, or NEVER.
        ("settled_ms", "<i8"),
        ("step", "<f8"),
        ("outcome", "<f8"),
        ("tag", "<i8"),  # A hash of its series, horizon and round.
        ("experts_at_issue", "<i4"),  # How many the task had.
        ("experts_at_outcome", "<i4"),
    ]
)


def scan(history: History, since: int) -> Iterator[Records]:
    """An item for each part of each version from this position on, in chunks that are reused."""
    head, tail, base = (int(history.log[name]) for name in ("head", "tail", "base"))
    record, items = max(since, tail) - base, np.empty(_CHUNK, ITEM)
    while record < head - base:
        record, count = _scan(history, record, items)
        yield items[:count]


@entry
def _scan(history: History, record: int, items: Records) -> tuple[int, int]:
    """Returns the record to go on from, and the count of items."""
    count, end = 0, history.log.head - history.log.base
    while record < end and count + limits.HORIZONS <= len(items):
        count = list_parts(history, record, items, count)
        record = log.end_of(history, record)
    return record, count


@inlined
def list_parts(history: History, record: int, items: Records, count: int) -> int:
    """Add the record's parts to the first `count` items, and return the new count."""
    for part in range(log.part_count(history, record)):
        item = items[count]
        item.record, item.part, item.row = record, part, NO_ROW
        item.key = log.key_of(history, log.part_at(history, record, part))
        count += 1
    return count
