"""Draws an action from a distribution, the same way wherever and whenever it is asked."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np

from hedgerow.jit import entry, kernel
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.changes import Renamed


def draw_actions(
    seed: int,
    keys: Iterable[tuple[str, str]],
    actions: Sequence[str],
    chances: Floats,
    renames: Sequence[Renamed] = (),
) -> list[str | None]:
    """An action for each (series, round) and row of chances; None where all of those are NaN."""
    fractions, order = fractions_of(seed, keys), name_order(actions, renames)
    drawn = np.empty(len(fractions), np.int64)
    draw_rows(order, np.array(chances, np.float64, order="C"), fractions, drawn)
    return [actions[index] if index >= 0 else None for index in drawn.tolist()]


def fractions_of(seed: int, keys: Iterable[tuple[str, str]]) -> Floats:
    return np.array([fraction_of(seed, series, round) for series, round in keys], np.float64)


def fraction_of(seed: int, series: str, round: str) -> float:
    """The round's random number, from 0 up to 1."""
    digest = blake2b(f"{seed}\0{series}\0{round}".encode(), digest_size=8).digest()
    return (int.from_bytes(digest, "little") >> 11) * 2.0**-53


def name_order(actions: Sequence[str], renames: Sequence[Renamed]) -> Ints:
    """By their first names, so that a rename changes no draw."""
    for _, old, new in reversed(renames):
        actions = [old if name == new else name for name in actions]
    return np.array(sorted(range(len(actions)), key=actions.__getitem__), np.int64)


@entry
def draw_rows(order: Ints, chances: Floats, fractions: Floats, drawn: Ints) -> None:
    for row in range(len(drawn)):
        drawn[row] = draw(order, chances[row], fractions[row])


@kernel
def draw(order: Ints, chances: Floats, fraction: float) -> int:
    """The action's index, or -1. The sums run in order, so that every caller rounds alike."""
    total = summed = 0.0
    for index in order:
        total += chances[index] if chances[index] > 0.0 else 0.0
    for index in order:
        summed += chances[index] if chances[index] > 0.0 else 0.0
        if summed > fraction * total:
            return int(index)
    return -1
