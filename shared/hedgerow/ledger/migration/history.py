"""Converts the history of format 1. Its parts were smaller, so every record and position moves."""

from array import array
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.ledger.archive.life import life
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.segments import join_chunks
from hedgerow.ledger.history.stretch import empty_rounds, part_words
from hedgerow.ledger.latest import at_position, at_row
from hedgerow.ledger.migration import format_1 as old
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.ledger.round_time import times_of
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Flags, Ints, Records, size_of
from hedgerow.schema.ids import join_ids

_SIZE_MASK = 2**old.SIZE_BITS - 1
_LONG_AGO = -1  # For a part whose learning has been forgotten.
_PARTS_AT_ONCE = 2**16


class _Records(NamedTuple):
    """An item for each. Starts and sizes are in the old words."""

    starts: Ints
    ends: Ints
    shapes: Ints
    experts: Ints
    headers: Ints  # With the id, and for a marker its body too.
    parts: Ints
    part_sizes: Ints


class _Move(NamedTuple):
    """From old positions to new ones.

    The new history begins where the old one ends, so that no chunk takes an old one's name: a
    reader of snapshots keeps chunks by their names.
    """

    before: Ints  # Of each record, and then the head.
    after: Ints

    def position(self, position: Any, added: int = 0) -> Any:
        """With 1 `added` it is a link, and 0 is none."""
        wanted = position - added
        moved = np.where(
            wanted < self.before[0],
            wanted - self.before[0] + self.after[0],
            self.after[np.searchsorted(self.before, wanted).clip(max=len(self.after) - 1)],
        )
        return np.where(position < added, position, moved + added)


def load_history(store: Store, tail: int, head: int, chunks: Mapping[int, bytes]) -> None:
    """The open rounds and the counts must be loaded, since they hold positions too."""
    words, components = join_chunks(chunks, tail, head), store.learners.components
    records = _records_of(words, components, store.settings.kind == "actions")
    part_sizes = size_of(log.part_fields(components, 0, 0)) + (1 + components) * records.experts
    starts = np.append(0, np.cumsum(sizes := records.headers + records.parts * part_sizes))
    move, new = (
        _Move(tail + np.append(records.starts, len(words)), head + starts),
        np.empty(starts[-1], np.int64),
    )

    new[_spans(starts[:-1], records.headers)] = words[_spans(records.starts, records.headers)]
    markers, ids = records.shapes & old.MARKER != 0, _id_words(records.shapes)
    new[starts[:-1]] = (
        sizes | records.experts << log.EXPERTS_SHIFT | ids << log.ID_SHIFT | markers * log.MARKER
    )
    noted = markers & (words[records.starts + old.FINGERPRINT] == old.ANNOTATION)
    links = _spans(
        (starts[:-1] + old.HEADER_WORDS + ids)[noted], np.full(noted.sum(), old.ANNOTATION_LINKS)
    )
    new[links] = move.position(new[links], 1)

    owners = np.repeat(np.arange(len(sizes)), records.parts)
    numbers = _spans(np.zeros_like(sizes), records.parts)
    sources = (records.starts + records.headers)[owners] + numbers * records.part_sizes[owners]
    targets = (starts[:-1] + records.headers)[owners] + numbers * part_sizes[owners]
    heads = _heads(words, records, move, owners, numbers, sources)
    shapes = (records.experts << 1 | (records.shapes & old.OUTPUTS != 0))[owners]
    for shape in np.unique(shapes).tolist():
        rows = np.flatnonzero(shapes == shape)
        for some in np.array_split(rows, 1 + len(rows) // _PARTS_AT_ONCE):
            stored = words[
                sources[some, np.newaxis] + np.arange(records.part_sizes[owners[some[0]]])
            ]
            parts = _converted(store, stored.view(np.float64), heads[some], shape >> 1, shape & 1)
            new[targets[some, np.newaxis] + np.arange(parts.shape[1])] = parts

    waiting = store.open.table.columns["rows"]
    waiting["issued_head"] = move.position(waiting["issued_head"])
    for name, added in old.POSITIONS.items():
        store.counts[name] = move.position(store.counts[name], added)
    _store(store, head, new, starts)


def find_latest(store: Store) -> None:
    """Format 1 did not keep each key's latest forecast. See `latest.note_latest`."""
    found: dict[tuple[str, str], tuple[int, float]] = {}
    for window in life(store):
        rows = window.filter(pl.col("round") != "")
        times = times_of(join_ids(rows["round"].to_list()), len(rows)).tolist()
        places = rows.select("series", "horizon", "row", "position").rows()
        for (series, horizon, row, position), time in zip(places, times, strict=True):
            if not ((earlier := found.get((series, horizon))) and time < earlier[1]):
                found[series, horizon] = at_position(position) if row is None else at_row(row), time
    for key, (place, time) in found.items():
        own = store.learners.learning.keys[store.symbols.key_of(*key)]
        own["latest"], own["latest_time"] = place, time


def _store(store: Store, base: int, words: Ints, starts: Ints) -> None:
    """In pieces of the usual size, with room for all of them."""
    step, sealed = store.sealed.piece_words, store.sealed
    sealed.numbers["extra_words"] = max(
        0, len(words) + 2 * step - store.settings.history_bytes // 8
    )
    store.replaced.add("history")
    if len(words) <= step:
        store.history.load(base, words)
        store.history.log["began_ms"] = store.counts["now_ms"]
        return
    cuts = np.unique(starts[starts.searchsorted([*range(0, len(words), step), len(words)])])
    hashes = name_hashes(store.symbols.series)
    for start, stop in pairwise(cuts.tolist()):
        store.history.load(base + start, words[start:stop])
        sealed.seal(store.symbols.names, hashes, 0)


def _records_of(words: Ints, components: int, keeps_weights: bool) -> _Records:
    found, start, view = array("q"), 0, words.data
    while start < len(words):
        found.append(start)
        if not (size := view[start] & _SIZE_MASK):
            raise ValueError("a record of its history has no size")
        start += size
    starts = np.frombuffer(found, np.int64)
    shapes = words[starts]
    sizes, experts = shapes & _SIZE_MASK, shapes >> old.SIZE_BITS & 2**old.EXPERTS_BITS - 1
    headers = np.where(shapes & old.MARKER, sizes, old.HEADER_WORDS + _id_words(shapes))
    part_sizes = old.PART_WORDS + components * (1 + experts) + keeps_weights * experts
    part_sizes += (shapes & old.OUTPUTS != 0) * (old.OUTPUT_WORDS + components + experts)
    return _Records(
        starts,
        starts + sizes,
        shapes,
        experts,
        headers,
        (sizes - headers) // part_sizes,
        part_sizes,
    )


def _heads(
    words: Ints, records: _Records, move: _Move, owners: Ints, numbers: Ints, sources: Ints
) -> Records:
    heads, bits = np.zeros(len(owners), log.PART), words[sources]
    bits, heads["key"] = np.divmod(bits, 1 << old.KEY_BITS)
    bits, learnt = np.divmod(bits, 1 << old.LEARNT_BITS)
    distances, joined = np.divmod(bits, 1 << old.JOINED_BITS)
    heads["issued"] = move.position(move.before[owners] - distances)
    heads["experts_at_issue"] = records.experts[owners] - joined
    heads["step"] = words[sources + old.PART_STEP].view(np.float64)

    earlier, carried = _earlier_parts(words, records, move, owners, numbers)
    heads["change"] = np.where(carried, log.CHANGED, log.NEW)
    origins = np.where(carried & (learnt == old.LEARNT_BEFORE), earlier, np.arange(len(owners)))
    while (origins != origins[origins]).any():
        origins = origins[origins]
    known, first = learnt[origins] == old.LEARNT_HERE, owners[origins]
    unknown = np.where(learnt == old.UNLEARNT, log.NEVER, _LONG_AGO)
    heads["settled"] = np.where(known, move.after[first], unknown)
    heads["settled_ms"] = known * (words[records.starts[first] + 1] >> old.TIME_SHIFT)
    heads["experts_at_outcome"] = known * records.experts[first]
    return heads


def _earlier_parts(
    words: Ints, records: _Records, move: _Move, owners: Ints, numbers: Ints
) -> tuple[Ints, Flags]:
    """Where each part is in the version before, and whether it is there."""
    links = np.where(records.shapes & old.LINKED, words[records.ends - 1], -1)
    previous = np.searchsorted(move.before, links)[owners]
    found = (links[owners] >= move.before[0]) & (numbers < records.parts[previous])
    return (np.cumsum(records.parts) - records.parts)[previous] + numbers, found


def _converted(store: Store, stored: Any, heads: Records, experts: int, has_outputs: int) -> Ints:
    components = store.learners.components
    rounds = empty_rounds(len(stored), components, store.symbols.experts[:experts], 0)
    lower, upper, correction, values, weights = rounds.split()
    cuts = np.cumsum([old.PART_WORDS, components, components * experts])
    _, values[:], predictions, rest = np.split(stored, cuts, axis=1)
    rounds.heads[:] = heads
    rounds.predictions[:] = predictions.reshape(len(stored), components, experts).swapaxes(1, 2)
    radii = stored[:, old.PART_RADIUS]
    lower[:], upper[:] = values[:, 0] - radii, values[:, 0] + radii
    if store.settings.kind == "actions":
        weights[:] = np.where(np.isnan(rounds.predictions[:, :, 0]), np.nan, rest[:, :experts])
    elif has_outputs:
        correction[:] = rest[:, old.OUTPUT_CORRECTION]
        weights[:] = rest[:, old.OUTPUT_WORDS + components :]
    return part_words(rounds)


def _id_words(shapes: Ints) -> Ints:
    return shapes >> old.SIZE_BITS + old.EXPERTS_BITS & 2**old.ID_BITS - 1


def _spans(starts: Ints, lengths: Ints) -> Ints:
    """The indexes in each of some ranges, one after another."""
    return np.asarray(
        np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    )
