"""Sets aside predictions that are far from the others.

Distances are relative to the smaller of the two values, so that a thousandth is as far out as a
thousand times. The `margin`, about one typical error, keeps them modest near zero. The `centre` is
the middle of the predictions, and the `scatter` is their typical distance from it.
"""

import math

from hedgerow.jit import across, inlined, kernel, larger, smaller, sum_of
from hedgerow.rules.auto.state import TINY, Auto
from hedgerow.rules.blending import highest, lowest, weighted_mean
from hedgerow.rules.interface import Round
from hedgerow.rules.median import middle_pair
from hedgerow.schema.arrays import Floats

MARGINS = 6.0  # Nothing is far out that is within this many.

# A wild prediction's distance is over these multiples of its expert's usual one, of the scatter,
# and of the largest at which that expert has been right.
_TIMES_USUAL = 8.0
_TIMES_SCATTER = 8.0
_TIMES_PROVEN = 2.0
_LEAST_IN_NOISE = 30.0  # And over this, if the centre is lost in the margin.
# Towards zero a distance grows quickly, so the gap must be unusual too, or the value next to zero.
_TIMES_USUAL_GAP = 3.5
_NEXT_TO_ZERO = 0.05

_FEW_ROUNDS = 5.0  # After this many, the usual distance is doubled for doubt.
_EARLY = 1.5  # Times the level.
_MOST_LEARNT = 5.0  # Times the usual distance, so that a fault that got through hides no other.
_USUAL_MEMORY, _PROVEN_MEMORY = 0.99, 0.9999


@inlined
def take_values(auto: Auto, round: Round) -> None:
    values, share = auto.scratch.values, 1.0 / auto.components
    for component in range(auto.components):
        given = round.predictions[component]
        for expert in across(values):
            value, earlier = share * given[expert], values[expert]
            value = value if round.presence[expert] > 0.0 else 0.0
            values[expert] = earlier + value if component else value


@inlined
def mark(auto: Auto, presence: Floats) -> None:
    """Follows `take_values`."""
    values, memo = auto.scratch.values, auto.memo
    low, high = lowest(values, presence), highest(values, presence)
    if high - low > MARGINS * _margin(auto, min(max(low, 0.0), high)):
        _mark_distant(auto, presence)  # Rare, so there is time for medians.
    else:
        memo.centre, memo.scatter = weighted_mean(values, presence), 0.0
        memo.margin = _margin(auto, max(abs(low), abs(high)))


@inlined
def leave_out(auto: Auto, presence: Floats) -> None:
    for expert in across(presence):
        auto.trusted[expert] = presence[expert] * (1.0 - auto.outliers[expert])


@inlined
def learn(auto: Auto, presence: Floats, outcome: float) -> None:
    """An expert who was set aside, and was right, is believed now and from now on."""
    rows, memo, values = auto.series_rows, auto.memo, auto.scratch.values
    miss = abs(memo.centre - outcome)
    for expert in across(values):
        value, rounds, before = values[expert], rows.rounds[expert], rows.distances[expert]
        right = (presence[expert] > 0.0) & (abs(value - outcome) < 0.5 * miss)
        auto.outliers[expert] = marked = 0.0 if right else auto.outliers[expert]
        counts = (presence[expert] > 0.0) & (marked == 0.0) & (memo.margin > 0.0)
        own = smaller(distance(value, memo.centre, memo.margin), 1e6)
        proven = _PROVEN_MEMORY * rows.proven[expert]
        rows.proven[expert] = larger(proven, own if right & counts else 0.0)
        square = own * own
        most = _MOST_LEARNT**2 * before / (rounds + TINY)
        square = smaller(square, most) if (rounds > _FEW_ROUNDS) & (before > 0.0) else square
        rows.distances[expert] = _USUAL_MEMORY * before + square if counts else before
        rows.rounds[expert] = _USUAL_MEMORY * rounds + 1.0 if counts else rounds


@inlined
def distance(value: float, centre: float, margin: float) -> float:
    return abs(value - centre) / (smaller(abs(value), abs(centre)) + margin + TINY)


@inlined
def noise_share(level: float, margin: float) -> float:
    """From 0 if the level stands well above the margin, to 1 if it is lost in it."""
    return (margin / (abs(level) + margin + TINY)) ** 2


@kernel
def _mark_distant(auto: Auto, presence: Floats) -> None:
    values, votes, gaps = auto.scratch.values, auto.scratch.work, auto.scratch.gaps
    rows, memo = auto.series_rows, auto.memo
    for expert in across(votes):
        votes[expert] = 1.0 if presence[expert] > 0.0 else 0.0
    low, high = middle_pair(values, votes)
    memo.centre = centre = min(max(auto.key.last, low), high)  # The last outcome breaks a tie.
    for expert in across(votes):
        gaps[expert] = abs(values[expert] - centre)
    gap, voters = middle_pair(gaps, votes)[0], sum_of(votes)
    level = max(abs(centre), gap) * (1.0 if voters > 2.0 else 10.0)  # Two have no majority.
    memo.margin = margin = _margin(auto, level)
    memo.scatter = gap / (abs(centre) + margin + TINY)
    least = max(
        _TIMES_SCATTER * memo.scatter, _LEAST_IN_NOISE * noise_share(centre, _margin(auto, 0.0))
    )
    for expert in range(len(votes) if margin > 0.0 else 0):
        value, rounds = values[expert], max(rows.rounds[expert], 1.0)
        usual = math.sqrt(rows.distances[expert] / rounds) * (1.0 + _FEW_ROUNDS / rounds)
        usual *= voters / (voters - 1.0)  # It was mostly taken from a mean with this expert in it.
        limit = max(least, _TIMES_USUAL * usual, _TIMES_PROVEN * rows.proven[expert])
        far = gaps[expert] > MARGINS * margin and distance(value, centre, margin) > limit
        unusual = gaps[expert] > _TIMES_USUAL_GAP * usual * (abs(centre) + margin)
        if far and (unusual or abs(value) < _NEXT_TO_ZERO * abs(centre)):
            auto.outliers[expert] = votes[expert]


@inlined
def _margin(auto: Auto, level: float) -> float:
    """Until the outcome has changed a few times, a multiple of the level stands in for errors."""
    key = auto.key
    if key.learnt_at and not key.changes:  # Nothing but zeros, which have no scale.
        return 0.0
    early = _EARLY * abs(level) / (1 << min(2 * int(key.changes), 60))
    spread = key.spread if auto.components == 1 else 0.0
    return float(max(key.error, key.grain, spread) + early)
