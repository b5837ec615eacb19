"""Turns events and blocks into batches for the kernels."""

from itertools import chain, compress

import numpy as np

from hedgerow.arrays import Columns, Floats, Ints, Records
from hedgerow.blocks import PREDICT, REVISE, SETTLE, Block
from hedgerow.events import Event, Outcome, Prediction, Predictions, Void, check_name, key_text
from hedgerow.ids import join_ids
from hedgerow.ledger.batch import CLOSE, EVENT, PADDED, SILENT, VOID, Batch, pack_event
from hedgerow.ledger.names import LaneKey, Names

_ALL_AT_ONCE = PREDICT | CLOSE


class NewExpert(Exception):
    """An event names an expert who has no column yet."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names


class EventQueue:
    """Events that wait to be run as one batch."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self.events: list[Event] = []
        self._packed: list[bytes] = []
        self._rounds: list[str] = []
        self._values: list[float | None] = []
        self._columns: list[int] = []
        self._layouts: dict[tuple[str, ...], int] = {}  # Where in `_columns` these experts are.

    def add(self, event: Event, time_ms: int) -> None:
        """Queue an event, or raise InputError or NewExpert and queue nothing."""
        if type(event) is Predictions:
            round, values = str(event.round), event.values
            packed = self._said(event, round, _ALL_AT_ONCE, tuple(values), time_ms)
            self._values += values.values()
        elif type(event) is Outcome:
            round = str(event.round)
            step = SETTLE | REVISE if event.revise else SETTLE
            packed = pack_event(
                step, *self._numbers(event, round, None), 0, 0, time_ms, event.value
            )
        elif type(event) is Prediction:
            round = str(event.round)
            packed = self._said(event, round, PREDICT, (event.expert,), time_ms)
            self._values.append(event.value)
        elif type(event) is Void:
            round = str(event.round)
            packed = pack_event(VOID, *self._numbers(event, round, None), 0, 0, time_ms, 0.0)
        else:
            round, packed = "", pack_event(0, 0, 0, 0, 0, time_ms, 0.0)
        self.events.append(event)
        self._packed.append(packed)
        self._rounds.append(round)

    def batch(self) -> Batch:
        """The queued events."""
        values = np.array(self._values, np.float64)
        events = np.frombuffer(bytearray().join(self._packed), EVENT)
        return new_batch(events, join_ids(self._rounds), np.array(self._columns, np.uint32), values)

    def _said(
        self,
        event: Prediction | Predictions,
        round: str,
        step: int,
        experts: tuple[str, ...],
        time_ms: int,
    ) -> bytes:
        series, lane = self._numbers(
            event, round, "" if event.horizon is None else str(event.horizon)
        )
        first = self._layouts.get(experts)
        if first is None:
            try:
                columns = [self._names.columns[name] for name in experts]
            except KeyError:
                raise NewExpert(experts) from None
            first = self._layouts[experts] = len(self._columns)
            self._columns += columns
        return pack_event(step, series, lane, first, len(experts), time_ms, 0.0)

    def _numbers(
        self, event: Prediction | Predictions | Outcome | Void, round: str, horizon: str | None
    ) -> tuple[int, int]:
        if "\0" in round:
            check_name("round", round)
        key = (key_text(event.series), horizon)
        return self._names.numbers.get(key) or self._names.add_key(key)


def block_batch(block: Block, names: Names, time_ms: int) -> Batch:
    """The block's rows as events. Adds its names, or raises InputError."""
    predicts = (block.steps & PREDICT).astype(np.bool_)
    events = np.zeros(len(block.steps), EVENT)
    events["step"] = block.steps | (CLOSE | SILENT | PADDED)
    events["count"] = predicts * len(block.experts)
    events["time_ms"] = time_ms
    events["outcome"] = block.outcomes
    columns = np.zeros(len(block.experts), np.uint32)
    batch = new_batch(
        events, block.ids, columns, np.require(block.predictions, None, ["C", "A", "W"])
    )

    if block.series is None and block.horizons is None:
        events["series"], events["lane"] = names.add_key(("", ""))
    else:
        keys: list[LaneKey] = list(block.keys())
        for row in compress(range(len(keys)), (~predicts).tolist()):
            keys[row] = (keys[row][0], None)
        events["series"], events["lane"] = _look_up(keys, names).T
    names.add_experts(block.experts)
    columns[:] = [names.columns[name] for name in block.experts]
    return batch


def new_batch(events: Records, ids: bytes, columns: Columns, values: Floats) -> Batch:
    """A batch of point forecasts."""
    return Batch(
        events,
        np.frombuffer(bytearray(ids), np.uint8),
        columns,
        values.reshape(-1, 1),
        verdicts=np.zeros((len(events), 2), np.uint8),
        forecasts=np.empty((len(events), 1)),
    )


def _look_up(keys: list[LaneKey], names: Names) -> Ints:
    try:
        numbers = list(map(names.numbers.__getitem__, keys))
    except KeyError:
        names.add_keys(keys)
        return _look_up(keys, names)
    return np.fromiter(chain.from_iterable(numbers), np.int64, 2 * len(keys)).reshape(-1, 2)
