"""`Issued`: the forecasts for a table's rows, as arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from hedgerow.schema.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Issued:
    """NaN is where there was nothing."""

    forecasts: Floats  # [rows], or [rows, labels]
    labels: tuple[str, ...]  # The classes, levels or actions.
    lower: Floats  # The ends of each interval.
    upper: Floats
    corrections: Floats
    row_weights: dict[str, Floats] | None = None  # By expert, if they were asked for.
    expected_losses: Floats | None = None
    _draw: Callable[[], list[str | None]] | None = field(default=None, repr=False)

    @cached_property
    def actions(self) -> list[str | None] | None:
        """For kind actions, the one drawn for each row."""
        return self._draw() if self._draw else None
