"""Converts the tables of format 1, field by field.

A field that format 1 lacks keeps the value that a new task has, and one that is gone is left out.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hedgerow.learning.metrics.scores import OVERALL, ExpertSums
from hedgerow.ledger.migration import format_1 as old
from hedgerow.ledger.open_rounds import FREE
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.ledger.round_id import id_texts
from hedgerow.ledger.round_time import times_of
from hedgerow.ledger.store import Store
from hedgerow.rules.interface import EXTRAS, OUTLIERS
from hedgerow.schema.arrays import Floats, Ints, Records, as_records
from hedgerow.schema.context import TIME
from hedgerow.schema.ids import join_ids
from hedgerow.storage.packed_array import PackedArray
from hedgerow.storage.row_table import RowTable

_Columns: TypeAlias = dict[str, NDArray[Any]]
_Convert: TypeAlias = Callable[[Store, _Columns, _Columns], None]


def load_tables(
    store: Store, arrays: Mapping[str, PackedArray], parts_of: Callable[[str], dict[int, bytes]]
) -> None:
    learners, whole = store.learners, np.dtype("<i8")
    statuses = arrays["verdicts"].array(whole)
    store.statuses[: len(statuses)] = statuses
    for name, counts in zip(old.EXPERT_COUNTS, arrays["tallies"].array(whole), strict=True):
        if (row := getattr(learners.learning.expert_counts, name, None)) is not None:
            row[:] = counts

    tables: dict[str, tuple[RowTable, _Convert]] = {
        "lanes": (learners.keys, _keys),
        "scores": (learners.scores, _scores),
        "timeline": (learners.timeline, _timeline),
        "open": (store.open.table, _open_rounds),
    }
    if store.settings.rule not in old.OUTDATED_RULES:
        learners.table.restore(parts_of("learners"))
        tables["shadows"] = store.shadows, _rounds
    for name, (table, convert) in tables.items():
        rows, stored = _read(name, parts_of(name))
        if len(rows):
            table.reserve(int(rows[-1]) + 1)
            new = {column: values[rows] for column, values in table.columns.items()}
            convert(store, stored, new)
            table.put(rows, new | stored)
            table.changed[rows] = True
    store.replaced.update(old.TABLES)
    _note_names(store)
    if "shadows" in tables:
        _time_shadows(store)


def _note_names(store: Store) -> None:
    """Format 1 did not keep how long each had been there, so all count as there from the start."""
    symbols, learners, turn = store.symbols, store.learners, int(store.statuses.sum())
    store.counts["turn"], counts, step = (
        turn,
        learners.learning.expert_counts,
        learners.clock["step"],
    )
    counts.last_turn[:], counts.heard_step[:] = turn, step
    series, keys = store.series.columns["series"][: len(symbols.series)], len(symbols.keys)
    series["hash"], series["first_turn"] = name_hashes(symbols.series), 1
    series["last_turn"], series["last_step"] = turn, step
    learners.keys.columns["lanes"]["id"][:keys] = np.arange(keys)  # Its fingerprints used these.
    store.series.changed[:] = learners.keys.changed[:keys] = True


def _read(name: str, segments: dict[int, bytes]) -> tuple[Ints, _Columns]:
    """The numbers of a table's rows that are in use, and their columns."""
    empty = {
        column: np.zeros((0,) * axes, kind) for column, (kind, axes) in old.TABLES[name].items()
    }
    table = RowTable(empty, fills=old.FILLS)
    table.restore(segments)
    rows = table.saved_rows()
    if name == "open":
        rows = rows[table.columns["rows"]["state"][rows] != FREE]
    return rows, {column: values[rows] for column, values in table.columns.items()}


# Each of these takes the columns that need converting out of `stored`, and writes them in `new`.


def _keys(_store: Store, stored: _Columns, new: _Columns) -> None:
    _copy_fields(stored.pop("lanes"), new["lanes"])


def _scores(_store: Store, stored: _Columns, new: _Columns) -> None:
    overall = as_records(stored.pop("overall"), old.OVERALL)
    _copy_fields(overall, as_records(new["overall"], OVERALL))
    for name, sums in zip(old.EXPERT_SUMS, stored.pop("by_expert").swapaxes(0, 1), strict=True):
        if name in ExpertSums._fields:
            new["by_expert"][:, ExpertSums._fields.index(name), :, : sums.shape[-1]] = sums


def _timeline(store: Store, stored: _Columns, new: _Columns) -> None:
    points = as_records(new["sums"], store.learners.learning.timeline.points.dtype)
    _copy_fields(as_records(stored.pop("sums"), old.POINT), points)


def _rounds(_store: Store, stored: _Columns, new: _Columns) -> None:
    before, extras = as_records(stored.pop("notes"), old.EXTRAS), as_records(new["notes"], EXTRAS)
    _copy_fields(before, extras)
    forecasts, radii = stored["forecast"][:, 0], before["radius"]
    extras["lower"], extras["upper"] = forecasts - radii, forecasts + radii


def _open_rounds(store: Store, stored: _Columns, new: _Columns) -> None:
    _rounds(store, stored, new)
    _copy_fields(stored.pop("rows"), new["rows"])
    new["rows"]["issued_ms"] = new["rows"]["opened_ms"]
    ids = id_texts(stored["rounds"])
    new["context"][:, TIME] = times_of(join_ids(ids), len(ids))
    if store.settings.rule in old.OUTDATED_RULES:
        del stored["memo"]
        outliers: Floats = stored.pop("marks")[:, 0]
        if store.learners.rule.finds_outliers:  # A receipt still says who was set aside.
            new["marks"][:, OUTLIERS, : outliers.shape[1]] = outliers


def _time_shadows(store: Store) -> None:
    """A shadow has no id, so it takes the time of its open round."""
    open, shadows = store.open.table.columns, store.shadows.columns
    shadowed = open["rows"]["shadow"] > 0
    shadows["context"][open["rows"]["shadow"][shadowed] - 1] = open["context"][shadowed]


def _copy_fields(source: Records, target: Records) -> None:
    for name in set(source.dtype.names) & set(target.dtype.names):
        target[name] = source[name]
