"""The steps of a round: issue a forecast, score it, learn from it."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow import limits
from hedgerow.arrays import Flags, Floats, Ints, Record
from hedgerow.kernels import call, entry, inlined, vector_kernel
from hedgerow.learning.losses import Loss, can_score, loss_of, slope_of
from hedgerow.learning.vectors import larger
from hedgerow.references import by_reference
from hedgerow.rules.interface import Lesson, Round, State

POOLED = 0  # The learner that a task's series share.
NOBODY = -1

TOTALS = np.dtype(
    [
        ("rounds", "<i8"),  # Scored now; a void takes one off.
        ("unscored", "<i8"),
        ("learnt", "<i8"),
        ("delayed", "<i8"),  # Learnt by a learner that had moved on since the forecast.
        ("learners", "<i8"),
        ("largest_loss", "<f8"),
        ("slack", "<f8"),
    ]
)

# Rows of `Learning.losses`, and of `Learning.expert_losses`.
OURS, MEAN, THEIRS = 0, 1, 1


@by_reference
class Learning(NamedTuple):
    """Everything that the steps read and write. `Learners` owns the arrays."""

    predict: int  # The addresses of the rule's kernels.
    update: int
    issue: (
        int  # And of `issue_step` and `settle_step`, so that each caller does not compile a copy.
    )
    settle: int
    settings: Floats
    updates_pooled: bool
    loss: Loss

    shared: Floats  # [learners, ...], as are the next four
    by_expert: Floats
    seen: Flags  # Which experts each learner has met.
    learnt_at: Ints  # `totals.learnt` after each learner's last lesson.
    changed: Flags

    totals: Record
    # Sums of losses come with their rounding errors (index 1 of the second axis), so that taking
    # a wild outcome back out leaves the rest intact.
    losses: Floats  # [OURS or MEAN, 2, 1]
    expert_losses: Floats  # [OURS or THEIRS, 2, experts], on the rounds that each took part in
    expert_rounds: Ints

    spare: Round  # For a round that is not held anywhere else.
    their_losses: Floats
    regrets: Floats


@inlined
def usable(value: float) -> bool:
    return abs(value) <= limits.MAGNITUDE


@inlined
def wake(round: Round) -> int:
    """Work out who is awake, and how many they are."""
    count = 0
    for expert in range(len(round.awake)):
        round.awake[expert] = usable(round.predictions[0, expert])
        count += round.awake[expert]
    return count


@inlined
def state_of(learning: Learning, learner: int) -> State:
    return State(learning.shared[learner], learning.by_expert[learner])


@inlined
def issue(learning: Learning, learner: int, round: Round) -> None:
    """Fill in a round's weights and forecast. With nobody awake the forecast is NaN."""
    call(learning.issue, (learning, learner, round))


def issue_step(learning: Learning, learner: int, round: Round) -> float:
    if wake(round):
        own, pooled = state_of(learning, learner), state_of(learning, POOLED)
        call(learning.predict, (learning.settings, own, pooled, round))
    else:
        for component in range(len(round.forecast)):
            round.forecast[component] = math.nan
    return 0.0


@inlined
def settle(
    learning: Learning, learner: int, round: Round, outcome: float, sign: int, issued_at: int
) -> None:
    """Score a round and learn from it.

    A `sign` of -1 takes the round back out of the scores, and 0 leaves them alone. With NOBODY
    as the learner nothing is learnt. `issued_at` is `totals.learnt` when the forecast was made.
    """
    call(learning.settle, (learning, learner, round, outcome, sign, issued_at))


def settle_step(
    learning: Learning, learner: int, round: Round, outcome: float, sign: int, issued_at: int
) -> float:
    loss = learning.loss
    count = wake(round)
    if not (count and math.isfinite(round.forecast[0]) and can_score(loss, outcome)):
        learning.totals.unscored += sign
        return 0.0
    ours, of_mean = _assess(loss, round, count, outcome, learning.their_losses)
    if sign:
        _score(learning, round.awake, ours, of_mean, sign)
    if learner != NOBODY:
        costs, regrets = learning.their_losses, learning.regrets
        if loss.gradient:
            ours = _linearise(loss, round, outcome, costs)
        for expert in range(len(regrets)):
            regrets[expert] = (ours if round.awake[expert] else 0.0) - costs[expert]
        _learn(learning, learner, round, Lesson(regrets, costs, ours, outcome, loss), issued_at)
    return 0.0


@inlined
def score(learning: Learning, round: Round, outcome: float, sign: int) -> None:
    settle(learning, NOBODY, round, outcome, sign, 0)


@vector_kernel
def _assess(
    loss: Loss, round: Round, count: int, outcome: float, theirs: Floats
) -> tuple[float, float]:
    """Write each expert's loss, 0 if asleep. Returns the forecast's loss and the plain mean's."""
    ours = of_mean = 0.0
    share = 1.0 / len(round.forecast)
    for component in range(len(round.forecast)):
        level, values, summed = loss.levels[component], round.predictions[component], 0.0
        for expert in range(len(theirs)):
            value, earlier, awake = values[expert], theirs[expert], round.awake[expert]
            own = share * loss_of(loss.code, level, value, outcome)
            theirs[expert] = (earlier if component else 0.0) + (own if awake else 0.0)
            summed += value if awake else 0.0
        ours += share * loss_of(loss.code, level, round.forecast[component], outcome)
        of_mean += share * loss_of(loss.code, level, summed / count, outcome)
    return ours, of_mean


@inlined
def _score(learning: Learning, awake: Flags, ours: float, of_mean: float, sign: int) -> None:
    totals, theirs, rounds = learning.totals, learning.their_losses, learning.expert_rounds
    totals.rounds += sign
    _add(learning.losses[OURS], 0, sign * ours)
    _add(learning.losses[MEAN], 0, sign * of_mean)
    our_sums, their_sums = learning.expert_losses[OURS], learning.expert_losses[THEIRS]
    largest = totals.largest_loss
    for expert in range(len(awake)):
        _add(our_sums, expert, sign * ours if awake[expert] else 0.0)
    for expert in range(len(awake)):
        largest = larger(largest, theirs[expert])
        _add(their_sums, expert, sign * theirs[expert])
    for expert in range(len(awake)):
        rounds[expert] += sign if awake[expert] else 0
    totals.largest_loss = largest


@inlined
def _linearise(loss: Loss, round: Round, outcome: float, costs: Floats) -> float:
    """Write each expert's loss on the tangent at the forecast, where the forecast's own is 0."""
    awake, components = round.awake, len(round.forecast)
    for component in range(components):
        forecast, values = round.forecast[component], round.predictions[component]
        slope = slope_of(loss.code, loss.levels[component], forecast, outcome) / components
        for expert in range(len(costs)):
            cost, earlier = slope * (values[expert] - forecast), costs[expert]
            costs[expert] = (earlier if component else 0.0) + (cost if awake[expert] else 0.0)
    return 0.0


@inlined
def _learn(learning: Learning, learner: int, round: Round, lesson: Lesson, issued_at: int) -> None:
    totals, seen = learning.totals, learning.seen[learner]
    own, pooled = state_of(learning, learner), state_of(learning, POOLED)
    totals.slack += call(learning.update, (learning.settings, own, pooled, round, lesson))
    for expert in range(len(seen)):
        seen[expert] |= round.awake[expert]
    totals.learnt += 1
    totals.delayed += learning.learnt_at[learner] > issued_at
    totals.learners += learning.learnt_at[learner] == 0
    learning.learnt_at[learner] = totals.learnt
    learning.changed[learner] = True
    learning.changed[POOLED] |= learning.updates_pooled


@inlined
def _add(sums: Floats, place: int, amount: float) -> None:
    """Knuth's two-sum: add the amount, and keep what rounding lost."""
    before = sums[0, place]
    after = before + amount
    taken = after - before
    sums[0, place] = after
    sums[1, place] += (before - (after - taken)) + (amount - taken)


@entry
def run_rounds(
    learning: Learning, predictions: Floats, outcomes: Floats, forecasts: Floats
) -> None:
    """Forecast each row of [rounds, components, experts], then learn its outcome if it has one."""
    round = learning.spare
    for row in range(len(outcomes)):
        for component in range(predictions.shape[1]):
            for expert in range(predictions.shape[2]):
                round.predictions[component, expert] = predictions[row, component, expert]
        issue(learning, POOLED, round)
        for component in range(predictions.shape[1]):
            forecasts[row, component] = round.forecast[component]
        if not math.isnan(outcomes[row]):
            settle(learning, POOLED, round, outcomes[row], 1, learning.totals.learnt)


@entry
def add_weights(learning: Learning, first: int, stop: int, stride: int, summed: Floats) -> None:
    """Add up the weights that these learners would give now if all they have met were awake."""
    round = learning.spare
    for learner in range(first, stop, stride):
        if learning.learnt_at[learner]:
            for component in range(len(round.forecast)):
                for expert in range(len(summed)):
                    met = learning.seen[learner, expert]
                    round.predictions[component, expert] = 0.0 if met else math.nan
            issue(learning, learner, round)
            for expert in range(len(summed)):
                summed[expert] += round.weights[expert]
