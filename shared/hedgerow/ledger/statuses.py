"""What can become of an event. The numbers are stored."""

from typing import Any, Final

import numpy as np

from hedgerow.learning.state import OUTLYING_OUTCOME as OUTLYING_OUTCOME
from hedgerow.learning.state import OUTLYING_PREDICTION as OUTLYING_PREDICTION
from hedgerow.learning.state import UNMATCHED as UNMATCHED
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Flags
from hedgerow.schema.summary import Notice

NOTHING: Final = 0
APPLIED: Final = 1
REPEAT: Final = 2
LATE: Final = 3  # This one and those after it are shown to the user.
# Then come UNMATCHED, and OUTLYING_PREDICTION and OUTLYING_OUTCOME, which were applied.
CONFLICT: Final = 7  # This one and the next two are rejections.
NOTHING_TO_VOID: Final = 8
BAD_OUTCOME: Final = 9
FORGOTTEN: Final = 14  # This one and the next two are rejections that leave no annotation.
LONE_LOSS: Final = 15
NOT_DRAWN: Final = 16
STATUSES: Final = 17

LONE_LOSSES: Final = 10  # In a row, after which a task with no `feedback` takes no more.

# An annotation's code is a status, or one of these.
REFUSED: Final = 10  # Rejected before it reached the kernels.
REPLACED: Final = 11
REVISED: Final = 12
VOIDED: Final = 13

NOTICES_OF_A_KIND = 3
SHOWN_BYTES = 300  # Of a reason, or of the event that it is about.

# The kind that each is listed under, and its reason.
_WORDS = {
    LATE: ("late", "the round had closed, or its outcome was known"),
    UNMATCHED: ("unmatched", "no prediction has this series and round"),
    OUTLYING_PREDICTION: ("wild", "a prediction for this round was far out, and was set aside"),
    OUTLYING_OUTCOME: (
        "wild",
        "this outcome was far from every prediction, and was not learnt from",
    ),
    CONFLICT: ("rejected", "the round already has a different outcome; set revise to replace it"),
    NOTHING_TO_VOID: ("rejected", "the round has no outcome to withdraw"),
    BAD_OUTCOME: ("rejected", f"an outcome must be a finite number within ±{limits.MAGNITUDE:g}"),
    FORGOTTEN: (
        "rejected",
        "the round has left the history, and the task has no archive; set HEDGEROW_ARCHIVE, or"
        " raise history_bytes",
    ),
    LONE_LOSS: (
        "rejected",
        f"over {LONE_LOSSES} rounds in a row had only one action's loss, which teaches this rule"
        " nothing; create the task with feedback=bandit to learn from the drawn action alone, or"
        " set feedback=full to go on as it is",
    ),
    NOT_DRAWN: (
        "rejected",
        "the losses must have a finite number for the action that was drawn",
    ),
    REPLACED: ("replaced", "the expert sent a newer prediction before the round closed"),
    REVISED: ("revised", "a revision took the place of the outcome"),
    VOIDED: ("voided", "the outcome was withdrawn"),
}
_BAD_OUTCOMES = {
    "probabilities": "an outcome must be one of the classes, or from 0 to 1 if there are none",
    "actions": "the losses must include a finite number",
}


def describe(status: int, task_kind: str) -> tuple[Any, str]:
    """The kind of notice or note that a status is, and its reason in a task of this kind."""
    kind, reason = _WORDS[status]
    return kind, _BAD_OUTCOMES.get(task_kind, reason) if status == BAD_OUTCOME else reason


def are_shown(statuses: Bytes) -> Flags:
    """Every rejection, but only the last few of the other kinds."""
    shown = statuses >= CONFLICT
    for noticed in range(LATE, CONFLICT):
        shown[np.flatnonzero(statuses == noticed)[-NOTICES_OF_A_KIND:]] = True
    return shown


def with_notice(notices: list[Notice], kind: str, reason: str, event: bytes) -> list[Notice]:
    """Only the last few of each kind are kept."""
    earlier = [notice for notice in notices if notice.kind == kind]
    dropped = earlier[0] if len(earlier) == NOTICES_OF_A_KIND else None
    notice = Notice(kind, reason[:SHOWN_BYTES], event[:SHOWN_BYTES].decode(errors="replace"))
    return [other for other in notices if other is not dropped] + [notice]
