"""What the latest forecasts said would happen, beside what did."""

import math
from collections.abc import Sequence

import msgspec


class Calibration(msgspec.Struct):
    """Sums, with an item for each quantile level, end of an interval, or tenth of probability."""

    rounds: int = 0
    cases: list[float] = []
    stated: list[float] = []  # The chances that were given. An interval's ends have none.
    below: list[float] = []  # Outcomes below the level or end,
    came: list[float] = []  # and those at or below it. For a probability, how often it came about.


def added_calibrations(parts: Sequence[Calibration]) -> Calibration:
    scored = [msgspec.structs.astuple(part) for part in parts if part.rounds]
    if not scored:
        return Calibration()
    rounds, *fields = zip(*scored, strict=True)
    sums = ([math.fsum(items) for items in zip(*lists, strict=True)] for lists in fields)
    return Calibration(sum(rounds), *sums)
