"""How much work a solver may do, and the record of how its gap fell."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Literal, TypeAlias

from hedgerow.games.payoffs import check_count, check_positive

Progress: TypeAlias = Callable[[int, float], object]  # Is given the iterations so far, and the gap.
Status: TypeAlias = Literal["solved", "out of iterations", "out of time", "out of precision"]

DEFAULT_TOLERANCE = 1e-6
DEFAULT_ITERATIONS = 100_000  # For the methods that have nothing exact to finish with.
_TRACE_GROWTH = 1.05  # Keeps a trace of a million iterations to a few hundred points.


class UnsolvedWarning(RuntimeWarning):
    """A solver stopped short of the tolerance. The result's `status` says why."""


class Effort:
    """The clock only ever cuts the work short, so without a time limit results repeat exactly."""

    def __init__(
        self, max_iterations: int | None, max_seconds: float | None, progress: Progress | None
    ) -> None:
        check_count("max_iterations", max_iterations)
        check_positive("max_seconds", max_seconds)
        self.iterations, self.max_iterations = 0, max_iterations or math.inf
        self.trace: list[tuple[int, float]] = []
        self._deadline, self._progress = time.monotonic() + (max_seconds or math.inf), progress

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def spent(self) -> bool:
        return self.iterations >= self.max_iterations or not self.seconds_left

    def note(self, gap: float, *, always: bool = False) -> None:
        point = (self.iterations, gap)
        if self.trace and point == self.trace[-1]:
            return
        if always or not self.trace or self.iterations > self.trace[-1][0] * _TRACE_GROWTH:
            self.trace.append(point)
            if self._progress:
                self._progress(*point)

    def verdict(self, solved: bool, gap: float) -> Status:
        """Also warns the solver's caller, who may not look at the status."""
        self.note(gap, always=True)
        if solved:
            return "solved"
        status: Status = "out of precision"
        if self.spent:
            status = "out of iterations" if self.seconds_left else "out of time"
        warnings.warn(shortfall(status, gap), UnsolvedWarning, stacklevel=3)
        return status


def shortfall(status: str, gap: float) -> str:
    return f"not solved: {status}, with a gap of {gap:.3g} left"


def share_done(tolerance: float | None) -> Callable[[float], float]:
    """For a progress bar: from each gap in turn, how much of the way down it is, in digits."""
    first, done = 0.0, 0.0

    def measure(gap: float) -> float:
        nonlocal first, done
        first = max(first, gap)
        target = (tolerance or DEFAULT_TOLERANCE) * min(1.0, first)
        if gap > target > 0:
            done = max(done, math.log(first / gap) / math.log(first / target))
        return done

    return measure
