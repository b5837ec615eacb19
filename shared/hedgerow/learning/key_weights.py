"""The weights that learners would give now, averaged over the series and horizons."""

import math

from hedgerow.jit import add_into, entry, fill, inlined, kernel
from hedgerow.learning.roles import give_roles
from hedgerow.learning.rounds import round_at
from hedgerow.learning.state import FIRST_KEY, Learning
from hedgerow.learning.steps import issue
from hedgerow.schema.arrays import Flags, Floats

# Every commit takes the average, so its work is bounded.
_MOST_WEIGHTS, _FEWEST_KEYS = 8192, 256


@entry
def add_weights(learning: Learning, first: int, keys: int, absent: Flags, summed: Floats) -> int:
    """Add up the weights of these keys, or a sample of many, if all they have met were awake.

    Keys that have learnt nothing, or met only the `absent`, are passed over.
    Returns how many were added.
    """
    count = bits = 0
    wanted = min(max(_MOST_WEIGHTS // len(summed), _FEWEST_KEYS), learning.totals.learners)
    while 1 << bits < keys:
        bits += 1
    for turn in range(1 << bits):
        if count == wanted:
            break
        key = first + _shuffled(turn, bits)
        if key < first + keys and learning.learnt_at[key]:
            count += _add(learning, key, learning.seen[key], absent, summed)
    if not count and len(learning.spare.control[0]):  # Pins hold before anything is learnt.
        return _add(learning, FIRST_KEY, learning.seen[FIRST_KEY, :0], absent, summed)
    return count


@kernel
def _add(learning: Learning, key: int, seen: Flags, absent: Flags, summed: Floats) -> int:
    """With nothing in `seen`, everyone is awake."""
    round, awake = round_at(learning.spare, 0), 0
    fill(round.context, math.nan)  # Or that of whichever round came last would count.
    for component in range(len(round.forecast)):
        for expert in range(len(summed)):
            met = seen[expert] if len(seen) else expert < learning.setup.experts
            round.predictions[component, expert] = 0.0 if met and not absent[expert] else math.nan
            awake += met and not absent[expert]
    if not awake:
        return 0
    give_roles(learning.pins, round)
    issue(learning, key, learning.spare, 0)
    add_into(round.weights, summed)
    return 1


@inlined
def _shuffled(number: int, bits: int) -> int:
    """A fixed shuffle of the numbers of this many bits.

    Keys are numbered in patterns, such as each series' horizons in turn, which a stride follows.
    """
    for odd in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        number = (number * odd + 1) & ((1 << bits) - 1)
        number ^= number >> (bits // 2 + 1)
    return number
