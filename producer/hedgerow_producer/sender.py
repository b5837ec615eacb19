"""Appends entries to a task's events stream: in order, safe to repeat, when there is room."""

import time
import uuid
from typing import NamedTuple

import redis

from hedgerow.errors import HedgerowError
from hedgerow.schema.settings import Settings, make_settings
from hedgerow_producer.errors import BacklogFull, NoSuchTask, Unreachable
from hedgerow_producer.tasks import ensure_task_async
from hedgerow_producer.transport.connection import OUTAGES, Client, uncopied, unreachable
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.replicas import acknowledged
from hedgerow_producer.transport.sync import pause, reply

_LONGEST_PAUSE_SECONDS = 0.25
_HOPELESS = (
    redis.AuthenticationError,
    redis.exceptions.NoPermissionError,
    redis.exceptions.MovedError,  # A cluster's client follows these itself.
)


class Entry(NamedTuple):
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
        self.kind = "point"  # Of the task, should this have to create it.
        self.last_id: bytes | None = None

    def entry(self, field: str, payload: bytes) -> Entry:
        """Number an entry. It must be delivered before any later one."""
        self._seq += 1
        return Entry(field, payload, self._producer, self._seq)

    async def deliver(self, entry: Entry, timeout: float) -> bytes:
        """Keep trying until Redis has the entry, and return its id, or raise the obstacle."""
        give_up, seconds = time.monotonic() + timeout, 0.001
        while True:
            problem: HedgerowError
            try:
                return await self._append(entry)
            except (BacklogFull, NoSuchTask) as error:
                problem = error
            except redis.OutOfMemoryError:
                problem = BacklogFull("Redis has reached its maxmemory")
            except _HOPELESS as error:
                raise unreachable(self.client, error) from error
            except OUTAGES as error:
                problem = unreachable(self.client, error)
            except redis.RedisError as error:
                problem = Unreachable(f"Redis refused the events: {error}")
            if time.monotonic() >= give_up:
                raise problem
            await pause(self.client, seconds)
            seconds = min(2 * seconds, _LONGEST_PAUSE_SECONDS)

    async def _append(self, entry: Entry) -> bytes:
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
        stamp = ("producer", entry.producer, "seq", entry.seq) if entry.producer else ()
        entry_id, size = await acknowledged(
            client,
            keys.events,
            ("XADD", keys.events, "NOMKSTREAM", "*", entry.field, uncopied(entry.payload), *stamp),
            ("INCRBY", keys.backlog, len(entry.payload)),
        )
        if entry_id is None:
            self._settings = None
            await reply(client.delete(keys.backlog))
            return await self._append(entry)
        self.last_id, self._may_be_full = entry_id, size >= limit
        return bytes(entry_id)
