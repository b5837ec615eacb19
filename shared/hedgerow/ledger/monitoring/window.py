"""Sums over the latest steps, from rounds as they were first scored."""

import math
from typing import Final

import numpy as np

from hedgerow.jit import Struct, entry, inlined, kernel
from hedgerow.learning.metrics.scores import SET_ASIDE
from hedgerow.learning.rounds import round_at
from hedgerow.learning.state import Learning
from hedgerow.learning.steps import find_in_use, score
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.records import History
from hedgerow.ledger.monitoring.disagreement import (
    compare_experts,
    end_step,
    tamed,
    write_disagreements,
)
from hedgerow.ledger.monitoring.gaps import Gaps, note_attendance
from hedgerow.ledger.monitoring.repetition import extend_runs, write_repetitions
from hedgerow.schema.arrays import Floats, Record, Records, float_fields

STEPS: Final = 30
_WORSE: Final = 0.1  # A step counts as worse if the window's gain is then below minus this.
_USUAL_KEPT: Final = 0.999  # By each step.
# Misses come in runs, so coverage looks back over about 100 rounds, and at least 10 steps.
_KEPT_BY_ROUND: Final = 0.99
_KEPT_BY_STEP: Final = 0.9
_RUSHED_MS: Final = 2000  # For the whole window.
_SAMPLED: Final = 7  # Experts are compared in this many of a step's rounds, then one in this many.

# `size` is what a gain is a share of: the mean's loss, unless losses can be negative.
STEP = float_fields("rounds", "loss", "mean_loss", "size", "began_ms")
NUMBERS = float_fields(
    "step",  # The one in hand,
    "steps",  # and how many have been seen.
    *("earlier_rounds", "earlier_size"),  # Of the steps that have left the window.
    *("intervals", "covered"),
    "worse_steps",
    "outcome_ms",
    *("bare_outcomes", "bare_ms"),  # Those in a row that had no forecast, and the first one's time.
    *("rushed_ms", "calm_steps"),  # When steps last came as from a file, and how many have since.
)


class Window(Struct):
    """`Monitor` owns the arrays."""

    numbers: Record
    steps: Records  # A ring.
    experts: Records
    runs: Records
    gaps: Gaps
    disagreements: Floats  # Of each expert, after `read_records`. Until then, scratch.
    repetitions: Floats


@entry
def read_records(
    window: Window,
    learning: Learning,
    history: History,
    base: int,
    start: int,
    stop: int,
    first_step: int,
) -> None:
    """Take the rounds that were settled between two positions. Of earlier steps, only the time."""
    record = start - base
    while record < stop - base:
        is_marker = history.words[record] & log.MARKER
        parts = 0 if is_marker else log.part_count(history, record)
        if not (parts or is_marker or math.isnan(log.outcome_of(history, record))):
            time_ms = history.words[record + log.SERIES_AND_TIME] >> log.SERIES_BITS
            _note_outcome(window, False, time_ms)
        for number in range(parts):
            part = log.part_at(history, record, number)
            head = log.head_of(history, part)
            if head.settled == base + record:
                window.numbers.outcome_ms = head.settled_ms
                _note_outcome(window, log.has_forecast(history, part), head.settled_ms)
                if head.step > SET_ASIDE and head.step >= first_step:
                    _add_round(window, learning, history, record, part)
        record = log.end_of(history, record)
    write_disagreements(window.experts, STEPS, window.disagreements)
    write_repetitions(window.runs, window.repetitions)


@inlined
def _note_outcome(window: Window, had_forecast: bool, time_ms: int) -> None:
    numbers = window.numbers
    if not (had_forecast or numbers.bare_outcomes):
        numbers.bare_ms = time_ms
    numbers.bare_outcomes = 0.0 if had_forecast else numbers.bare_outcomes + 1.0


@kernel
def _add_round(
    window: Window, learning: Learning, history: History, record: int, part: int
) -> None:
    numbers, round = window.numbers, round_at(learning.spare, 0)
    log.read_part(history, record, part, round)
    outcome, loss = log.outcome_of(history, record), learning.setup.loss
    sums = score(learning, round, find_in_use(learning.setup, round), outcome, False)
    head = log.head_of(history, part)
    if round.extras.step > numbers.step:
        _begin_step(window, round.extras.step, head.settled_ms)
    if not loss.given:
        note_attendance(window.gaps, int(np.int64(head.key)), round, head.issued, head.settled_ms)
    step = window.steps[int(numbers.steps) % STEPS]
    is_sampled = step.rounds < _SAMPLED or int(step.rounds + numbers.step) % _SAMPLED == 0
    if is_sampled and not loss.given:
        compare_experts(window.experts, loss, round, outcome, window.disagreements)
        extend_runs(window.runs, round, outcome)
    step.rounds += sums.rounds
    step.loss += sums.loss
    if loss.bandit:  # So few rounds say nothing of the mean's loss.
        numbers.worse_steps = 0.0
        return
    step.mean_loss += sums.mean_loss
    is_signed = min(sums.loss, sums.mean_loss) < 0.0
    step.size += max(abs(sums.loss), abs(sums.mean_loss)) if is_signed else sums.mean_loss
    numbers.intervals += sums.intervals
    numbers.covered += sums.covered


@kernel
def _begin_step(window: Window, number: float, time_ms: int) -> None:
    numbers, excess = window.numbers, 0.0
    end_step(window.experts)
    for place in range(STEPS):
        step = window.steps[place]
        excess += step.loss - step.mean_loss - _WORSE * step.size
    numbers.worse_steps = numbers.worse_steps + 1.0 if excess > 0.0 else 0.0
    kept = max(_KEPT_BY_STEP, _KEPT_BY_ROUND ** window.steps[int(numbers.steps) % STEPS].rounds)
    numbers.intervals *= kept
    numbers.covered *= kept
    numbers.step, numbers.steps = number, numbers.steps + 1.0
    oldest = window.steps[int(numbers.steps) % STEPS]
    size = tamed(oldest.size, oldest.rounds * numbers.earlier_size / max(1, numbers.earlier_rounds))
    numbers.earlier_rounds = _USUAL_KEPT * numbers.earlier_rounds + oldest.rounds
    numbers.earlier_size = _USUAL_KEPT * numbers.earlier_size + size
    oldest.rounds = oldest.loss = oldest.mean_loss = oldest.size = 0.0
    numbers.calm_steps += 1.0
    if oldest.began_ms and time_ms - oldest.began_ms < _RUSHED_MS:
        numbers.rushed_ms, numbers.calm_steps = time_ms, 0.0
    oldest.began_ms = time_ms
