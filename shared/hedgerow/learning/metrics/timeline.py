"""The task's life as a few hundred points, however many rounds it has had.

A point holds the sums of an equal run of the steps that `scores` counts, and points are merged in
pairs when they run out. A revision changes the point in which its round was first scored.
"""

from typing import Final

import numpy as np

from hedgerow.jit import Struct, across, add_into, fill, inlined, kernel
from hedgerow.learning.metrics.scores import SET_ASIDE, RoundSums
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

POINTS: Final = 256
_WEIGHED_STEPS = 32  # A longer point takes its weights from its first steps alone.

_POINT = float_fields(
    *("rounds", "loss", "mean_loss"),
    "weighed",  # The count of the rounds whose weights it holds.
    *("bound", "learnt_regret"),  # See `bound`. As they stood at the point's end, or else 0.
)
TIMELINE_CLOCK = np.dtype([("points", "<i8"), ("halvings", "<i8"), ("last_full_step", "<i8")])


class Timeline(Struct):
    """Rows past `clock.points` hold leftovers, so that a merge saves only half of the table."""

    clock: Record
    points: Records
    regrets: Floats  # [points, columns]
    weights: Floats  # [points, columns]
    changed: Flags


def new_timeline_table(width: int) -> RowTable:
    sizes = {"sums": size_of(_POINT), "regrets": width, "weights": width}
    columns = {name: aligned_zeros((POINTS, size)) for name, size in sizes.items()}
    return RowTable(columns, {"regrets": 1, "weights": 1})


def timeline_in(table: RowTable, clock: Record) -> Timeline:
    sums, regrets, weights = table.columns.values()
    return Timeline(clock, as_records(sums, _POINT), regrets, weights, table.changed)


@inlined
def point_of(timeline: Timeline, step: int) -> int:
    """The row for this step, which the caller is about to change."""
    if (step - 1) >> timeline.clock.halvings >= timeline.clock.points:
        _extend(timeline, step)
    row = (step - 1) >> timeline.clock.halvings
    timeline.changed[row] = True
    return row


@inlined
def ends_point(timeline: Timeline, step: int) -> bool:
    return step & ((1 << timeline.clock.halvings) - 1) == 0


@inlined
def add_losses(
    timeline: Timeline, step: int, sign: int, new: RoundSums, theirs: Floats, presence: Floats
) -> None:
    row = point_of(timeline, step)
    point, regrets = timeline.points[row], timeline.regrets[row]
    point.rounds += sign * new.rounds
    point.loss += sign * new.loss
    point.mean_loss += sign * new.mean_loss
    for expert in across(theirs):
        regrets[expert] += sign * ((new.loss if presence[expert] > 0.0 else 0.0) - theirs[expert])


@inlined
def add_weights_used(timeline: Timeline, step: int, weights: Floats) -> None:
    if step == SET_ASIDE:
        return
    row = point_of(timeline, step)
    if step - (row << timeline.clock.halvings) <= _WEIGHED_STEPS:
        timeline.points[row].weighed += 1.0
        add_into(weights, timeline.weights[row])


@inlined
def note_bound(timeline: Timeline, step: int, bound: float, learnt_regret: float) -> None:
    point = timeline.points[point_of(timeline, step)]
    point.bound, point.learnt_regret = bound, learnt_regret


@kernel
def _extend(timeline: Timeline, step: int) -> None:
    clock = timeline.clock
    while (step - 1) >> clock.halvings >= clock.points:
        if clock.points == POINTS:
            _halve(timeline)
        else:
            _clear(timeline, clock.points)
            clock.points += 1


@kernel
def _halve(timeline: Timeline) -> None:
    for row in range(1, POINTS):
        if row % 2 == 0:
            _clear(timeline, row // 2)
        point, merged = timeline.points[row], timeline.points[row // 2]
        merged.rounds += point.rounds
        merged.loss += point.loss
        merged.mean_loss += point.mean_loss
        merged.weighed += point.weighed
        if point.bound:
            merged.bound, merged.learnt_regret = point.bound, point.learnt_regret
        add_into(timeline.regrets[row], timeline.regrets[row // 2])
        add_into(timeline.weights[row], timeline.weights[row // 2])
    timeline.changed[0] = True
    timeline.clock.points = POINTS // 2
    timeline.clock.halvings += 1


@kernel
def _clear(timeline: Timeline, row: int) -> None:
    fill(timeline.points[row : row + 1].view(np.float64), 0.0)
    fill(timeline.regrets[row], 0.0)
    fill(timeline.weights[row], 0.0)
    timeline.changed[row] = True
