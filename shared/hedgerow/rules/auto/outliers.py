"""Sets wild values aside, and restarts a series whose level has really shifted.

A value is judged by the largest error that the series has seen lately. Until it has seen a few,
the size of the values themselves stands in for that.
"""

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.rowops import fill
from hedgerow.jit.scalars import FAR, larger
from hedgerow.jit.simd import across
from hedgerow.rules.auto import state as at
from hedgerow.rules.blending import highest, lowest
from hedgerow.rules.interface import (
    RESTARTED,
    WILD_OUTCOME,
    WILD_PREDICTIONS,
    Round,
    Setup,
    State,
)
from hedgerow.rules.median import middle_pair
from hedgerow.schema.arrays import Floats

# What may be learnt from a round. Weights alone are safe, since regrets are clipped.
NOTHING, WEIGHTS, EVERYTHING = range(3)

_EARLY = 5.0  # With no errors to go by, this many times the level stands in for them.
_PATIENCE = 3.0  # This many odd errors in a row restart the series.


@inlined
def screen(setup: Setup, own: Floats, round: Round) -> None:
    """Mark the predictions that are too far from the others."""
    fill(round.marks[WILD_PREDICTIONS], 0.0)
    if not setup.loss.probabilities:
        low = lowest(round.predictions[0], round.presence)
        high = highest(round.predictions[len(round.forecast) - 1], round.presence)
        round.memo[at.CENTRE], round.memo[at.SPREAD] = 0.5 * (low + high), 0.0
        if high - low > at.WILD * own[at.REACH]:  # Rare, so there is time for medians.
            _mark_distant(setup, own, round)


@inlined
def trust(presence: Floats, wild: Floats, trusted: Floats) -> None:
    for expert in across(trusted):
        trusted[expert] = presence[expert] * (1.0 - wild[expert])


@inlined
def admit(setup: Setup, own: State, round: Round, outcome: float) -> int:
    """What to learn from this round."""
    if setup.loss.probabilities:
        return EVERYTHING
    mine, trusted, wild = own.shared, setup.scratch[at.TRUSTED], round.marks[WILD_PREDICTIONS]
    middle, size, nearest = round.predictions[len(round.forecast) // 2], 0.0, -FAR
    for expert in across(trusted):
        distance, miss = _distance(round, expert, outcome), abs(middle[expert] - outcome)
        size = larger(size, distance if trusted[expert] > 0.0 else 0.0)
        nearest = larger(nearest, -miss if wild[expert] > 0.0 else -FAR)
    centre, spread = round.memo[at.CENTRE], round.memo[at.SPREAD]
    if -nearest < 0.5 * abs(centre - outcome):
        # An expert who was set aside was right. Believe such values from now on.
        mine[at.REACH] = max(mine[at.REACH], size)
        fill(wild, 0.0)
        return NOTHING

    yardstick = _yardstick(mine, max(min(abs(centre), abs(outcome)), spread))
    if size > at.WILD * max(yardstick, mine[at.SUSPECT]):
        mine[at.SUSPECT] = size
        if yardstick == 0.0:  # There is nothing to judge it by.
            return WEIGHTS
        _blame(mine, round, outcome)
        return NOTHING
    if size == 0.0 and yardstick == 0.0:
        return NOTHING
    if size > 0.0 and outcome != 0.0:  # Exact zeros say nothing about the scale.
        typical, error = mine[at.ERROR], abs(round.memo[at.BLEND] - outcome)
        odd = at.WILD * size < typical or error > at.WILD * typical > 0.0
        mine[at.ODD] = mine[at.ODD] + 1.0 if odd else 0.0
    if size > at.WILD * yardstick or mine[at.ODD] >= _PATIENCE:
        _restart(own, round, max(abs(outcome), size))
    mine[at.REACH], mine[at.SUSPECT] = max((1.0 - at.LONG) * mine[at.REACH], size), 0.0
    return EVERYTHING


@kernel
def _mark_distant(setup: Setup, own: Floats, round: Round) -> None:
    votes, distances = setup.scratch[at.CENTRAL], setup.scratch[at.WORK]
    for expert in across(votes):
        votes[expert] = 1.0 if round.presence[expert] > 0.0 else 0.0
    low, high = middle_pair(round.predictions[len(round.forecast) // 2], votes)
    centre = min(max(own[at.LAST], low), high)  # The last outcome has the casting vote.
    for expert in across(votes):
        distances[expert] = _distance(round, expert, centre)
    spread = middle_pair(distances, votes)[0]
    round.memo[at.CENTRE], round.memo[at.SPREAD] = centre, spread
    limit = at.WILD * max(spread, _yardstick(own, max(abs(centre), spread)))
    for expert in range(len(votes) if limit > 0.0 else 0):
        round.marks[WILD_PREDICTIONS, expert] = votes[expert] if distances[expert] > limit else 0.0


@inlined
def _distance(round: Round, expert: int, point: float) -> float:
    """Of the expert's furthest component."""
    first, last = round.predictions[0, expert], round.predictions[len(round.forecast) - 1, expert]
    from_first: float = abs(first - point)
    from_last: float = abs(last - point)
    return from_first if from_first > from_last else from_last


@kernel
def _yardstick(own: Floats, level: float) -> float:
    count = int(own[at.COUNT])
    reach: float = own[at.REACH]
    return max(reach, _EARLY * level / (1 << count)) if count < 62 else reach


@kernel
def _blame(own: Floats, round: Round, outcome: float) -> None:
    """The wild one is whichever has moved further from the last outcome."""
    if abs(outcome - own[at.LAST]) > abs(round.memo[at.CENTRE] - own[at.LAST]):
        round.notes[WILD_OUTCOME] = 1.0
        own[at.LAST] = round.memo[at.ISSUED]  # Better than a stale one.
    else:
        own[at.LAST] = outcome
        for expert in across(round.presence):
            round.marks[WILD_PREDICTIONS, expert] = 1.0 if round.presence[expert] > 0.0 else 0.0


@kernel
def _restart(own: State, round: Round, size: float) -> None:
    """What the series has learnt is in the wrong units."""
    mine = own.shared
    fill(mine[at.COUNT :], 0.0)
    for row in range(at.OWN_ROWS):
        fill(own.by_expert[row], 0.0)
    mine[at.SHIFTED] = round.notes[RESTARTED] = 1.0 if mine[at.REACH] > 0.0 else 0.0
    mine[at.REACH] = min(mine[at.REACH], size / at.LONG)
