"""Saddle points of smooth convex-concave functions, from their gradients alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.games.budget import DEFAULT_ITERATIONS, DEFAULT_TOLERANCE, Effort, Progress, Status
from hedgerow.games.domains import Domain
from hedgerow.games.payoffs import check_positive
from hedgerow.schema.arrays import Floats, as_floats

Gradient: TypeAlias = Callable[[Floats, Floats], ArrayLike]

_STEP_GROWTH, _STEP_SAFETY = 1.1, 0.9
_CHECK_EVERY = 8  # Iterations between looks at the average, which costs a gradient.
_AMPLE_FALL, _LONG_SHARE = 0.3, 0.4  # Of the gap, and of all iterations: either restarts play.
_GRADIENT_ERROR = 1e-5  # Relative. Enough for gradients by finite differences, or in float32.


@dataclass(frozen=True, slots=True)
class Saddle:
    """max over y' of f(x, y'), less min over x' of f(x', y), is at most `gap`."""

    x: Floats
    y: Floats
    gap: float
    tolerance: float
    status: Status
    iterations: int
    trace: list[tuple[int, float]] = field(repr=False)

    @property
    def solved(self) -> bool:
        return self.status == "solved"


class _Point(NamedTuple):
    place: Floats  # x, then y.
    slope: Floats  # Of what each player minimises.
    gap: float


class _Problem:
    def __init__(
        self, gradients: tuple[Gradient, Gradient], domains: tuple[Domain, Domain]
    ) -> None:
        self._gradients, self._domains = gradients, domains
        sizes = [len(domain.centre) for domain in domains]
        self.parts = slice(sizes[0]), slice(sizes[0], None)
        self.centre = np.concatenate([domain.centre for domain in domains])
        self.radii = np.repeat([domain.radius or 1.0 for domain in domains], sizes)

    def at(self, place: Floats) -> _Point:
        """f is above its tangent in x and below that in y, so their gap bounds its own."""
        slopes, gap = [], 0.0
        for name, sign, gradient, domain, part in zip(
            "xy", (1, -1), self._gradients, self._domains, self.parts, strict=True
        ):
            given = gradient(place[self.parts[0]].copy(), place[self.parts[1]].copy())
            slope = sign * np.atleast_1d(as_floats(given, f"gradient_{name}'s result", 1, 0))
            if len(slope) != len(domain.centre):
                raise InputError(
                    f"gradient_{name} gave {len(slope)} numbers, for {len(domain.centre)} in {name}"
                )
            if not np.isfinite(slope).all():
                raise InputError(
                    f"gradient_{name} must be finite on the whole domain, edges included"
                )
            slopes.append(slope)
            gap += domain.fall(place[part], slope)
        return _Point(place, np.concatenate(slopes), max(gap, 0.0))

    def project(self, place: Floats) -> Floats:
        pairs = zip(self._domains, self.parts, strict=True)
        return np.concatenate([domain.project(place[part]) for domain, part in pairs])


def solve_saddle(
    gradient_x: Gradient,
    gradient_y: Gradient,
    x_domain: Domain,
    y_domain: Domain,
    tolerance: float = DEFAULT_TOLERANCE,
    *,
    max_iterations: int = DEFAULT_ITERATIONS,
    max_seconds: float | None = None,
    progress: Progress | None = None,
) -> Saddle:
    """Minimise over x, and maximise over y, an f(x, y) that is convex in x and concave in y.

    Both players take extragradient steps, whose length is found as they go, and restart from their
    average when that is ahead. For f = (x - 1)^2 + x y - y^2:

    >>> from hedgerow.games import Box
    >>> box = Box(-2, 2)
    >>> found = solve_saddle(lambda x, y: 2 * (x - 1) + y, lambda x, y: x - 2 * y, box, box)
    >>> found.x.round(3), found.y.round(3), found.solved
    (array([0.8]), array([0.4]), True)
    """
    check_positive("tolerance", tolerance or 0)
    effort = Effort(max_iterations, max_seconds, progress)
    problem = _Problem((gradient_x, gradient_y), (x_domain, y_domain))
    best = start = problem.at(problem.centre)
    # As for a matrix game, a function that hardly varies is still solved to as many digits.
    steepness = float(np.linalg.norm(start.slope * problem.radii))
    wanted = tolerance * min(1.0, steepness) if start.gap > 1e-6 * steepness else tolerance
    play = _Play(problem, start, 1 / (steepness or 1))
    while best.gap > wanted and not effort.spent:
        effort.note(best.gap)
        effort.iterations += 1
        best = min(best, *play.advance(effort.iterations), key=lambda point: point.gap)
    x, y = (best.place[part] for part in problem.parts)
    status = effort.verdict(best.gap <= tolerance, best.gap)
    return Saddle(x, y, best.gap, tolerance, status, effort.iterations, effort.trace)


class _Play:
    # Since the last restart:
    _here: _Point
    _summed: Floats
    _weight: float
    _age: int
    _first_gap: float

    def __init__(self, problem: _Problem, start: _Point, step: float) -> None:
        self._problem, self._step, self._longest = problem, step, step * 1e15
        self._rates, self._steepest = problem.radii**2, 0.0
        self._restart(start)

    def advance(self, iterations: int) -> list[_Point]:
        """One step. Returns the points that it met."""
        problem, here = self._problem, self._here
        while True:
            step = self._step
            ahead = problem.at(problem.project(here.place - step * self._rates * here.slope))
            curvature = self._curvature(here, ahead)
            if step * curvature <= 1:
                break
            self._step = max(min(step / 2, _STEP_SAFETY / curvature), step / 100)
        self._step = min(step * _STEP_GROWTH, _STEP_SAFETY / (curvature or 1e-300), self._longest)
        self._here = problem.at(problem.project(here.place - step * self._rates * ahead.slope))
        self._summed, self._weight = self._summed + step * ahead.place, self._weight + step
        self._age += 1
        met = [ahead, self._here]
        if self._age % _CHECK_EVERY == 0:
            met.append(problem.at(problem.project(self._summed / self._weight)))
            leader = min(met[1:], key=lambda point: point.gap)
            if leader.gap < _AMPLE_FALL * self._first_gap or self._age > _LONG_SHARE * iterations:
                self._restart(leader)
        return met

    def _curvature(self, here: _Point, ahead: _Point) -> float:
        """How fast the slope changed on the way. Refuses a function that bent the wrong way."""
        scales = np.sqrt(self._rates)
        move, change = (ahead.place - here.place) / scales, (ahead.slope - here.slope) * scales
        distance = math.sqrt(move @ move)
        self._steepest = max(self._steepest, float(np.linalg.norm(ahead.slope * scales)))
        if move @ change < -_GRADIENT_ERROR * self._steepest * distance:
            raise InputError(
                "the gradients are not those of a function that is convex in x, which is minimised,"
                " and concave in y"
            )
        return math.sqrt(change @ change) / distance if distance else 0.0

    def _restart(self, point: _Point) -> None:
        self._here, self._first_gap = point, point.gap
        self._summed, self._weight, self._age = np.zeros(len(point.place)), 0.0, 0
