"""Sums of losses, kept for each of a few periods so that their scatter can be estimated.

Time goes in steps: a step ends when a series is settled a second time. Periods are equal runs of
steps, and when they run out they are merged in pairs. Each sum is kept with its rounding error, so
that a huge loss can be taken back out.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.jit import Struct, across, inlined, kernel, named_rows
from hedgerow.schema.arrays import (
    Flags,
    Floats,
    Record,
    Records,
    aligned_zeros,
    as_records,
    float_fields,
    size_of,
)
from hedgerow.storage.row_table import RowTable

PERIODS: Final = 16  # One more row counts the rounds whose outcome was suspect.
SET_ASIDE: Final = 0  # Their step.

# The steps after `changed_at`, if that is not 0, are also summed in periods of their own.
CLOCK = np.dtype([(name, "<i8") for name in ("step", "merges", "changed_at", "since_merges")])
SINCE = "loss", "mean_loss", "rounds"


class ExpertSums(NamedTuple):
    """For each expert, on the rounds that it took part in."""

    our_loss: Any
    average_loss: Any  # Of the experts who were awake.
    rounds: Any
    loss: Any


# When everyone takes part, the first three of those are the same for all, and are added only here.
_SHARED = "shared_our_loss", "shared_average_loss", "shared_rounds"
SCALED = "scaled_saving", "scaled_mean_loss"  # See `key_sums`.
OVERALL = float_fields(*_SHARED, "loss", "rounds", "mean_loss", "intervals", "covered", *SCALED)


class Scores(Struct):
    """The axis of length two has the sums, and then their rounding errors."""

    clock: Record
    overall: Records  # [periods, 2]
    overall_numbers: Floats  # The same memory, for merging.
    by_expert: Floats  # [periods, ExpertSums, 2, columns]
    since: Floats  # [periods, 2, SINCE]
    changed: Flags


class RoundSums(NamedTuple):
    """The sums over one round or several."""

    rounds: int
    loss: float
    mean_loss: float
    intervals: int
    covered: int
    bias: float  # The forecast minus the outcome.


def new_score_table(width: int) -> RowTable:
    by_expert = aligned_zeros((PERIODS + 1, len(ExpertSums._fields), 2, width))
    overall = np.zeros((PERIODS + 1, 2, size_of(OVERALL)))
    since = np.zeros((PERIODS + 1, 2, len(SINCE)))
    return RowTable({"overall": overall, "by_expert": by_expert, "since": since}, {"by_expert": 1})


def scores_in(table: RowTable, clock: Record) -> Scores:
    overall, by_expert, since = table.columns.values()
    return Scores(clock, as_records(overall, OVERALL), overall, by_expert, since, table.changed)


def note_change(scores: Scores) -> None:
    """Start the sums since the last change again, from the next step."""
    scores.clock["changed_at"], scores.clock["since_merges"] = scores.clock["step"], 0
    scores.changed[scores.since.any(axis=(1, 2))] = True
    scores.since.fill(0.0)


def period_sums(table: RowTable, experts: int) -> tuple[Floats, Floats]:
    """For each period, the OVERALL sums and the rows of ExpertSums, with rounding errors added."""
    overall = table.columns["overall"].sum(axis=1)
    by_expert = table.columns["by_expert"][..., :experts].sum(axis=2)
    by_expert[:, : len(_SHARED)] += overall[:, : len(_SHARED), np.newaxis]
    return overall, by_expert


def split_shared(table: RowTable, experts: int) -> None:
    """Move the sums that all these experts share into their columns, before another joins."""
    shared = table.columns["overall"][..., : len(_SHARED), np.newaxis]
    own = table.columns["by_expert"][:, : len(_SHARED), :, :experts]
    own[:, :, 0], lost = two_sum(own[:, :, 0], own[:, :, 1], shared[:, 0])
    own[:, :, 1] = lost + shared[:, 1]
    table.changed |= shared.any(axis=(1, 2, 3))
    shared.fill(0.0)


@inlined
def next_step(scores: Scores, key: Record) -> int:
    """The step in which this series is being settled."""
    clock = scores.clock
    if key.step == clock.step:
        clock.step += 1
        if (clock.step - 1) >> clock.merges == PERIODS:
            merge_periods(scores)
    key.step = step = clock.step
    return int(step)


@inlined
def period_of(scores: Scores, step: int) -> int:
    return PERIODS if step == SET_ASIDE else int((step - 1) >> scores.clock.merges)


@inlined
def add_rounds(
    scores: Scores,
    step: int,
    sign: int,
    new: RoundSums,
    average: float,
    theirs: Floats,
    presence: Floats,
    everyone: bool,
) -> None:
    """`average` is the average expert's loss."""
    period = period_of(scores, step)
    scores.changed[period] = True
    sums, lost = scores.overall[period, 0], scores.overall[period, 1]
    by_expert = named_rows(ExpertSums, scores.by_expert[period])
    rounds, ours, average = float(sign * new.rounds), sign * new.loss, sign * average
    sums.loss, lost.loss = two_sum(sums.loss, lost.loss, ours)
    sums.mean_loss, lost.mean_loss = two_sum(sums.mean_loss, lost.mean_loss, sign * new.mean_loss)
    sums.rounds += rounds
    sums.intervals += sign * new.intervals
    sums.covered += sign * new.covered
    if 0 < scores.clock.changed_at < step:
        _add_since(scores, step, ours, sign * new.mean_loss, rounds)
    for expert in across(theirs):
        _add(by_expert.loss, expert, sign * theirs[expert])
    if everyone:
        sums.shared_our_loss, lost.shared_our_loss = two_sum(
            sums.shared_our_loss, lost.shared_our_loss, ours
        )
        sums.shared_average_loss, lost.shared_average_loss = two_sum(
            sums.shared_average_loss, lost.shared_average_loss, average
        )
        sums.shared_rounds += rounds
    else:
        _add_if_awake(by_expert.our_loss, presence, ours)
        _add_if_awake(by_expert.average_loss, presence, average)
        _add_if_awake(by_expert.rounds, presence, rounds)


@kernel
def _add_since(scores: Scores, step: int, loss: float, mean_loss: float, rounds: float) -> None:
    clock, since = scores.clock, scores.since
    while (step - clock.changed_at - 1) >> clock.since_merges >= PERIODS:
        clock.since_merges += 1
        for later in range(1, PERIODS):
            scores.changed[later] = scores.changed[later // 2] = True
            _move(since[later], since[later // 2])
    period = (step - clock.changed_at - 1) >> clock.since_merges
    scores.changed[period] = True
    _add(since[period], 0, loss)
    _add(since[period], 1, mean_loss)
    _add(since[period], 2, rounds)


@inlined
def add_draw(scores: Scores, step: int, action: int, weight: float) -> None:
    """Under bandit feedback, `average_loss` sums the weights of the draws. See `estimates`."""
    sums = named_rows(ExpertSums, scores.by_expert[period_of(scores, step)])
    _add(sums.average_loss, action, weight)


@kernel
def merge_periods(scores: Scores) -> None:
    scores.clock.merges += 1
    for period in range(1, PERIODS):
        scores.changed[period] = scores.changed[period // 2] = True
        _move(scores.overall_numbers[period], scores.overall_numbers[period // 2])
        for which in range(scores.by_expert.shape[1]):
            _move(scores.by_expert[period, which], scores.by_expert[period // 2, which])


@inlined
def _add_if_awake(sums: Floats, presence: Floats, amount: float) -> None:
    for expert in across(presence):
        _add(sums, expert, amount if presence[expert] > 0.0 else 0.0)


@kernel
def _move(source: Floats, target: Floats) -> None:
    for index in range(source.shape[1]):
        _add(target, index, source[0, index])
        target[1, index] += source[1, index]
        source[0, index] = source[1, index] = 0.0


@inlined
def _add(sums: Floats, index: int, amount: float) -> None:
    sums[0, index], sums[1, index] = two_sum(sums[0, index], sums[1, index], amount)


@inlined
def two_sum(total: Any, lost: Any, amount: Any) -> tuple[Any, Any]:
    """Knuth's two-sum, on numbers or arrays: add the amount, and add what rounding loses apart."""
    after = total + amount
    taken = after - total
    return after, lost + ((total - (after - taken)) + (amount - taken))
