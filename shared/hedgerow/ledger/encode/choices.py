"""Runs one choice at a time, and draws its action."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.outputs import HEAD_SIZE
from hedgerow.learning.sampling import draw_rows, fraction_of, name_order
from hedgerow.ledger.encode.events import available
from hedgerow.ledger.encode.single import Address, SingleEvents
from hedgerow.ledger.round_id import text_of
from hedgerow.ledger.statuses import APPLIED
from hedgerow.schema.events import key_text


class Choices(SingleEvents):
    """What depends only on the task's actions is kept while the store stands."""

    _drawing_for: object = None  # The store's state,
    _drawing_from: object = None  # and the outputs.
    _everyone: dict[str, float]
    _fraction: Any

    def choose(
        self, address: Address, actions: Iterable[object] | None
    ) -> tuple[str, dict[str, float]]:
        """The action, and the probability of each that was on offer."""
        store, (round, series, _) = self._store, address
        seed = store.settings.seed or 0
        number = round or str(store.learners.totals["learnt"])
        self._outcome[0] = fraction = fraction_of(seed, series, number)
        if actions is None and self._drawing_for is store.state:
            self.with_values(address, self._everyone)
        else:
            offered = None if actions is None else map(key_text, actions)
            self.with_values(address, available(offered, store.symbols))
        if self._drawing_for is not store.state or self._drawing_from is not self.outputs:
            self._bind_draw()
        if self.statuses[0] != APPLIED and round:  # It may have been spelt otherwise at first.
            fraction = fraction_of(seed, series, text_of(store.state.round_id))
        self._fraction[0] = fraction
        self._draw()
        if (drawn := self._drawn[0] - HEAD_SIZE - 1) < 0:
            paused = self.statuses[0] == APPLIED
            raise InputError(
                "every action on offer is paused or retired"
                if paused
                else f"round {round!r} already has its losses"
            )
        chances = self._chances.tolist()
        listed = zip(self._names, chances, strict=True)
        if (total := sum(chances)) != total:
            return self._names[drawn], {name: one for name, one in listed if one == one}
        return self._names[drawn], dict(listed)

    def _bind_draw(self) -> None:
        store, first = self._store, HEAD_SIZE + 1
        self._names = store.symbols.experts[: self.outputs.shape[1] - first]
        self._everyone = available(None, store.symbols)
        order = first + name_order(self._names, store.sealed.renames)
        fractions, drawn = np.zeros(1), np.zeros(1, np.int64)
        self._draw = draw_rows.bind(order, self.outputs, fractions, drawn)
        self._fraction, self._drawn = fractions.data, drawn.data
        self._chances = self.outputs[0, first:].data
        self._drawing_for, self._drawing_from = store.state, self.outputs
