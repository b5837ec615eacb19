"""The task's life as a few hundred points, however many rounds it has had.

A point holds the sums of an equal run of the steps that `scores` counts, and points are merged in
pairs when they run out. A revision changes the point in which its round was first scored.
"""

from typing import Final, NamedTuple

import numpy as np

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.rowops import add_into, fill
from hedgerow.jit.simd import across
from hedgerow.jit.structs import by_reference
from hedgerow.learning.metrics.scores import Tally
from hedgerow.schema.arrays import Flags, Floats, Record, aligned_zeros
from hedgerow.storage.row_table import RowTable

POINTS: Final = 256
_WEIGHED_STEPS = 32  # A longer point takes its weights from its first steps alone.

# A point's sums. WEIGHED counts the rounds whose weights it holds.
SETTLED, OUR_LOSS, MEAN_LOSS, WEIGHED = range(4)
# Then what a regret bound depends on, as it stood at the point's end.
SLACK, LARGEST_LOSS, LEARNERS, _PLACES = range(4, 8)

TIMELINE_CLOCK = np.dtype([("points", "<i8"), ("halvings", "<i8"), ("last_full_step", "<i8")])


@by_reference
class Timeline(NamedTuple):
    """Rows past `clock.points` hold leftovers, so that a merge saves only half of the table."""

    clock: Record
    sums: Floats  # [points, places]
    regrets: Floats  # [points, columns]
    weights: Floats  # [points, columns]
    changed: Flags


def new_timeline_table(width: int) -> RowTable:
    sizes = {"sums": _PLACES, "regrets": width, "weights": width}
    return RowTable({name: aligned_zeros((POINTS, size)) for name, size in sizes.items()})


@inlined
def point_of(timeline: Timeline, step: int) -> int:
    """The row for this step, which the caller is about to change."""
    if (step - 1) >> timeline.clock.halvings >= timeline.clock.points:
        _extend(timeline, step)
    point: int = (step - 1) >> timeline.clock.halvings
    timeline.changed[point] = True
    return point


@inlined
def ends_point(timeline: Timeline, step: int) -> bool:
    ends: bool = step & ((1 << timeline.clock.halvings) - 1) == 0
    return ends


@inlined
def add_losses(
    timeline: Timeline,
    point: int,
    sign: int,
    tally: Tally,
    theirs: Floats,
    presence: Floats,
) -> None:
    sums, regrets, ours = timeline.sums[point], timeline.regrets[point], tally.ours
    sums[SETTLED] += sign * tally.rounds
    sums[OUR_LOSS] += sign * ours
    sums[MEAN_LOSS] += sign * tally.of_mean
    for expert in across(theirs):
        regrets[expert] += sign * ((ours if presence[expert] > 0.0 else 0.0) - theirs[expert])


@inlined
def add_weights_used(timeline: Timeline, point: int, step: int, weights: Floats) -> None:
    if step - (point << timeline.clock.halvings) <= _WEIGHED_STEPS:
        timeline.sums[point, WEIGHED] += 1.0
        add_into(weights, timeline.weights[point])


@inlined
def note_evidence(timeline: Timeline, point: int, totals: Record) -> None:
    sums = timeline.sums[point]
    sums[SLACK], sums[LEARNERS] = totals.slack, totals.learners
    sums[LARGEST_LOSS] = totals.largest_loss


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
    sums = timeline.sums
    for point in range(1, POINTS):
        target = point // 2
        if point % 2 == 0:
            _clear(timeline, target)
        for place in range(SLACK):
            sums[target, place] += sums[point, place]
        for place in range(SLACK, _PLACES):
            sums[target, place] = max(sums[target, place], sums[point, place])
        add_into(timeline.regrets[point], timeline.regrets[target])
        add_into(timeline.weights[point], timeline.weights[target])
    timeline.changed[0] = True
    timeline.clock.points = POINTS // 2
    timeline.clock.halvings += 1


@kernel
def _clear(timeline: Timeline, point: int) -> None:
    fill(timeline.sums[point], 0.0)
    fill(timeline.regrets[point], 0.0)
    fill(timeline.weights[point], 0.0)
    timeline.changed[point] = True
