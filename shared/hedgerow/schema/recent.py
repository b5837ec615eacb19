"""How a live task has done lately."""

import msgspec

_PATIENCE, _GRACE_MS = 1.5, 5 * 60 * 1000


class Arrivals(msgspec.Struct):
    """Of predictions or of outcomes, in the log's time."""

    last_ms: int | None = None
    usual_gap_ms: int | None = None  # None until the task has shown its pace.

    def is_overdue(self, now_ms: int) -> bool:
        if self.last_ms is None or self.usual_gap_ms is None:
            return False
        return now_ms - self.last_ms > _PATIENCE * self.usual_gap_ms + _GRACE_MS


class Recent(msgspec.Struct, kw_only=True):
    """docs/recent.md explains each field."""

    steps: int
    rounds: int
    loss: float
    mean_loss: float
    gain: float | None
    excess_loss: float | None
    worse_steps: int
    coverage: float | None
    disagreement: dict[str, float]
    repetition: dict[str, float]
    predictions: Arrivals
    outcomes: Arrivals
