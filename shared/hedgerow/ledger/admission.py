"""Admits the names that events bring: checks them, makes room for them, and gives their numbers.

`before` must run the events that are waiting, which may neither see a new expert nor lose a series.
Numbers that were given out earlier may not outlast it.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias, TypeVar

from hedgerow.errors import InputError
from hedgerow.ledger import dropping, parking
from hedgerow.ledger.store import Store
from hedgerow.ledger.symbols import Key
from hedgerow.schema.context import ContextValue, check_name_count, stored_value
from hedgerow.schema.events import check_name
from hedgerow.schema.labels import NewLabels

_Before: TypeAlias = Callable[[], None]
_Read = TypeVar("_Read")


def _nothing() -> None:
    pass


def columns_of(store: Store, values: Mapping[Any, Any], before: _Before = _nothing) -> list[int]:
    """The columns of an event's experts. Those who are new join, unless the event is bad.

    It may raise NewLabels.
    """
    symbols = store.symbols
    store.room.check_count(len(values))
    columns: list[Any] = list(map(symbols.columns.get, values))
    if symbols.labels.settled and None not in columns:
        return columns
    symbols.labels.flatten(values)  # Checks the values.
    return columns_named(store, list(map(str, values)), before)


def columns_named(store: Store, given: list[str], before: _Before = _nothing) -> list[int]:
    """An expert who has been renamed may still go by its old name."""
    names = list(map(store.change_log.name_of, given))
    if len(set(names)) < len(names):
        old = next((one for one, now in zip(given, names, strict=True) if one != now), None)
        why = f": {old!r} was renamed to {store.change_log.name_of(old)!r}" if old else ""
        raise InputError(f"two experts have the same name{why}")
    admit_experts(store, names, before)
    return [store.symbols.columns[name] for name in names]


def with_labels(store: Store, read: Callable[[], _Read]) -> _Read:
    """What `read` gives once the task has the labels that it needs. No event may be waiting."""
    while True:
        try:
            return read()
        except NewLabels as new:
            admit_labels(store, new.names)


def code_of(store: Store, series: str, horizon: str | None, before: _Before = _nothing) -> int:
    """The key's entry in `Symbols.codes`. One that is new joins."""
    if series not in store.symbols.codes.get(horizon, ()):
        admit_keys(store, [(series, horizon)], before)
    return store.symbols.codes[horizon][series]


def context_row(
    store: Store, context: Mapping[str, ContextValue], before: _Before = _nothing
) -> list[float]:
    """An event's row of `EventBatch.context`. Names that are new join."""
    places = store.symbols.context
    if not context.keys() <= places.keys():
        before()
        admit_context(store, context)
    row = [math.nan] * len(places)
    for name, value in context.items():
        row[places[name]] = stored_value(name, value)
    return row


# Each of these admits all that are new, or raises InputError having admitted none.


def admit_experts(store: Store, names: Collection[str], before: _Before = _nothing) -> None:
    if all(map(store.symbols.columns.__contains__, names)):
        return
    before()  # An old round may bring some of them back.
    if not (new := [name for name in names if name not in store.symbols.columns]):
        return
    for name in new:
        check_name("an expert's name", name)
    at_limit = _fails(partial(store.room.check_experts, len(new)))
    dropping.drop_experts(store, names, len(new), at_limit=at_limit)
    store.room.check_experts(sum(name not in store.symbols.columns for name in new))
    with store.changing_names() as symbols:
        symbols.add_experts(new)


def admit_keys(store: Store, keys: Iterable[Key], before: _Before = _nothing) -> None:
    symbols, keys = store.symbols, list(keys)
    new = symbols.new_keys(keys)
    series = {name for name, _ in new if name not in symbols.series_numbers}
    horizons = [horizon for _, horizon in new if horizon is not None]
    new_horizons = {horizon for horizon in horizons if horizon not in symbols.codes}
    for name in series:
        check_name("series", name, optional=True)
    for name in new_horizons:
        check_name("horizon", name, optional=True)

    check = partial(store.room.check_keys, len(horizons), len(series), len(new_horizons))
    if at_limit := bool(horizons) and _fails(check):
        before()
    if dropping.review_is_due(store, len(series), at_limit=at_limit):
        before()
        dropping.park_series(store, {name for name, _ in keys}, at_limit=at_limit)
    if at_limit:
        check()
    parking.unpark(store, store.add_keys(new))


def admit_labels(store: Store, names: tuple[str, ...], before: _Before = _nothing) -> None:
    before()
    store.room.check_labels(len(names))
    store.set_labels(names)


def admit_context(store: Store, names: Iterable[str]) -> None:
    if new := [name for name in names if name not in store.symbols.context]:
        for name in new:
            check_name("a name of context", name)
        check_name_count(len(store.symbols.context) + len(new))
        with store.changing_names() as symbols:
            symbols.add_context(new)


def _fails(check: Callable[[], None]) -> bool:
    try:
        check()
    except InputError:
        return True
    return False
