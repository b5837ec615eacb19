"""How far each expert is from the median of the others, as a multiple of how far it usually is.

A distance is measured in units of that median's error. Hard rounds, in which everyone scatters,
then count for no more than easy ones, and of two experts the one that is wrong gets the blame.
"""

import math
from typing import Final

from hedgerow.jit import inlined, kernel
from hedgerow.rules.interface import Round
from hedgerow.rules.losses import Loss, target_of
from hedgerow.schema.arrays import Floats, Record, Records, float_fields
from hedgerow.schema.limits import MAGNITUDE

_FEWEST_STEPS: Final = 10  # Before anything is usual.
_USUAL_STEPS: Final = 200
_LEAST_USUAL: Final = 0.05  # Experts who copy each other may still differ this much.
_LASTING_ROUNDS: Final = 32
_MOST_ROUNDS: Final = 4.0  # That a step counts for, since its series tend to move together.
_MOST_IN_A_STEP: Final = 100.0  # So that one wild value cannot raise `lasting` much above 4.
_OUT_OF_LINE: Final = 3.0  # From here on nothing is learnt, or a fault would become usual.
_MOST_DRIFT: Final = 0.1  # Of a young usual distance, which a fault's first steps would swamp.
_MOST_RISE: Final = 10.0

EXPERT = float_fields(
    "ignored",
    *("rounds", "distance", "error"),  # Sums over the step in hand.
    *("steps", "usual_distance", "usual_error"),
    *("lasting", "latest"),  # A slow average of its disagreement, and a quick one.
    "missed",  # Steps since it was last compared.
)


@kernel
def compare_experts(
    experts: Records, loss: Loss, round: Round, outcome: float, ordered: Floats
) -> None:
    """Add a round to the step in hand. `ordered` is scratch."""
    for component in range(len(round.predictions)):
        values, target, count = round.predictions[component], target_of(loss, component, outcome), 0
        for column in range(len(experts)):
            if round.presence[column] > 0.0 and not experts[column].ignored:
                ordered[count] = values[column]
                count += 1
        if count < 2:
            return
        _sort(ordered, count)
        for column in range(len(experts)):
            expert, value = experts[column], values[column]
            if round.presence[column] > 0.0 and not expert.ignored:
                # Anywhere between the middle two is a median, and one of those may be the fault.
                low = _other(ordered, (count - 2) // 2, value)
                high = _other(ordered, (count - 1) // 2, value)
                expert.distance += max(0.0, low - value, value - high)
                expert.error += abs((low + high) / 2 - target)
                expert.rounds += component == 0


@kernel
def end_step(experts: Records) -> None:
    for column in range(len(experts)):
        expert = experts[column]
        distance = _distance(expert)
        expert.missed = expert.missed + 1.0 if math.isnan(distance) else 0.0
        expert.lasting, expert.latest = _averages(expert)
        if expert.lasting < _OUT_OF_LINE and not math.isnan(distance):
            expert.steps += 1.0
            rate = 1.0 / min(expert.steps, _USUAL_STEPS)
            is_young = _FEWEST_STEPS < expert.steps < _USUAL_STEPS
            most = _MOST_DRIFT * _usual(expert) if is_young else MAGNITUDE
            expert.usual_distance += min(rate * (distance - expert.usual_distance), most)
            error = tamed(expert.error / expert.rounds, expert.usual_error)
            expert.usual_error += rate * (error - expert.usual_error)
        expert.rounds = expert.distance = expert.error = 0.0


@kernel
def write_disagreements(experts: Records, most_missed: int, found: Floats) -> None:
    """With the step in hand. It rises with the slow average, and falls with the quick one."""
    for column in range(len(experts)):
        expert = experts[column]
        lasting, latest = _averages(expert)
        is_present = (expert.rounds > 0 or expert.missed < most_missed) and not expert.ignored
        is_known = is_present and expert.steps >= _FEWEST_STEPS
        found[column] = min(lasting, latest) if is_known else math.nan


@inlined
def tamed(amount: float, usual: float) -> float:
    """For adding to an average, which a mistyped outcome would otherwise swamp for good."""
    return min(amount, _MOST_RISE * usual) if usual else amount


@inlined
def _distance(expert: Record) -> float:
    """In the step in hand. NaN if there is nothing to measure it by."""
    unit = max(expert.error, expert.rounds * expert.usual_error)
    if not unit > 0.0:
        return math.nan
    most = _MOST_IN_A_STEP * _usual(expert) / min(expert.rounds, _MOST_ROUNDS)
    return min(expert.distance / unit, most if expert.steps >= _FEWEST_STEPS else MAGNITUDE)


@inlined
def _usual(expert: Record) -> float:
    return max(expert.usual_distance, _LEAST_USUAL)


@inlined
def _averages(expert: Record) -> tuple[float, float]:
    """`lasting` and `latest`, were the step in hand to end now."""
    if expert.ignored or expert.steps < _FEWEST_STEPS:
        return 1.0, 1.0
    ratio, lasting, latest = _distance(expert) / _usual(expert), expert.lasting, expert.latest
    if math.isnan(ratio):
        return lasting, latest
    rate = min(expert.rounds, _MOST_ROUNDS) / _LASTING_ROUNDS
    return lasting + rate * (ratio - lasting), (latest + ratio) / 2


@inlined
def _other(ordered: Floats, place: int, own: float) -> float:
    """The value at this place once the expert's own is taken out."""
    return ordered[place] if own > ordered[place] else ordered[place + 1]


@inlined
def _sort(values: Floats, count: int) -> None:
    """Shell's sort, since numba's own allocates."""
    gap = count
    while gap > 1:
        gap = max(1, gap // 3)
        for start in range(gap, count):
            value, place = values[start], start
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
