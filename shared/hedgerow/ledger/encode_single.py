"""Runs one event at a time through a store, reusing one batch so that a call stays cheap."""

from collections.abc import Callable, Mapping
from functools import partial
from struct import error as StructError
from struct import pack_into
from typing import Any, TypeAlias, cast

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit.decorators import Entry
from hedgerow.jit.structs import pinned
from hedgerow.ledger.batch import EVENT, pack_event_into
from hedgerow.ledger.batch_loop import apply_batch
from hedgerow.ledger.encode import new_batch, packer
from hedgerow.ledger.store import Store
from hedgerow.schema import limits
from hedgerow.schema.blocks import PREDICT
from hedgerow.schema.events import check_name

_KERNEL = cast(Entry, apply_batch)

Keys: TypeAlias = tuple[str, str, str]  # A round, series and horizon. No round is the unnamed one.
_STALE: Keys = ("", "", "stale")


class SingleEvents:
    """Events of one step. Only what differs from the last one is written.

    After a call, `verdicts` and `answer` hold what came of it.
    """

    def __init__(self, store: Store, step: int) -> None:
        self._store, self._step = store, step
        self._experts: list[str] | None = None
        self._count = 0
        self._pack_values: Callable[..., None] = lambda: None
        self._allocate()

    def _allocate(self) -> None:
        """A batch with room for every expert."""
        store, labels = self._store, self._store.names.labels
        self._shape = experts, components = len(store.names.experts), labels.components
        self._event, self._keys = bytearray(EVENT.itemsize), _STALE
        events, values = np.frombuffer(self._event, EVENT), np.zeros(experts * components)
        self.answers = np.zeros((1, store.learners.answer_size(weights=True)))
        text = bytes(4 * limits.NAME_CHARACTERS + 1)
        batch = new_batch(events, text, np.zeros(experts, np.uint32), values, labels)
        self._batch = pinned(batch._replace(answers=self.answers))
        self._text, self._columns, self._values = batch.rounds.data, batch.columns.data, values.data
        self._numbers: Any = memoryview(self._event).cast("d")
        self.verdicts: memoryview = batch.verdicts[0].data
        self.answer = self.answers[0].data

    def say(self, keys: Keys, values: Mapping[str, Any]) -> None:
        """Run an event that has a value for each of some experts."""
        if [*values] != self._experts:
            self._lay_out(values)
        try:
            self._pack_values(*values.values())
        except (StructError, TypeError):
            self._pack_values(*self._store.names.labels.flatten(values))
        if keys is not self._keys:
            self._address(keys)
        kernel = _KERNEL.compiled
        if not kernel(self._store.book, self._batch):
            self._store.run(self._batch, 1)

    def settle(self, keys: Keys, outcome: float) -> None:
        if keys is not self._keys:
            self._address(keys)
        self._numbers[-1] = outcome
        kernel = _KERNEL.compiled
        if not kernel(self._store.book, self._batch):
            self._store.run(self._batch, 1)

    def _address(self, keys: Keys) -> None:
        names, (round, series, horizon), self._keys = self._store.names, keys, _STALE
        check_name("round", round, optional=True)
        text, lanes = round.encode() + b"\0", len(names.lanes)
        place = names.place_of(series, horizon if self._step & PREDICT else None)
        pack_event_into(self._event, 0, self._step, place, 0, self._count, 0, 0.0)
        self._text[: len(text)], self._keys = text, keys
        if len(names.lanes) != lanes:
            self._store.fit()

    def _lay_out(self, values: Mapping[Any, Any]) -> None:
        names = self._store.names
        columns = list(map(names.columns.get, values))
        if None in columns or not self._is_current():
            columns = self._admit(values)
        pack_into(f"{len(columns)}I", self._columns, 0, *columns)
        self._pack_values = partial(
            packer(len(columns) * names.labels.components).pack_into, self._values, 0
        )
        self._experts, self._count, self._keys = [*values], len(columns), _STALE

    def _admit(self, values: Mapping[Any, Any]) -> list[int | None]:
        """Add those who are new, and return the columns of all."""
        names, texts = self._store.names, list(map(str, values))
        names.labels.flatten(values)  # A bad event must not add its experts.
        if len(set(texts)) < len(texts):
            raise InputError("two experts have the same name")
        names.add_experts(texts)
        self._store.fit()
        if not self._is_current():
            self._allocate()
        return list(map(names.columns.get, texts))

    def _is_current(self) -> bool:
        names = self._store.names
        return names.labels.settled and self._shape == (len(names.experts), names.labels.components)
