"""Turns events and blocks into batches for the kernels."""

from collections.abc import Iterable
from itertools import chain, compress
from typing import Any

import numpy as np

from hedgerow.arrays import Columns, Floats, Ints, Records
from hedgerow.blocks import PREDICT, REVISE, SETTLE, Block
from hedgerow.errors import InputError
from hedgerow.events import Event, Malformed, Prediction, Predictions, Tick, Void, check_name
from hedgerow.ids import join_ids
from hedgerow.ledger.batch import CLOSE, EVENT, PADDED, SILENT, VOID, Batch, pack_event
from hedgerow.ledger.names import LaneKey, Names

_ALL_AT_ONCE, _REVISION = PREDICT | CLOSE, SETTLE | REVISE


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

    def extend(
        self, events: Iterable[Event | Malformed], time_ms: int
    ) -> tuple[Event | Malformed, InputError | NewExpert] | None:
        """Queue events up to the first that cannot be, and return that one with the cause."""
        numbers, layouts, add_key = self._names.numbers, self._layouts, self._names.add_key
        queued, packed, rounds, values = self.events, self._packed, self._rounds, self._values
        event: Any
        try:
            for event in events:
                kind = type(event)
                if kind is Malformed:
                    raise InputError(event.reason)
                round = "" if kind is Tick else f"{event.round}"
                series = "" if kind is Tick or event.series is None else f"{event.series}"
                if "\0" in round:
                    check_name("round", round)
                if kind is Predictions or kind is Prediction:
                    key: LaneKey = series, "" if event.horizon is None else f"{event.horizon}"
                    said = event.values if kind is Predictions else {event.expert: event.value}
                    number, lane = numbers.get(key) or add_key(key)
                    if (first := layouts.get(tuple(said))) is None:
                        first = self._lay_out(tuple(said))
                    step = _ALL_AT_ONCE if kind is Predictions else PREDICT
                    fields = pack_event(step, number, lane, first, len(said), time_ms, 0.0)
                    values += said.values()
                elif kind is Tick:
                    fields = pack_event(0, 0, 0, 0, 0, time_ms, 0.0)
                else:
                    number, lane = numbers.get((series, None)) or add_key((series, None))
                    step = VOID if kind is Void else _REVISION if event.revise else SETTLE
                    outcome = 0.0 if kind is Void else event.value
                    fields = pack_event(step, number, lane, 0, 0, time_ms, outcome)
                queued.append(event)
                packed.append(fields)
                rounds.append(round)
        except (InputError, NewExpert) as problem:
            return event, problem
        return None

    def batch(self) -> Batch:
        """The queued events."""
        values = np.array(self._values, np.float64)
        events = np.frombuffer(bytearray().join(self._packed), EVENT)
        return new_batch(events, join_ids(self._rounds), np.array(self._columns, np.uint32), values)

    def _lay_out(self, experts: tuple[str, ...]) -> int:
        try:
            columns = [self._names.columns[name] for name in experts]
        except KeyError:
            raise NewExpert(experts) from None
        first = self._layouts[experts] = len(self._columns)
        self._columns += columns
        return first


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
        np.frombuffer(bytearray(ids + bytes(8)), np.uint8),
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
