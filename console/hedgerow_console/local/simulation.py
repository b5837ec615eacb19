"""A simulated hourly electricity load, with three models of it. None of this is real data."""

import math
import random
from datetime import datetime, timedelta

ROUNDS_PER_REGIME = 600
HOURS_AHEAD = 6  # How long a forecast waits for its outcome.

# Each model's bias and noise in megawatts, in the first regime and then in the second.
_ERRORS = {
    "seasonal": ((0, 250), (-1500, 600)),
    "weather": ((300, 700), (0, 250)),
    "trend": ((-200, 900), (300, 900)),
}
EXPERTS = tuple(_ERRORS)
_SEED = 7
_START = datetime(2025, 1, 6)


def round_name(hour: int) -> str:
    return f"{_START + timedelta(hours=hour):%Y-%m-%d %H:%M}"


def regime(hour: int) -> int:
    return hour // ROUNDS_PER_REGIME % 2


def best_expert(hour: int) -> str:
    return min(EXPERTS, key=lambda name: math.hypot(*_ERRORS[name][regime(hour)]))


def simulate(hour: int) -> tuple[dict[str, float], float]:
    """The models' predictions and the load. The same hour always gives the same numbers."""
    noise = random.Random(f"{_SEED}:{hour}")
    daily, weekly = math.sin(math.tau * (hour - 9) / 24), math.cos(math.tau * hour / 168)
    load = 20_000 + 2_200 * daily + 900 * weekly + noise.gauss(0, 120)
    errors = {name: noise.gauss(*regimes[regime(hour)]) for name, regimes in _ERRORS.items()}
    return {name: round(load + error, 1) for name, error in errors.items()}, round(load, 1)
