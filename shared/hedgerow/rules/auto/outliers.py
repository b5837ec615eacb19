"""Sets outliers aside, and restarts a series whose level has really shifted.

A value is compared with the largest error that the series has seen lately. Until it has seen a
few, the size of the values themselves stands in for that.
"""

from hedgerow.jit import FAR, across, fill, inlined, kernel, larger
from hedgerow.rules.auto.state import LONG, OUTLYING, Auto
from hedgerow.rules.blending import highest, lowest
from hedgerow.rules.interface import Round, Setup, State
from hedgerow.rules.median import middle_pair
from hedgerow.schema.arrays import Floats, Record

# What may be learnt from a round. Weights alone are safe, since regrets are clipped.
NOTHING, WEIGHTS, EVERYTHING = 0, 1, 2

_EARLY = 5.0  # With no errors to go by, this many times the level stands in for them.
_PATIENCE = 3.0  # This many odd errors in a row restart the series.


@inlined
def mark(setup: Setup, auto: Auto, round: Round) -> None:
    """Mark the predictions that are too far from the others."""
    fill(auto.expert_memo.outliers, 0.0)
    if not setup.loss.probabilities:
        low = lowest(round.predictions[0], round.presence)
        high = highest(round.predictions[len(round.forecast) - 1], round.presence)
        auto.memo.centre, auto.memo.spread = 0.5 * (low + high), 0.0
        if high - low > OUTLYING * auto.series.reach:  # Rare, so there is time for medians.
            _mark_distant(auto, round.predictions, round.presence)


@inlined
def leave_out(auto: Auto, presence: Floats) -> None:
    for expert in across(presence):
        auto.trusted[expert] = presence[expert] * (1.0 - auto.expert_memo.outliers[expert])


@inlined
def check_outcome(setup: Setup, own: State, auto: Auto, round: Round, outcome: float) -> int:
    """What to learn from this round."""
    if setup.loss.probabilities:
        return EVERYTHING
    series, trusted, outliers = auto.series, auto.trusted, auto.expert_memo.outliers
    middle, size, nearest = round.predictions[len(round.forecast) // 2], 0.0, -FAR
    for expert in across(trusted):
        distance, miss = (
            _distance(round.predictions, expert, outcome),
            abs(middle[expert] - outcome),
        )
        size = larger(size, distance if trusted[expert] > 0.0 else 0.0)
        nearest = larger(nearest, -miss if outliers[expert] > 0.0 else -FAR)
    centre, spread = auto.memo.centre, auto.memo.spread
    if -nearest < 0.5 * abs(centre - outcome):
        # An expert who was set aside was right. Believe such values from now on.
        series.reach = max(series.reach, size)
        fill(outliers, 0.0)
        return NOTHING

    usual = _usual_error(series, max(min(abs(centre), abs(outcome)), spread))
    if size > OUTLYING * max(usual, series.suspect):
        series.suspect = size
        if usual == 0.0:  # There is nothing to compare it with.
            return WEIGHTS
        # The outlier is the outcome or else every prediction: whichever has moved further.
        if abs(outcome - series.last) > abs(centre - series.last):
            round.extras.outlying_outcome = 1.0
            series.last = auto.memo.issued  # Better than a stale outcome.
        else:
            series.last = outcome
            for expert in across(outliers):
                outliers[expert] = 1.0 if round.presence[expert] > 0.0 else 0.0
        return NOTHING
    if size == 0.0 and usual == 0.0:
        return NOTHING
    if size > 0.0 and outcome != 0.0:  # Exact zeros say nothing about the scale.
        typical, error = series.error, abs(auto.memo.blend - outcome)
        odd = OUTLYING * size < typical or error > OUTLYING * typical > 0.0
        series.odd = series.odd + 1.0 if odd else 0.0
    if size > OUTLYING * usual or series.odd >= _PATIENCE:
        _restart(own, series, max(abs(outcome), size))
        round.extras.restarted = series.shifted
    series.reach, series.suspect = max((1.0 - LONG) * series.reach, size), 0.0
    return EVERYTHING


@kernel
def _mark_distant(auto: Auto, predictions: Floats, presence: Floats) -> None:
    votes, distances = auto.costs, auto.scratch.work
    for expert in across(votes):
        votes[expert] = 1.0 if presence[expert] > 0.0 else 0.0
    low, high = middle_pair(predictions[len(predictions) // 2], votes)
    centre = min(max(auto.series.last, low), high)  # The last outcome breaks a tie.
    for expert in across(votes):
        distances[expert] = _distance(predictions, expert, centre)
    spread = middle_pair(distances, votes)[0]
    auto.memo.centre, auto.memo.spread = centre, spread
    limit = OUTLYING * max(spread, _usual_error(auto.series, max(abs(centre), spread)))
    for expert in range(len(votes) if limit > 0.0 else 0):
        auto.expert_memo.outliers[expert] = votes[expert] if distances[expert] > limit else 0.0


@inlined
def _distance(predictions: Floats, expert: int, point: float) -> float:
    """Of the expert's furthest component."""
    from_first = abs(predictions[0, expert] - point)
    from_last = abs(predictions[len(predictions) - 1, expert] - point)
    return from_first if from_first > from_last else from_last


@kernel
def _usual_error(series: Record, level: float) -> float:
    """The largest to expect. The allowance for the level halves with each round."""
    count = int(series.count)
    return max(series.reach, _EARLY * level / (1 << count)) if count < 62 else series.reach


@kernel
def _restart(own: State, series: Record, size: float) -> None:
    """Clear what the series has learnt, which is in the wrong units."""
    reach, last, started = series.reach, series.last, series.started
    fill(own.scalars, 0.0)
    for row in range(len(own.rows)):
        fill(own.rows[row], 0.0)
    series.reach, series.last, series.started = min(reach, size / LONG), last, started
    series.shifted = 1.0 if reach > 0.0 else 0.0
