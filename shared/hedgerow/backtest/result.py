"""What a replay gives back."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.mixture import Mixture
from hedgerow.schema.arrays import Floats
from hedgerow.schema.events import key_text
from hedgerow.schema.groups import By, Groups
from hedgerow.schema.issued import Issued
from hedgerow.schema.phrases import UNTIMED
from hedgerow.schema.summary import Summary
from hedgerow.views.curves import Curves, Points, curves_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Rows(NamedTuple):
    """What a plot needs to know of the input."""

    outcomes: Callable[[], Floats]
    series: Sequence[str] | None = None
    horizons: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Replay(Issued):
    """What was issued for each row, and the scores at the end. It can go on from there.

    After `update` the scores and weights are those so far, and the rows are still the replay's.
    """

    notes: Sequence[str] = (UNTIMED,)  # What was assumed, and what was left out.
    _summary: Summary = field(repr=False)
    _points: Points = field(repr=False)
    _rows: Rows = field(repr=False)
    _by: Callable[[By, int | None], Groups] = field(repr=False)
    _resume: Mixture | Callable[[], Mixture] = field(repr=False)
    _reading: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _as_frame: Callable[[Issued], Any] | None = field(default=None, repr=False)

    @cached_property
    def mixture(self) -> Mixture:
        """All that was learnt. It reads data frames as the replay's own was read."""
        mixture = self._resume if isinstance(self._resume, Mixture) else self._resume()
        mixture.reading = dict(self._reading)
        return mixture

    def predict(self, predictions: Any, **options: Any) -> Any:
        """Blend new forecasts, as `Mixture.predict` does. A data frame gives a data frame."""
        return self.mixture.predict(predictions, **options)

    def update(self, outcomes: Any, **options: Any) -> None:
        """Learn their outcomes, as `Mixture.update` does."""
        self.mixture.update(outcomes, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what was learnt, for `Mixture.load` or `hedgerow task import`."""
        self.mixture.save(path)

    @property
    def summary(self) -> Summary:
        """Every score and count."""
        return self.mixture.summary() if self._has_gone_on else self._summary

    @property
    def _has_gone_on(self) -> bool:
        return "mixture" in vars(self)

    @property
    def frame(self) -> Any:
        """The columns of `replay --out`, in the library of the data frame that was replayed."""
        if self._as_frame is None:
            raise InputError("only the replay of a data frame or a file has a frame")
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
        return (
            self.mixture.curves() if self._has_gone_on else curves_of(self._points, self._summary)
        )

    def by(self, by: By, limit: int | None = None) -> Groups:
        """Loss against the mean, bias and coverage by "series" or "horizon", the worst first."""
        return (self.mixture.by if self._has_gone_on else self._by)(by, limit)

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
        from hedgerow.views.html import summary_html

        return summary_html(self.summary, self.notes)
