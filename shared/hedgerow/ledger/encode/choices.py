"""Runs one choice at a time, and draws its action."""

from collections.abc import Iterable

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.outputs import HEAD_SIZE
from hedgerow.learning.sampling import draw_rows, fraction_of, name_order
from hedgerow.ledger.encode.events import available
from hedgerow.ledger.encode.single import Address, SingleEvents
from hedgerow.ledger.round_id import text_of
from hedgerow.ledger.statuses import APPLIED
from hedgerow.ledger.store import Store
from hedgerow.schema.choice import Choice
from hedgerow.schema.events import key_text

_FIRST = HEAD_SIZE + 1  # Where an output's weights begin.


class Choices(SingleEvents):
    """What depends only on the task's actions is kept while the store stands."""

    last: tuple[Address | None, str] = None, ""  # The latest round, and its action.
    _offering_all: object = None  # The store's state, if the last event did so.
    _drawing_from: object = None  # The kernel call whose output `_draw` is bound to.

    def __init__(self, store: Store, step: int) -> None:
        super().__init__(store, step)
        self._bandit = store.settings.is_bandit

    def choose(self, address: Address, actions: Iterable[object] | None) -> Choice:
        store, round = self._store, address[0]
        if round or not self._bandit:  # Or else the kernel has a quicker way.
            self._set_fraction(address[1], round or str(store.learners.totals["learnt"]))
        if actions is not None or self._offering_all is not store.state:
            self._offer(address, actions)
        else:
            if address is not self._address:
                self._write_address(address)
            if self._state is not store.state or not self._apply():
                self._run_and_bind()
        if self._drawing_from is not self._apply:
            self._bind_draw()
        if round and self.statuses[0] != APPLIED:  # It may have been spelt otherwise at first.
            self._set_fraction(address[1], text_of(store.state.round_id))
        self._draw()
        if (drawn := self._drawn[0]) < 0:
            if self.statuses[0] == APPLIED:
                raise InputError("every action on offer is paused or retired")
            raise InputError(f"round {round!r} already has its losses")
        action = self._names[drawn - _FIRST]
        self.last = address, action
        return Choice(action, self._names, self._chances.tobytes())

    def _set_fraction(self, series: str, round: str) -> None:
        self._outcome[0] = fraction_of(self._store.settings.seed or 0, series, round)

    def _offer(self, address: Address, actions: Iterable[object] | None) -> None:
        store, self._offering_all = self._store, None
        offered = None if actions is None else map(key_text, actions)
        self.with_values(address, available(offered, store.symbols))
        self._offering_all = store.state if actions is None else None

    def _bind_draw(self) -> None:
        self._names = self._store.symbols.experts[: self.outputs.shape[1] - _FIRST]
        order = _FIRST + name_order(self._names, self._store.sealed.renames)
        drawn = np.zeros(1, np.int64)
        self._draw = draw_rows.bind(order, self.outputs, np.asarray(self._outcome), drawn)
        self._drawn, self._chances = drawn.data, self.outputs[0, _FIRST:].data
        self._drawing_from = self._apply
