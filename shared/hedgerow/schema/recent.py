"""How a live task has done lately."""

import msgspec

from hedgerow.schema.groups import By

_PATIENCE = 1.5
_GRACE_GAPS, _LEAST_GRACE_MS, _MOST_GRACE_MS = 10, 15_000, 5 * 60 * 1000


class Arrivals(msgspec.Struct):
    """Of predictions or of outcomes, in the log's time."""

    last_ms: int | None = None
    usual_gap_ms: int | None = None  # None until the task has shown its pace.
    lacking: int = 0  # Rounds in a row that have gone without, once that is far more than usual.

    def is_overdue(self, now_ms: int) -> bool:
        if self.last_ms is None or self.usual_gap_ms is None:
            return False
        grace = min(max(_GRACE_GAPS * self.usual_gap_ms, _LEAST_GRACE_MS), _MOST_GRACE_MS)
        return now_ms - self.last_ms > _PATIENCE * self.usual_gap_ms + grace


class Gap(msgspec.Struct):
    """Some series or horizons from which an expert is missing, among those that are watched."""

    expert: str
    never: bool  # Whether it never served them, or else has left them.
    by: By
    names: list[str]  # The first few,
    count: int  # of so many.
    steps: int  # The fewest in a row that it has missed in any, up to 126.
    left_ms: int


class Recent(msgspec.Struct, kw_only=True):
    """docs/recent.md explains each field."""

    steps: int
    rounds: int
    loss: float
    mean_loss: float | None
    gain: float | None
    excess_loss: float | None
    worse_steps: int
    coverage: float | None
    disagreement: dict[str, float]
    repetition: dict[str, float]
    predictions: Arrivals
    outcomes: Arrivals
    gaps: list[Gap] = []
    watched_series: int = 0  # If there are gaps, or partitions.
    is_sampled: bool = False  # Whether there are more than are watched.
    calm_ms: int = 0  # When the third last step began. A fault before then is over.
    fed_ms: int = 0  # When the history that the task began with was last being fed at once.
