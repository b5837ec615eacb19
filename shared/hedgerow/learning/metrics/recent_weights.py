"""The weights behind the latest settled rounds, so that a forecast can be explained afterwards.

The history keeps none for blocks, which it would slow. These stay in memory, and change no result.
"""

import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit.decorators import inlined
from hedgerow.jit.simd import across
from hedgerow.jit.structs import by_reference
from hedgerow.rules.interface import STEP, Round
from hedgerow.schema.arrays import Floats, Ints

RECENT_BYTES = 16 * 2**20
LANE_AT, STEP_AT, FORECAST_AT, _TAGS = range(4)


@by_reference
class Recent(NamedTuple):
    """A ring of rows. With no rows it is switched off."""

    cursor: Ints  # The next row to write, and how many have been written.
    tags: Floats  # [rows, tags]; what the history also knows of the round
    weights: NDArray[np.float32]  # [rows, columns]


def new_recent(size: int, width: int, before: Recent | None = None) -> Recent:
    """A ring of this many bytes, with as much of a narrower one as fits."""
    rows = size // (8 * _TAGS + 4 * width)
    # Unlike numpy's, these zeros take up memory a small page at a time.
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if size else bytearray()
    tags = np.frombuffer(memory, np.float64, rows * _TAGS).reshape(rows, _TAGS)
    weights = np.frombuffer(memory, np.float32, rows * width, tags.nbytes).reshape(rows, width)
    recent = Recent(np.zeros(2, np.int64), tags, weights)
    if before is not None and (count := min(rows, int(before.cursor[1]))):
        kept = (before.cursor[0] - count + np.arange(count)) % len(before.tags)
        tags[:count] = before.tags[kept]
        weights[:count, : before.weights.shape[1]] = before.weights[kept]
        recent.cursor[:] = count % rows, count
    return recent


@inlined
def remember(recent: Recent, lane: int, round: Round) -> None:
    if not len(recent.tags):
        return
    cursor = recent.cursor
    tags, weights, given = recent.tags[cursor[0]], recent.weights[cursor[0]], round.weights
    tags[LANE_AT], tags[STEP_AT], tags[FORECAST_AT] = lane, round.notes[STEP], round.forecast[0]
    for expert in across(given):
        weights[expert] = given[expert]
    cursor[1] = max(cursor[1], cursor[0] + 1)
    cursor[0] = cursor[0] + 1 if cursor[0] + 1 < len(recent.tags) else 0
