"""Runs the steps over whole arrays, where there is nothing for a ledger to join."""

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

from hedgerow.jit.decorators import entry, inlined, kernel
from hedgerow.jit.rowops import add_into, fill
from hedgerow.jit.simd import across
from hedgerow.learning.answers import VALUES_AT, write_answer
from hedgerow.learning.metrics.scores import SET_ASIDE, Tally
from hedgerow.learning.metrics.timeline import ends_point
from hedgerow.learning.scoring import chart_weights, keep_score, note_attendance, note_bound
from hedgerow.learning.state import FIRST_LANE, LAST_FAULT, UNUSABLE_VALUES, Learning
from hedgerow.learning.steps import any_predict, any_update, issue_by, judge, learn_by, reveal
from hedgerow.learning.validation import NOT_FINITE, SOUND, vet
from hedgerow.rules.interface import STEP, Predict, Round, Rule, Update
from hedgerow.rules.losses import is_square_error
from hedgerow.schema import limits
from hedgerow.schema.arrays import Floats

NARROW = 16  # Columns.

Loop: TypeAlias = Callable[[Learning, Floats, Floats, Floats], None]


@entry
def run_rounds(learning: Learning, numbers: Floats, outcomes: Floats, answers: Floats) -> None:
    """Forecast each row, which has each expert's components in turn, then learn any outcome."""
    _run(any_predict, any_update, learning, numbers, outcomes, answers)


@inlined
def is_plain(learning: Learning) -> bool:
    round = learning.spare
    single = len(round.forecast) == len(round.predictions) == 1
    return (
        single and is_square_error(learning.setup.loss) and not (learning.guards or learning.pool)
    )


@cache
def narrow_loop(rule: Rule) -> Loop:
    """`run_rounds` compiled for one light rule, NARROW columns and settings that are `is_plain`.

    There, calling the rule and counting the columns would take as long as the arithmetic.
    """
    predict, update = rule.predict, rule.update

    def run(learning: Learning, numbers: Floats, outcomes: Floats, answers: Floats) -> None:
        if is_plain(learning) and answers.shape[1] == VALUES_AT + 1:  # LLVM drops all other cases.
            _run(predict, update, learning, numbers, outcomes, answers)

    run.__name__ = f"run_{predict.__module__}"
    return entry(run, columns=NARROW)


@inlined
def _run(
    predict: Predict,
    update: Update,
    learning: Learning,
    numbers: Floats,
    outcomes: Floats,
    answers: Floats,
) -> None:
    """Rounds that everyone takes part in are summed, and scored once for each point in time."""
    round, totals, theirs = learning.spare, learning.totals, learning.their_losses
    loss, summed, last_step = learning.setup.loss, Tally(0, 0.0, 0.0, 0, 0), 0
    for row in range(len(outcomes)):
        if not ((loss.point or loss.given) and _take_numbers(numbers[row], round)):
            _take_vetted(learning, numbers[row], round)
        count, outcome = issue_by(predict, learning, FIRST_LANE, round), outcomes[row]
        write_answer(learning, round, answers[row])
        if math.isnan(outcome) or (loss.given and not count):
            continue
        if loss.given:
            reveal(round, round.predictions[0])
        tally = judge(learning, round, count, outcome, True)
        if not tally.rounds:
            totals.unscored += 1
            continue
        learn_by(update, learning, FIRST_LANE, round, tally.ours, outcome, totals.learnt)
        step, now = int(round.notes[STEP]), learning.scores.clock.step
        chart_weights(learning, step, round.weights)
        if count == learning.setup.experts and step != SET_ASIDE:
            add_into(theirs, learning.summed_losses)
            summed, last_step = _sum(summed, tally), step
        else:
            _enter(learning, step, now, tally, theirs, round.presence, count)
        if ends_point(learning.timeline, now):
            summed = _enter_summed(learning, last_step, summed)
    _enter_summed(learning, last_step, summed)


@inlined
def _sum(first: Tally, second: Tally) -> Tally:
    return Tally(
        first.rounds + second.rounds,
        first.ours + second.ours,
        first.of_mean + second.of_mean,
        first.intervals + second.intervals,
        first.covered + second.covered,
    )


@inlined
def _enter_summed(learning: Learning, step: int, tally: Tally) -> Tally:
    if tally.rounds:
        setup = learning.setup
        _enter(learning, step, step, tally, learning.summed_losses, setup.prior, setup.experts)
        fill(learning.summed_losses, 0.0)
    return Tally(0, 0.0, 0.0, 0, 0)


@kernel
def _enter(
    learning: Learning,
    step: int,
    now: int,
    tally: Tally,
    theirs: Floats,
    presence: Floats,
    count: int,
) -> None:
    keep_score(learning, step, 1, tally, theirs, presence, count)
    note_attendance(learning, FIRST_LANE, now, presence, count)
    note_bound(learning, step)


@entry
def add_weights(learning: Learning, first: int, stop: int, stride: int, summed: Floats) -> int:
    """Add up the weights that these lanes would give now if all they have met were awake.

    Returns how many of them have learnt anything.
    """
    round, count = learning.spare, 0
    for lane in range(first, stop, stride):
        if learning.learnt_at[lane]:
            for component in range(len(round.forecast)):
                for expert in range(len(summed)):
                    met = learning.seen[lane, expert]
                    round.predictions[component, expert] = 0.0 if met else math.nan
            issue_by(any_predict, learning, lane, round)
            for expert in across(summed):
                summed[expert] += round.weights[expert]
            count += 1
    return count


@inlined
def note_fault(learning: Learning, expert: int, fault: int) -> None:
    learning.tallies[UNUSABLE_VALUES, expert] += 1
    learning.tallies[LAST_FAULT, expert] = fault if fault != SOUND else NOT_FINITE


@inlined
def _take_numbers(given: Floats, round: Round) -> bool:
    """Returns whether they need no vetting."""
    values, unsound = round.predictions[0], False
    for expert in across(values):
        values[expert] = value = given[expert] if expert < len(given) else math.nan
        unsound |= abs(value) > limits.MAGNITUDE
    return not unsound


@kernel
def _take_vetted(learning: Learning, given: Floats, round: Round) -> None:
    values = round.forecast  # Free until the forecast is issued.
    for expert in range(learning.setup.experts):
        for component in range(len(values)):
            values[component] = given[expert * len(values) + component]
        fault = vet(learning.setup.loss, values)
        if fault != SOUND:
            note_fault(learning, expert, fault)
        for component in range(len(values)):
            round.predictions[component, expert] = values[component]
