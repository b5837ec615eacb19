"""How a task, mixture or replay is doing."""

import math
from collections.abc import Iterable
from typing import Literal, TypeAlias

import msgspec

from hedgerow.schema.changes import Changed, State
from hedgerow.schema.recent import Recent

CHANGES_SHOWN = 10
FEWEST_MISSED, _MOST_MISSED = 3, 30  # Steps, for an absence.
_BY_CHANCE = 0.001

Absence: TypeAlias = Literal["silent", "late", "unusable"]


def allowed_misses(usual: float, places: int = 1) -> int:
    """How many in a row make an absence, for one who usually takes part in this share of rounds.

    Chance is then an unlikely cause, in any of so many places.
    """
    allowed = math.log(_BY_CHANCE / places) / math.log1p(-min(usual, 0.9)) if usual > 0 else 0
    return min(max(round(allowed), FEWEST_MISSED), _MOST_MISSED)


def named_horizons(horizons: Iterable[str]) -> tuple[str, ...]:
    """Each once, or none if no round has one. Beside others, "" is that of rounds with none."""
    distinct = tuple(dict.fromkeys(horizons))
    return distinct if any(distinct) else ()


class ExpertSummary(msgspec.Struct, gc=False):
    """One expert's record, over the settled rounds that it took part in."""

    rounds: int
    loss: float
    regret: float  # Our loss on those rounds, minus the expert's.
    coverage: float  # The share of all scored rounds that they are.
    relative_loss: float | None  # Over the average expert's loss on the same rounds.
    rank: int | None
    late: int
    unusable: int
    why_unusable: str | None
    wild: int
    last_seen_ms: int
    missed: int  # Steps since it last took part.
    state: State = "active"
    pinned_weight: float | None = None
    loss_margin: float | None = None  # Where `loss` is an estimate: 95%, either way.
    absence: Absence | None = None  # Why it is taking no part now, if it is not.
    silent_steps: int = 0  # Since it last took part or was heard from.

    @property
    def highest_loss(self) -> float:
        """A round, within the margin. Estimates are ranked by it, since the lowest may be luck."""
        known = self.loss_margin is not None and self.rounds
        return (self.loss + (self.loss_margin or 0.0)) / self.rounds if known else math.inf


class Gain(msgspec.Struct):
    """How much of a rival's loss the forecasts avoid, with a 95% margin either way."""

    gain: float
    margin: float | None
    verdict: Literal["better", "no better", "worse", "too early"]


class SinceChange(msgspec.Struct):
    """The scores of the steps after the last change of rule or expert."""

    changed: Changed
    rounds: int
    loss: float
    mean_loss: float | None
    against_mean: Gain | None


class BoundTerms(msgspec.Struct):
    """What the regret bound is the sum of. docs/rules.md explains each."""

    allowance: float
    learning: float
    drift: float
    changes: float

    @property
    def total(self) -> float:
        return self.allowance + self.learning + self.drift + self.changes


class Notice(msgspec.Struct):
    """A recent event that was late, unmatched, wild or rejected."""

    kind: str
    reason: str
    event: str


class Summary(msgspec.Struct, kw_only=True):
    """docs/metrics.md explains each field."""

    rounds: int = 0
    left_out: int = 0
    steps: int = 0
    loss: float = 0.0
    mean_loss: float = 0.0
    against_mean: Gain | None = None
    scale_free: Gain | None = None
    best_expert: str | None = None
    against_best: Gain | None = None
    since_change: SinceChange | None = None
    regret: float = 0.0
    regret_expert: str | None = None  # To whom.
    estimated: bool = False  # Whether all losses but our own are estimates, and so the regret.
    regret_margin: float | None = None
    regret_bound: float | None = None
    bound_terms: BoundTerms | None = None
    no_bound_because: str | None = "no round has been settled"
    coverage_asked: float | None = None
    coverage: float | None = None
    weights: dict[str, float] = {}
    present_weights: dict[str, float] = {}  # Without the experts who are absent, if any is.
    correction: float = 0.0
    experts: dict[str, ExpertSummary] = {}
    labels: tuple[str, ...] = ()
    horizons: tuple[str, ...] = ()

    open_rounds: int = 0
    late: int = 0
    unmatched: int = 0
    rejected: int = 0
    repeats: int = 0
    revised: int = 0
    voided: int = 0
    unusable: int = 0
    unscored: int = 0
    wild_predictions: int = 0
    wild_outcomes: int = 0
    expired: int = 0
    forgotten: int = 0
    archived: int = 0
    archive_error: str | None = None
    dropped_experts: int = 0
    parked_series: int = 0
    notices: list[Notice] = []
    changes: list[Changed] = []  # The last few, oldest first.
    recent: Recent | None = None

    @property
    def weights_now(self) -> dict[str, float]:
        return self.present_weights or self.weights

    def _repr_html_(self) -> str:
        from hedgerow.views.html import summary_html

        return summary_html(self)


def rank_estimates(records: Iterable[ExpertSummary]) -> None:
    """Those with no margin yet come last, by their estimates alone."""
    scored = (record for record in records if record.rounds)
    ranked = sorted(scored, key=lambda one: (one.highest_loss, one.loss / one.rounds))
    for rank, record in enumerate(ranked, 1):
        record.rank = rank


def set_regret(summary: Summary) -> None:
    """The largest. Of estimates that would be the luckiest, so there it is the best action's."""
    records = summary.experts
    scored = (name for name, one in records.items() if one.rounds)
    rivals = (name for name in scored if records[name].rank == 1 or not summary.estimated)
    summary.regret_expert = name = max(rivals, key=lambda name: records[name].regret, default=None)
    if name is not None:
        summary.regret, summary.regret_margin = records[name].regret, records[name].loss_margin
