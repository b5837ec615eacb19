"""The weights behind the latest settled rounds, so that a forecast can be explained afterwards.

The history keeps none for blocks, which it would slow. These stay in memory, and change no result.
"""

import mmap

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Struct, across, inlined
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Ints, Records, float_fields

RECENT_BYTES = 16 * 2**20
_TAG = float_fields("key", "step", "forecast")  # What the history also knows of the round.


class RecentWeights(Struct):
    """A ring of rows. With no rows it is switched off."""

    cursor: Ints  # The next row to write, and how many have been written.
    tags: Records
    weights: NDArray[np.float32]  # [rows, columns]


def new_recent(size: int, width: int, before: RecentWeights | None = None) -> RecentWeights:
    """A ring of this many bytes, with as much of a narrower one as fits."""
    rows = size // (_TAG.itemsize + 4 * width)
    # Unlike numpy's, these zeros take up memory a small page at a time.
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if size else bytearray()
    tags = np.frombuffer(memory, _TAG, rows)
    weights = np.frombuffer(memory, np.float32, rows * width, tags.nbytes).reshape(rows, width)
    recent = RecentWeights(np.zeros(2, np.int64), tags, weights)
    if before is not None and (count := min(rows, int(before.cursor[1]))):
        kept = (before.cursor[0] - count + np.arange(count)) % len(before.tags)
        tags[:count] = before.tags[kept]
        weights[:count, : before.weights.shape[1]] = before.weights[kept]
        recent.cursor[:] = count % rows, count
    return recent


@inlined
def remember(recent: RecentWeights, key: int, round: Round) -> None:
    if not len(recent.tags):
        return
    cursor = recent.cursor
    tag, weights, given = recent.tags[cursor[0]], recent.weights[cursor[0]], round.weights
    tag.key, tag.step, tag.forecast = key, round.extras.step, round.forecast[0]
    for expert in across(given):
        weights[expert] = given[expert]
    cursor[1] = max(cursor[1], cursor[0] + 1)
    cursor[0] = cursor[0] + 1 if cursor[0] + 1 < len(recent.tags) else 0
