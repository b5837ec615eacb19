"""Runs the steps over whole arrays, where there is nothing for a ledger to join."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import across, add_into, copy, entry, fill, inlined, kernel, sum_of
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.scores import SET_ASIDE, RoundSums
from hedgerow.learning.metrics.timeline import add_weights_used, ends_point
from hedgerow.learning.outputs import HEAD_SIZE, write_output
from hedgerow.learning.recording import record_bound, record_fault, record_losses, record_presence
from hedgerow.learning.rounds import round_at
from hedgerow.learning.state import FIRST_KEY, OUTLYING_OUTCOME, OUTLYING_PREDICTION, Learning
from hedgerow.learning.steps import issue_with, learn_with, reveal, score
from hedgerow.learning.validation import VALID, validate
from hedgerow.rules.interface import Round, Rule
from hedgerow.rules.losses import is_square_error
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Floats


def run_arrays(
    learners: Learners,
    numbers: Floats,
    context: Floats,
    outcomes: Floats,
    outputs: Floats,
    outliers: Bytes,
) -> None:
    """Forecast each row, which has each expert's components in turn, then learn any outcome.

    `context` has a row for each of them, or none at all.
    """
    rule, learning = learners.rule, learners.learning
    built_in = rule if rule.light and _is_usual(learning, outputs) else None
    _loop(built_in)(learning, *map(read_only, (numbers, context, outcomes)), outputs, outliers)


@cache
def _loop(rule: Rule | None) -> Callable[..., None]:
    """Without a rule, the loop serves any task. With one, it has it built in, and is only for the
    usual settings: there, calling the rule and testing the settings would add half to a round."""
    predict, update = (rule.predict, rule.update) if rule else (None, None)

    def run(
        learning: Learning,
        numbers: Floats,
        context: Floats,
        outcomes: Floats,
        outputs: Floats,
        outliers: Bytes,
    ) -> None:
        """Rounds that everyone takes part in are summed, and recorded once a timeline point."""
        if predict is not None and not _is_usual(learning, outputs):
            raise ValueError("this loop is only for the usual settings")  # So LLVM drops the rest.
        spare, totals, theirs = learning.spare, learning.totals, learning.their_losses
        round = round_at(spare, 0)
        loss, summed, last_step = learning.setup.loss, RoundSums(0, 0.0, 0.0, 0, 0, 0.0), 0
        for row in range(len(outcomes)):
            take_predictions(learning, numbers[row], round)
            if len(context):
                copy(context[row], round.context)
            count, outcome = issue_with(predict, learning, FIRST_KEY, spare, 0), outcomes[row]
            write_output(learning, round, outputs[row])
            if math.isnan(outcome) or (loss.given and not count):
                continue
            if loss.given:
                reveal(round, round.predictions[0])
            sums = score(learning, round, count, outcome, True)
            if not sums.rounds:
                totals.unscored += 1
                continue
            wild_before = totals.wild_predictions
            learn_with(update, learning, FIRST_KEY, spare, 0, sums, outcome, totals.learnt)
            step, now = int(round.extras.step), learning.scores.clock.step
            add_weights_used(learning.timeline, step, round.weights)
            if count == learning.setup.experts and step != SET_ASIDE:
                add_into(theirs, learning.summed_losses)
                summed, last_step = _sum(summed, sums), step
            else:
                _record(learning, step, now, sums, theirs, round.presence, count)
            if step == SET_ASIDE:
                outliers[row] = OUTLYING_OUTCOME
            elif learning.finds_outliers and totals.wild_predictions > wild_before:
                outliers[row] = OUTLYING_PREDICTION
            if ends_point(learning.timeline, now):
                summed = _record_summed(learning, last_step, summed)
        _record_summed(learning, last_step, summed)

    return entry(run)


@inlined
def _is_usual(learning: Learning, outputs: Floats) -> bool:
    """Whether it is the squared error of one number, with no pooling and no outliers to find."""
    spare, special = learning.spare, learning.finds_outliers or learning.pool
    special |= spare.control.shape[1] > 0
    single = (
        spare.forecast.shape[1] == spare.predictions.shape[1] == outputs.shape[1] - HEAD_SIZE == 1
    )
    return single and is_square_error(learning.setup.loss) and not special


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """One kernel then serves writable and read-only input alike."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@inlined
def _sum(first: RoundSums, second: RoundSums) -> RoundSums:
    return RoundSums(
        first.rounds + second.rounds,
        first.loss + second.loss,
        first.mean_loss + second.mean_loss,
        first.intervals + second.intervals,
        first.covered + second.covered,
        first.bias + second.bias,
    )


@inlined
def _record_summed(learning: Learning, step: int, sums: RoundSums) -> RoundSums:
    if sums.rounds:
        setup = learning.setup
        _record(learning, step, step, sums, learning.summed_losses, setup.prior, setup.experts)
        fill(learning.summed_losses, 0.0)
    return RoundSums(0, 0.0, 0.0, 0, 0, 0.0)


@kernel
def _record(
    learning: Learning,
    step: int,
    now: int,
    sums: RoundSums,
    theirs: Floats,
    presence: Floats,
    count: int,
) -> None:
    record_losses(
        learning, FIRST_KEY, step, 1, sums, sum_of(theirs) / count, theirs, presence, count
    )
    record_presence(learning, FIRST_KEY, now, presence, count)
    record_bound(learning, step)


@inlined
def take_predictions(learning: Learning, given: Floats, round: Round) -> None:
    """`given` has each expert's components in turn."""
    loss = learning.setup.loss
    if not ((loss.point or loss.given) and _take_numbers(given, round)):
        _take_validated(learning, given, round)


@inlined
def _take_numbers(given: Floats, round: Round) -> bool:
    """Returns whether they need no validating."""
    values, too_large = round.predictions[0], False
    for expert in across(values):
        values[expert] = value = given[expert] if expert < len(given) else math.nan
        too_large |= abs(value) > limits.MAGNITUDE
    return not too_large


@kernel
def _take_validated(learning: Learning, given: Floats, round: Round) -> None:
    values = round.forecast  # Free until the forecast is issued.
    for expert in range(learning.setup.experts):
        for component in range(len(values)):
            values[component] = given[expert * len(values) + component]
        fault = validate(learning.setup.loss, values)
        if fault != VALID:
            record_fault(learning, expert, fault)
        for component in range(len(values)):
            round.predictions[component, expert] = values[component]
