"""Saddle points of smooth convex-concave functions, from gradients, by the extragradient method."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.games.budget import DEFAULT_ITERATIONS, DEFAULT_TOLERANCE, Budget, Progress, Status
from hedgerow.games.payoffs import check_count, check_positive
from hedgerow.schema.arrays import Floats, as_floats

Gradient: TypeAlias = Callable[[Floats, Floats], ArrayLike]

_STEP_GROWTH, _STEP_SAFETY = 1.1, 0.9
_CHECK_EVERY = 8  # Iterations between evaluations of the average, which costs a gradient.
_SUFFICIENT_DECAY, _LONG_SHARE = 0.3, 0.4  # Shares of the gap and of all iterations, to restart at.
_GRADIENT_ERROR = 1e-5  # Relative. Enough for gradients by finite differences, or in float32.


class Domain(Protocol):
    """A compact convex set that one player chooses from."""

    centre: Floats
    radius: float  # No point is further than this from the centre.

    def project(self, point: Floats) -> Floats:
        """The nearest point of the set."""

    def linear_gap(self, point: Floats, gradient: Floats) -> float:
        """The Frank-Wolfe gap: the largest gradient @ (point - other) over the set."""


class Simplex:
    """The probability vectors of this size."""

    def __init__(self, size: int) -> None:
        check_count("a simplex's size", 0 if size is None else size)
        self.centre, self.radius = np.full(size, 1 / size), 1.0

    def project(self, point: Floats) -> Floats:
        point = point - point.max()
        levels = (np.cumsum(np.sort(point)[::-1]) - 1) / np.arange(1, len(point) + 1)
        return np.asarray(np.maximum(point - levels.max(), 0))

    def linear_gap(self, point: Floats, gradient: Floats) -> float:
        return float(point @ (gradient - gradient.min()))


class Box:
    """Each coordinate between its two bounds. A number stands for the same bound on all."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        low, high = _vector(lower, "a box's bounds"), _vector(upper, "a box's bounds")
        if len(low) != len(high) and min(len(low), len(high)) > 1:
            raise InputError(f"a box has {len(low)} lower bounds, but {len(high)} upper ones")
        if (low > high).any():
            raise InputError("a box's lower bounds must not be above its upper ones")
        self.lower, self.upper = low, high
        self.centre, self.radius = (low + high) / 2, float(np.linalg.norm(high - low)) / 2

    def project(self, point: Floats) -> Floats:
        return np.minimum(np.maximum(point, self.lower), self.upper)

    def linear_gap(self, point: Floats, gradient: Floats) -> float:
        return float(gradient @ (point - np.where(gradient > 0, self.lower, self.upper)))


class Ball:
    """The points within a Euclidean distance of the centre."""

    def __init__(self, centre: ArrayLike, radius: float = 1.0) -> None:
        check_positive("a ball's radius", radius or 0)
        self.centre, self.radius = _vector(centre, "a ball's centre"), float(radius)

    def project(self, point: Floats) -> Floats:
        distance = float(np.linalg.norm(point - self.centre))
        if distance <= self.radius:
            return point
        return self.centre + (point - self.centre) * (self.radius / distance)

    def linear_gap(self, point: Floats, gradient: Floats) -> float:
        return float(gradient @ (point - self.centre) + self.radius * np.linalg.norm(gradient))


def _vector(given: ArrayLike, what: str) -> Floats:
    vector = np.atleast_1d(as_floats(given, what, 1, 0)).copy()
    if not (len(vector) and np.isfinite(vector).all()):
        raise InputError(f"{what} must be one or more finite numbers")
    return vector


@dataclass(frozen=True, slots=True)
class Saddle:
    """A point whose duality gap, max over y' of f(x, y') less min over x' of f(x', y), <= `gap`."""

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
    position: Floats  # x, then y.
    gradient: Floats  # Of what each player minimises.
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

    def at(self, position: Floats) -> _Point:
        """By convexity, the players' Frank-Wolfe gaps add up to a bound on the duality gap."""
        gradients, gap = [], 0.0
        for name, sign, function, domain, part in zip(
            "xy", (1, -1), self._gradients, self._domains, self.parts, strict=True
        ):
            given = function(position[self.parts[0]].copy(), position[self.parts[1]].copy())
            gradient = sign * np.atleast_1d(as_floats(given, f"gradient_{name}'s result", 1, 0))
            if (count := len(gradient)) != (size := len(domain.centre)):
                raise InputError(f"gradient_{name} gave {count} numbers, for {size} in {name}")
            if not np.isfinite(gradient).all():
                raise InputError(
                    f"gradient_{name} must be finite on the whole domain, edges included"
                )
            gradients.append(gradient)
            gap += domain.linear_gap(position[part], gradient)
        return _Point(position, np.concatenate(gradients), max(gap, 0.0))

    def project(self, position: Floats) -> Floats:
        pairs = zip(self._domains, self.parts, strict=True)
        return np.concatenate([domain.project(position[part]) for domain, part in pairs])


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
    budget = Budget(max_iterations, max_seconds, progress)
    problem = _Problem((gradient_x, gradient_y), (x_domain, y_domain))
    best = start = problem.at(problem.centre)
    # As for a matrix game, a function that hardly varies is still solved to as many digits.
    steepness = float(np.linalg.norm(start.gradient * problem.radii))
    wanted = tolerance * min(1.0, steepness) if start.gap > 1e-6 * steepness else tolerance
    solver = _Extragradient(problem, start, 1 / (steepness or 1))
    while best.gap > wanted and not budget.exhausted:
        budget.record(best.gap)
        budget.iterations += 1
        best = min(best, *solver.advance(budget.iterations), key=lambda point: point.gap)
    x, y = (best.position[part] for part in problem.parts)
    return Saddle(x, y, best.gap, tolerance, **budget.finish(best.gap <= tolerance, best.gap))


class _Extragradient:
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
        """One step, with a backtracking line search. Returns the points that it evaluated."""
        problem, here = self._problem, self._here
        while True:
            step = self._step
            ahead = problem.at(problem.project(here.position - step * self._rates * here.gradient))
            curvature = self._curvature(here, ahead)
            if step * curvature <= 1:
                break
            self._step = max(min(step / 2, _STEP_SAFETY / curvature), step / 100)
        self._step = min(step * _STEP_GROWTH, _STEP_SAFETY / (curvature or 1e-300), self._longest)
        self._here = problem.at(
            problem.project(here.position - step * self._rates * ahead.gradient)
        )
        self._summed, self._weight = self._summed + step * ahead.position, self._weight + step
        self._age += 1
        points = [ahead, self._here]
        if self._age % _CHECK_EVERY == 0:
            points.append(problem.at(problem.project(self._summed / self._weight)))
            leader = min(points[1:], key=lambda point: point.gap)
            if (
                leader.gap < _SUFFICIENT_DECAY * self._first_gap
                or self._age > _LONG_SHARE * iterations
            ):
                self._restart(leader)
        return points

    def _curvature(self, here: _Point, ahead: _Point) -> float:
        """A local Lipschitz estimate. Refuses gradients that are not convex-concave."""
        scales = np.sqrt(self._rates)
        move, change = (
            (ahead.position - here.position) / scales,
            (ahead.gradient - here.gradient) * scales,
        )
        distance = math.sqrt(move @ move)
        self._steepest = max(self._steepest, float(np.linalg.norm(ahead.gradient * scales)))
        if move @ change < -_GRADIENT_ERROR * self._steepest * distance:
            raise InputError(
                "the gradients are not those of a function that is convex in x, which is minimised,"
                " and concave in y"
            )
        return math.sqrt(change @ change) / distance if distance else 0.0

    def _restart(self, point: _Point) -> None:
        self._here, self._first_gap = point, point.gap
        self._summed, self._weight, self._age = np.zeros(len(point.position)), 0.0, 0
