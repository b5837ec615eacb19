"""Draws an action from a distribution, the same way wherever and whenever it is asked."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np

from hedgerow.jit import entry
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.changes import Renamed


def draw_actions(
    seed: int,
    keys: Iterable[tuple[str, str]],
    actions: Sequence[str],
    chances: Floats,
    renames: Sequence[Renamed] = (),
) -> list[str | None]:
    """An action for each (series, round) and row of chances; None where all of those are NaN.

    Actions go in the order of their first names, so that a rename changes no draw.
    """
    digests = b"".join(
        blake2b(f"{seed}\0{series}\0{round}".encode(), digest_size=8).digest()
        for series, round in keys
    )
    firsts = actions
    for _, old, new in reversed(renames):
        firsts = [old if name == new else name for name in firsts]
    order = sorted(range(len(actions)), key=firsts.__getitem__)
    drawn = np.frombuffer(bytearray(digests), "<i8")
    _draw(np.array(order, np.int64), np.array(chances, np.float64, order="C"), drawn)
    return [actions[index] if index >= 0 else None for index in drawn.tolist()]


@entry
def _draw(order: Ints, chances: Floats, drawn: Ints) -> None:
    """Replace each row's random bits with an action's index, or -1."""
    for row in range(len(drawn)):
        uniform, total, summed = (np.uint64(drawn[row]) >> np.uint64(11)) / 2**53, 0.0, 0.0
        for index in order:
            total += chances[row, index] if chances[row, index] > 0.0 else 0.0
        drawn[row] = -1
        for index in order:
            summed += chances[row, index] if chances[row, index] > 0.0 else 0.0
            if summed > uniform * total:
                drawn[row] = index
                break
