"""How the history keeps an expert's role: in its weight, as a size that no real one has."""

from typing import Final

import numpy as np

from hedgerow.jit import inlined
from hedgerow.learning.roles import BACKTEST, PINNED
from hedgerow.schema.arrays import Floats

_UNIT: Final = 2.0**1000  # A power of two, so that a pinned weight comes back exactly.
_LEAST: Final = 2.0**900


@inlined
def stored_weight(role: float, weight: float) -> float:
    """For an expert who is not active. A pinned weight is at most 1."""
    return _UNIT * (min(weight, 1.0) if role == PINNED else role)


@inlined
def role_and_weight(stored: float) -> tuple[float, float]:
    """A weight that is not known, or was set aside, is 0."""
    if stored > _UNIT:
        return stored / _UNIT, 0.0
    if stored > _LEAST:
        return float(PINNED), stored / _UNIT
    return 0.0, stored if np.isfinite(stored) else 0.0


def take_roles(weights: Floats, roles: Floats) -> None:
    """Write the roles in some stored weights, and leave those as they were issued."""
    if (held := weights > _LEAST).any():
        values = weights[held] / _UNIT
        roles[held] = np.ceil(values)
        weights[held] = np.select([values <= 1, values < BACKTEST], [values, 0.0], np.nan)


def with_roles(weights: Floats, roles: Floats) -> Floats:
    """The reverse of `take_roles`."""
    stored = weights.copy()
    held = roles > 0
    stored[held] = _UNIT * np.where(roles == PINNED, weights, roles)[held]
    return stored
