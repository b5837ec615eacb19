"""Adds scored rounds to the scores, the timeline, each key's sums and each expert's counts."""

import math

from hedgerow.jit import across, inlined, kernel
from hedgerow.learning.metrics.bound import learnt_bound
from hedgerow.learning.metrics.key_sums import add_to_key
from hedgerow.learning.metrics.scores import SET_ASIDE, RoundSums, add_rounds, period_of
from hedgerow.learning.metrics.timeline import add_losses, note_bound
from hedgerow.learning.state import IN_TIME, UNUSABLE, Learning, learner_of
from hedgerow.learning.validation import NOT_FINITE, VALID, usable
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Floats


@inlined
def record_losses(
    learning: Learning,
    key: int,
    step: int,
    sign: int,
    sums: RoundSums,
    average: float,
    theirs: Floats,
    presence: Floats,
    count: int,
) -> None:
    """The rounds must share the step's point of the timeline, and have the same `count` awake.

    `average` is the loss of the average expert who is in use.
    """
    learning.totals.rounds += sign * sums.rounds
    everyone = count == learning.setup.experts
    add_rounds(learning.scores, step, sign, sums, average, theirs, presence, everyone)
    own, scores = learning.keys[key], learning.scores
    learning.changed_keys[key] = True
    if step == SET_ASIDE:
        own.left_out += sign * sums.rounds
        return
    add_losses(learning.timeline, step, sign, sums, theirs, presence)
    learning.totals.scored_keys -= own.rounds > 0
    add_to_key(own, scores.overall[period_of(scores, step), 0], sign, sums, average)
    learning.totals.scored_keys += own.rounds > 0


@inlined
def record_presence(learning: Learning, key: int, step: int, presence: Floats, count: int) -> None:
    seen, last_steps = learning.seen[learner_of(learning, key)], learning.expert_counts.last_step
    for expert in across(seen):
        seen[expert] |= presence[expert] > 0.0
    if count == learning.setup.experts:
        clock = learning.timeline.clock
        clock.last_full_step = max(clock.last_full_step, step)
    else:
        for expert in across(presence):
            earlier = last_steps[expert]
            last_steps[expert] = step if presence[expert] > 0.0 else earlier


@kernel
def record_offer(learning: Learning, key: int, round: Round) -> None:
    """An action has been met once it has been on offer, whether or not its loss came."""
    seen = learning.seen[learner_of(learning, key)]
    for action in range(len(seen)):
        seen[action] |= not math.isnan(round.predictions[0, action])


@inlined
def record_heard(learning: Learning, expert: int, value: float, turn: int) -> None:
    counts = learning.expert_counts
    counts.last_turn[expert], counts.heard_step[expert] = turn, learning.scores.clock.step
    counts.last_answer[expert] = IN_TIME if usable(value) else UNUSABLE


@inlined
def record_fault(learning: Learning, expert: int, fault: int) -> None:
    learning.expert_counts.unusable[expert] += 1
    learning.expert_counts.last_fault[expert] = fault if fault != VALID else NOT_FINITE


@inlined
def record_bound(learning: Learning, step: int) -> None:
    if learning.has_bound and step != SET_ASIDE:
        note_bound(learning.timeline, step, *learnt_bound(learning.pooled))
