"""The stored form of a ledger: named parts, of which a save writes only those that changed.

The names in quotes here, and the names and order of each table's columns, are part of the format.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import msgspec
from numpy.typing import NDArray

from hedgerow.errors import StateError
from hedgerow.ledger.archive.files import Readable
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.store import Store
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema.arrays import Record
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Notice
from hedgerow.storage.envelope import FORMAT, checksum_of, format_of, seal, unseal
from hedgerow.storage.packed_array import PackedArray
from hedgerow.storage.row_table import RowTable

Changes: TypeAlias = dict[str, bytes | None]

# The settings on which the shapes of the arrays depend.
_LAYOUT = ("kind", "rule", "pool", "classes", "levels", "experts")


class _Head(msgspec.Struct):
    other_parts: int
    checksum: int  # The sum of theirs, so that a save need not read those that stay.
    layout: dict[str, Any]
    numbers: dict[str, int | float]
    arrays: dict[str, PackedArray]
    notices: list[Notice]
    labels: tuple[str, ...] | None
    parked_sums: dict[str, list[float]] = {}


def changes(ledger: Ledger) -> Changes:
    """Parts to write, and as None parts to delete, since the last call. Drain the ledger first."""
    store = ledger.store
    store.drop_spent_shadows()
    parts: Changes = {}
    if store.replaced:
        parts = {name: None for name in ledger.saved_parts if name.split(":")[0] in store.replaced}
        store.replaced.clear()
    groups: dict[str, Mapping[Any, bytes | None]] = {
        "names": store.symbols.changes(),
        **{name: table.changes() for name, table in _tables(store).items()},
        "history": store.history.changes(),
        "sealed": store.sealed.changes(),
        "forgotten": store.sealed.forgotten.changes(),
        "parked": store.parked.changes(),
        "change": store.change_log.changes(),
        "producer": ledger.producers.changes(),
        "monitor": ledger.monitor.changes(),
    }
    for group, changed in groups.items():
        for key, part in changed.items():
            parts[f"{group}:{key}"] = part
    _record(ledger, parts)
    head = _Head(
        len(ledger.saved_parts),
        ledger.saved_checksum,
        _layout(store.settings),
        {name: record[name].item() for name, record in _numbers(store).items()},
        {name: PackedArray.of(array) for name, array in _arrays(store).items()},
        ledger.notices,
        store.symbols.labels.names if store.symbols.labels.settled else None,
        store.parked_sums,
    )
    return parts | {"head": seal(msgspec.msgpack.encode(head))}


def merge(parts: dict[str, bytes], changed: Changes) -> None:
    """Apply changes to parts that are held in memory."""
    for name, part in changed.items():
        if part is None:
            parts.pop(name, None)
        else:
            parts[name] = part


def restore(
    settings: Settings,
    parts: Mapping[str, bytes],
    custom_loss: CustomLoss | None = None,
    *,
    archive: Readable | None = None,
) -> Ledger:
    """The ledger that these parts describe; a new one if there are none.

    If they are of an earlier format, its first `changes` replace them.
    """
    ledger = Ledger(settings, custom_loss, archive=archive)
    if parts:
        with _damage_explained():
            _load(ledger, parts)
        if format_of(parts["head"]) < FORMAT:
            from hedgerow.ledger import migration  # Loads polars.

            migration.relearn(ledger)
    return ledger


def restore_past(settings: Settings, parts: Mapping[str, bytes], archive: Readable | None) -> Store:
    """A store that is fit only for `life`, in little memory however many rounds are open."""
    with _damage_explained():
        if parts and format_of(parts["head"]) == FORMAT:
            _load(ledger := Ledger(settings, archive=archive), parts, tables=False)
            return ledger.store
    return restore(settings, parts, archive=archive).store


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError) as error:
        raise StateError(f"the stored state is damaged: {error}") from error


def _record(ledger: Ledger, changed: Mapping[str, bytes | None]) -> None:
    for name, part in changed.items():
        ledger.saved_checksum -= ledger.saved_parts.pop(name, 0)
        if part is not None:
            ledger.saved_parts[name] = checksum_of(name, part)
            ledger.saved_checksum += ledger.saved_parts[name]


def _layout(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in _LAYOUT}


def _checked_head(ledger: Ledger, parts: Mapping[str, bytes]) -> _Head:
    head = msgspec.msgpack.decode(unseal(parts["head"]), type=_Head)
    _record(ledger, {name: part for name, part in parts.items() if name != "head"})
    if len(ledger.saved_parts) != head.other_parts:
        raise ValueError(f"it has {len(ledger.saved_parts)} of its {head.other_parts} parts")
    if ledger.saved_checksum != head.checksum:
        raise ValueError("the checksum of its parts is wrong")
    for name, saved in head.layout.items():
        if getattr(ledger.store.settings, name) != (tuple(saved) if type(saved) is list else saved):
            raise StateError(f"the state was saved with {name} {saved!r}; set that again")
    return head


def _load(ledger: Ledger, parts: Mapping[str, bytes], *, tables: bool = True) -> None:
    head = _checked_head(ledger, parts)
    groups: dict[str, dict[str, bytes]] = defaultdict(dict)
    for name, part in parts.items():
        group, _, key = name.partition(":")
        groups[group][key] = part

    def numbered(group: str) -> dict[int, bytes]:
        return {int(key): part for key, part in groups[group].items()}

    store = ledger.store
    symbols = store.symbols
    if head.labels is not None:
        store.set_labels(head.labels)
    symbols.restore(numbered("names"))
    store.change_log.restore(numbered("change"))
    store.refit()
    store.series.reserve(len(symbols.series))
    if format_of(parts["head"]) < FORMAT:
        from hedgerow.ledger import migration

        migration.load(store, _numbers(store), head.numbers, head.arrays, numbered)
    else:
        for name, record in _numbers(store).items():
            record[name] = head.numbers[name]
        for name, array in _arrays(store).items():
            array[...] = head.arrays[name].array(array.dtype)
        for name, table in _tables(store).items() if tables else ():
            table.restore(numbered(name))
        store.open.unloaded = {} if tables else numbered("open")
        store.history.restore(chunks := numbered("history"))
        store.sealed.forgotten.restore(numbered("forgotten"))
        store.sealed.restore(groups["sealed"], chunks)
        store.parked.restore(numbered("parked"))
        store.parked_sums = head.parked_sums
    store.learners.reserve(symbols.series_of_keys, symbols.experts, symbols.ids)
    store.open.relink()
    store.rebind()
    ledger.producers.restore(groups["producer"])
    ledger.monitor.restore(groups["monitor"])
    ledger.notices = head.notices


def _numbers(store: Store) -> dict[str, Record]:
    """Each stored number's name, and the record that holds it."""
    timeline_clock = store.learners.timeline_clock
    return {
        **dict.fromkeys(store.counts.dtype.names, store.counts),
        **dict.fromkeys(store.learners.totals.dtype.names, store.learners.totals),
        **dict.fromkeys(store.learners.clock.dtype.names, store.learners.clock),
        **dict.fromkeys(timeline_clock.dtype.names, timeline_clock),
        **dict.fromkeys(("head", "base", "began_ms"), store.history.log),
        **dict.fromkeys(store.sealed.numbers.dtype.names, store.sealed.numbers),
    }


def _arrays(store: Store) -> dict[str, NDArray[Any]]:
    return {"verdicts": store.statuses, "tallies": store.learners.expert_counts}


def _tables(store: Store) -> dict[str, RowTable]:
    learners = store.learners
    return {
        **learners.learnt_tables(),
        "scores": learners.scores,
        "timeline": learners.timeline,
        "use": store.series,
        "open": store.open.table,
        "shadows": store.shadows,
    }
