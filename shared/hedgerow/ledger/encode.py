"""Turns events and blocks into batches for the kernels."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import getitem
from struct import Struct
from struct import error as StructError
from typing import Any, TypeAlias

import numpy as np

from hedgerow.errors import InputError
from hedgerow.ledger.batch import CLOSE, EVENT, PADDED, SILENT, VOID, Batch, pack_event
from hedgerow.ledger.symbols import LANE_SHIFT, Names
from hedgerow.schema import limits
from hedgerow.schema.arrays import Columns, Floats, Ints, Records
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE, Block, has_line
from hedgerow.schema.events import (
    Choose,
    Event,
    Losses,
    Malformed,
    Outcome,
    Prediction,
    Predictions,
    Tick,
    Void,
    check_name,
)
from hedgerow.schema.ids import join_ids
from hedgerow.schema.labels import Labels

# An event, the log's time at it, and the entry that it came in.
Logged: TypeAlias = tuple[Event | Malformed, int, str]

_ALL_AT_ONCE, _REVISION = PREDICT | CLOSE, SETTLE | REVISE


class NewExpert(Exception):
    """An event names an expert who has no column yet."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names


class QueueFull(Exception):
    """The event was queued, and the queue must be run before it takes another."""


class EventQueue:
    """Events that wait to be run as one batch."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self.events: list[Event] = []
        self.sources: list[str] = []
        self._packed: list[bytes] = []
        self._rounds: list[str] = []
        self._values: list[bytes] = []
        self._columns: list[int] = []
        self._numbers = 0
        # Where in `_columns` these experts are, and what packs their values.
        self._layouts: dict[tuple[str, ...], tuple[int, Callable[..., bytes]]] = {}

    def extend(
        self, events: Iterable[Logged]
    ) -> tuple[Logged, InputError | NewExpert | QueueFull] | None:
        """Queue events up to the first that cannot be, and return that one with the cause."""
        place_of, layouts, sources = self._names.place_of, self._layouts, self.sources
        known, no_horizon = self._names.series_numbers, self._names.places.get("", {})
        queued, packed, rounds, values = self.events, self._packed, self._rounds, self._values
        labels = self._names.labels
        actions, plain = labels.kind == "actions", labels.kind in ("point", "quantiles")
        # Only with labels or actions can a short event stand for many numbers.
        may_swell = labels.kind != "point"
        event: Any
        try:
            for event, time_ms, source in events:
                kind = type(event)
                if kind is Malformed:
                    raise InputError(event.reason)
                round = "" if kind is Tick else f"{event.round}"
                series = "" if kind is Tick or event.series is None else f"{event.series}"
                if "\0" in round:
                    check_name("round", round)
                if kind is Tick:
                    fields = pack_event(0, 0, 0, 0, time_ms, 0.0)
                elif kind is Outcome or kind is Void:
                    step = VOID if kind is Void else _REVISION if event.revise else SETTLE
                    outcome = 0.0 if kind is Void else event.value
                    if kind is Outcome and not (plain and type(outcome) is float):
                        outcome = labels.outcome(outcome)
                    place = known[series] if series in known else place_of(series, None)
                    fields = pack_event(step, place, 0, 0, time_ms, outcome)
                else:
                    if actions or not (kind is Predictions or kind is Prediction):
                        step, horizon, said = self._action(event)
                    else:
                        step = _ALL_AT_ONCE if kind is Predictions else PREDICT
                        horizon = "" if event.horizon is None else f"{event.horizon}"
                        said = event.values if kind is Predictions else {event.expert: event.value}
                    first, pack = layouts.get(tuple(said)) or self._lay_out(said)
                    try:
                        given = pack(*(labels.flatten(said) if labels.names else said.values()))
                    except StructError:
                        given = pack(*labels.flatten(said))
                    place = (horizon == "" and no_horizon.get(series)) or place_of(series, horizon)
                    fields = pack_event(step, place, first, len(said), time_ms, 0.0)
                    values.append(given)
                    if may_swell:
                        self._numbers += len(given) // 8
                queued.append(event)
                sources.append(source)
                packed.append(fields)
                rounds.append(round)
                if may_swell and self._numbers >= limits.NUMBERS_AT_ONCE:
                    return (event, time_ms, source), QueueFull()
        except (InputError, NewExpert) as problem:
            return (event, time_ms, source), problem
        return None

    def batch(self) -> Batch:
        """The queued events."""
        values = np.frombuffer(bytearray().join(self._values), np.float64)
        events = np.frombuffer(bytearray().join(self._packed), EVENT)
        columns = np.array(self._columns, np.uint32)
        return new_batch(events, join_ids(self._rounds), columns, values, self._names.labels)

    def _action(self, event: Event) -> tuple[int, str | None, Mapping[str, Any]]:
        """The step, horizon and values of a `choose` or `losses` event."""
        kind = self._names.labels.kind
        if kind == "actions" and isinstance(event, Choose):
            return _ALL_AT_ONCE, "", available(event.actions, self._names)
        if kind == "actions" and isinstance(event, Losses):
            return _REVISION if event.revise else SETTLE, None, event.values
        raise InputError(f"a task of kind {kind} takes no {type(event).__name__.lower()} event")

    def _lay_out(self, said: Mapping[str, Any]) -> tuple[int, Callable[..., bytes]]:
        self._names.check_count(len(said))
        labels = self._names.labels
        try:
            columns = list(map(self._names.columns.__getitem__, said))
        except KeyError:
            labels.flatten(said)  # A bad event must not add its experts.
            raise NewExpert(tuple(said)) from None
        if not labels.settled:
            labels.flatten(said)
        layout = self._layouts[tuple(said)] = (
            len(self._columns),
            packer(len(said) * labels.components).pack,
        )
        self._columns += columns
        return layout


@lru_cache(maxsize=1024)
def packer(numbers: int) -> Struct:
    return Struct(f"{numbers}d")


def available(actions: Iterable[str] | None, names: Names) -> dict[str, float]:
    """A choice, as predictions: a zero for each action that is available."""
    if not (offered := dict.fromkeys(names.experts if actions is None else actions, 0.0)):
        raise InputError("no action is known yet; list them here, or as the task's experts")
    return offered


def block_batch(block: Block, names: Names, time_ms: int) -> Batch:
    """The block's rows as events. Adds its names, or raises InputError."""
    kind = names.labels.kind
    if block.kind != kind and (block.kind, kind) != ("point", "probabilities"):
        raise InputError(f"the block is of kind {block.kind}, and the task of kind {kind}")
    _check_numbers(block, names)
    values, outcomes = _relabelled(block, names.labels)
    events = np.zeros(len(block.steps), EVENT)
    events["step"] = block.steps | (CLOSE | SILENT | PADDED)
    events["count"] = has_line(kind, block.steps) * len(block.experts)
    events["time_ms"] = time_ms
    events["outcome"] = outcomes
    places = _places(block, names)
    events["series"], events["lane"] = places & (2**LANE_SHIFT - 1), places >> LANE_SHIFT
    names.add_experts(block.experts)
    columns = np.array([names.columns[name] for name in block.experts], np.uint32)
    return new_batch(events, block.ids, columns, values, names.labels)


def new_batch(
    events: Records, ids: bytes, columns: Columns, values: Floats, labels: Labels
) -> Batch:
    """A batch with no room for answers."""
    return Batch(
        events,
        np.frombuffer(bytearray(ids + bytes(8)), np.uint8),
        columns,
        values.reshape(-1, labels.components),
        verdicts=np.zeros((len(events), 2), np.uint8),
        answers=np.empty((0, 0)),
    )


def _check_numbers(block: Block, names: Names) -> None:
    """A block may name few of the task's labels or actions, and is then spelt out with them all."""
    components = names.labels.components
    answer = len({*names.experts, *block.experts}) if block.kind == "actions" else components
    numbers = max(
        len(block.steps) * answer, len(block.predictions) * len(block.experts) * components
    )
    if numbers > limits.NUMBERS_AT_ONCE:
        raise InputError(
            f"in this task the block comes to {numbers:,} numbers, and may come to"
            f" {limits.NUMBERS_AT_ONCE:,}; split it"
        )


def _relabelled(block: Block, labels: Labels) -> tuple[Floats, Floats]:
    """The block's predictions, which the kernels may change, and outcomes, by the task's labels."""
    places = labels.places_of(block.labels)
    if not places:
        copy = None if labels.kind == "point" and block.predictions.flags.writeable else True
        return np.array(block.predictions, np.float64, copy=copy, order="C"), block.outcomes
    values = np.full((*block.predictions.shape[:2], labels.components), np.nan)
    for given, place in enumerate(places):
        if place is not None:
            values[..., place] = block.predictions[..., given]
    if labels.kind != "probabilities":
        return values, block.outcomes
    known = np.isin(block.outcomes, range(len(places)))
    numbers = np.array(places, np.float64)[np.where(known, block.outcomes, 0).astype(np.int64)]
    return values, np.where(known, numbers, np.nan)


def _places(block: Block, names: Names) -> Ints | int:
    if block.series is None and block.horizons is None:
        return names.place_of("", "")
    series = block.series or [""] * len(block.steps)
    given = np.array(block.horizons or "", object)
    horizons = np.where(block.steps & PREDICT, given, np.array(None)).tolist()
    try:
        places = map(getitem, map(names.places.__getitem__, horizons), series)
        return np.fromiter(places, np.int64, len(series))
    except KeyError:
        names.add_keys(zip(series, horizons, strict=True))
        return _places(block, names)
