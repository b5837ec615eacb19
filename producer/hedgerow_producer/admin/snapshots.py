"""Reads a task as it stood at one commit, while its worker goes on."""

import mmap
import tempfile
from typing import Any, NamedTuple

from hedgerow.schema.settings import Settings
from hedgerow.storage.envelope import belong_together
from hedgerow_producer.streams import Entries, id_parts
from hedgerow_producer.tasks import decode_settings
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys

_LARGE_BYTES = 2**16
# These are written again, or are small. Any other large part keeps its content until a rebuild.
_REWRITTEN = ("head", "monitor:", "parked:", "producer:", "sealed:file:")
_PARTS_A_READ = _ENTRIES_A_READ = 16
_FEW_BYTES, _MOST_PASSES = 2**26, 4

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
    """A second snapshot reads only the large parts that the first did not.

    Those wait in temporary files, since a state may be as large as the machine's spare memory.
    """

    def __init__(self, client: Client, task: str) -> None:
        self._client, self._task, self._keys = client, task, TaskKeys.of(task)
        self._large: dict[str, Any] = {}

    def take(self, *, with_backlog: bool = False) -> Snapshot:
        snapshot = self._take(with_backlog)
        if self._large and not belong_together(snapshot.parts):
            self._large = {}
            return self._take(with_backlog)
        return snapshot

    def _take(self, with_backlog: bool) -> Snapshot:
        keys = self._keys
        backlog = self._read_backlog() if with_backlog else []
        for _ in range(_MOST_PASSES):
            if self._read_large() < _FEW_BYTES:
                break
        after = backlog[-1][0] if backlog else b"0-0" if with_backlog else b""
        touched = keys.task, keys.state, keys.events
        flat, found, unread = self._client.eval(_READ_THE_REST, 3, *touched, after, *self._large)
        fields = _paired(flat)
        settings = decode_settings(self._task, fields.get(b"settings"))
        parts = {name.decode(): self._large.get(name.decode(), part) for name, part in found}
        self._large = {name: part for name, part in self._large.items() if name in parts}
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

    def _read_large(self) -> int:
        """Returns the bytes of those that were new."""
        client, keys, spans = self._client, self._keys, {}
        names = {name.decode(errors="replace") for name in client.hkeys(keys.state)}
        new = [name for name in names - self._large.keys() if not name.startswith(_REWRITTEN)]
        with tempfile.TemporaryFile() as file:
            for start in range(0, len(new), _PARTS_A_READ):
                some = new[start : start + _PARTS_A_READ]
                inline, apart = (
                    client.hmget(keys.state, some),
                    client.mget(map(keys.large_part, some)),
                )
                for name, first, second in zip(some, inline, apart, strict=True):
                    if len(part := first or second or b"") >= _LARGE_BYTES:
                        spans[name] = slice(file.tell(), file.tell() + len(part))
                        file.write(part)
            if spans:
                file.flush()
                mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                self._large |= {name: mapped[span] for name, span in spans.items()}
            return file.tell()


def _paired(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
