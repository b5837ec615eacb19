"""Encodes and runs one event at a time, reusing one batch so that a call stays cheap."""

from collections.abc import Callable, Mapping
from functools import partial
from struct import error as StructError
from struct import pack_into
from typing import Any, TypeAlias

import numpy as np

from hedgerow.learning.outputs import split_outputs
from hedgerow.ledger.admission import admit_labels, code_of, columns_of, context_row
from hedgerow.ledger.batch import EVENT, PACKED_EVENT, new_batch
from hedgerow.ledger.batch_loop import apply_batch
from hedgerow.ledger.encode.events import packer
from hedgerow.ledger.running import run
from hedgerow.ledger.store import Store
from hedgerow.schema import limits
from hedgerow.schema.blocks import PREDICT
from hedgerow.schema.context import MOST_NAMES
from hedgerow.schema.events import check_name, checked_context
from hedgerow.schema.labels import NewLabels

Address: TypeAlias = tuple[str, str, str]  # A round, series and horizon. "" is the unnamed round.


class SingleEvents:
    """Events of one step. Only what differs from the last is written, while the store stands.

    After a call, `statuses`, `outputs` and its `forecast` hold what came of it.
    """

    _pack_values: Callable[..., None]
    _state: object
    _apply: Callable[[], bool]  # The kernel, bound to `_state` and the batch.

    def __init__(self, store: Store, step: int) -> None:
        self._store, self._step = store, step
        self._experts: list[str] | None = None
        self._count = 0
        self._context = np.full((1, MOST_NAMES), np.nan)
        self._outcome: Any = [0.0]
        self._allocate()

    def with_values(self, address: Address, values: Mapping[str, Any]) -> None:
        """Run an event that has a value for each of some experts."""
        try:
            if self._state is not self._store.state or [*values] != self._experts:
                self._lay_out(values)
            try:
                self._pack_values(*values.values())
            except (StructError, TypeError):
                self._pack_values(*self._store.symbols.labels.flatten(values))
        except NewLabels as new:
            admit_labels(self._store, new.names)
            self.with_values(address, values)
            return
        if address is not self._address:
            self._write_address(address)
        if self._state is not self._store.state or not self._apply():
            self._run_and_bind()

    def with_context(self, address: Address, values: Mapping[str, Any], context: object) -> None:
        """`with_values`, with a context that no later event keeps."""
        row = context_row(self._store, checked_context(context))
        self._context[0, : len(row)] = row
        try:
            self.with_values(address, values)
        finally:
            self._context.fill(np.nan)

    def with_outcome(self, address: Address, outcome: float) -> None:
        if self._state is not self._store.state or address is not self._address:
            self._write_address(address)
        self._outcome[0] = outcome
        if self._state is not self._store.state or not self._apply():
            self._run_and_bind()

    def _run_and_bind(self) -> None:
        run(self._store, self._batch)
        self._state, self._apply = (
            self._store.state,
            apply_batch.bind(self._store.state, self._batch),
        )

    def _allocate(self) -> None:
        """A batch with room for every expert."""
        learners, event = self._store.learners, bytearray(EVENT.itemsize)
        self._shape = experts, components = len(learners.experts), learners.components
        events, values = np.frombuffer(event, EVENT), np.zeros(experts * components)
        text, columns = bytes(4 * limits.NAME_CHARACTERS + 1), np.zeros(experts, np.uint32)
        size = learners.output_size(weights=True)
        self._batch = batch = new_batch(
            events, text, columns, values, self._context, components, size
        )
        self._state = None
        self._address: Address | None = None
        # Memory views are several times as quick to index as arrays.
        self._event, self._text, self._values = event, batch.ids.data, values.data
        earlier, self._outcome = self._outcome[0], memoryview(event).cast("d")[-1:]
        self._outcome[0] = earlier
        self.statuses, self.outputs = batch.statuses[0].data, batch.outputs
        self.forecast: Any = split_outputs(batch.outputs, components).values[0].data

    def _write_address(self, address: Address) -> None:
        (round, series, horizon), self._address = address, None
        check_name("round", round, optional=True)
        text = round.encode() + b"\0"
        code = code_of(self._store, series, horizon if self._step & PREDICT else None)
        PACKED_EVENT.pack_into(
            self._event, 0, self._step, code, 0, self._count, 0, self._outcome[0]
        )
        self._text[: len(text)], self._address = text, address

    def _lay_out(self, values: Mapping[Any, Any]) -> None:
        columns, learners = columns_of(self._store, values), self._store.learners
        if self._shape != (len(learners.experts), learners.components):
            self._allocate()
        pack_into(f"{len(columns)}I", self._batch.columns.data, 0, *columns)
        pack = packer(len(columns) * learners.components).pack_into
        self._pack_values = partial(pack, self._values, 0)
        self._experts, self._count, self._address = [*values], len(columns), None
