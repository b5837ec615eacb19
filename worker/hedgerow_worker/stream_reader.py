"""Reads the events and questions of a worker's tasks: in turns, and ahead under a backlog."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeAlias

import redis

from hedgerow_producer.streams import Entries
from hedgerow_producer.transport.cluster import Cluster, as_outage
from hedgerow_producer.transport.connection import OUTAGES, Client, server_of
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.key_tracking import KeyTracker

BATCH_BYTES = 2**20
_MOST_ENTRIES = 2000
_TURN_SECONDS = 0.1  # What learning one batch should take at most.
_TASKS_PER_READ = 16
_WATCHED_DIRECTLY = 8  # Up to here one blocking XREAD is quicker than key tracking.
_RETRY_SECONDS = 0.2
_POLL_SECONDS, _POLL_SECONDS_PER_STREAM = 0.02, 0.0005  # On a cluster that bars tracking.


class ReadCursor:
    """How far one task has been read, and how much of it to read at once."""

    def __init__(self, task: str, keys: TaskKeys, position: bytes) -> None:
        self.task = task
        self.events, self.questions = keys.events.encode(), keys.questions.encode()
        self.positions = {self.events: position, self.questions: b"0-0"}
        self.count = 1  # Redis limits a read by entries, and ours range from bytes to megabytes.
        self.affordable = _MOST_ENTRIES
        self.has_more = False  # As of the last batch handed out.
        self.server: Client = None  # The server that tracks its keys.

    def took(self, entries: int, seconds: float) -> None:
        """A task whose entries are slow to learn gets fewer in a turn."""
        self.affordable = math.ceil(entries * _TURN_SECONDS / max(seconds, 1e-6))


class ReadBatch(NamedTuple):
    """One task's new entries. If `is_full`, more may be waiting. `error` is why a read failed."""

    cursor: ReadCursor
    events: Entries
    questions: Entries
    is_full: bool = False
    error: Exception | None = None


_Batches: TypeAlias = dict[ReadCursor, ReadBatch]


class StreamReader:
    """Idle tasks that have just got entries go before tasks with a backlog, which take turns.

    While a read is under way on the I/O thread, only that thread touches the queues.
    """

    def __init__(self, client: Client, io_thread: Executor) -> None:
        self._client, self._io_thread = client, io_thread
        self._cursors: dict[bytes, ReadCursor] = {}  # By each of their streams.
        self._changed: SimpleQueue[list[bytes] | None] = SimpleQueue()  # None for every stream.
        self._woken: dict[ReadCursor, None] = {}
        self._behind: dict[ReadCursor, None] = {}
        self._unreachable: dict[ReadCursor, None] = {}
        self._retry_at = self._poll_at = 0.0
        self._trackers: dict[Client, KeyTracker] = {}
        self._can_track = True
        self._is_tracking = False
        self._ahead: Future[list[ReadBatch]] | None = None

    @property
    def is_behind(self) -> bool:
        """Whether more is waiting, so that the next read is already under way."""
        return self._ahead is not None

    def add(self, cursor: ReadCursor) -> None:
        self._cursors |= dict.fromkeys(cursor.positions, cursor)
        self._changed.put([cursor.events])

    def remove(self, cursor: ReadCursor) -> None:
        for stream in cursor.positions:
            del self._cursors[stream]

    def follow_moves(self) -> None:
        """Read again from any task whose slot has changed node, as the old node will not notify."""
        for stream, cursor in list(self._cursors.items()):
            if cursor.server and stream == cursor.events:
                with suppress(*OUTAGES):
                    if server_of(self._client, stream) is not cursor.server:
                        self._changed.put([stream])

    def read(self, wait_seconds: float) -> list[ReadBatch]:
        ahead, self._ahead = self._ahead, None
        batches = ahead.result() if ahead else self._read(wait_seconds)
        while not (batches := [batch for batch in batches if self._has(batch.cursor)]):
            if not (ahead or self._woken or self._behind):
                return []
            ahead, batches = None, self._read(0)
        for batch in batches:
            batch.cursor.has_more = batch.is_full
        if self._woken or self._behind:
            self._ahead = self._io_thread.submit(self._read, 0)
        return batches

    def close(self) -> None:
        for tracker in list(self._trackers.values()):
            tracker.close()

    def _has(self, cursor: ReadCursor) -> bool:
        return self._cursors.get(cursor.events) is cursor

    def _read(self, wait_seconds: float) -> list[ReadBatch]:
        is_cluster = isinstance(self._client, Cluster)
        many = len(self._cursors) > 2 * _WATCHED_DIRECTLY
        if not self._is_tracking and self._can_track and (is_cluster or many):
            self._is_tracking = True
            self._changed.put(None)
        wait_seconds = 0 if self._woken or self._behind else wait_seconds
        if is_cluster and not self._is_tracking:
            wait_seconds = min(wait_seconds, self._poll())
        blocks = not (is_cluster or self._is_tracking)
        self._queue_changed(0 if blocks else wait_seconds)
        batches: _Batches = {}
        if blocks:
            batches = self._read_all(0 if self._woken else wait_seconds)
        due = [cursor for cursor, batch in batches.items() if _wants_more(batch)]
        due += self._take_turn(batches)
        while due:
            self._fetch(batches, due)
            due = [cursor for cursor in due if cursor in batches and _wants_more(batches[cursor])]
            due = [cursor for cursor in due if cursor not in self._unreachable]
        for cursor, batch in batches.items():
            if batch.is_full:
                self._behind[cursor] = None
        return [
            batch
            for cursor, batch in batches.items()
            if batch.events or batch.questions or batch.error or cursor.has_more
        ]

    def _poll(self) -> float:
        """Take every stream to have changed, if that is due. Returns the seconds until it is."""
        if (now := time.monotonic()) >= self._poll_at and not self._woken:
            self._poll_at = now + max(_POLL_SECONDS, _POLL_SECONDS_PER_STREAM * len(self._cursors))
            self._changed.put(None)
        return max(0, self._poll_at - now)

    def _queue_changed(self, wait_seconds: float) -> None:
        """Queue the tasks whose streams have changed, and those that are due another try."""
        if self._unreachable and time.monotonic() >= self._retry_at:
            self._woken |= self._unreachable
            self._unreachable, wait_seconds = {}, 0
        with suppress(Empty):
            while True:
                streams, wait_seconds = self._changed.get(timeout=wait_seconds), 0
                for stream in list(self._cursors) if streams is None else streams:
                    if (cursor := self._cursors.get(stream)) and cursor not in self._behind:
                        self._woken[cursor] = None

    def _read_all(self, wait_seconds: float) -> _Batches:
        """Wait on all the tasks that are not queued, with one XREAD."""
        queued = self._woken.keys() | self._behind.keys() | self._unreachable.keys()
        cursors = [
            each for each in dict.fromkeys(self._cursors.copy().values()) if each not in queued
        ]
        if not cursors:
            time.sleep(wait_seconds)
            return {}
        count = min(cursor.count for cursor in cursors)
        positions = {key: at for cursor in cursors for key, at in cursor.positions.items()}
        try:
            found = dict(
                self._client.xread(positions, count, math.ceil(1000 * wait_seconds) or None)
            )
        except OUTAGES:
            raise
        except redis.ResponseError:  # Reading each alone will show whose fault it is.
            self._woken |= dict.fromkeys(cursors)
            return {}
        batches: _Batches = {}
        for cursor in cursors:
            if cursor.events in found or cursor.questions in found:
                self._add_entries(batches, cursor, found, count)
        return batches

    def _take_turn(self, besides: Iterable[ReadCursor]) -> list[ReadCursor]:
        """The tasks to read next: some that have woken, and always one with a backlog."""
        # A task can be in both queues, and two reads from one position would bring entries twice.
        turn = dict.fromkeys(list(self._woken)[:_TASKS_PER_READ] + list(self._behind)[:1])
        for cursor in turn:
            self._woken.pop(cursor, None)
            self._behind.pop(cursor, None)
        return [cursor for cursor in turn if self._has(cursor) and cursor not in besides]

    def _fetch(self, batches: _Batches, cursors: list[ReadCursor]) -> None:
        """Add each task's next entries to its batch, with one round trip for each server."""
        by_server = defaultdict(list)
        for cursor in cursors:
            try:
                by_server[server_of(self._client, cursor.events)].append(cursor)
            except OUTAGES as error:
                self._add_failure(batches, cursor, error)
        for server, own in by_server.items():
            commands = [
                ("XREAD", "COUNT", each.count, "STREAMS", *each.positions, *each.positions.values())
                for each in own
            ]
            try:
                replies = self._send(server, commands)
            except redis.RedisError as error:
                replies = [error] * len(own)
            for cursor, reply in zip(own, replies, strict=True):
                cursor.server = server
                if not isinstance(reply, Exception):
                    self._add_entries(batches, cursor, dict(reply), cursor.count)
                elif isinstance(self._client, Cluster):
                    self._client.note_error(server, reply)
                    self._add_failure(batches, cursor, as_outage(reply))
                else:
                    self._add_failure(batches, cursor, reply)

    def _send(self, server: Client, commands: list[tuple[Any, ...]]) -> list[Any]:
        if self._is_tracking:
            try:
                if server not in self._trackers or self._trackers[server].is_broken:
                    self._trackers[server] = KeyTracker(server, self._changed.put)
                return self._trackers[server].read(commands)
            except redis.ResponseError:  # fakeredis has no tracking, and a service may bar it.
                self._is_tracking = self._can_track = False
        line = server.pipeline(transaction=False)
        for command in commands:
            line.execute_command(*command)
        return list(line.execute(raise_on_error=False))

    def _add_failure(self, batches: _Batches, cursor: ReadCursor, error: Exception) -> None:
        """An outage is retried shortly. Any other error goes to the worker, to stop the task."""
        batch = batches.get(cursor) or ReadBatch(cursor, [], [])
        if isinstance(error, OUTAGES):
            if not self._unreachable:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._unreachable[cursor] = None
            batches[cursor] = batch._replace(is_full=False)
        else:
            batches[cursor] = batch._replace(is_full=False, error=error)

    def _add_entries(self, batches: _Batches, cursor: ReadCursor, found: Any, count: int) -> None:
        """`found` holds, by stream, what a read of up to `count` entries brought."""
        batch = batches.get(cursor) or ReadBatch(cursor, [], [])
        events, questions = found.get(cursor.events, []), found.get(cursor.questions, [])
        for stream, entries in ((cursor.events, events), (cursor.questions, questions)):
            if entries:
                cursor.positions[stream] = entries[-1][0]
        if events:
            fitting = math.ceil(BATCH_BYTES / _typical_size(events))
            cursor.count = min(fitting, 8 * cursor.count, cursor.affordable, _MOST_ENTRIES)
        if len(questions) >= count:
            self._changed.put([cursor.questions])
        is_full = len(events) >= count
        batches[cursor] = ReadBatch(
            cursor, batch.events + events, batch.questions + questions, is_full
        )


def _wants_more(batch: ReadBatch) -> bool:
    """Whether a read was cut short by a count that has since proved too small."""
    return batch.is_full and 0 < 2 * len(batch.events) < batch.cursor.count


def _typical_size(entries: Entries) -> float:
    sample = entries[:: math.ceil(len(entries) / 8)]
    return 1 + sum(len(value) for _, fields in sample for value in fields.values()) / len(sample)
