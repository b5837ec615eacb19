"""Appends entries to a task's events stream: in order, safe to repeat, when there is room."""

import time
import uuid
from typing import NamedTuple

import redis

from hedgerow.errors import HedgerowError
from hedgerow.schema.settings import Settings, make_settings
from hedgerow_producer.errors import BacklogFull, NoSuchTask, Unreachable
from hedgerow_producer.tasks import ensure_task_async
from hedgerow_producer.transport.connection import OUTAGES, Client, unreachable, zero_copy
from hedgerow_producer.transport.durability import acknowledged
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.sync import pause, reply

_LONGEST_PAUSE_SECONDS = 0.25
_NOT_RETRIED = (
    redis.AuthenticationError,
    redis.exceptions.NoPermissionError,
    redis.exceptions.MovedError,  # A cluster's client follows these itself.
)


class StreamEntry(NamedTuple):
    """The worker applies each (producer, seq) once, however often it is sent."""

    field: str
    payload: bytes
    producer: str | None = None
    seq: int = 0


class Sender:
    """For one caller at a time. Given the task's settings, it never creates the task."""

    def __init__(self, client: Client, task: str, settings: Settings | None = None) -> None:
        self.client, self._task, self._keys = client, task, TaskKeys.of(task)
        self._producer, self._seq = uuid.uuid4().hex, 0
        self._settings = settings
        self._may_create = not settings  # A deleted task must not come back with defaults.
        self._may_be_full = True
        self.kind = "point"  # The kind that the task gets if this sender creates it.
        self.last_id: bytes | None = None

    def entry(self, field: str, payload: bytes) -> StreamEntry:
        """Number an entry. It must be delivered before any later one."""
        self._seq += 1
        return StreamEntry(field, payload, self._producer, self._seq)

    async def deliver(self, entry: StreamEntry, timeout: float) -> bytes:
        """Keep trying until Redis has the entry, and return its id, or raise at the timeout."""
        give_up, seconds = time.monotonic() + timeout, 0.001
        while True:
            failure: HedgerowError
            try:
                return await self._append(entry)
            except (BacklogFull, NoSuchTask) as error:
                failure = error
            except redis.OutOfMemoryError:
                failure = BacklogFull("Redis has reached its maxmemory")
            except _NOT_RETRIED as error:
                raise unreachable(self.client, error) from error
            except OUTAGES as error:
                failure = unreachable(self.client, error)
            except redis.RedisError as error:
                failure = Unreachable(f"Redis refused the events: {error}")
            if time.monotonic() >= give_up:
                raise failure
            await pause(self.client, seconds)
            seconds = min(2 * seconds, _LONGEST_PAUSE_SECONDS)

    async def _append(self, entry: StreamEntry) -> bytes:
        client, keys = self.client, self._keys
        if self._settings is None:
            defaults = make_settings(kind=self.kind) if self._may_create else None
            self._settings = await ensure_task_async(client, self._task, defaults)
            self._may_create = False
        limit = self._settings.backlog_bytes
        if self._may_be_full:
            size, entries = await reply(
                client.pipeline().get(keys.backlog).xlen(keys.events).execute()
            )
            if entries and int(size or 0) >= limit:
                raise BacklogFull(
                    f"task {self._task!r} has {limit:,} bytes of events waiting, its backlog_bytes;"
                    " is a worker running?"
                )

        # A transaction, because Lua would copy and hash the whole payload.
        dedup_key = ("producer", entry.producer, "seq", entry.seq) if entry.producer else ()
        fields = entry.field, zero_copy(entry.payload), *dedup_key
        entry_id, size = await acknowledged(
            client,
            keys.events,
            ("XADD", keys.events, "NOMKSTREAM", "*", *fields),
            ("INCRBY", keys.backlog, len(entry.payload)),
        )
        if entry_id is None:
            self._settings = None
            await reply(client.delete(keys.backlog))
            return await self._append(entry)
        self.last_id, self._may_be_full = entry_id, size >= limit
        return bytes(entry_id)
