"""`Table`: predictions and outcomes as arrays, whatever they were read from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hedgerow.schema.arrays import Floats
from hedgerow.schema.context_columns import ContextColumns


@dataclass(frozen=True, slots=True)
class Reports:
    """Outcomes listed apart from the predictions. A round may have several, or no predictions."""

    rounds: Sequence[str]
    outcomes: Floats
    series: Sequence[str] | None = None  # Given if the table's are, as is known_at with issued_at.
    known_at: Floats | None = None


@dataclass(frozen=True, slots=True)
class Table:
    """A row for each (series, horizon, round), and a column of predictions for each expert.

    One with no experts only brings outcomes.
    """

    experts: list[str]
    rounds: Sequence[str]
    predictions: Floats  # By row, expert and any label. NaN if absent. For actions, losses.
    outcomes: Floats  # NaN if unknown. For classes, an index into `labels`. For actions, zero.
    series: Sequence[str] | None = None
    horizons: Sequence[str] | None = None
    issued_at: Floats | None = None  # Both times, or neither.
    known_at: Floats | None = None
    kind: str = "point"
    labels: Sequence[str] = ()
    reports: Reports | None = None  # If given, these are sent in place of the rows' outcomes.
    context: ContextColumns = field(default_factory=dict)
    revises: bool = False  # Whether its outcomes replace any others that their rounds have.

    def outcome_value(self, outcome: float) -> float | str:
        """As an event gives it, with a class by its name."""
        is_class = self.kind == "probabilities" and self.labels
        return self.labels[int(outcome)] if is_class else outcome
