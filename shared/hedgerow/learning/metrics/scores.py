"""Sums of losses, kept for each of a few periods so that their scatter can be judged.

Time goes in steps: a step ends when a series is settled a second time. Periods are equal runs of
steps, and when they run out they are merged in pairs.
"""

from typing import Final, NamedTuple

import numpy as np

from hedgerow.jit.decorators import entry, inlined, kernel
from hedgerow.jit.simd import across
from hedgerow.jit.structs import by_reference, pinned
from hedgerow.schema.arrays import Flags, Floats, Record, aligned_zeros, new_record
from hedgerow.storage.row_table import RowTable

PERIODS: Final = 16  # One more row holds the rounds that had a wild value.
SET_ASIDE: Final = 0  # Their step.

# The sums for each expert, on the rounds that it took part in. FIELD is the average expert's loss.
OURS, FIELD, ROUNDS, THEIRS = range(4)
# The overall sums begin with the first three of those, for the rounds that everyone took part in.
ALL_OURS, ALL_ROUNDS, MEAN, INTERVALS, COVERED, _OVERALL = range(THEIRS, THEIRS + 6)

CLOCK = np.dtype([("step", "<i8"), ("merges", "<i8")])


@by_reference
class Scores(NamedTuple):
    """Each sum is followed by its rounding error, so that a wild loss can be taken back out."""

    clock: Record
    overall: Floats  # [periods, 2, sums]
    by_expert: Floats  # [periods, sums, 2, columns]
    changed: Flags


class Tally(NamedTuple):
    """The sums over one round or several."""

    rounds: int
    ours: float
    of_mean: float
    intervals: int
    covered: int


def new_score_table(width: int) -> RowTable:
    rows = PERIODS + 1
    return RowTable(
        {"overall": np.zeros((rows, 2, _OVERALL)), "by_expert": aligned_zeros((rows, 4, 2, width))}
    )


def hand_out(table: RowTable, experts: int) -> None:
    """Move the sums that all these experts share into their columns, before another joins."""
    scores = Scores(new_record(CLOCK), changed=table.changed, **table.columns)
    _hand_out(pinned(scores), experts)


@entry
def _hand_out(scores: Scores, experts: int) -> None:
    for period in range(PERIODS + 1):
        overall = scores.overall[period]
        for which in range(THEIRS):
            if overall[0, which] or overall[1, which]:
                scores.changed[period] = True
                for expert in range(experts):
                    _add(scores.by_expert[period, which], expert, overall[0, which])
                    scores.by_expert[period, which, 1, expert] += overall[1, which]
                overall[0, which] = overall[1, which] = 0.0


@inlined
def next_step(scores: Scores, lane: Record) -> int:
    """The step in which this series is being settled."""
    clock = scores.clock
    if lane.step == clock.step:
        clock.step += 1
        if (clock.step - 1) >> clock.merges == PERIODS:
            _merge_periods(scores)
    lane.step = step = clock.step
    return int(step)


@inlined
def period_of(scores: Scores, step: int) -> int:
    """The row for this step, which the caller is about to change."""
    period: int = PERIODS if step == SET_ASIDE else (step - 1) >> scores.clock.merges
    scores.changed[period] = True
    return period


@inlined
def add_rounds(
    scores: Scores,
    period: int,
    sign: int,
    tally: Tally,
    field: float,
    theirs: Floats,
    presence: Floats,
    everyone: bool,
) -> None:
    """`field` is the average expert's loss."""
    overall, sums = scores.overall[period], scores.by_expert[period]
    rounds, ours, field = float(sign * tally.rounds), sign * tally.ours, sign * field
    _add(overall, ALL_OURS, ours)
    _add(overall, MEAN, sign * tally.of_mean)
    overall[0, ALL_ROUNDS] += rounds
    overall[0, INTERVALS] += sign * tally.intervals
    overall[0, COVERED] += sign * tally.covered
    their_sums = sums[THEIRS]
    for expert in across(theirs):
        _add(their_sums, expert, sign * theirs[expert])
    if everyone:
        _add(overall, OURS, ours)
        _add(overall, FIELD, field)
        overall[0, ROUNDS] += rounds
    else:
        _add_if_awake(sums[OURS], presence, ours)
        _add_if_awake(sums[FIELD], presence, field)
        _add_if_awake(sums[ROUNDS], presence, rounds)


@inlined
def _add_if_awake(sums: Floats, presence: Floats, amount: float) -> None:
    for expert in across(presence):
        _add(sums, expert, amount if presence[expert] > 0.0 else 0.0)


@kernel
def _merge_periods(scores: Scores) -> None:
    scores.clock.merges += 1
    for period in range(1, PERIODS):
        scores.changed[period] = scores.changed[period // 2] = True
        _move(scores.overall[period], scores.overall[period // 2])
        for which in range(scores.by_expert.shape[1]):
            _move(scores.by_expert[period, which], scores.by_expert[period // 2, which])


@kernel
def _move(source: Floats, target: Floats) -> None:
    for place in range(source.shape[1]):
        _add(target, place, source[0, place])
        target[1, place] += source[1, place]
        source[0, place] = source[1, place] = 0.0


@inlined
def _add(sums: Floats, place: int, amount: float) -> None:
    """Knuth's two-sum: add the amount, and keep what rounding lost."""
    before = sums[0, place]
    after = before + amount
    taken = after - before
    sums[0, place] = after
    sums[1, place] += (before - (after - taken)) + (amount - taken)
