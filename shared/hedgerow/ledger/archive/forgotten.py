"""What a task with no archive keeps of each round that it forgets: a hash and the outcome."""

import math
from collections.abc import Mapping
from typing import Final

import numpy as np

from hedgerow.ledger.archive.index import Run
from hedgerow.schema.arrays import Flags, Floats, Ints
from hedgerow.schema.codes import run_starts

# In place of an outcome.
UNSETTLED: Final = math.nan
WITHDRAWN: Final = math.inf

_MOST_IN_RUN = 2**18  # Joining runs writes them again.


class Forgotten:
    """Runs by their numbers, oldest first. Small ones are joined, so there are few."""

    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}
        self.highest = -math.inf  # Of their ranks.
        self._stored: set[int] = set()

    def add(self, hashes: Ints, outcomes: Floats, highest: float) -> None:
        """Later ones take the place of earlier ones."""
        self.highest = max(self.highest, highest)
        values, number = outcomes.view(np.int64), max(self.runs, default=0) + 1
        while self.runs:
            last = self.runs[max(self.runs)]
            if len(last.hashes) > min(2 * len(hashes), _MOST_IN_RUN - len(hashes)):
                break
            del self.runs[max(self.runs)]
            hashes, values = np.append(last.hashes, hashes), np.append(last.values, values)
        # Pieces are not always forgotten in order, and an outcome says more than none.
        worth = np.arange(len(values)) + len(values) * ~np.isnan(values.view(np.float64))
        run = Run(hashes, worth)
        starts = run_starts(run.hashes)
        kept = np.maximum.reduceat(run.values, starts) % max(1, len(values))
        run.hashes, run.values = run.hashes[starts], values[kept]
        self.runs[number] = run

    def find(self, wanted: Ints) -> tuple[Flags, Floats]:
        """Whether each was forgotten, and its outcome."""
        found, outcomes = np.zeros(len(wanted), np.bool_), np.full(len(wanted), UNSETTLED)
        for run in self.runs.values():
            which, values = run.find(wanted)
            given = values.view(np.float64)
            found[which], outcomes[which] = True, np.where(np.isnan(given), outcomes[which], given)
        return found, outcomes

    def changes(self) -> dict[int, bytes | None]:
        changes: dict[int, bytes | None] = dict.fromkeys(self._stored - self.runs.keys())
        for number in self.runs.keys() - self._stored:
            run = self.runs[number]
            changes[number] = b"".join(
                [np.float64(self.highest).data, run.hashes.data, run.values.data]
            )
        self._stored = set(self.runs)
        return changes

    def restore(self, parts: Mapping[int, bytes]) -> None:
        for number in sorted(parts):
            self.highest = float(np.frombuffer(parts[number], np.float64, 1)[0])
            self.runs[number] = Run(*np.frombuffer(parts[number], np.int64)[1:].reshape(2, -1))
        self._stored = set(self.runs)
