"""Encodes JSON events, which wait in a queue to be run as one batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from struct import Struct
from struct import error as StructError
from typing import Any, TypeAlias

import numpy as np

from hedgerow.errors import InputError
from hedgerow.learning.sampling import fraction_of
from hedgerow.ledger.admission import admit_labels, code_of, columns_of, context_row
from hedgerow.ledger.batch import CLOSE, EVENT, PACKED_EVENT, VOID, EventBatch, new_batch
from hedgerow.ledger.store import Store
from hedgerow.ledger.symbols import Symbols
from hedgerow.schema import limits
from hedgerow.schema.blocks import PREDICT, REVISE, SETTLE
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
from hedgerow.schema.labels import NewLabels

# An event, the log's time at it, and the entry that it came in.
Logged: TypeAlias = tuple[Event | Malformed, int, str]

_ALL_AT_ONCE, _REVISION = PREDICT | CLOSE, SETTLE | REVISE


class EventQueue:
    """Its lists are emptied in place, so that `extend` can hold them in local variables."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.events: list[Event] = []
        self._sources: list[str] = []
        self._packed: list[bytes] = []
        self._rounds: list[str] = []
        self._values: list[bytes] = []
        self._columns: list[int] = []
        self._context: dict[int, list[float]] = {}  # For the events that have any, by their place.
        self._numbers = 0
        # Where in `_columns` these experts are, and what packs their values.
        self._layouts: dict[tuple[str, ...], tuple[int, Callable[..., bytes]]] = {}

    def extend(
        self,
        events: Iterable[Logged],
        run: Callable[[], None],
        reject: Callable[[Logged, str], None],
    ) -> None:
        """Queue each event, or `reject` it with a reason. `run` must `take` and run the queue.

        That happens when it is full, and as `admission` requires.
        """
        store, symbols, pack_event = self._store, self._store.symbols, PACKED_EVENT.pack
        known, no_horizon, labels = (
            symbols.series_numbers,
            symbols.codes.get("", {}),
            symbols.labels,
        )
        queued, packed, rounds, values = self.events, self._packed, self._rounds, self._values
        layouts, sources = self._layouts, self._sources
        actions, plain = labels.kind == "actions", labels.kind in ("point", "quantiles")
        # Only with labels or actions can a short event stand for many numbers.
        may_swell = labels.kind != "point"
        bandit, seed = store.settings.is_bandit, store.settings.seed or 0
        event: Any
        for event, time_ms, source in events:
            kind = type(event)
            try:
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
                    code = known[series] if series in known else code_of(store, series, None, run)
                    fields = pack_event(step, code, 0, 0, time_ms, outcome)
                else:
                    if actions or not (kind is Predictions or kind is Prediction):
                        if (
                            kind is Choose
                            and event.actions is None
                            and store.counts["dropped_experts"]
                        ):
                            run()  # An earlier event may bring an action back.
                        step, horizon, given = _of_action(event, symbols)
                        context = None
                    else:
                        step = _ALL_AT_ONCE if kind is Predictions else PREDICT
                        horizon = "" if event.horizon is None else f"{event.horizon}"
                        given = event.values if kind is Predictions else {event.expert: event.value}
                        context = event.context and context_row(store, event.context, run)
                    first, pack = layouts.get(tuple(given)) or self._lay_out(given, run)
                    try:
                        numbers = pack(*(labels.flatten(given) if labels.names else given.values()))
                    except StructError:
                        numbers = pack(*labels.flatten(given))
                    if not (code := horizon == "" and no_horizon.get(series, 0)):
                        code = code_of(store, series, horizon, run)
                        if not layouts:  # The queue has been run.
                            first, _ = self._lay_out(given, run)
                    draws = bandit and kind is Choose
                    fraction = fraction_of(seed, series, round) if draws else 0.0
                    fields = pack_event(step, code, first, len(given), time_ms, fraction)
                    values.append(numbers)
                    if context:
                        self._context[len(queued)] = context
                    if may_swell:
                        self._numbers += len(numbers) // 8
            except InputError as error:
                reject((event, time_ms, source), str(error))
                continue
            except NewLabels as new:
                self._extend_with(new.names, (event, time_ms, source), run, reject)
                continue
            queued.append(event)
            sources.append(source)
            packed.append(fields)
            rounds.append(round)
            if may_swell and self._numbers >= limits.NUMBERS_AT_ONCE:
                run()

    def take(self) -> tuple[EventBatch, list[Event], list[str]]:
        """The batch, and its events with the entry that each came in."""
        values = np.frombuffer(bytearray().join(self._values), np.float64)
        packed = np.frombuffer(bytearray().join(self._packed), EVENT)
        columns, components = np.array(self._columns, np.uint32), self._store.learners.components
        rows = list(self._context.values())  # All as long, since a new name runs the queue.
        context = np.full((len(packed), len(rows[0]) if rows else 0), np.nan)
        if rows:
            context[list(self._context)] = rows
        batch = new_batch(packed, join_ids(self._rounds), columns, values, context, components, 0)
        taken = batch, self.events[:], self._sources[:]
        for held in (self.events, self._sources, self._packed, self._rounds, self._values):
            held.clear()
        self._context, self._numbers = {}, 0
        self.forget_columns()
        return taken

    def forget_columns(self) -> None:
        """While the queue is empty. A rejected event may have left some, and they may move."""
        self._columns = []
        self._layouts.clear()

    def _extend_with(
        self,
        labels: tuple[str, ...],
        logged: Logged,
        run: Callable[[], None],
        reject: Callable[[Logged, str], None],
    ) -> None:
        try:
            admit_labels(self._store, labels, run)
        except InputError as error:
            reject(logged, str(error))
        else:
            self.extend([logged], run, reject)

    def _lay_out(
        self, given: Mapping[str, Any], run: Callable[[], None]
    ) -> tuple[int, Callable[..., bytes]]:
        columns = columns_of(self._store, given, run)
        pack = packer(len(given) * self._store.learners.components).pack
        layout = self._layouts[tuple(given)] = len(self._columns), pack
        self._columns += columns
        return layout


def check_numbers(events: Sequence[Event | Malformed], store: Store) -> None:
    """Raise InputError for an entry whose rounds would take too much, however short its text.

    A round has a number for each of the task's experts, whether or not they take part in it.
    """
    symbols, most = store.symbols, limits.ENTRY_NUMBERS
    components = symbols.labels.components
    if len(events) * max(store.settings.max_experts, len(symbols.experts)) * components <= most:
        return
    rounds, experts = set[object](), set(symbols.experts)
    for event in events:
        if isinstance(event, Prediction | Predictions):
            rounds.add((event.round, event.series, event.horizon))
            given = event.values if isinstance(event, Predictions) else {event.expert: event.value}
            experts.update(given)
            if symbols.labels.grows or not symbols.labels.settled:
                sizes = (len(value) for value in given.values() if isinstance(value, dict))
                components = min(max(components, *sizes, 1), limits.LABELS)
        elif isinstance(event, Choose):
            rounds.add((event.round, event.series))
            experts.update(event.actions or ())
        elif isinstance(event, Losses):
            experts.update(event.values)
    width = min(len(experts), max(store.settings.max_experts, len(symbols.experts)))
    if len(rounds) > 1 and (numbers := len(rounds) * width * components) > most:
        raise InputError(
            f"in this task the entry's {len(rounds):,} rounds come to {numbers:,} numbers, and may"
            f" come to {most:,}; split it"
        )


@lru_cache(maxsize=1024)
def packer(numbers: int) -> Struct:
    return Struct(f"{numbers}d")


def available(actions: Iterable[str] | None, symbols: Symbols) -> dict[str, float]:
    """A choice, as predictions: a zero for each action that is available."""
    if not (offered := dict.fromkeys(symbols.experts if actions is None else actions, 0.0)):
        raise InputError("no action is known yet; list them here, or as the task's experts")
    return offered


def _of_action(event: Event, symbols: Symbols) -> tuple[int, str | None, Mapping[str, Any]]:
    """The step, horizon and values of a `choose` or `losses` event."""
    kind = symbols.labels.kind
    if kind == "actions" and isinstance(event, Choose):
        return _ALL_AT_ONCE, "", available(event.actions, symbols)
    if kind == "actions" and isinstance(event, Losses):
        return _REVISION if event.revise else SETTLE, None, event.values
    raise InputError(f"a task of kind {kind} takes no {type(event).__name__.lower()} event")
