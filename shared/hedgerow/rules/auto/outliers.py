"""Sets aside wild predictions and suspect outcomes, and follows a series that has really shifted.

Distances are relative to the smaller of the two values, so that a thousandth is as far out as a
thousand times. The `margin`, about one typical error, keeps them modest near zero. The `centre` is
the middle of the predictions, and the `scatter` is their typical distance from it.
"""

import math

from hedgerow.jit import FAR, across, fill, inlined, kernel, larger, smaller, sum_of
from hedgerow.rules.auto.state import TINY, Auto
from hedgerow.rules.blending import highest, lowest, weighted_mean
from hedgerow.rules.interface import Round
from hedgerow.rules.median import middle_pair
from hedgerow.schema.arrays import Floats, Record

# A wild prediction is further out than each of these: so many times its expert's usual distance,
# the scatter and the margin.
_TIMES_USUAL = 8.0
_TIMES_USUAL_GAP = 3.5
_TIMES_SCATTER = 8.0
_MARGINS = 6.0
# A suspect outcome is as many margins from every prediction, and this many times further out than
# the series' outcomes have been.
_TIMES_REACH = 6.0
_LEAST_REACH, _LEAST_REACH_IN_NOISE = 0.4, 8.0
_FEW_ROUNDS = 5.0  # After this many, the usual distance is doubled for doubt.
_EARLY = 1.5  # Times the level.

_USUAL_MEMORY, _REACH_MEMORY, _ALARM_MEMORY = 0.99, 0.999, 0.995
_PATIENCE = 2.5  # What happens more often than this is how the series behaves.
_LONGEST_FAULT = 1000.0  # Rounds.
_FOLLOWING = 0.3  # How quickly an offset follows the outcomes during those.
_OTHER_UNITS = 20.0


@inlined
def mark(auto: Auto, round: Round) -> None:
    """Mark the predictions that are too far from the others."""
    values, presence, memo = auto.scratch.values, round.presence, auto.memo
    low, high = lowest(values, presence), highest(values, presence)
    memo.centre, memo.scatter = weighted_mean(values, presence), 0.0
    memo.margin = _margin(auto, min(max(low, 0.0), high), 0.0)
    if high - low > _MARGINS * memo.margin:  # Rare, so there is time for medians.
        _mark_distant(auto, presence)
    else:
        memo.margin = _margin(auto, max(abs(low), abs(high)), 0.0)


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
def leave_out(auto: Auto, presence: Floats) -> None:
    for expert in across(presence):
        auto.trusted[expert] = presence[expert] * (1.0 - auto.outliers[expert])


@inlined
def check_outcome(auto: Auto, round: Round, outcome: float) -> bool:
    """Whether to learn from this round."""
    key, memo, values = auto.key, auto.memo, auto.scratch.values
    key.alarms *= _ALARM_MEMORY
    if abs(outcome - memo.centre) < abs(outcome - key.offset - memo.centre):
        key.offset = 0.0
    shifted = outcome - key.offset
    nearest = -FAR
    for expert in across(values):
        miss = -abs(values[expert] - shifted)
        nearest = larger(nearest, miss if round.presence[expert] > 0.0 else -FAR)
    distance = _distance(shifted, memo.centre, memo.margin)
    noisy = memo.margin / (abs(memo.centre) + memo.margin + TINY)
    usual = max(
        auto.series.reach, memo.scatter, _LEAST_REACH + _LEAST_REACH_IN_NOISE * noisy * noisy
    )
    far = distance > _TIMES_REACH * usual and -nearest > _MARGINS * memo.margin > 0.0
    stuck = key.suspect > 0.0 and outcome == key.last and -nearest > memo.margin
    if stuck or (far and not _believe(auto, round, outcome)):
        round.extras.outlying_outcome = key.suspect
        return False
    if not far:
        key.run = 0.0
        auto.series.reach = max(_REACH_MEMORY * auto.series.reach, distance if memo.margin else 0.0)
    _learn_distances(auto, round.presence, outcome)
    change = abs(outcome - key.last)
    if change and not key.suspect:
        key.grain = min(key.grain or change, change) if key.learnt_at else 0.0
        key.changes += 1.0
    key.last, key.suspect = outcome, 0.0
    if key.offset and key.probation > 0.0:  # Follow the shift, but learn nothing from it yet.
        key.offset += _FOLLOWING * (outcome - key.offset - memo.centre)
        key.probation -= 1.0
        return False
    return True


@inlined
def has_other_units(key: Record, error: float, size: float) -> bool:
    """Whether errors have kept far above the typical one, or values far below any before."""
    if size == 0.0:  # Zero has no units.
        return False
    smaller_units = _OTHER_UNITS * size < key.smallest
    odd = smaller_units or error > _OTHER_UNITS * key.error > 0.0
    key.odd = key.odd + 1.0 if odd else 0.0
    if key.odd > _PATIENCE or not smaller_units:
        key.smallest = min(key.smallest or size, size)
    return bool(key.odd > _PATIENCE)


@kernel
def _believe(auto: Auto, round: Round, outcome: float) -> bool:
    """Judge an outcome that is far from every prediction."""
    key, centre = auto.key, auto.memo.centre
    key.alarms += 1.0
    key.run += 1.0
    if key.alarms > _PATIENCE:
        if key.run > _PATIENCE:
            key.offset, key.alarms, key.run = outcome - centre, 0.0, 0.0
            key.probation = min(key.count, _LONGEST_FAULT)
        return True
    # The outlier is the outcome, or else every prediction: whichever has moved further.
    key.suspect = 1.0 if key.suspect or abs(outcome - key.last) > abs(centre - key.last) else 0.0
    for expert in range(0 if key.suspect else len(auto.outliers)):
        auto.outliers[expert] = 1.0 if round.presence[expert] > 0.0 else 0.0
    key.last = outcome
    return False


@inlined
def _learn_distances(auto: Auto, presence: Floats, outcome: float) -> None:
    """An expert who was set aside, and was right, is believed now and from now on."""
    rows, memo, values = auto.series_rows, auto.memo, auto.scratch.values
    miss = abs(memo.centre - outcome)
    for expert in across(values):
        value, marked, rounds = values[expert], auto.outliers[expert], rows.rounds[expert]
        right = (marked > 0.0) & (abs(value - outcome) < 0.5 * miss)
        auto.outliers[expert] = marked = 0.0 if right else marked
        counts = (presence[expert] > 0.0) & (marked == 0.0) & (memo.margin > 0.0)
        distance, before = _distance(value, memo.centre, memo.margin), rows.distances[expert]
        square = smaller(distance, 1e6) ** 2
        summed, more = _USUAL_MEMORY * before + square, _USUAL_MEMORY * rounds + 1.0
        summed = larger(summed, 0.1 * square * more if right else 0.0)
        rows.distances[expert] = summed if counts else before
        rows.rounds[expert] = more if counts else rounds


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
    gap = middle_pair(gaps, votes)[0]
    voters = sum_of(votes)
    level = max(abs(centre), gap) * (1.0 if voters > 2.0 else 10.0)  # Two have no majority.
    memo.margin = margin = _margin(auto, level, gap)
    memo.scatter = gap / (abs(centre) + margin + TINY)
    fill(auto.outliers, 0.0)
    for expert in range(len(votes) if margin > 0.0 else 0):
        rounds = max(rows.rounds[expert], 1.0)
        usual = math.sqrt(rows.distances[expert] / rounds) * (1.0 + _FEW_ROUNDS / rounds)
        usual *= voters / (voters - 1.0)  # It was mostly taken from a mean with this expert in it.
        limit = max(_TIMES_USUAL * usual, _TIMES_SCATTER * memo.scatter)
        # Towards zero a relative distance grows quickly, so the gap itself must be unusual too.
        least = max(_MARGINS * margin, _TIMES_USUAL_GAP * usual * (abs(centre) + margin))
        if gaps[expert] > least and _distance(values[expert], centre, margin) > limit:
            auto.outliers[expert] = votes[expert]


@inlined
def _margin(auto: Auto, level: float, gap: float) -> float:
    """Until the outcome has changed a few times, a multiple of the level stands in for errors."""
    key = auto.key
    if key.learnt_at and not key.changes:  # Nothing but zeros, which have no scale.
        return 0.0
    early = _EARLY * abs(level) / (1 << min(2 * int(key.changes), 60))
    spread = key.spread if auto.components == 1 else 0.0
    return float(max(key.error, key.grain, spread, gap) + early)


@inlined
def _distance(value: float, centre: float, margin: float) -> float:
    return abs(value - centre) / (smaller(abs(value), abs(centre)) + margin + TINY)
