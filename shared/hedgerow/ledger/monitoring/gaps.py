"""Finds an expert who is missing from some series or horizons, while it goes on in others.

It watches up to 256 keys. Of more, it keeps a sample that does not depend on their order.
"""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Struct, inlined, kernel
from hedgerow.learning.validation import usable
from hedgerow.ledger.round_id import mix
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Flags, Ints, Records, float_fields
from hedgerow.schema.groups import By
from hedgerow.schema.recent import Gap
from hedgerow.schema.summary import FEWEST_MISSED, allowed_misses

WATCHED: Final = 256
_STALE_STEPS: Final = 30  # A key that has not been settled for so long gives up its place.
_LONGEST, _LONGEST_SKIP = 127, 10
_KEPT: Final = 0.999  # Of an expert's usual share, by each round.
_NAMED = 3

ATTENDANCE = float_fields(
    "step",  # Its last,
    "back_at",  # and where in the history it last came back after missing a whole one.
    *("taken", "offered"),  # Rounds of the keys that it was serving.
    "left_ms",  # When it last left a key.
)


class Gaps(Struct):
    """`Monitor` owns the arrays."""

    owners: Ints  # [places, 2]: a key, and its last step.
    # [places, experts]: one more than its misses since it served the key, or else minus them all.
    misses: NDArray[np.int8]
    experts: Records


@kernel
def note_attendance(gaps: Gaps, key: int, round: Round, issued: int, time_ms: int) -> None:
    """`issued` is where in the history the round was forecast."""
    step = int(round.extras.step)
    if not (len(gaps.owners) and _takes_place(gaps, key, step)):
        return
    misses = gaps.misses[key % WATCHED]
    for column in range(len(gaps.experts)):
        expert, missed = gaps.experts[column], int(misses[column])
        is_here = usable(round.predictions[0, column])
        if is_here:
            if missed > 0:  # Misses count once they end, or leaving would seem a habit.
                expert.taken = _KEPT * expert.taken + 1.0
                expert.offered = _KEPT * expert.offered + min(missed, _LONGEST_SKIP)
            if expert.step < step - 1 or not expert.step:
                expert.back_at = issued
                for place in range(len(gaps.misses)):
                    gaps.misses[place, column] = min(max(gaps.misses[place, column], 0), 1)
            expert.step, misses[column] = max(expert.step, step), 1
        elif expert.step and issued >= expert.back_at and abs(missed) < _LONGEST:
            misses[column] = missed + (1 if missed > 0 else -1)
            if missed == FEWEST_MISSED:
                expert.left_ms = time_ms


@inlined
def _takes_place(gaps: Gaps, key: int, step: int) -> bool:
    owner, misses = gaps.owners[key % WATCHED], gaps.misses[key % WATCHED]
    if owner[0] != key:
        if owner[0] and step - owner[1] <= _STALE_STEPS and mix(1, owner[0]) < mix(1, key):
            return False
        for column in range(len(misses)):
            misses[column] = 0
    owner[0], owner[1] = key, max(owner[1], step)
    return True


def watched_series(gaps: Gaps, keys: Sequence[tuple[str, str]], step: int) -> int:
    return len({keys[key][0] for key in gaps.owners[_in_use(gaps, step), 0].tolist()})


def find_gaps(
    gaps: Gaps, keys: Sequence[tuple[str, str]], experts: Sequence[str], step: int
) -> Iterator[Gap]:
    """For each expert, the keys that it has left, and those that it never served."""
    in_use = _in_use(gaps, step)
    misses = gaps.misses[in_use]
    if not len(columns := np.flatnonzero((abs(misses) >= FEWEST_MISSED).any(axis=0))):
        return
    series, horizons = (
        np.unique(np.array(names, object), return_inverse=True)
        for names in zip(*map(keys.__getitem__, gaps.owners[in_use, 0].tolist()), strict=True)
    )
    for column in columns.tolist():
        expert, own = gaps.experts[column], misses[:, column]
        allowed = allowed_misses((expert["taken"] + 1) / (expert["offered"] + 2), len(own))
        for never, missed in ((False, own - 1), (True, -own)):
            if (absent := missed >= allowed).any():
                # A horizon is named only if that accounts for all of it.
                whole = np.bincount(horizons[1], (own > 0) & ~absent) == 0
                by_horizon = whole[horizons[1][absent]].all() and not whole.all()
                names, places = horizons if by_horizon else series
                lacking = names[np.unique(places[absent])].tolist()
                if by_horizon or not never or expert["step"] >= step - 1:
                    steps, left_ms = int(missed[absent].min()), int(expert["left_ms"])
                    by: By = "horizon" if by_horizon else "series"
                    some = lacking[:_NAMED], len(lacking)
                    yield Gap(experts[column], never, by, *some, steps, left_ms)


def _in_use(gaps: Gaps, step: int) -> Flags:
    return np.asarray((gaps.owners[:, 0] > 0) & (gaps.owners[:, 1] >= step - _STALE_STEPS))
