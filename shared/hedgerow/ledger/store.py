"""Owns the ledger's arrays, and runs batches through the kernels, growing the arrays on demand."""

import numpy as np

from hedgerow.arrays import new_record
from hedgerow.learning.learners import Learners
from hedgerow.ledger.batch import VERDICTS, Batch
from hedgerow.ledger.book import COUNTS, CURSOR, Book, Policy
from hedgerow.ledger.history_log import HistoryLog
from hedgerow.ledger.keys import new_key
from hedgerow.ledger.names import Names
from hedgerow.ledger.open_rounds import OpenTable
from hedgerow.ledger.outbox import new_outbox, post_rows, take_json
from hedgerow.ledger.runs import apply_batch
from hedgerow.rows import enlarged
from hedgerow.settings import Settings

_OUTBOX_CELLS = 2**16


class Store:
    """Call `fit` after adding names, and before the next `run`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.deadline_ms = round(1000 * (settings.deadline or 0))
        self.counts = counts = new_record(COUNTS)
        self.names = Names(settings, lambda: int(counts["most_open"]))
        self.learners = Learners(settings)
        self.components = len(self.learners.levels)
        self.open = OpenTable(self.components, self.learners.width, self.learners.rule.memo)
        self.history = HistoryLog(settings.history_bytes, self.components)
        self.verdicts = np.zeros(VERDICTS, np.int64)
        self.by_expert = np.zeros((3, 0), np.int64)
        self._key, self._cursor = new_key(), new_record(CURSOR)
        self._outbox = new_outbox(self.open.open, 0)
        self._final: list[bytes] = []
        self._fitted = -1
        self.fit()

    def fit(self) -> None:
        """Make room for every name that has been added."""
        names = self.names
        if self._fitted != len(names.experts) + len(names.lanes):
            self._fitted = len(names.experts) + len(names.lanes)
            self.learners.reserve(1 if self.settings.pool else len(names.lanes), len(names.experts))
            self.by_expert = enlarged(self.by_expert, (3, self.learners.width))
            self.rebind()

    def run(self, batch: Batch) -> None:
        """Apply every event of the batch."""
        while not apply_batch(self._book, batch):
            self.history.reserve(int(self._cursor["words_needed"]), 4)
            self.rebind(len(batch.events))

    def take_final(self) -> list[bytes]:
        """The forecasts that became final since the last call, as runs of JSON array items."""
        self._empty_outbox()
        final, self._final = self._final, []
        return final

    def take_provisional(self) -> list[bytes]:
        """The provisional forecasts that changed since the last call."""
        open = self.open.open
        rows = open.unpublished.nonzero()[0]
        if not len(rows):
            return []
        open.unpublished[rows] = False
        outbox = new_outbox(open, len(rows))
        post_rows(outbox, open, rows[np.argsort(open.rows["order"][rows])])
        return [take_json(outbox, self.names.experts, self.names.lanes, final=False)]

    def rebind(self, events: int = 0) -> None:
        """Point the kernels at the present arrays, with room for at least one more event."""
        settings, width = self.settings, self.learners.width
        horizons = max(1, len(self.names.horizons))
        self._empty_outbox()
        self.open.reserve(width, int(self._key.info["size"]))
        room = max(len(self._outbox.lanes), min(events, _OUTBOX_CELLS // width), 2 * horizons)
        self._outbox = new_outbox(self.open.open, room)
        self._book = Book(
            policy=Policy(
                declared=len(settings.experts),
                deadline_ms=self.deadline_ms,
                backfill=settings.backfill,
                pool=settings.pool,
                max_open=min(
                    settings.max_open_rounds, settings.max_cells // max(1, len(self.names.experts))
                ),
                experts=len(self.names.experts),
                horizons=horizons,
            ),
            learning=self.learners.learning,
            open=self.open.open,
            history=self.history.history,
            outbox=self._outbox,
            key=self._key,
            cursor=self._cursor,
            counts=self.counts,
            verdicts=self.verdicts,
            by_expert=self.by_expert,
            unused_forecast=np.zeros(self.components),
        )

    def _empty_outbox(self) -> None:
        if self._outbox.filled[0]:
            experts = self.names.experts[: self._book.policy.experts]  # More may have joined since.
            self._final.append(take_json(self._outbox, experts, self.names.lanes, final=True))
