"""Tells a fault from a real shift, when an outcome is far from every prediction.

A few such rounds are set aside. A long run of them is not learnt from either, in case it is an
outage, until it has lasted as long as the series had before it. Meanwhile, if it is the outcomes
that have moved and they still vary, the forecast follows them by an offset.
"""

from hedgerow.jit import FAR, across, inlined, kernel, larger
from hedgerow.rules.auto.outliers import MARGINS, distance, noise_share
from hedgerow.rules.auto.state import Auto
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Record

# An outcome is far if it is this many times further out than the series' outcomes have been.
_TIMES_REACH = 6.0
_LEAST_REACH, _LEAST_REACH_IN_NOISE = 0.4, 8.0
_REACH_MEMORY, _ALARM_MEMORY = 0.999, 0.995
_PATIENCE = 2.5  # What happens more often than this is how the series behaves.
_LONGEST_FAULT = 700.0  # Rounds: over a week of quarter hours.
_FOLLOWING = 0.3  # How quickly an offset follows the outcomes.

_OTHER_UNITS = 20.0
_LONGEST_NIGHT = 200.0  # Rounds. A shorter spell of tiny values is expected to come again.
_SMALLEST_GROWTH = 1.005


@inlined
def check_outcome(auto: Auto, round: Round, outcome: float) -> bool:
    """Whether to learn from this round. Follows `outliers.take_values`."""
    key, series, memo, values = auto.key, auto.series, auto.memo, auto.scratch.values
    key.alarms *= _ALARM_MEMORY
    if key.offset and abs(outcome - memo.centre) < abs(outcome - key.offset - memo.centre):
        key.offset = key.run = 0.0
    shifted, nearest = outcome - key.offset, -FAR
    for expert in across(values):
        miss = -abs(values[expert] - shifted)
        nearest = larger(nearest, miss if round.presence[expert] > 0.0 else -FAR)
    own = distance(shifted, memo.centre, memo.margin)
    noise = noise_share(max(abs(memo.centre), key.size), memo.margin)
    usual = max(series.reach, memo.scatter, _LEAST_REACH + _LEAST_REACH_IN_NOISE * noise)
    far = own > _TIMES_REACH * usual and -nearest > MARGINS * memo.margin > 0.0
    stuck = key.suspect > 0.0 and outcome == key.last and -nearest > memo.margin
    believed = not (far or stuck or key.offset) or _believe(auto, round, outcome, far, stuck)
    if outcome < 0.0 and (believed or not key.suspect):
        series.negative = 1.0
    if not believed:
        key.last = outcome
        return False
    if not far:
        series.reach = max(_REACH_MEMORY * series.reach, own if memo.margin else 0.0)
    change = abs(outcome - key.last)
    if change and not key.suspect:
        key.grain = min(key.grain or change, change) if key.learnt_at else 0.0
        key.changes += 1.0
    key.last, key.suspect, key.run = outcome, 0.0, key.run if far or key.offset else 0.0
    return True


@kernel
def _believe(auto: Auto, round: Round, outcome: float, far: bool, stuck: bool) -> bool:
    key, centre = auto.key, auto.memo.centre
    key.run += 1.0
    lasting = key.run > max(_PATIENCE, min(key.count, _LONGEST_FAULT))
    if key.offset and not (far or stuck):
        if not lasting:
            key.offset += _FOLLOWING * (outcome - key.offset - centre)
        key.suspect = 0.0
        return bool(lasting)

    # The outlier is the outcome, or else every prediction: whichever has moved further.
    moved = (
        key.suspect > 0.0 or key.offset != 0.0 or abs(outcome - key.last) > abs(centre - key.last)
    )
    if lasting or (moved and not stuck and key.run > _PATIENCE):
        key.offset, key.suspect, key.alarms = outcome - centre, 0.0, 0.0
        return bool(lasting)
    key.alarms += 1.0 if key.run == 1.0 else 0.0
    if key.alarms > _PATIENCE and key.run == 1.0:
        return True
    key.suspect = round.extras.outlying_outcome = 1.0 if moved else 0.0
    for expert in range(0 if moved else len(auto.outliers)):
        auto.outliers[expert] = 1.0 if round.presence[expert] > 0.0 else 0.0
    return False


@inlined
def has_other_units(key: Record, error: float, size: float) -> bool:
    """Whether errors have kept far above the typical one, or values far below any of late."""
    if size == 0.0:  # Zero has no units.
        return False
    smaller_units = _OTHER_UNITS * size < key.smallest
    odd = smaller_units or error > _OTHER_UNITS * key.error > 0.0
    key.odd = key.odd + 1.0 if odd else 0.0
    changed = key.odd > _PATIENCE
    if changed and key.count > _LONGEST_NIGHT:
        key.smallest = size
    elif changed or not smaller_units:
        key.smallest = min(_SMALLEST_GROWTH * key.smallest or size, size)
    return bool(changed)
