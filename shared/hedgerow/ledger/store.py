"""Owns the ledger's arrays, and runs batches through the kernels, growing the arrays on demand."""

import msgspec
import numpy as np

from hedgerow.jit.structs import pinned
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.recent_weights import RECENT_BYTES
from hedgerow.ledger.batch import VERDICTS, Batch
from hedgerow.ledger.batch_loop import apply_batch
from hedgerow.ledger.history.segments import HistoryLog
from hedgerow.ledger.open_rounds import OpenTable
from hedgerow.ledger.outbox import Outbox, new_outbox, post_rows
from hedgerow.ledger.publishing import as_forecasts
from hedgerow.ledger.round_id import new_key, round_ids
from hedgerow.ledger.shadow_rounds import new_shadow_table, shadows_in
from hedgerow.ledger.state import COUNTS, CURSOR, Book, Policy
from hedgerow.ledger.symbols import Names
from hedgerow.rules.custom_loss import OwnLoss
from hedgerow.rules.interface import NOTES
from hedgerow.schema.arrays import new_record
from hedgerow.schema.settings import Settings
from hedgerow.storage.row_table import RowTable

_OUTBOX_CELLS = 2**16


class Store:
    """Call `fit` after adding names, and before the next `run`."""

    _outbox: Outbox
    _fitted: tuple[int, int] | None
    book: Book  # Pinned.
    recent_bytes = 0

    def __init__(self, settings: Settings, own_loss: OwnLoss | None = None) -> None:
        self.settings, self.own_loss = settings, own_loss
        self.deadline_ms = round(1000 * (settings.deadline or 0))
        self.counts = counts = new_record(COUNTS)
        self.names = Names(settings, lambda: int(counts["most_open"]))
        self.history = HistoryLog(settings.history_bytes, keeps_weights=settings.kind == "actions")
        self.verdicts = np.zeros(VERDICTS, np.int64)
        self._key, self._cursor = new_key(), new_record(CURSOR)
        self._final: list[bytes] = []
        self.replaced: set[str] = set()  # Tables whose saved parts are out of use.
        self._shape()
        self.fit()

    def fit(self) -> None:
        """Make room for every name that has been added."""
        names = self.names
        if names.labels.names != self.learners.labels:
            self._shape()
        sizes = len(names.experts), len(names.horizons)
        if not self.learners.take_lanes(len(names.lanes)) or self._fitted != sizes:
            self._fitted = sizes
            self.learners.reserve(len(names.lanes), names.experts)
            self.rebind()

    def keep_recent_weights(self) -> None:
        """Call this before anything else."""
        self.recent_bytes = RECENT_BYTES
        self._shape()
        self.fit()

    def replace(self, learners: Learners, open: OpenTable, shadows: RowTable) -> None:
        """Go on under a rebuilt rule."""
        self._empty_outbox()
        self.settings, self.learners = learners.settings, learners
        self.open, self.shadows = open, shadows
        self.names.change_settings(learners.settings)
        self.replaced |= {"learners", "pooled", "lanes", "open", "shadows"}
        self.rebind()

    def drop_spent_shadows(self) -> None:
        if len(self.shadows) and not self.counts["shadowed"]:
            self.shadows = new_shadow_table(self.learners.learning.spare)
            self.replaced.add("shadows")
            self.rebind()

    def run(self, batch: Batch, events: int) -> None:
        """Apply every event of a batch that is `pinned`."""
        while not apply_batch(self.book, batch):
            self.history.reserve(int(self._cursor["words_needed"]), 4)
            self.rebind(events)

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
        outbox = new_outbox(open, len(rows), self.learners.answer_size(weights=True))
        in_order = rows[np.argsort(open.rows["order"][rows])]
        post_rows(pinned(outbox), self.learners.pinned, pinned(open), in_order)
        return [self._take_json(outbox, final=False)]

    def rebind(self, events: int = 0) -> None:
        """Point the kernels at the present arrays, with room for at least one more event."""
        settings, learners = self.settings, self.learners
        horizons, answer_size = max(1, len(self.names.horizons)), learners.answer_size(weights=True)
        self._empty_outbox()
        self.open.reserve(learners.width, int(self._key.info["size"]))
        room = max(len(self._outbox.lanes), min(events, _OUTBOX_CELLS // answer_size), 2 * horizons)
        self._outbox = new_outbox(self.open.open, room, answer_size)
        book = Book(
            policy=Policy(
                declared=len(settings.experts),
                deadline_ms=self.deadline_ms,
                backfill=settings.backfill,
                max_open=min(settings.max_open_rounds, self.names.room_for_open_rounds()),
                experts=len(learners.experts),
                horizons=horizons,
            ),
            learning=learners.pinned,
            open=self.open.open,
            shadows=shadows_in(self.shadows, learners.width),
            history=self.history.history,
            outbox=self._outbox,
            key=self._key,
            cursor=self._cursor,
            counts=self.counts,
            verdicts=self.verdicts,
            faults=np.zeros(learners.width, np.int64),
            unused_forecast=np.zeros(learners.components),
            unused_notes=np.zeros(NOTES),
            unused_answer=np.zeros(learners.answer_size()),
        )
        self.book = pinned(book)

    def _shape(self) -> None:
        """Start the arrays that depend on the labels, which settle before any prediction."""
        learners = Learners(
            self.settings, self.names.labels.names, self.own_loss, self.recent_bytes
        )
        self.learners = learners
        self.open = OpenTable(learners.learning.spare)
        self.shadows = new_shadow_table(learners.learning.spare)
        self.history.history = self.history.history._replace(components=learners.components)
        self._outbox = new_outbox(self.open.open, 0, 0)
        self._fitted = None

    def _empty_outbox(self) -> None:
        if self._outbox.filled[0]:
            self._final.append(self._take_json(self._outbox, final=True))

    def _take_json(self, outbox: Outbox, *, final: bool) -> bytes:
        count, outbox.filled[0] = int(outbox.filled[0]), 0
        rounds = round_ids(outbox.rounds[:count])
        lanes = list(map(self.names.lanes.__getitem__, outbox.lanes[:count].tolist()))
        answers = outbox.answers[:count]
        forecasts = as_forecasts(self.learners, answers, rounds, lanes, final=final, for_json=True)
        return msgspec.json.encode(forecasts)[1:-1]
