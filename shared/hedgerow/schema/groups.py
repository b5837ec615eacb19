"""Scores by series or by horizon: where the forecasts help, and where they hurt."""

from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta

By: TypeAlias = Literal["series", "horizon"]
GROUPS_SHOWN = 20
GroupCount: TypeAlias = Annotated[int, Meta(ge=1, le=100_000)]  # That a worker will give.


class Group(msgspec.Struct, gc=False):
    """One series over all its horizons, or one horizon over all the series."""

    name: str
    rounds: int
    left_out: int
    loss: float
    mean_loss: float | None  # Not known under bandit feedback.
    gain: float | None  # The share of the plain mean's loss that was avoided, if it lost any.
    bias: float | None  # The forecast minus the outcome, on average.
    coverage: float | None


class Groups(msgspec.Struct):
    """The worst first. docs/metrics.md explains each field."""

    by: By
    groups: list[Group]
    total: int  # How many there are, listed or not.
    left_out: int  # Rounds, in all of them.
    coverage_asked: float | None

    def _repr_html_(self) -> str:
        from hedgerow.views.html import groups_html

        return groups_html(self)
