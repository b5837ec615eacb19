"""Converts the history of format 1, in which an interval was a radius.

Each radius becomes two ends, so every record moves, and so does every position that is stored.
"""

from array import array
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hedgerow.ledger.history.records import first_words
from hedgerow.ledger.history.segments import join_chunks
from hedgerow.ledger.migration import format_1 as old
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Ints

_SIZE_MASK = 2**old.SIZE_BITS - 1


class _Layout(NamedTuple):
    """Where things are, as indexes of the old words."""

    records: Ints
    parts: Ints
    record_of_part: Ints
    radii: Ints
    forecasts: Ints  # The one that goes with each radius.
    positions: Ints  # Of each record's version before.
    links: Ints  # An annotation's, each a position plus one, or 0.


class _Move(NamedTuple):
    """From old positions to new ones.

    The new history begins where the old one ends, so that no chunk takes an old one's name: a
    reader of snapshots keeps chunks by their names.
    """

    tail: int
    head: int
    radii: Ints  # In order.

    def position(self, position: Any, added: int = 0) -> Any:
        """With 1 `added` it is a link, and 0 is none."""
        index = position - added - self.tail
        moved = self.head + index + np.searchsorted(self.radii, index) + added
        return np.where(position < added, position, moved)


def load_history(store: Store, chunks: Mapping[int, bytes]) -> None:
    """The open rounds and the counts must be loaded, since they hold positions too."""
    log, rows = store.history.log, store.open.table.columns["rows"]
    tail, head = int(log["tail"]), int(log["head"])
    words = np.empty(head - tail, np.int64)
    join_chunks(chunks, tail, words)
    layout = _layout_of(words, store.learners.components, store.settings.kind == "actions")
    move = _Move(tail, head, np.sort(layout.radii))
    _repoint(words, layout, move)
    words = _with_both_ends(words, layout)

    rows["issued_head"] = move.position(rows["issued_head"])
    for name, added in old.POSITIONS.items():
        store.counts[name] = move.position(store.counts[name], added)
    log["tail"], log["head"] = head, head + len(words)
    store.history.restore({head: words.view(np.uint8).data}, saved=False)
    store.replaced.add("history")


def _layout_of(words: Ints, components: int, keeps_weights: bool) -> _Layout:
    records = _record_starts(words)
    shapes = words[records]
    ends, (experts, id_words) = records + (shapes & _SIZE_MASK), _experts_and_id_words(shapes)
    bodies = records + old.HEADER_WORDS + id_words
    is_marker, has_outputs = shapes & old.MARKER != 0, shapes & old.OUTPUTS != 0

    bare = old.PART_WORDS + components * (1 + experts) + keeps_weights * experts
    part_words = bare + has_outputs * (old.OUTPUT_WORDS + components + experts)
    counts = np.where(is_marker, 0, (ends - bodies) // part_words)
    owners = np.repeat(np.arange(len(records)), counts)
    numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    parts = bodies[owners] + numbers * part_words[owners]
    outputs = (parts + bare[owners])[has_outputs[owners]]

    annotations = bodies[is_marker & (words[records + old.FINGERPRINT] == old.ANNOTATION)]
    return _Layout(
        records,
        parts,
        records[owners],
        radii=np.append(parts + old.PART_RADIUS, outputs + old.OUTPUT_RADIUS),
        forecasts=np.append(parts + old.PART_WORDS, outputs + old.OUTPUT_WORDS),
        positions=ends[shapes & old.LINKED != 0] - 1,
        links=(annotations[:, np.newaxis] + np.arange(old.ANNOTATION_LINKS)).ravel(),
    )


def _record_starts(words: Ints) -> Ints:
    starts, start, view, end = array("q"), 0, words.data, len(words)
    while start < end:
        starts.append(start)
        if not (size := view[start] & _SIZE_MASK):
            raise ValueError("a record of its history has no size")
        start += size
    return np.frombuffer(starts, np.int64)


def _experts_and_id_words(shapes: Ints) -> tuple[Ints, Ints]:
    experts, id_words = shapes >> old.SIZE_BITS, shapes >> old.SIZE_BITS + old.EXPERTS_BITS
    return experts & 2**old.EXPERTS_BITS - 1, id_words & 2**old.ID_BITS - 1


def _repoint(words: Ints, layout: _Layout, move: _Move) -> None:
    """Write the sizes, positions and distances that will hold once the records have grown."""
    shapes, starts = words[layout.records], move.tail + layout.records
    sizes = np.diff(move.position(np.append(starts, move.head)))
    flags = (shapes & flag != 0 for flag in (old.MARKER, old.OUTPUTS, old.LINKED))
    words[layout.records] = first_words(sizes, *_experts_and_id_words(shapes), *flags)
    words[layout.positions] = move.position(words[layout.positions])
    words[layout.links] = move.position(words[layout.links], 1)

    distances, keys = np.divmod(words[layout.parts], 1 << old.DISTANCE_SHIFT)
    starts = move.tail + layout.record_of_part
    distances = move.position(starts) - move.position(starts - distances)
    words[layout.parts] = keys | distances.clip(max=old.MOST_DISTANCE) << old.DISTANCE_SHIFT


def _with_both_ends(words: Ints, layout: _Layout) -> Ints:
    numbers = words.view(np.float64)
    forecasts, radii = numbers[layout.forecasts], numbers[layout.radii]
    numbers[layout.radii] = forecasts - radii
    return np.insert(words, layout.radii + 1, (forecasts + radii).view(np.int64))
