"""Enters rounds that have been judged in the scores and the timeline."""

from hedgerow.jit.decorators import inlined
from hedgerow.jit.rowops import sum_of
from hedgerow.jit.simd import across
from hedgerow.learning.metrics.scores import SET_ASIDE, Tally, add_rounds, period_of
from hedgerow.learning.metrics.timeline import add_losses, add_weights_used, note_evidence, point_of
from hedgerow.learning.state import LAST_STEP, Learning, learner_of
from hedgerow.schema.arrays import Floats


@inlined
def keep_score(
    learning: Learning,
    step: int,
    sign: int,
    tally: Tally,
    theirs: Floats,
    presence: Floats,
    count: int,
) -> None:
    """The rounds must share the step's point of the timeline, and have the same `count` awake."""
    scores, timeline = learning.scores, learning.timeline
    learning.totals.rounds += sign * tally.rounds
    field, everyone = sum_of(theirs) / count, count == learning.setup.experts
    add_rounds(scores, period_of(scores, step), sign, tally, field, theirs, presence, everyone)
    if step != SET_ASIDE:
        add_losses(timeline, point_of(timeline, step), sign, tally, theirs, presence)


@inlined
def chart_weights(learning: Learning, step: int, weights: Floats) -> None:
    if step != SET_ASIDE:
        add_weights_used(learning.timeline, point_of(learning.timeline, step), step, weights)


@inlined
def note_bound(learning: Learning, step: int) -> None:
    if learning.has_bound and step != SET_ASIDE:
        note_evidence(learning.timeline, point_of(learning.timeline, step), learning.totals)


@inlined
def note_attendance(learning: Learning, lane: int, step: int, presence: Floats, count: int) -> None:
    seen, last_steps = learning.seen[learner_of(learning, lane)], learning.tallies[LAST_STEP]
    for expert in across(seen):
        seen[expert] |= presence[expert] > 0.0
    if count == learning.setup.experts:
        clock = learning.timeline.clock
        clock.last_full_step = max(clock.last_full_step, step)
    else:
        for expert in across(presence):
            earlier = last_steps[expert]
            last_steps[expert] = step if presence[expert] > 0.0 else earlier
