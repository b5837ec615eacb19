"""Where a feed has got to, kept with its task, so that a restart loses and doubles nothing.

A checkpoint is written before its entries are sent, and holds them. A feed that starts again sends
them once more under the same numbers, which the worker skips if it has seen them.
"""

import uuid
from collections.abc import Sequence
from hashlib import sha1
from typing import Generic, TypeVar

import msgspec
import redis

from hedgerow.errors import HedgerowError, StateError
from hedgerow_producer.errors import BacklogFull, NoSuchTask
from hedgerow_producer.producer import Producer
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.durability import acknowledge
from hedgerow_producer.transport.keys import TaskKeys

_Progress = TypeVar("_Progress")

# A field for the checkpoint, and one for its digest. A write whose reply was lost may come again.
_REPLACE = """
if redis.call('HEXISTS', KEYS[1], 'settings') == 0 then return 'deleted' end
local digest = redis.call('HGET', KEYS[1], ARGV[1] .. ':digest') or ''
if digest ~= ARGV[2] and digest ~= ARGV[3] then return 'moved' end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[4], ARGV[1] .. ':digest', ARGV[3])
return 'done'
"""


class _Stored(msgspec.Struct):
    producer: str
    seq: int  # Of the last entry.
    entries: list[tuple[str, bytes]]
    progress: msgspec.Raw


class FeedCheckpoint(Generic[_Progress]):
    """Call `save` or `send_entries` again if it raises because Redis cannot be reached.

    A source with no name cannot be read again, so nothing is stored for it.
    """

    def __init__(
        self, client: Client, producer: Producer, source: str | None, kind: type[_Progress]
    ) -> None:
        self._client, self._producer, self._key = client, producer, TaskKeys.of(producer.task).task
        self._field = source and f"feed:{_digest(source.encode(errors='replace'))}"
        document = self._field and client.hget(self._key, self._field)
        self._digest = _digest(document) if document else ""
        self._stored = _Stored(uuid.uuid4().hex, 0, [], msgspec.Raw())
        self.progress: _Progress | None = None
        if document:
            try:
                self._stored = msgspec.msgpack.decode(document, type=_Stored)
                self.progress = msgspec.msgpack.decode(self._stored.progress, type=kind)
            except ValueError as error:
                raise StateError(f"the feed's stored position cannot be read: {error}") from None

    def save(self, progress: _Progress, entries: Sequence[tuple[str, bytes]] = ()) -> None:
        """Record the progress, with the entries that belong to it. `send_entries` sends them."""
        packed = msgspec.Raw(msgspec.msgpack.encode(progress))
        stored = _Stored(
            self._stored.producer, self._stored.seq + len(entries), list(entries), packed
        )
        if self._field:
            self._store(msgspec.msgpack.encode(stored))
        self._stored, self.progress = stored, progress

    def send_entries(self) -> None:
        """Send the entries of the last `save`."""
        stored = self._stored
        for seq, (field, payload) in enumerate(
            stored.entries, stored.seq - len(stored.entries) + 1
        ):
            self._producer.send_entry(field, payload, stored.producer, seq)

    def _store(self, document: bytes) -> None:
        digests = self._digest, _digest(document)
        try:
            command = "EVAL", _REPLACE, 1, self._key, self._field, *digests, document
            reply = acknowledge(self._client, self._key, *command)
        except redis.OutOfMemoryError:
            raise BacklogFull("Redis has reached its maxmemory") from None
        if reply == b"deleted":
            raise NoSuchTask(self._producer.task)
        if reply == b"moved":
            raise HedgerowError("another feed is sending the same source to this task")
        self._digest = digests[1]


def _digest(data: bytes) -> str:
    return sha1(data, usedforsecurity=False).hexdigest()
