"""Events as the kernels read them."""

import struct
from dataclasses import replace
from typing import Final

import numpy as np

from hedgerow.jit import Struct
from hedgerow.ledger.round_id import padded_ids
from hedgerow.schema.arrays import Bytes, Columns, Floats, Ints, Records

# More bits for an event's step, beside PREDICT, SETTLE and REVISE of `blocks`.
CLOSE: Final = 8  # These are all of the round's predictions.
VOID: Final = 16
SILENT: Final = 32  # The caller takes the forecast from the batch's outputs; do not publish it.
PADDED: Final = 64  # A NaN only fills a cell. Otherwise the expert gave it, and it is unusable.
ADD: Final = 128  # These are a backtest's, for a round that has been forecast already.

EVENT = np.dtype(
    [
        ("step", "<i4"),
        ("series", "<i4"),
        ("key", "<i4"),
        ("first_column", "<i4"),
        ("count", "<i8"),
        ("time_ms", "<i8"),
        ("outcome", "<f8"),  # For a choice under bandit feedback, its `fraction_of`.
    ]
)
PACKED_EVENT = struct.Struct("<iqiqqd")  # The series and key go in as one of `Symbols.codes`.


class EventBatch(Struct):
    """Events in order. Each takes the next round id, and the next `count` experts' values."""

    events: Records
    ids: Bytes  # As `padded_ids` gives them.
    columns: Columns  # An event's experts are `count` of these, from `first_column`.
    values: Floats  # [values, components]
    context: Floats  # [events, names], in the task's order. NaN is not given, as are later names.
    due: Ints  # Open rows to see to before the first event.
    expires: bool  # Whether they expire, or else are reviewed after a change.

    statuses: Bytes  # [events, 2]: of the predictions, and of the outcome or void.
    outputs: Floats  # For each event, or for none: the forecast that stood after its predictions.


def new_batch(
    events: Records,
    ids: bytes,
    columns: Columns,
    values: Floats,
    context: Floats,
    components: int,
    output_size: int,
) -> EventBatch:
    """With an `output_size` of 0 it has no outputs."""
    return EventBatch(
        events,
        padded_ids(ids),
        columns,
        values.reshape(-1, components),
        context,
        due=np.zeros(0, np.int64),
        expires=True,
        statuses=np.zeros((len(events), 2), np.uint8),
        outputs=np.empty((len(events) if output_size else 0, output_size)),
    )


def row_batch(rows: Ints, *, expires: bool) -> EventBatch:
    nothing = np.zeros((0, 0))
    batch = new_batch(np.zeros(0, EVENT), b"", np.zeros(0, np.uint32), nothing, nothing, 1, 0)
    return replace(batch, due=rows, expires=expires)
