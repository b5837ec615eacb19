"""A solver's limits on iterations and time, and the trace of its gap."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from hedgerow.games.payoffs import check_count, check_positive

Progress: TypeAlias = Callable[[int, float], object]  # Is given the iterations so far, and the gap.
Status: TypeAlias = Literal["solved", "out of iterations", "out of time", "out of precision"]

DEFAULT_TOLERANCE = 1e-6
DEFAULT_ITERATIONS = 100_000  # For the methods that have no exact solver to fall back on.
_TRACE_GROWTH = 1.05  # Keeps a trace of a million iterations to a few hundred points.


class UnsolvedWarning(RuntimeWarning):
    """A solver stopped short of the tolerance. The result's `status` says why."""


class Budget:
    """One solve's limits and progress. Without a time limit, results repeat exactly."""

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
    def iterations_left(self) -> float:
        return self.max_iterations - self.iterations

    @property
    def exhausted(self) -> bool:
        return self.iterations_left <= 0 or not self.seconds_left

    def record(self, gap: float, *, always: bool = False) -> None:
        """Add a point to the trace, which is thinned unless `always` is set."""
        point = (self.iterations, gap)
        if self.trace and point == self.trace[-1]:
            return
        if always or not self.trace or self.iterations > self.trace[-1][0] * _TRACE_GROWTH:
            self.trace.append(point)
            if self._progress:
                self._progress(*point)

    def finish(self, solved: bool, gap: float) -> dict[str, Any]:
        """The fields that every result has. Warns if unsolved, as the caller may not check."""
        self.record(gap, always=True)
        status: Status = "solved" if solved else "out of precision"
        if not solved:
            if self.exhausted:
                status = "out of iterations" if self.seconds_left else "out of time"
            warnings.warn(shortfall(status, gap), UnsolvedWarning, stacklevel=3)
        return {"status": status, "iterations": self.iterations, "trace": self.trace}


def shortfall(status: str, gap: float) -> str:
    return f"not solved: {status}, with a gap of {gap:.3g} left"


def share_done(tolerance: float | None) -> Callable[[float], float]:
    """For a progress bar: maps each gap to how far it has fallen to the tolerance, in logs."""
    first, done = 0.0, 0.0

    def measure(gap: float) -> float:
        nonlocal first, done
        first = max(first, gap)
        target = (tolerance or DEFAULT_TOLERANCE) * min(1.0, first)
        if gap > target > 0:
            done = max(done, math.log(first / gap) / math.log(first / target))
        return done

    return measure
