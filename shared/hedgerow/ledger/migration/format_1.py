"""The layouts of format 1. State in that form exists, so nothing here may change."""

from typing import Any

import numpy as np

from hedgerow.schema.arrays import float_fields

# The rules that now keep another state. Of their memos, only the first row of "marks" is read.
OUTDATED_RULES = ("auto",)

KEY = np.dtype([("error", "<f8"), ("errors", "<i8"), ("step", "<i8")])
OPEN_ROW = np.dtype(
    [(name, "<i4") for name in ("state", "weights_shown", "series", "key")]
    + [(name, "<i8") for name in ("order", "opened_ms", "issued_learnt", "issued_head")]
    + [(name, "<i4") for name in ("experts", "shadow")]
)
EXTRAS = float_fields("correction", "outlying_outcome", "restarted", "radius", "step")
OVERALL = float_fields(
    *("shared_our_loss", "shared_average_loss", "shared_rounds"),
    *("loss", "rounds", "mean_loss", "intervals", "covered"),
)
POINT = float_fields("rounds", "loss", "mean_loss", "weighed", "slack", "largest_loss", "learners")
EXPERT_SUMS = ("our_loss", "average_loss", "rounds", "loss")
EXPERT_COUNTS = ("late", "unusable", "last_fault", "outliers", "last_seen_ms", "last_step")

# Each column of a table, with its type and its number of axes.
_FLOAT, _INT = np.dtype("<f8"), np.dtype("<i8")
_ROUNDS = {
    "predictions": (_FLOAT, 3),
    "weights": (_FLOAT, 2),
    "forecast": (_FLOAT, 2),
    "notes": (_FLOAT, 2),
    "memo": (_FLOAT, 2),
    "marks": (_FLOAT, 3),
}
TABLES: dict[str, dict[str, tuple[np.dtype[Any], int]]] = {
    "lanes": {"lanes": (KEY, 1)},
    "scores": {"overall": (_FLOAT, 3), "by_expert": (_FLOAT, 4)},
    "timeline": {"sums": (_FLOAT, 2), "regrets": (_FLOAT, 2), "weights": (_FLOAT, 2)},
    "open": {"rows": (OPEN_ROW, 1), "rounds": (_INT, 2), **_ROUNDS},
    "shadows": {"tags": (_INT, 1), "issued_learnt": (_INT, 1), **_ROUNDS},
}
FILLS = {"predictions": np.nan}

# A record of the history has three words and an id. The first word has these bits.
HEADER_WORDS = 3
SIZE_BITS, EXPERTS_BITS, ID_BITS = 32, 16, 8
MARKER, OUTPUTS, LINKED = 1 << 56, 1 << 57, 1 << 58
FINGERPRINT, ANNOTATION = 2, 2  # Which word tells an annotation from other markers, and how.
ANNOTATION_LINKS = 2  # Its body begins with these.

# A part has three words, then its forecast, predictions and, for actions, weights. With OUTPUTS it
# goes on with a radius, a correction, the forecast again, and weights.
PART_WORDS, PART_RADIUS, PART_STEP = 3, 1, 2
OUTPUT_WORDS, OUTPUT_CORRECTION = 2, 1
# A part's first word has the key, and then these: whether it was learnt, how many experts joined
# after its issue, and how long ago that was.
KEY_BITS, LEARNT_BITS, JOINED_BITS = 22, 2, 6
UNLEARNT, LEARNT_BEFORE, LEARNT_HERE = range(3)
TIME_SHIFT = 22  # In a header's second word.

# The counts that hold a position in the history, and what each has added to it.
POSITIONS = {"noted_to": 0, "last_late": 1, "last_unmatched": 1, "last_rejected": 1}
