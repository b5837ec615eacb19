"""How a task, mixture or replay is doing."""

import msgspec


class ExpertSummary(msgspec.Struct, gc=False):
    """One expert's record, over the settled rounds that it took part in."""

    rounds: int
    loss: float
    regret: float  # Our loss on those rounds, minus the expert's.
    late: int = 0
    unusable: int = 0
    last_seen_ms: int = 0


class Notice(msgspec.Struct):
    """A recent event that was late, unmatched or rejected."""

    kind: str
    reason: str
    event: str


class Summary(msgspec.Struct, kw_only=True):
    """docs/metrics.md explains each field."""

    rounds: int = 0
    loss: float = 0.0
    mean_loss: float = 0.0
    regret: float = 0.0
    regret_bound: float | None = None
    no_bound_because: str | None = "no round has been settled"
    weights: dict[str, float] = {}
    experts: dict[str, ExpertSummary] = {}

    open_rounds: int = 0
    late: int = 0
    unmatched: int = 0
    rejected: int = 0
    repeats: int = 0
    revised: int = 0
    voided: int = 0
    unusable: int = 0
    unscored: int = 0
    expired: int = 0
    forgotten: int = 0
    notices: list[Notice] = []
