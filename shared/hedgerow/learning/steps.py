"""The steps of a round: issue a forecast, judge it, learn from it."""

import math

from hedgerow.jit.decorators import call, inlined, kernel
from hedgerow.jit.rowops import fill, sum_of
from hedgerow.jit.scalars import larger
from hedgerow.jit.simd import across
from hedgerow.learning.conformal import note_error, radius_of, restretched
from hedgerow.learning.metrics.recent_weights import remember
from hedgerow.learning.metrics.scores import SET_ASIDE, Tally, next_step
from hedgerow.learning.scoring import chart_weights, keep_score, note_attendance, note_bound
from hedgerow.learning.state import (
    ADDENDUM,
    NOBODY,
    POOLED,
    WILD_VALUES,
    Learning,
    learner_of,
    state_of,
)
from hedgerow.learning.validation import make_probabilities, usable
from hedgerow.rules.blending import lowest
from hedgerow.rules.interface import (
    CORRECTION,
    RADIUS,
    RESTARTED,
    STEP,
    WILD_OUTCOME,
    WILD_PREDICTIONS,
    Lesson,
    Predict,
    Round,
    Setup,
    State,
    Update,
)
from hedgerow.rules.losses import can_score, expert_losses, forecast_loss, tangent_losses
from hedgerow.schema.arrays import Floats


@inlined
def wake(setup: Setup, round: Round) -> int:
    """Work out who is awake, and how many they are."""
    values, presence, prior, count = round.predictions[0], round.presence, setup.prior, 0.0
    for expert in across(presence):
        awake = 1.0 if usable(values[expert]) else 0.0
        presence[expert] = prior[expert] * awake
        count += awake
    return int(count)


@inlined
def issue(learning: Learning, lane: int, round: Round) -> None:
    """Fill in a round's weights, forecast and notes. With nobody awake the forecast is NaN."""
    call(learning.issue, (learning, lane, round))


def issue_step(learning: Learning, lane: int, round: Round) -> float:
    issue_by(any_predict, learning, lane, round)
    return 0.0


@inlined
def settle(
    learning: Learning, lane: int, round: Round, outcome: float, sign: int, issued_at: int
) -> None:
    """Score a round and learn from it.

    A `sign` of -1 takes the round back out of the scores, and 0 leaves them alone. With NOBODY
    as the lane nothing is learnt. `issued_at` is `totals.learnt` when the forecast was made.
    """
    call(learning.settle, (learning, lane, round, outcome, sign, issued_at))


@inlined
def score(learning: Learning, round: Round, outcome: float, sign: int) -> None:
    settle(learning, NOBODY, round, outcome, sign, 0)


def settle_step(
    learning: Learning, lane: int, round: Round, outcome: float, sign: int, issued_at: int
) -> float:
    notes, presence = round.notes, round.presence
    if learning.setup.loss.given and sign > 0:
        reveal(round, learning.revealed)
    count, was_unscored = wake(learning.setup, round), sign < 0 and math.isnan(notes[STEP])
    tally = judge(learning, round, 0 if was_unscored else count, outcome, lane != NOBODY)
    if not tally.rounds:
        learning.totals.unscored += sign
        notes[STEP] = math.nan
        return 0.0

    if lane != NOBODY:
        learn_by(any_update, learning, lane, round, tally.ours, outcome, issued_at)
        note_attendance(learning, lane, learning.scores.clock.step, presence, count)
    elif sign > 0 and not notes[STEP] > SET_ASIDE:
        notes[STEP] = max(1, learning.scores.clock.step)
    if sign:
        step = int(notes[STEP])
        keep_score(learning, step, sign, tally, learning.their_losses, presence, count)
        if lane != NOBODY:
            chart_weights(learning, step, round.weights)
            note_bound(learning, step)
            remember(learning.recent, lane, round)
    return 0.0


@inlined
def any_predict(setup: Setup, own: State, pooled: State, round: Round) -> float:
    return call(setup.predict, (setup, own, pooled, round))


@inlined
def any_update(setup: Setup, own: State, pooled: State, round: Round, lesson: Lesson) -> float:
    return call(setup.update, (setup, own, pooled, round, lesson))


@inlined
def issue_by(predict: Predict, learning: Learning, lane: int, round: Round) -> int:
    """`issue`, returning how many are awake."""
    setup, notes = learning.setup, round.notes
    notes[CORRECTION] = notes[WILD_OUTCOME] = notes[RESTARTED] = 0.0
    notes[RADIUS] = notes[STEP] = math.nan
    count = wake(setup, round)
    if not count:
        fill(round.forecast, math.nan)
        fill(round.weights, 0.0)
        return 0
    predict(setup, state_of(learning, learner_of(learning, lane)), learning.pooled, round)
    if setup.loss.probabilities:
        make_probabilities(setup.loss, round.forecast)
    if learning.coverage:
        lanes = learning.lanes
        notes[RADIUS] = radius_of(learning.totals.stretch, lanes[lane], lanes[POOLED])
    return count


@inlined
def judge(learning: Learning, round: Round, count: int, outcome: float, to_learn: bool) -> Tally:
    """Write the experts' losses and costs. The tally is of no rounds if it cannot be scored."""
    loss, theirs, costs = learning.setup.loss, learning.their_losses, learning.costs
    if not (count and math.isfinite(round.forecast[0]) and can_score(loss, outcome)):
        return Tally(0, 0.0, 0.0, 0, 0)
    of_mean = expert_losses(loss, round.predictions, round.presence, count, outcome, theirs)
    ours, tangent = forecast_loss(loss, round.forecast, outcome), to_learn and loss.gradient
    if tangent:
        tangent_losses(loss, round.predictions, round.presence, round.forecast, outcome, costs)
    failed = loss.own_value != 0 and math.isnan(
        ours + of_mean + sum_of(theirs) + (sum_of(costs) if tangent else 0.0)
    )
    intervals, covered = not math.isnan(round.notes[RADIUS]), _covers(round, outcome)
    return Tally(int(not failed), ours, of_mean, int(intervals), int(covered))


@inlined
def learn_by(
    update: Update,
    learning: Learning,
    lane: int,
    round: Round,
    ours: float,
    outcome: float,
    issued_at: int,
) -> None:
    """Learn from a round that has just been judged, and note the step in which that was."""
    setup, totals, theirs = learning.setup, learning.totals, learning.their_losses
    costs, own_cost = (learning.costs, 0.0) if setup.loss.gradient else (theirs, ours)
    lesson = Lesson(costs, own_cost, theirs, outcome, issued_at == ADDENDUM)
    learner = learner_of(learning, lane)
    totals.slack += update(setup, state_of(learning, learner), learning.pooled, round, lesson)
    wild = learning.guards and _count_wild(learning, round)
    if not lesson.addendum:
        step = next_step(learning.scores, learning.lanes[lane])
        round.notes[STEP] = SET_ASIDE if wild else step
        totals.corrections += 0.0 if wild else round.notes[CORRECTION]
        if learning.coverage and not wild:
            _calibrate(learning, lane, round, outcome, totals.learnt - issued_at)
        learning.changed_lanes[lane] = True
    _note_lesson(learning, learner, issued_at)


@inlined
def _covers(round: Round, outcome: float) -> bool:
    forecast, radius = round.forecast[0], round.notes[RADIUS]
    covered: bool = (forecast - radius <= outcome) & (outcome <= forecast + radius)
    return covered


@kernel
def reveal(round: Round, losses: Floats) -> None:
    """Give the available actions their losses, and make the expected loss the forecast."""
    values, total, expected = round.predictions[0], 0.0, 0.0
    for action in range(len(values)):
        if not math.isnan(values[action]):
            values[action] = losses[action] if usable(losses[action]) else math.inf
        if usable(values[action]):
            total += round.weights[action]
            expected += round.weights[action] * values[action]
    round.forecast[0] = expected / total


@inlined
def _calibrate(learning: Learning, lane: int, round: Round, outcome: float, lag: int) -> None:
    totals, error = learning.totals, abs(round.forecast[0] - outcome)
    if not math.isnan(round.notes[RADIUS]):
        missed = not _covers(round, outcome)
        totals.stretch = restretched(totals.stretch, learning.coverage, missed, lag)
    if round.notes[RESTARTED]:  # This forecast was still made in the old units.
        learning.lanes[lane].error = learning.lanes[lane].errors = 0
    else:
        note_error(learning.lanes[lane], error)
    note_error(learning.lanes[POOLED], error)
    learning.changed_lanes[POOLED] = True


@kernel
def _count_wild(learning: Learning, round: Round) -> bool:
    flags, outcomes = round.marks[WILD_PREDICTIONS], int(round.notes[WILD_OUTCOME])
    predictions = int(sum_of(flags))
    for expert in range(len(flags) if predictions else 0):
        learning.tallies[WILD_VALUES, expert] += int(flags[expert])
    learning.totals.wild_predictions += predictions
    learning.totals.wild_outcomes += outcomes
    return predictions + outcomes > 0


@inlined
def _note_lesson(learning: Learning, learner: int, issued_at: int) -> None:
    """Keep what a regret bound depends on."""
    totals, theirs = learning.totals, learning.their_losses
    if learning.has_bound:
        largest = totals.largest_loss
        for expert in across(theirs):
            largest = larger(largest, theirs[expert])
        totals.largest_loss = largest
        if learning.setup.loss.given:  # No other loss that has a bound can be negative.
            totals.smallest_loss = min(totals.smallest_loss, lowest(theirs, learning.setup.prior))
    totals.learnt += 1
    totals.delayed += learning.learnt_at[learner] > issued_at
    totals.learners += learning.learnt_at[learner] == 0
    learning.learnt_at[learner] = totals.learnt
    learning.changed[learner] = True
    learning.changed_pooled[0] = len(learning.pooled.shared) > 0
