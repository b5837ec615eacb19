"""Read-only questions that a task's worker answers from its memory.

To add one, define it here with the type of its answer, add it to `AnyQuestion`, and give it a case
in `hedgerow_worker.queries`.
"""

from typing import Annotated, Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta

from hedgerow.schema.calibration import Calibration
from hedgerow.schema.changes import Changed
from hedgerow.schema.events import Key, Name, check_name
from hedgerow.schema.forecasts import Forecast
from hedgerow.schema.groups import GROUPS_SHOWN, By, GroupCount, Groups
from hedgerow.schema.limits import NAME_CHARACTERS
from hedgerow.schema.receipts import NOTES_SHOWN, Note, Receipt

_Answer = TypeVar("_Answer")

ListedKind: TypeAlias = Literal["late", "unmatched", "rejected"]
NoteCount: TypeAlias = Annotated[int, Meta(ge=1, le=NOTES_SHOWN)]
SearchText: TypeAlias = Annotated[str, Meta(max_length=3 * NAME_CHARACTERS)]
MOST_ROUNDS = 1000
RoundCount: TypeAlias = Annotated[int, Meta(ge=1, le=MOST_ROUNDS)]


class Question(msgspec.Struct, Generic[_Answer], tag=True, forbid_unknown_fields=True):
    answer: ClassVar[Any]  # The type to decode it as.


class RoundReceipt(Question[Receipt | None]):
    """None if the task has no trace of the round."""

    answer = Receipt | None
    round: Name
    series: Key = ""

    def __post_init__(self) -> None:
        check_name("round", self.round)


class RecentNotes(Question[list[Note]]):
    """Newest first."""

    answer = list[Note]
    kind: ListedKind
    limit: NoteCount = 100


class LatestForecasts(Question[list[Forecast]]):
    """One for each of the series' horizons. Empty if there is no such series."""

    answer = list[Forecast]
    series: Key = ""


class TaskChanges(Question[list[Changed]]):
    """All that have taken effect, oldest first."""

    answer = list[Changed]


class ScoresBy(Question[Groups]):
    """The worst first."""

    answer = Groups
    by: By
    limit: GroupCount = GROUPS_SHOWN


class DashboardQuestion(Question[msgspec.Raw]):
    """The answer comes from `hedgerow.views`, and is passed to the browser undecoded."""

    answer = msgspec.Raw


class TaskCurves(DashboardQuestion, omit_defaults=True):
    """A partition is told the whole task's best expert, and the one whom it regrets most."""

    rivals: tuple[str, str] | None = None


class TaskGroups(DashboardQuestion):
    """Empty if the task has too many series to go through at each poll."""


class TaskCalibration(Question[Calibration]):
    answer = Calibration


class SeriesSearch(DashboardQuestion):
    text: SearchText


class SeriesTrack(DashboardQuestion):
    """Null if there is no such series and horizon, or no such round."""

    series: Key
    horizon: Key
    count: RoundCount
    around: Key = ""  # A round's id, or a time. Without it, the rounds are the latest.

    def __post_init__(self) -> None:
        check_name("round", self.around, optional=True)


class RoundBreakdown(DashboardQuestion):
    """Null if the round is neither open nor in the history."""

    series: Key
    horizon: Key
    round: Name


AnyQuestion: TypeAlias = (
    RoundReceipt
    | RecentNotes
    | LatestForecasts
    | TaskChanges
    | ScoresBy
    | TaskCurves
    | TaskGroups
    | TaskCalibration
    | SeriesSearch
    | SeriesTrack
    | RoundBreakdown
)
