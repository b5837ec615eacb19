"""Plays a table's history at a multiple of real time."""

import time
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hedgerow.schema.arrays import Floats
from hedgerow.schema.blocks import PREDICT, Block
from hedgerow.schema.schedule import in_blocks
from hedgerow.schema.table import Table
from hedgerow.tables.frequency import instant_of
from hedgerow.tables.slices import part_of

_TICK_SECONDS = 0.02


class Pace:
    """History's clock is `issued_at`, else the rounds' dates, else a round each second."""

    def __init__(self, table: Table, speed: float) -> None:
        self._table = table
        times = _times(table)
        self._ticks = (times - np.nanmin(times)) / speed // _TICK_SECONDS
        self.seconds = float(np.nanmax(self._ticks)) * _TICK_SECONDS

    def schedule(self) -> Iterator[tuple[float, Block]]:
        """The table's blocks cut up, each with its seconds from the start."""
        tick = 0.0
        for block, rows in in_blocks(self._table):
            ticks = np.full(len(block.steps), tick)  # An outcome goes with the row before it.
            ticks[block.steps & PREDICT != 0] = np.fmax(self._ticks[rows], tick)
            ticks = np.maximum.accumulate(ticks)
            tick = float(ticks[-1])
            for start, stop in pairwise([0, *(np.flatnonzero(np.diff(ticks)) + 1), len(ticks)]):
                yield float(ticks[start]) * _TICK_SECONDS, part_of(block, start, stop)

    def blocks(self) -> Iterator[Block]:
        """Each when it is due."""
        start = time.monotonic()
        for due, block in self.schedule():
            time.sleep(max(0.0, start + due - time.monotonic()))
            yield block


def _times(table: Table) -> Floats:
    if table.issued_at is not None:
        return table.issued_at
    moments = {round: instant_of(round) for round in dict.fromkeys(table.rounds)}
    seconds = {r: moment.timestamp() for r, moment in moments.items() if moment}
    if len(seconds) < len(moments):
        seconds = {round: float(place) for place, round in enumerate(moments)}
    return np.array([seconds[round] for round in table.rounds])
