"""Reads a task as it stood at one commit, while its worker goes on."""

from typing import NamedTuple

from hedgerow.schema.settings import Settings
from hedgerow_producer.streams import Entries, id_parts
from hedgerow_producer.tasks import decode_settings
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys

_SEALED_BYTES = 2**16  # A chunk of history this large is never written again.
_CHUNKS_A_READ = _ENTRIES_A_READ = 16

# A script blocks Redis, so this one skips the parts and entries that were read beforehand.
_READ_THE_REST = """
local task, state, events = unpack(KEYS)
local known, parts = {}, {}
for place = 2, #ARGV do known[ARGV[place]] = true end
for _, name in ipairs(redis.call('HKEYS', state)) do
    local part = not known[name] and redis.call('HGET', state, name)
    if part == '' then part = redis.call('GET', state .. ':' .. name) or '' end
    parts[#parts + 1] = {name, part}
end
local unread = ARGV[1] ~= '' and redis.call('XRANGE', events, '(' .. ARGV[1], '+') or {}
return {redis.call('HGETALL', task), parts, unread}
"""


class Snapshot(NamedTuple):
    settings: Settings
    fields: dict[bytes, bytes]  # Of the task's hash.
    parts: dict[str, bytes]
    backlog: Entries


class SnapshotReader:
    """A second snapshot reads only the history that the first did not."""

    def __init__(self, client: Client, task: str) -> None:
        self._client, self._task, self._keys = client, task, TaskKeys.of(task)
        self._sealed: dict[str, bytes] = {}

    def take(self, *, with_backlog: bool = False) -> Snapshot:
        keys = self._keys
        backlog = self._read_backlog() if with_backlog else []
        self._read_history()
        after = backlog[-1][0] if backlog else b"0-0" if with_backlog else b""
        touched = keys.task, keys.state, keys.events
        flat, found, unread = self._client.eval(_READ_THE_REST, 3, *touched, after, *self._sealed)
        fields = _paired(flat)
        settings = decode_settings(self._task, fields.get(b"settings"))
        parts = {name.decode(): self._sealed.get(name.decode(), part) for name, part in found}
        self._sealed = {name: part for name, part in self._sealed.items() if name in parts}
        backlog += [(entry_id, _paired(entry)) for entry_id, entry in unread]
        position = id_parts(fields[b"position"])
        return Snapshot(settings, fields, parts, [e for e in backlog if id_parts(e[0]) > position])

    def _read_backlog(self) -> Entries:
        """No further than its present end, which a busy producer would keep moving."""
        client, stream = self._client, self._keys.events
        entries: Entries = []
        for end, _ in client.xrevrange(stream, count=1):
            after, count = b"0-0", _ENTRIES_A_READ
            while page := client.xrange(stream, b"(" + after, end, count):
                entries += page
                size = sum(len(value) for _, fields in page for value in fields.values())
                after = page[-1][0]
                count = min(2 * count, 1000) if size < 2**20 else _ENTRIES_A_READ
        return entries

    def _read_history(self) -> None:
        client, keys = self._client, self._keys
        names = {name.decode() for name in client.hkeys(keys.state) if name.startswith(b"history:")}
        new = list(names - self._sealed.keys())
        for start in range(0, len(new), _CHUNKS_A_READ):
            some = new[start : start + _CHUNKS_A_READ]
            inline, apart = client.hmget(keys.state, some), client.mget(map(keys.large_part, some))
            for name, first, second in zip(some, inline, apart, strict=True):
                if len(part := first or second or b"") >= _SEALED_BYTES:
                    self._sealed[name] = part


def _paired(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
