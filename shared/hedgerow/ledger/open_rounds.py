"""Rounds that wait for their outcome: a row for each (series, horizon, round).

Rows are found through hash buckets, and are also queued by their first prediction, which is the
order in which deadlines pass and in which they expire.
"""

from typing import Final, NamedTuple

import numpy as np

from hedgerow.jit.decorators import entry, kernel
from hedgerow.jit.structs import by_reference, pinned
from hedgerow.ledger.round_id import Key, is_key, load_key, new_key, store_key
from hedgerow.rules.interface import Round
from hedgerow.schema.arrays import Flags, Floats, Ints, Record, Records, new_record
from hedgerow.storage.row_table import RowTable, enlarged

NO_ROW: Final = -1
FREE: Final = 0
PROVISIONAL: Final = 1
CLOSED: Final = 2

_ROW = np.dtype(
    [
        ("state", "<i4"),
        ("weights_shown", "<i4"),  # Whether it is published with weights, as a block's is not.
        ("series", "<i4"),
        ("lane", "<i4"),
        ("order", "<i8"),
        ("opened_ms", "<i8"),
        ("issued_learnt", "<i8"),  # How many lessons had been learnt when the forecast was made,
        ("issued_head", "<i8"),  # how long the history was,
        ("experts", "<i4"),  # and how many experts there were.
        ("shadow", "<i4"),  # One more than its row among the shadows, or 0.
    ]
)
_LINKS = np.dtype([("older", "<i4"), ("newer", "<i4"), ("next", "<i4")])
_QUEUE = np.dtype(
    [(name, "<i8") for name in ("count", "opened", "oldest", "newest", "first_provisional", "free")]
)


@by_reference
class OpenRounds(NamedTuple):
    """`OpenTable` owns the arrays. Links and buckets are not saved, but worked out again."""

    rows: Records
    rounds: Ints
    predictions: Floats
    weights: Floats
    forecast: Floats
    notes: Floats
    memo: Floats
    marks: Floats
    changed: Flags
    unpublished: Flags

    queue: Record
    links: Records  # `next` chains a bucket, or the free rows.
    buckets: Ints


class OpenTable:
    """The memory behind the open rounds."""

    def __init__(self, example: Round) -> None:
        held = {name: part for name, part in example._asdict().items() if name != "presence"}
        self.table = RowTable(
            {"rows": np.zeros(4, _ROW), "rounds": np.zeros((4, 1), np.int64)}
            | {name: np.zeros((4, *part.shape)) for name, part in held.items()},
            fills={"predictions": np.nan},
            vacant=lambda rows: self.table.columns["rows"]["state"][rows] == FREE,
        )
        self.queue = new_record(_QUEUE)
        self._unpublished = np.zeros(0, np.bool_)
        self.open = self._bind(np.zeros(0, _LINKS), np.zeros(0, np.int64))
        self.relink()

    def reserve(self, width: int, id_words: int) -> None:
        """Make room for one more round, with this many columns of experts and words of id."""
        self.table.widen(width, "predictions", "weights", "marks")
        self.table.widen(id_words, "rounds")
        self.open = self._bind(self.open.links, self.open.buckets)
        if self.queue["free"] == NO_ROW:
            self.table.reserve(len(self.table) + 1)
            self.relink()

    def relink(self) -> None:
        """Work out the links and buckets from the rows."""
        size = len(self.table)
        self._unpublished = enlarged(self._unpublished, (size,))
        self.open = self._bind(np.zeros(size, _LINKS), np.full(2 << size.bit_length(), NO_ROW))
        _relink(pinned(self.open), pinned(new_key()), np.argsort(self.open.rows["order"]))

    def _bind(self, links: Records, buckets: Ints) -> OpenRounds:
        return OpenRounds(
            changed=self.table.changed,
            unpublished=self._unpublished,
            queue=self.queue,
            links=links,
            buckets=buckets,
            **self.table.columns,
        )


@kernel
def round_at(open: OpenRounds, row: int, presence: Floats) -> Round:
    return Round(
        open.predictions[row],
        presence,
        open.weights[row],
        open.forecast[row],
        open.notes[row],
        open.memo[row],
        open.marks[row],
    )


@kernel
def take_key(open: OpenRounds, row: int, key: Key) -> None:
    load_key(key, open.rows[row].series, open.rounds[row])


@kernel
def next_of_key(open: OpenRounds, key: Key, after: int) -> int:
    """The key's rows, one for each horizon, oldest first. Start with NO_ROW."""
    row: int = open.buckets[_bucket(open, key)] if after == NO_ROW else open.links[after].next
    while row != NO_ROW and not is_key(key, open.rows[row].series, open.rounds[row]):
        row = open.links[row].next
    return row


@kernel
def find_row(open: OpenRounds, key: Key, lane: int) -> int:
    row = next_of_key(open, key, NO_ROW)
    while row != NO_ROW and open.rows[row].lane != lane:
        row = next_of_key(open, key, row)
    return row


@kernel
def add_row(open: OpenRounds, key: Key, lane: int, time_ms: int) -> int:
    row: int = open.queue.free
    open.queue.free = open.links[row].next
    open.queue.opened += 1
    new = open.rows[row]
    new.state, new.series, new.lane = PROVISIONAL, key.info.series, lane
    new.order, new.opened_ms = open.queue.opened, time_ms
    store_key(key, open.rounds[row])
    _link(open, key, row)
    return row


@kernel
def remove_row(open: OpenRounds, key: Key, row: int) -> None:
    queue, links = open.queue, open.links
    bucket = _bucket(open, key)
    if open.buckets[bucket] == row:
        open.buckets[bucket] = links[row].next
    else:
        before = open.buckets[bucket]
        while links[before].next != row:
            before = links[before].next
        links[before].next = links[row].next

    older, newer = links[row].older, links[row].newer
    if older == NO_ROW:
        queue.oldest = newer
    else:
        links[older].newer = newer
    if newer == NO_ROW:
        queue.newest = older
    else:
        links[newer].older = older
    queue.count -= 1
    open.rows[row].state = FREE
    open.changed[row] = True
    links[row].next, queue.free = queue.free, row


@kernel
def mark_closed(open: OpenRounds, row: int) -> None:
    open.rows[row].state = CLOSED
    open.changed[row], open.unpublished[row] = True, False
    first = open.queue.first_provisional
    while first != NO_ROW and open.rows[first].state != PROVISIONAL:
        first = open.links[first].newer
    open.queue.first_provisional = first


@kernel
def _bucket(open: OpenRounds, key: Key) -> int:
    bucket: int = key.info.hash & (len(open.buckets) - 1)
    return bucket


@kernel
def _link(open: OpenRounds, key: Key, row: int) -> None:
    queue, links = open.queue, open.links
    links[row].next, links[row].older, links[row].newer = NO_ROW, queue.newest, NO_ROW
    last = open.buckets[_bucket(open, key)]
    if last == NO_ROW:
        open.buckets[_bucket(open, key)] = row
    else:
        while links[last].next != NO_ROW:
            last = links[last].next
        links[last].next = row

    if queue.newest == NO_ROW:
        queue.oldest = row
    else:
        links[queue.newest].newer = row
    queue.newest = row
    queue.count += 1
    if queue.first_provisional == NO_ROW and open.rows[row].state == PROVISIONAL:
        queue.first_provisional = row


@entry
def _relink(open: OpenRounds, key: Key, by_order: Ints) -> None:
    queue = open.queue
    queue.count = 0
    queue.oldest = queue.newest = queue.first_provisional = queue.free = NO_ROW
    for place in range(len(by_order)):
        row = by_order[place]
        queue.opened = max(queue.opened, open.rows[row].order)
        if open.rows[row].state != FREE:
            take_key(open, row, key)
            _link(open, key, row)
    for row in range(len(by_order) - 1, -1, -1):
        if open.rows[row].state == FREE:
            open.links[row].next, queue.free = queue.free, row
