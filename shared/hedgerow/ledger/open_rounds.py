"""Rounds that wait for their outcome: a row for each (series, horizon, round).

Rows are found through hash buckets, and are also queued by their first prediction, which is the
order in which deadlines pass and in which they expire.
"""

from collections.abc import Iterator, Mapping
from typing import Final

import numpy as np

from hedgerow.jit import Struct, entry, inlined, kernel
from hedgerow.learning.learners import Learners
from hedgerow.learning.rounds import Rounds, round_table, rounds_in
from hedgerow.ledger.round_id import RoundId, is_id, load_id, new_round_id, store_id
from hedgerow.schema.arrays import Flags, Ints, Record, Records, new_record
from hedgerow.storage.row_table import enlarged

NO_ROW: Final = -1
FREE: Final = 0
PROVISIONAL: Final = 1
CLOSED: Final = 2
UNBEGUN: Final = 3  # Only paused experts have answered, so no deadline runs.

_ROW = np.dtype(
    [
        ("state", "<i4"),
        ("series", "<i4"),
        ("order", "<i8"),
        ("opened_ms", "<i8"),
        ("issued_ms", "<i8"),  # When the forecast was made,
        ("issued_learnt", "<i8"),  # how many rounds had been learnt,
        ("issued_head", "<i8"),  # how long the history was,
        ("experts", "<i8"),  # and how many experts had ever joined.
        ("key", "<i4"),
        ("shadow", "<i4"),  # One more than its row among the shadows, or 0.
    ]
)
_LINKS = np.dtype([("older", "<i4"), ("newer", "<i4"), ("next", "<i4")])
_QUEUE = np.dtype(
    [(name, "<i8") for name in ("count", "opened", "oldest", "newest", "first_provisional", "free")]
)


class OpenRounds(Struct):
    """`OpenTable` owns the arrays. Links and buckets are not saved, but worked out again."""

    rows: Records
    ids: Ints  # [rows, words]
    rounds: Rounds
    changed: Flags
    unpublished: Flags

    queue: Record
    links: Records  # `next` chains a bucket, or the free rows.
    buckets: Ints


class OpenTable:
    """The memory behind the open rounds."""

    def __init__(self, learners: Learners) -> None:
        rows = np.zeros(4, _ROW)
        columns = {"rows": rows, "rounds": np.zeros((len(rows), 1), np.int64)}
        self.table = round_table(
            columns | learners.round_columns(len(rows)), lambda rows: rows["state"] == FREE
        )
        learners.fit_rounds(self.table)
        self.queue = new_record(_QUEUE)
        self.unloaded: Mapping[int, bytes] = {}  # Stored segments, for `in_turns` alone.
        self._unpublished = np.zeros(0, np.bool_)
        self.relink()

    def reserve(self, id_words: int) -> None:
        """Make room for one more round, with this many words of id."""
        self.table.widen(id_words, "rounds")
        self._bind(self.open.links, self.open.buckets)
        if self.queue["free"] == NO_ROW:
            del self.open  # So that each old column goes as soon as it is copied.
            self.table.reserve(len(self.table) + 1)
            self.relink()

    def in_order(self) -> Ints:
        """The rows in use, oldest first."""
        rows = np.flatnonzero(self.open.rows["state"] != FREE)
        return rows[np.argsort(self.open.rows["order"][rows])]

    def in_turns(self, most: int) -> Iterator[Ints]:
        """The rows in use, some at a time. Those that are `unloaded` take the table in turns."""
        if not self.unloaded:
            rows = self.in_order()
            yield from (rows[start : start + most] for start in range(0, len(rows), most))
        replaced = np.zeros(0, np.bool_)
        for number in sorted(self.unloaded, reverse=True):
            rows, columns, experts = self.table.unpack(self.unloaded[number])
            replaced = enlarged(replaced, (int(rows.max()) + 1,))
            current = np.flatnonzero(~replaced[rows] & (columns["rows"]["state"] != FREE))
            replaced[rows] = True
            for start in range(0, len(current), most):
                some = {name: one[current[start : start + most]] for name, one in columns.items()}
                self.table.put(places := np.arange(len(some["rows"])), some, experts)
                self._bind(self.open.links, self.open.buckets)
                yield places

    def relink(self) -> None:
        """Work out the links and buckets from the rows."""
        size = len(self.table)
        self._unpublished = enlarged(self._unpublished, (size,))
        self._bind(np.zeros(size, _LINKS), np.full(2 << size.bit_length(), NO_ROW))
        _relink(self.open, new_round_id(), np.argsort(self.open.rows["order"]))

    def _bind(self, links: Records, buckets: Ints) -> None:
        table, rounds = self.table, rounds_in(self.table)
        rows, ids = table.columns["rows"], table.columns["rounds"]
        self.open = OpenRounds(
            rows, ids, rounds, table.changed, self._unpublished, self.queue, links, buckets
        )


@kernel
def take_id(open: OpenRounds, row: int, round_id: RoundId) -> None:
    load_id(round_id, open.rows[row].series, open.ids[row])


@kernel
def next_of_id(open: OpenRounds, round_id: RoundId, after: int) -> int:
    """The round's rows, one for each horizon, oldest first. Start with NO_ROW."""
    bucket = bucket_of(open, round_id.info.hash)
    row = open.buckets[bucket] if after == NO_ROW else open.links[after].next
    while row != NO_ROW and not is_id(round_id, open.rows[row].series, open.ids[row]):
        row = open.links[row].next
    return row


@kernel
def find_row(open: OpenRounds, round_id: RoundId, key: int) -> int:
    row = next_of_id(open, round_id, NO_ROW)
    while row != NO_ROW and open.rows[row].key != key:
        row = next_of_id(open, round_id, row)
    return row


@kernel
def add_row(open: OpenRounds, round_id: RoundId, key: int, time_ms: int) -> int:
    row = open.queue.free
    open.queue.free = open.links[row].next
    open.queue.opened += 1
    new = open.rows[row]
    new.state, new.series, new.key = PROVISIONAL, round_id.info.series, key
    new.order, new.opened_ms = open.queue.opened, time_ms
    store_id(round_id, open.ids[row])
    _link(open, round_id, row)
    return row


@kernel
def remove_row(open: OpenRounds, round_id: RoundId, row: int) -> None:
    queue, links = open.queue, open.links
    bucket = bucket_of(open, round_id.info.hash)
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
def begin_again(open: OpenRounds, round_id: RoundId, row: int, time_ms: int) -> None:
    """Send an unbegun row to the back of the queue. The row that is freed last is taken first."""
    remove_row(open, round_id, row)
    add_row(open, round_id, int(np.int64(open.rows[row].key)), time_ms)


@kernel
def mark(open: OpenRounds, row: int, state: int) -> None:
    """As CLOSED or UNBEGUN."""
    open.rows[row].state = state
    open.changed[row], open.unpublished[row] = True, False
    first = open.queue.first_provisional
    while first != NO_ROW and open.rows[first].state != PROVISIONAL:
        first = open.links[first].newer
    open.queue.first_provisional = first


@inlined
def bucket_of(open: OpenRounds, hash: int) -> int:
    return hash & (len(open.buckets) - 1)


@kernel
def _link(open: OpenRounds, round_id: RoundId, row: int) -> None:
    queue, links = open.queue, open.links
    links[row].next, links[row].older, links[row].newer = NO_ROW, queue.newest, NO_ROW
    last = open.buckets[bucket_of(open, round_id.info.hash)]
    if last == NO_ROW:
        open.buckets[bucket_of(open, round_id.info.hash)] = row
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
def _relink(open: OpenRounds, round_id: RoundId, by_order: Ints) -> None:
    queue = open.queue
    queue.count = 0
    queue.oldest = queue.newest = queue.first_provisional = queue.free = NO_ROW
    for index in range(len(by_order)):
        row = by_order[index]
        queue.opened = max(queue.opened, open.rows[row].order)
        if open.rows[row].state != FREE:
            take_id(open, row, round_id)
            _link(open, round_id, row)
    for row in range(len(by_order) - 1, -1, -1):
        if open.rows[row].state == FREE:
            open.links[row].next, queue.free = queue.free, row
