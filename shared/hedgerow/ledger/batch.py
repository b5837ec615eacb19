"""Events as the kernels read them, and the verdict that each one gets."""

import struct
from typing import Final, NamedTuple

import numpy as np

from hedgerow.jit.structs import by_reference
from hedgerow.schema.arrays import Bytes, Columns, Floats, Records

# More bits for an event's step, beside PREDICT, SETTLE and REVISE of `blocks`.
CLOSE: Final = 8  # These are all of the round's predictions.
VOID: Final = 16
SILENT: Final = 32  # The caller takes the forecast from `Batch.answers`; do not publish it.
PADDED: Final = 64  # A NaN only fills a cell. Otherwise it is an answer, though unusable.

NOTHING: Final = 0
APPLIED: Final = 1
REPEAT: Final = 2
LATE: Final = 3  # This one and those after it are shown to the user.
UNMATCHED: Final = 4
SAW_WILD_PREDICTION: Final = 5  # These two were applied, but the rule set a value aside.
SAW_WILD_OUTCOME: Final = 6
CONFLICT: Final = 7  # This one and those after it are rejections.
NOTHING_TO_VOID: Final = 8
BAD_OUTCOME: Final = 9
VERDICTS: Final = 10

EVENT = np.dtype(
    [
        ("step", "<i4"),
        ("series", "<i4"),
        ("lane", "<i4"),
        ("first_column", "<i4"),
        ("count", "<i8"),
        ("time_ms", "<i8"),
        ("outcome", "<f8"),
    ]
)
_PACKED = struct.Struct("<iqiqqd")  # The series and lane go in as one of `Names.places`.
pack_event, pack_event_into = _PACKED.pack, _PACKED.pack_into


@by_reference
class Batch(NamedTuple):
    """Events in order. Each takes the next round id, and the next `count` experts' values."""

    events: Records
    rounds: Bytes  # UTF-8, each id ending in NUL, and then a word of padding.
    columns: Columns  # An event's experts are `count` of these, from `first_column`.
    values: Floats  # [values, components]

    verdicts: Bytes  # [events, 2]: on the predictions, and on the outcome or void.
    answers: Floats  # For each event, or for none: what stood after its predictions.
