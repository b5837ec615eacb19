"""Reads a word from each cache line that a round will need, a little before its turn.

Among many series nearly every read misses the cache. In a short loop those misses overlap, where
in a round's own work they come one after another. The sums only keep the reads from being dropped.
"""

from typing import Final

from hedgerow.jit import inlined
from hedgerow.learning.rounds import Rounds
from hedgerow.learning.state import Learning, learner_of
from hedgerow.schema.arrays import Floats

LOOK_AHEAD: Final = 32  # Events.
FEW_KEYS: Final = 1024  # They stay in the cache anyway.
_LINE: Final = 8
_MOST_WORDS: Final = 64  # The processor fetches the rest of a longer row by itself.


@inlined
def touch_key(learning: Learning, key: int) -> float:
    learner, own = learner_of(learning, key), learning.keys[key]
    errors = learning.intervals.errors[key]
    summed = own.step + own.rounds + own.bias_rounding + errors.count + errors.per_height
    summed += learning.learnt_at[learner] + learning.seen[learner, 0]
    series = learning.series_of_keys[learner]
    summed += _touch(learning.own.scalars[learner]) + _touch(learning.pooled.series.scalars[series])
    summed += _firsts(learning.own.rows[learner])
    return float(summed + _firsts(learning.pooled.series.rows[series]))


@inlined
def touch_round(rounds: Rounds, row: int) -> float:
    summed = rounds.predictions[row, 0, 0] + rounds.weights[row, 0] + rounds.forecast[row, 0]
    summed += rounds.context[row, 0] + rounds.extras[row].step + rounds.extras[row].lower
    return float(summed + _touch(rounds.memo[row]) + _firsts(rounds.expert_memo[row]))


@inlined
def _touch(row: Floats) -> float:
    summed = row[len(row) - 1] if len(row) else 0.0
    for index in range(0, min(len(row), _MOST_WORDS), _LINE):
        summed += row[index]
    return summed


@inlined
def _firsts(rows: Floats) -> float:
    summed = 0.0
    for index in range(len(rows)):
        summed += rows[index, 0]
    return summed
