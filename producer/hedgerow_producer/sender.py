"""Appends entries to a task's events streams: in order, safe to repeat, when there is room."""

import time
import uuid
from contextlib import suppress
from typing import NamedTuple

import redis

from hedgerow.errors import HedgerowError, StateError
from hedgerow.schema.settings import Settings, make_settings
from hedgerow_producer.errors import BacklogFull, NoSuchTask, Unreachable
from hedgerow_producer.routing import split_entry
from hedgerow_producer.tallies import Marked
from hedgerow_producer.tasks import count_partitions, decode_settings, ensure_task_async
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


class _Delivery(NamedTuple):
    entry: StreamEntry
    partitions: int
    left: dict[int, bytes]  # The payloads still to send.
    ids: dict[int, bytes]


class _MadeAnew(Exception):
    """The task is no longer the one that the entry was cut up for."""


class Sender:
    """For one caller at a time. Given the task's settings, it never creates the task."""

    def __init__(self, client: Client, task: str, settings: Settings | None = None) -> None:
        self.client, self._task = client, task
        self._keys = {0: TaskKeys.of_partition(task, 0)}
        self._producer, self._seq = uuid.uuid4().hex, 0
        self._settings = settings
        self._may_create = not settings  # A deleted task must not come back with defaults.
        self._with_room: set[int] = set()  # The partitions that had room after their last entry.
        self._delivery: _Delivery | None = None  # Of an entry that only some partitions have.
        self.kind = "point"  # The kind that the task gets if this sender creates it.
        self.last_ids: dict[int, bytes] = {}  # By partition.
        self.marked: Marked | None = None  # If set, the worker tallies the rejections under it.
        self.sealed: list[Marked] = []  # The mark before, until someone has waited for its entries.

    async def partitions(self) -> int:
        if self._settings:
            return self._settings.partitions
        return await count_partitions(self.client, self._task)

    def entry(self, field: str, payload: bytes) -> StreamEntry:
        """Number an entry. It must be delivered before any later one."""
        self._seq += 1
        return StreamEntry(field, payload, self._producer, self._seq)

    async def deliver(self, entry: StreamEntry, timeout: float) -> dict[int, bytes]:
        """Keep trying until Redis has all of the entry, or raise at the timeout.

        Returns its id in each partition that it went to.
        """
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

    async def _append(self, entry: StreamEntry) -> dict[int, bytes]:
        for _ in range(2):
            if self._settings is None:
                defaults = make_settings(kind=self.kind) if self._may_create else None
                self._settings = await ensure_task_async(self.client, self._task, defaults)
                self._may_create = False
            try:
                return await self._append_pieces(entry, self._settings)
            except _MadeAnew:
                self._settings = self._delivery = None
                self._with_room, self.last_ids = set(), {}
                self.marked, self.sealed = self.marked and Marked(), []
        raise NoSuchTask(self._task)

    async def _append_pieces(self, entry: StreamEntry, settings: Settings) -> dict[int, bytes]:
        delivery = self._delivery
        if delivery is None or delivery.entry is not entry:
            pieces = split_entry(entry.field, entry.payload, settings.partitions)
            delivery = self._delivery = _Delivery(entry, settings.partitions, pieces, {})
        for number in sorted(delivery.left.keys() - self._with_room):  # All, before any is sent.
            await self._check_room(number, settings)
        fields = self._fields(delivery)
        for number, payload in list(delivery.left.items()):
            keys = self.keys_of(number)
            # A transaction, because Lua would copy and hash the whole payload.
            entry_id, size, stored = await acknowledged(
                self.client,
                keys.events,
                ("XADD", keys.events, "NOMKSTREAM", "*", entry.field, zero_copy(payload), *fields),
                ("INCRBY", keys.backlog, len(payload)),
                ("HGET", keys.task, "settings"),
            )
            if entry_id is None:
                await reply(self.client.delete(keys.backlog))
                raise _MadeAnew
            if size < self._backlog_limit(stored, settings):
                self._with_room.add(number)
            else:
                self._with_room.discard(number)
            self.last_ids[number] = delivery.ids[number] = entry_id
            if self.marked:
                self.marked.last_ids[number] = entry_id
            del delivery.left[number]
        self._delivery = None
        return delivery.ids

    def _fields(self, delivery: _Delivery) -> list[object]:
        entry, fields = delivery.entry, list[object]()
        if entry.producer:
            # Pieces that were cut for another number of partitions are not the same entry.
            suffix = f"/{delivery.partitions}" * (delivery.partitions > 1)
            fields += ["producer", entry.producer + suffix, "seq", entry.seq]
        if self.marked and entry.field != "unread":  # Its sender knows that those are bad.
            fields += ["mark", self.marked.mark]
        return fields

    async def _check_room(self, number: int, settings: Settings) -> None:
        keys = self.keys_of(number)
        reads = self.client.pipeline().get(keys.backlog).xlen(keys.events)
        size, entries, stored = await reply(reads.hget(keys.task, "settings").execute())
        if int(size or 0) >= (limit := self._backlog_limit(stored, settings)) and entries:
            where = f"partition {number} of " * (settings.partitions > 1)
            raise BacklogFull(
                f"{where}task {self._task!r} has {limit:,} bytes of events waiting,"
                " its backlog_bytes; is a worker running?"
            )

    def _backlog_limit(self, stored: bytes | None, known: Settings) -> int:
        """By the settings that a partition has now, since limits change while a task runs."""
        with suppress(NoSuchTask, StateError):
            now = decode_settings(self._task, stored)
            if now.partitions != known.partitions:
                raise _MadeAnew
            return now.backlog_bytes
        return known.backlog_bytes

    def keys_of(self, number: int) -> TaskKeys:
        if number not in self._keys:
            self._keys[number] = TaskKeys.of_partition(self._task, number)
        return self._keys[number]
