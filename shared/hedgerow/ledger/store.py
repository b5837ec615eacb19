"""Owns the ledger's arrays. It admits new names, runs batches, and grows the arrays for both."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.learners import Learners
from hedgerow.learning.metrics.recent_weights import RECENT_BYTES
from hedgerow.ledger.batch import EventBatch
from hedgerow.ledger.batch_loop import apply_batch
from hedgerow.ledger.history.segments import HistoryBuffer
from hedgerow.ledger.open_rounds import OpenTable
from hedgerow.ledger.publishing import Outbox, new_outbox, post_rows, take_json
from hedgerow.ledger.round_id import new_round_id
from hedgerow.ledger.shadow_rounds import new_shadow_table, shadows_in
from hedgerow.ledger.state import COUNTS, CURSOR, LedgerState, Policy
from hedgerow.ledger.statuses import STATUSES
from hedgerow.ledger.symbols import Symbols
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.arrays import new_record
from hedgerow.schema.context import FIRST_NAMED, ContextValue, stored_value
from hedgerow.schema.settings import Settings
from hedgerow.storage.row_table import RowTable, enlarged

_OUTBOX_CELLS = 2**16


class Store:
    """`state` is replaced whenever an array is, so read it afresh for each kernel."""

    state: LedgerState
    open: OpenTable
    _outbox: Outbox
    _fitted: tuple[int, ...] | None  # The counts of names that `state` is for.

    def __init__(
        self, settings: Settings, custom_loss: CustomLoss | None = None, *, explains: bool = False
    ) -> None:
        self.settings, self.custom_loss = settings, custom_loss
        self.recent_bytes = RECENT_BYTES if explains else 0
        self.counts = counts = new_record(COUNTS)
        self.symbols = Symbols(settings, lambda: int(counts["most_open"]))
        self.history = HistoryBuffer(
            settings.history_bytes, keeps_weights=settings.kind == "actions"
        )
        self.statuses = np.zeros(STATUSES, np.int64)
        self._round_id, self._cursor = new_round_id(), new_record(CURSOR)
        self._final: list[bytes] = []
        self.replaced: set[str] = set()  # Groups whose saved parts are out of use.
        self._start_arrays()
        self._fit()

    @contextmanager
    def admitting(self) -> Iterator[Symbols]:
        """The one way to add names of any sort: whatever is added inside gets its room."""
        try:
            yield self.symbols
        finally:
            self._fit()

    def columns_of(
        self, values: Mapping[Any, Any], before_adding: Callable[[], None] = lambda: None
    ) -> list[int]:
        """The columns of an event's experts. Those who are new join, unless the event is bad."""
        self.symbols.check_count(len(values))
        columns: list[Any] = list(map(self.symbols.columns.get, values))
        if self.symbols.labels.settled and None not in columns:
            return columns
        with self.admitting() as symbols:
            symbols.labels.flatten(values)  # Checks the values. The first ones settle the labels.
        if len(set(names := list(map(str, values)))) < len(names):
            raise InputError("two experts have the same name")
        before_adding()
        with self.admitting() as symbols:
            symbols.add_experts(names)
        return [symbols.columns[name] for name in names]

    def code_of(self, series: str, horizon: str | None) -> int:
        """The key's entry in `Symbols.codes`. One that is new joins."""
        if series not in self.symbols.codes.get(horizon, ()):
            with self.admitting() as symbols:
                symbols.add_keys([(series, horizon)])
        return self.symbols.codes[horizon][series]

    def context_row(
        self, context: Mapping[str, ContextValue], before_adding: Callable[[], None] = lambda: None
    ) -> list[float]:
        """An event's row of `EventBatch.context`. Names that are new join."""
        places = self.symbols.context
        if not context.keys() <= places.keys():
            before_adding()
            with self.admitting() as symbols:
                symbols.add_context(context)
        row = [math.nan] * len(places)
        for name, value in context.items():
            row[places[name]] = stored_value(name, value)
        return row

    def run(self, batch: EventBatch) -> None:
        """Apply every event of a batch."""
        while not apply_batch(self.state, batch):
            self.history.reserve(int(self._cursor["words"]), 4)
            self.rebind(len(batch.events))

    def reserve_record(self, words: int) -> None:
        self.history.reserve(words, 1)
        if self.history.history is not self.state.history:
            self.rebind()

    def replace(self, learners: Learners, open: OpenTable, shadows: RowTable) -> None:
        """Go on under a rebuilt rule."""
        self._empty_outbox()
        context = self.open.table.columns["context"]  # The open rounds keep their rows.
        open.table.columns["context"] = enlarged(context, (len(open.table), 0), np.nan)
        self.settings, self.learners = learners.settings, learners
        self.open, self.shadows = open, shadows
        self.symbols.change_settings(learners.settings)
        self.replaced |= {*learners.learnt_tables(), "open", "shadows"}
        self._fitted = None
        self._fit()

    def drop_spent_shadows(self) -> None:
        if len(self.shadows) and not self.counts["shadowed"]:
            self.shadows = new_shadow_table(self.learners)
            self.replaced.add("shadows")
            self.rebind()

    def take_final(self) -> list[bytes]:
        """The forecasts that became final since the last call, as runs of JSON array items."""
        self._empty_outbox()
        final, self._final = self._final, []
        return final

    def take_provisional(self) -> list[bytes]:
        """The provisional forecasts that changed since the last call."""
        open, learners = self.state.open, self.learners
        if not len(rows := open.unpublished.nonzero()[0]):
            return []
        open.unpublished[rows] = False
        outbox = new_outbox(open, len(rows), learners.output_size(weights=True))
        post_rows(outbox, learners.learning, open, rows[np.argsort(open.rows["order"][rows])])
        return [take_json(outbox, learners, self.symbols, final=False)]

    def rebind(self, events: int = 0) -> None:
        """Point the kernels at the present arrays, with room for at least one more event."""
        settings, learners, spare = self.settings, self.learners, self.learners.learning.spare
        horizons, output_size = (
            max(1, len(self.symbols.horizons)),
            learners.output_size(weights=True),
        )
        self._empty_outbox()
        for table in (self.open.table, self.shadows):
            learners.fit_rounds(table)
        self.open.reserve(learners.width, int(self._cursor["id_words"]))
        room = max(len(self._outbox.keys), min(events, _OUTBOX_CELLS // output_size), 2 * horizons)
        self._outbox = new_outbox(self.open.open, room, output_size)
        self.state = LedgerState(
            policy=Policy(
                declared=len(settings.experts),
                deadline_ms=round(1000 * (settings.deadline or 0)),
                backfill=settings.backfill,
                max_open=min(settings.max_open_rounds, self.symbols.room_for_open_rounds()),
                experts=len(learners.experts),
                horizons=horizons,
            ),
            learning=learners.learning,
            open=self.open.open,
            shadows=shadows_in(self.shadows, learners.width),
            history=self.history.history,
            outbox=self._outbox,
            round_id=self._round_id,
            cursor=self._cursor,
            counts=self.counts,
            statuses=self.statuses,
            faults=np.zeros(learners.width, np.int64),
            stand_in=replace(spare, forecast=spare.forecast.copy(), extras=spare.extras.copy()),
            unused_output=np.zeros(learners.output_size()),
        )

    def _fit(self) -> None:
        symbols = self.symbols
        if symbols.labels.names != self.learners.labels:
            self._start_arrays()
        sizes = len(symbols.experts), len(symbols.horizons), (names := len(symbols.context))
        if not self.learners.has_room_for(symbols.series_of_keys) or self._fitted != sizes:
            self._fitted, self.learners.context_size = sizes, FIRST_NAMED + names
            self.history.history = replace(self.history.history, context_names=names)
            self.learners.reserve(symbols.series_of_keys, symbols.experts)
            self.rebind()

    def _start_arrays(self) -> None:
        """Those that depend on the labels, which are settled before any prediction."""
        labels = self.symbols.labels.names
        self.learners = learners = Learners(
            self.settings, labels, self.custom_loss, self.recent_bytes
        )
        self.open, self.shadows = OpenTable(learners), new_shadow_table(learners)
        self.history.history = replace(self.history.history, components=learners.components)
        self._outbox = new_outbox(self.open.open, 0, 0)
        self._fitted = None

    def _empty_outbox(self) -> None:
        if self._outbox.filled[0]:
            self._final.append(take_json(self._outbox, self.learners, self.symbols, final=True))
