"""What a replay gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Floats
from hedgerow.schema.events import key_text
from hedgerow.schema.groups import By, Groups
from hedgerow.schema.summary import Summary
from hedgerow.views.curves import Curves, Points, curves_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Rows(NamedTuple):
    """What a plot needs to know of the input."""

    outcomes: Callable[[], Floats]
    series: Sequence[str] | None = None
    horizons: Sequence[str] | None = None


@dataclass(frozen=True)
class Replay:
    """What was issued for each row, with NaN where there was nothing, and the scores at the end."""

    forecasts: Floats  # [rows], or [rows, labels]
    labels: tuple[str, ...]  # The classes, levels or actions.
    lower: Floats  # The ends of each interval.
    upper: Floats
    corrections: Floats
    summary: Summary
    _points: Points = field(repr=False)
    _rows: Rows = field(repr=False)
    _by: Callable[[By, int | None], Groups] = field(repr=False)
    expected_losses: Floats | None = None
    _draw: Callable[[], list[str | None]] | None = field(default=None, repr=False)
    _as_frame: "Callable[[Replay], Any] | None" = field(default=None, repr=False)

    @cached_property
    def actions(self) -> list[str | None] | None:
        """For kind actions, the one drawn for each row."""
        return self._draw() if self._draw else None

    @property
    def frame(self) -> Any:
        """The columns of `replay --out`, in the library of the data frame that was replayed."""
        if self._as_frame is None:
            raise InputError("only the replay of a data frame has a frame")
        return self._as_frame(self)

    @property
    def rounds(self) -> int:
        return self.summary.rounds

    @property
    def loss(self) -> float:
        return self.summary.loss

    @property
    def regret(self) -> float:
        return self.summary.regret

    @property
    def weights(self) -> dict[str, float]:
        return self.summary.weights

    @property
    def curves(self) -> Curves:
        """Gains, regret and weights over time."""
        return curves_of(self._points, self.summary)

    def by(self, by: By, limit: int | None = None) -> Groups:
        """Loss against the mean, bias and coverage by "series" or "horizon", the worst first."""
        return self._by(by, limit)

    def plot(self, series: object = None, horizon: object = None, last: int = 200) -> "Figure":
        """Draw the curves, and the last forecasts of one series: by default the first."""
        from hedgerow.views.plots import Shown, plot_replay

        rows, title = np.arange(len(self.forecasts)), "Forecasts"
        for name, keys, wanted in (
            ("series", self._rows.series, series),
            ("horizon", self._rows.horizons, horizon),
        ):
            if keys or wanted is not None:
                texts = np.array(list(keys or [""] * len(self.forecasts)), object)[rows]
                key = texts[0] if wanted is None else key_text(wanted)
                rows = rows[texts == key]
                if not len(rows):
                    raise InputError(f"nothing was forecast for {name} {key!r}")
                title += f", {name} {key}"
        rows = rows[-last:]
        drawn = (
            self.forecasts[rows],
            self.lower[rows],
            self.upper[rows],
            self._rows.outcomes()[rows],
        )
        shown = Shown(title, self._points.settings.kind, self.labels, rows, *drawn)
        return plot_replay(self.summary, self.curves, shown)

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()
