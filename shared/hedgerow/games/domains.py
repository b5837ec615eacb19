"""The compact convex sets that a saddle point may be sought in."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.games.payoffs import check_count, check_positive
from hedgerow.schema.arrays import Floats, as_floats


class Domain(Protocol):
    centre: Floats
    radius: float  # No point is further than this from the centre.

    def project(self, point: Floats) -> Floats:
        """The nearest point of the set."""

    def fall(self, point: Floats, slope: Floats) -> float:
        """The most that slope @ (point - other) can be, over the set."""


class Simplex:
    """Probabilities of so many actions."""

    def __init__(self, size: int) -> None:
        check_count("a simplex's size", 0 if size is None else size)
        self.centre, self.radius = np.full(size, 1 / size), 1.0

    def project(self, point: Floats) -> Floats:
        point = point - point.max()
        levels = (np.cumsum(np.sort(point)[::-1]) - 1) / np.arange(1, len(point) + 1)
        return np.asarray(np.maximum(point - levels.max(), 0))

    def fall(self, point: Floats, slope: Floats) -> float:
        return float(point @ (slope - slope.min()))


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

    def fall(self, point: Floats, slope: Floats) -> float:
        return float(slope @ (point - np.where(slope > 0, self.lower, self.upper)))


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

    def fall(self, point: Floats, slope: Floats) -> float:
        return float(slope @ (point - self.centre) + self.radius * np.linalg.norm(slope))


def _vector(given: ArrayLike, what: str) -> Floats:
    vector = np.atleast_1d(as_floats(given, what, 1, 0)).copy()
    if not (len(vector) and np.isfinite(vector).all()):
        raise InputError(f"{what} must be one or more finite numbers")
    return vector
