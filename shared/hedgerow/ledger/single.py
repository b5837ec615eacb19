"""Runs one event at a time through a store, reusing one batch so that a call stays cheap."""

import math
from collections.abc import Collection
from struct import Struct
from struct import error as StructError
from typing import Any

import numpy as np

from hedgerow import limits
from hedgerow.blocks import PREDICT
from hedgerow.errors import InputError
from hedgerow.events import check_name
from hedgerow.ledger.batch import CLOSE, EVENT, SILENT, pack_event_into
from hedgerow.ledger.intake import new_batch
from hedgerow.ledger.names import LaneKey
from hedgerow.ledger.store import Store

_DOUBLE = Struct("d")
_FORECAST = PREDICT | CLOSE | SILENT


class SingleEvents:
    """An empty round id stands for the series' unnamed round."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._numbers = store.names.numbers
        self._lay_out(())

    def _lay_out(self, experts: tuple[str, ...]) -> None:
        names = self._store.names
        texts = list(map(str, experts))
        names.add_experts(dict.fromkeys(texts))
        self._store.fit()
        self._experts, self._round = experts, ""
        self._event = bytearray(EVENT.itemsize)
        self._batch = batch = new_batch(
            np.frombuffer(self._event, EVENT),
            bytes(4 * limits.NAME_CHARACTERS + 1),
            np.array([names.columns[name] for name in texts], np.uint32),
            np.zeros(len(experts)),
        )
        self._pack_values = Struct(f"{len(experts)}d").pack_into
        self._text, self._values = batch.rounds.data, batch.values.data
        self._verdicts: memoryview = batch.verdicts[0].data
        self._forecasts = batch.forecasts[0].data

    def predict(
        self, key: LaneKey, round: str, experts: tuple[str, ...], values: Collection[float | None]
    ) -> tuple[int, float]:
        """The verdict, and the forecast that stands."""
        if experts != self._experts:
            self._lay_out(experts)
        try:
            self._pack_values(self._values, 0, *values)
        except StructError:
            self._pack_values(self._values, 0, *map(_prediction, experts, values))
        self._run(_FORECAST, key, round, len(experts), 0.0)
        return self._verdicts[0], self._forecasts[0]

    def settle(self, step: int, series: str, round: str, outcome: float) -> int:
        """The verdict on an outcome or a void."""
        self._run(step, (series, None), round, 0, outcome)
        return self._verdicts[1]

    def _run(self, step: int, key: LaneKey, round: str, count: int, outcome: float) -> None:
        if round != self._round:
            check_name("round", round, optional=True)
            text = round.encode() + b"\0"
            self._round, self._text[: len(text)] = round, text
        numbers = self._numbers.get(key)
        if numbers is None:
            numbers = self._store.names.add_key(key)
            self._store.fit()
        pack_event_into(self._event, 0, step, numbers[0], numbers[1], 0, count, 0, outcome)
        self._store.run(self._batch)


def as_number(value: Any, what: str) -> float:
    """Like `float`, except that text is refused."""
    try:
        return float(_DOUBLE.unpack(_DOUBLE.pack(value))[0])
    except StructError:
        raise InputError(f"{what} must be a number, not {value!r}") from None


def _prediction(expert: str, value: float | None) -> float:
    return math.nan if value is None else as_number(value, f"the prediction of {expert!r}")
