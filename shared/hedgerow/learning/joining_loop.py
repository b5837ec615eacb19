"""Runs the steps over a table with series, horizons or late outcomes, whose order is known.

It joins outcomes to forecasts by row numbers and keeps no history, so it cannot take a repeat or a
revision. It gives up at one.
"""

import math
from typing import Final

import numpy as np

from hedgerow.jit import Struct, copy, entry, inlined, kernel
from hedgerow.learning.array_loop import take_predictions
from hedgerow.learning.outputs import write_output
from hedgerow.learning.recording import record_heard
from hedgerow.learning.rounds import Rounds, round_at
from hedgerow.learning.state import OUTLYING_OUTCOME, OUTLYING_PREDICTION, UNMATCHED, Learning
from hedgerow.learning.steps import issue_with, settle
from hedgerow.learning.touching import FEW_KEYS, LOOK_AHEAD, touch_key, touch_round
from hedgerow.learning.validation import usable_outcome
from hedgerow.schema.arrays import Bytes, Floats, Ints, Records
from hedgerow.schema.blocks import PREDICT, SETTLE

_NONE: Final = 0  # Slots count from 1.
_SETTLED: Final = -1
SLOT = np.dtype([("key", "<i8"), ("learnt", "<i8"), ("next", "<i8")])


class Plan(Struct):
    """A table's events in order, and room for the rounds that are open."""

    rows: Ints
    steps: Bytes  # No step is a revision.
    statuses: Bytes  # Written, where an outcome was unmatched or something was set aside.

    # For each row:
    numbers: Floats  # Each expert's components in turn.
    outcomes: Floats
    keys: Ints
    rounds: Ints  # The same for the rows that one outcome settles.
    context: Floats
    outputs: Floats

    waiting: Ints  # For each of those rounds, its first slot. Zeros at first.
    open: Rounds  # A row for each slot.
    slots: Records  # `next` chains a round's horizons, or the free slots from slot 0.


@entry
def run_plan(learning: Learning, plan: Plan, start: int, stop: int) -> bool:
    """Apply these events. Returns False if one needs a ledger."""
    for event in range(start, stop):
        if event % LOOK_AHEAD == 0 and len(learning.keys) > FEW_KEYS:
            _look_ahead(learning, plan, event, min(event + LOOK_AHEAD, stop))
        row, step = plan.rows[event], plan.steps[event]
        if plan.waiting[plan.rounds[row]] == _SETTLED:
            return False
        if step & PREDICT and not _forecast(learning, plan, row):
            return False
        if step & SETTLE:
            if not usable_outcome(learning.setup.loss, plan.outcomes[row]):
                return False
            plan.statuses[event] = _settle(learning, plan, row)
    return True


@kernel
def _look_ahead(learning: Learning, plan: Plan, start: int, stop: int) -> None:
    summed, free = 0.0, plan.slots[0].next
    for event in range(start, stop):
        row = plan.rows[event]
        summed += plan.keys[row] + plan.waiting[plan.rounds[row]]
        if plan.steps[event] & PREDICT:
            summed += plan.numbers[row, 0] + plan.outputs[row, 0] + plan.context[row, 0]
        else:
            summed += plan.outcomes[row]
    for event in range(start, stop):
        row, slot = plan.rows[event], free
        if plan.steps[event] & PREDICT:
            key, free = plan.keys[row], plan.slots[free].next
        else:
            slot = max(plan.waiting[plan.rounds[row]], _NONE)
            key = plan.slots[slot].key
        summed += touch_key(learning, key) + touch_round(plan.open, slot)
    learning.touched[0] = summed


@inlined
def _forecast(learning: Learning, plan: Plan, row: int) -> bool:
    slots, key = plan.slots, plan.keys[row]
    slot, last = slots[0].next, plan.waiting[plan.rounds[row]]
    if slot == _NONE:  # Only repeats can upset the count of the slots that are needed.
        return False
    round = round_at(plan.open, slot)
    take_predictions(learning, plan.numbers[row], round)
    if not _hear(learning, round.predictions[0]):
        return True
    while last != _NONE and slots[last].key != key and slots[last].next != _NONE:
        last = slots[last].next
    if last == _NONE:
        plan.waiting[plan.rounds[row]] = slot
    elif slots[last].key == key:
        return False
    else:
        slots[last].next = slot
    slots[0].next = slots[slot].next
    slots[slot].key, slots[slot].learnt, slots[slot].next = key, learning.totals.learnt, _NONE
    copy(plan.context[row], round.context)
    issue_with(None, learning, key, plan.open, slot)
    write_output(learning, round, plan.outputs[row])
    return True


@inlined
def _hear(learning: Learning, values: Floats) -> bool:
    """Returns whether anyone answered."""
    answered = False
    for expert in range(learning.setup.experts):
        if not math.isnan(values[expert]):
            record_heard(learning, expert, values[expert], 1)
            answered = True
    return answered


@inlined
def _settle(learning: Learning, plan: Plan, row: int) -> int:
    slots, totals, slot = plan.slots, learning.totals, plan.waiting[plan.rounds[row]]
    plan.waiting[plan.rounds[row]] = _SETTLED
    if slot == _NONE:
        return UNMATCHED
    wild_predictions, wild_outcomes = totals.wild_predictions, totals.wild_outcomes
    while slot != _NONE:
        held, following = slots[slot], slots[slot].next
        settle(learning, held.key, plan.open, slot, plan.outcomes[row], 1, held.learnt)
        held.next, slots[0].next = slots[0].next, slot
        slot = following
    if totals.wild_outcomes > wild_outcomes:
        return OUTLYING_OUTCOME
    return OUTLYING_PREDICTION if totals.wild_predictions > wild_predictions else 0
