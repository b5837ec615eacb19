"""Counts the rejections of each marked sender, for `hedgerow_producer.tallies` to read."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from hedgerow.ledger.ledger import Rejection
from hedgerow.schema.limits import NAME_CHARACTERS
from hedgerow_producer.streams import Entries
from hedgerow_producer.tallies import REASONS_KEPT, Tally
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.leases import Lease

_MARKS_KEPT = 10_000
_SHOWN_CHARACTERS = 200

# A tally is replaced only by a later one, so a request that is repeated or delayed changes nothing.
# At maxmemory Redis checks only a script's first write, so that is one which frees memory.
_STORE = """
local task, tallies, order = unpack(KEYS)
if redis.call('HGET', task, 'token') ~= ARGV[1] then return 0 end
redis.call('ZREM', order, '')
for place = 3, #ARGV, 3 do
    local mark, tally, last = unpack(ARGV, place, place + 2)
    if (tonumber(redis.call('ZSCORE', order, mark)) or 0) < tonumber(last) then
        redis.call('HSET', tallies, mark, tally)
        redis.call('ZADD', order, last, mark)
    end
end
for _, mark in ipairs(redis.call('ZRANGE', order, 0, -1 - ARGV[2])) do
    redis.call('ZREM', order, mark)
    redis.call('HDEL', tallies, mark)
end
return 1
"""


class _Stored(Tally):
    last: int = 0  # The number, among all the task's rejections, of the last one counted.


def tally_rejections(
    client: Client, lease: Lease, entries: Entries, rejections: Sequence[Rejection], last: int
) -> None:
    """Call it before their commit, so that a sender who sees that commit finds them.

    `last` is the last one's number. A batch that is learnt again gives the same numbers, and so
    none is counted twice.
    """
    if not rejections:
        return
    marks = {entry_id.decode(): fields.get(b"mark", b"") for entry_id, fields in entries}
    by_mark = defaultdict(list)
    for number, rejection in enumerate(rejections, last - len(rejections) + 1):
        if 0 < len(mark := marks.get(rejection.source, b"")) <= NAME_CHARACTERS:
            by_mark[mark].append((number, rejection))
    if not by_mark:
        return
    keys, changes = lease.keys, list[object]()
    for mark, stored in zip(by_mark, client.hmget(keys.tallies, list(by_mark)), strict=True):
        tally = msgspec.json.decode(stored or b"{}", type=_Stored)
        new = [rejection for number, rejection in by_mark[mark] if number > tally.last]
        tally.add(Tally(len(new), list(map(_described, new[:REASONS_KEPT]))))
        tally.last = by_mark[mark][-1][0]
        changes += [mark, msgspec.json.encode(tally), tally.last]
    touched = keys.task, keys.tallies, keys.tally_order
    client.eval(_STORE, len(touched), *touched, lease.token, _MARKS_KEPT, *changes)


def _described(rejection: Rejection) -> str:
    event = rejection.readable[:_SHOWN_CHARACTERS].decode(errors="replace")
    reason = rejection.reason[:_SHOWN_CHARACTERS].encode(errors="replace").decode()
    return f"{reason}: {event}"
