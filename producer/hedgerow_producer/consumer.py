"""Reads forecasts in order, from a position that a consumer can store.

A position is the id and number of an entry of the forecasts stream and, while some of that entry
is unread, how many of its forecasts have been read. A task with partitions has one for each,
joined by underscores.

Where writes wait for replicas, so does a forecast before it is handed out, and a position outlasts
a failover. Elsewhere Redis may lose the entry of a position, which then goes back to the last
entry that was kept.
"""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from redis import AuthenticationError

from hedgerow.errors import InputError
from hedgerow.schema.forecasts import Forecast, decode_entry
from hedgerow_producer import failovers
from hedgerow_producer.errors import ForecastsTrimmed, NoSuchTask, Unreachable
from hedgerow_producer.tasks import task_settings_async
from hedgerow_producer.transport.connection import FAILOVER_SECONDS, Client, explaining_outages
from hedgerow_producer.transport.durability import acknowledged_reply, has_replicas
from hedgerow_producer.transport.entries import (
    Entries,
    Fields,
    id_before,
    id_parts,
    next_entries,
    next_of_any,
)
from hedgerow_producer.transport.keys import (
    TaskKeys,
    partition_name,
    partition_names,
    task_and_partition,
)
from hedgerow_producer.transport.replicas import follow_primary
from hedgerow_producer.transport.sync import pause, reply

OLDEST, NOW = "oldest", "now"
_IN_PARTITION = r"([0-9]{1,18}-[0-9]{1,18})-([0-9]{1,18})(?:-([0-9]{1,9}))?"
JOINT = "_"
POSITION = f"oldest|now|{_IN_PARTITION}(?:{JOINT}{_IN_PARTITION})*"
_QUIET_SECONDS = 1.0
_RETRY_SECONDS = 0.2
_PAGE = 8  # An entry can hold megabytes.

# A demoted server would go on answering reads, from a copy that may never change again.
_STATE = f"""{failovers.PRELUDE}
if replication:find('role:slave') then return redis.error_reply('READONLY it is a replica') end
local stored = redis.call('HMGET', KEYS[1], 'settings', 'forecasts_count')
return stored[1] and {{stored[2] or '0', failovers(KEYS[1], KEYS[2]) .. ' ' .. server}}
"""
_NUMBER_OF = """
local entry = redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[1])[1]
return entry and entry[2][2]
"""


class PositionedForecast(NamedTuple):
    """A forecast, and the position from which to resume after it."""

    position: str
    forecast: Forecast


class ForecastCursor:
    """A position in a task's forecasts. Exhaust each iterator from `read` before reading again.

    While following, it waits out an outage of up to `timeout` seconds.
    """

    def __init__(
        self,
        client: Client,
        task: str,
        after: str,
        *,
        final: bool = False,
        timeout: float = FAILOVER_SECONDS,
    ) -> None:
        if not re.fullmatch(POSITION, after):
            raise InputError(f"after must be {OLDEST}, {NOW} or a forecast's position")
        self._client, self._task, self._final = client, partition_name(task, 0), final
        self._after, self._timeout = after, timeout
        self._give_up: float | None = None  # Set during an outage.
        self._cursors: list[_PartitionCursor] = []

    @property
    def position(self) -> str:
        """Past all that has been read, whether it was wanted or not."""
        return JOINT.join(cursor.position for cursor in self._cursors) or self._after

    async def read(self, follow: bool) -> Iterator[PositionedForecast] | None:
        """Some more forecasts, or None after the last that was there at the first read.

        With `follow` there is no last, and a second with nothing new gives an empty result.
        """
        try:
            with explaining_outages(self._client):
                found = await self._fetch(follow)
        except Unreachable as error:
            self._give_up = self._give_up or time.monotonic() + self._timeout
            is_refused = isinstance(error.__cause__, AuthenticationError)
            if is_refused or not follow or time.monotonic() >= self._give_up:
                raise
            await pause(self._client, _RETRY_SECONDS)
            return iter(())
        self._give_up = None
        return None if found is None else self._positioned(found)

    async def _fetch(self, follow: bool) -> dict[str, Entries] | None:
        await follow_primary(self._client)
        self._cursors = self._cursors or await self._start()
        behind = [cursor for cursor in self._cursors if cursor.is_behind]
        if not (behind or follow):
            return None
        asked = self._cursors if follow else behind
        give_up = 0 if behind else time.monotonic() + _QUIET_SECONDS
        after = {cursor.stream: cursor.id for cursor in asked}
        found = await next_of_any(self._client, after, give_up, max(1, _PAGE // len(asked)))
        return {
            cursor.stream: await cursor.checked(found.get(cursor.stream, []))
            for cursor in asked
            if cursor.stream in found or cursor.is_behind or not found
        }

    async def _start(self) -> list["_PartitionCursor"]:
        count = (await task_settings_async(self._client, self._task)).partitions
        afters = [self._after] * count if self._after in (OLDEST, NOW) else self._after.split(JOINT)
        if len(afters) != count:
            raise _trimmed(self._task, self._after)
        cursors = [
            _PartitionCursor(self._client, name, after)
            for name, after in zip(partition_names(self._task, count), afters, strict=True)
        ]
        for cursor in cursors:
            await cursor.start(is_alone=count == 1)
        return cursors

    def _positioned(self, found: dict[str, Entries]) -> Iterator[PositionedForecast]:
        for place, cursor in enumerate(self._cursors):
            if cursor.stream in found:
                before = "".join(each.position + JOINT for each in self._cursors[:place])
                after = "".join(JOINT + each.position for each in self._cursors[place + 1 :])
                for forecast in cursor.advance(found[cursor.stream]):
                    if forecast.final or not self._final:
                        yield PositionedForecast(f"{before}{cursor.position}{after}", forecast)


class _PartitionCursor:
    def __init__(self, client: Client, name: str, after: str) -> None:
        self._client, self._keys, self._task = (
            client,
            TaskKeys.of(name),
            task_and_partition(name)[0],
        )
        self.stream, self.position, self.id = self._keys.forecasts, after, b"0-0"
        self._skip = self._end = 0
        self._expected: int | None = None
        self._failovers = b""  # Those that the position has been checked against.
        if parts := re.fullmatch(_IN_PARTITION, after):
            self._skip = int(parts[3] or 0)
            self._expected = int(parts[2]) + (not self._skip)
            self.id = id_before(parts[1].encode()) if self._skip else parts[1].encode()

    @property
    def is_behind(self) -> bool:
        return (self._expected or 1) <= self._end

    async def start(self, *, is_alone: bool) -> None:
        self._end, known = await self._state()
        await self._catch_up_with(known)
        count = self._end
        if self.position == NOW or (self.position == OLDEST and not count):
            newest = count and await reply(self._client.xrevrange(self.stream, count=1))
            self._move_past(*(newest[0] if newest else (b"0-0", {b"number": b"%d" % count})))
        elif self.position == OLDEST and not is_alone:
            # Its position may be stored, beside another's, before any of it has been read.
            trimmed = await reply(self._client.hget(self._keys.task, "forecasts_trimmed"))
            self._move_past(b"0-0", {b"number": trimmed or b"0"})
        elif self._expected and self._expected > count + (not self._skip):
            raise self._trimmed()
        elif self._expected and self._expected > count:
            # A task made anew may have just as many entries, but under later ids.
            for _, fields in await next_entries(self._client, self.stream, self.id, 0, 1):
                self._check(fields)

    async def checked(self, entries: Entries) -> Entries:
        """These entries, or none if they must be read again. Raises if others should come first."""
        count, known = await self._state()
        if known != self._failovers:
            await self._catch_up_with(known)
            self._end = count
            return []
        if entries:
            self._check(entries[0][1])
            return entries if await self._is_lasting(*entries[-1]) else []
        if self.is_behind or count < (self._expected or 1) - 1:
            raise self._trimmed()
        return []

    async def _is_lasting(self, entry_id: bytes, fields: Fields) -> bool:
        """Whether the replicas have the entry, if writes wait for any."""
        if not await has_replicas(self._client, self.stream):
            return True
        asking = "EVAL", _NUMBER_OF, 1, self.stream, entry_id
        return bool(
            await acknowledged_reply(self._client, self.stream, *asking) == fields[b"number"]
        )

    async def _catch_up_with(self, known: bytes) -> None:
        """If one of these failovers lost the position's entry, go back to the last that it kept."""
        if parts := re.fullmatch(_IN_PARTITION, self.position):
            entry_id, number = parts[1].encode(), int(parts[2])
            for kept_id, kept in failovers.last_kept(known):
                if id_parts(kept_id) < id_parts(entry_id) and kept < number:
                    if await self._is_lost(entry_id, number):
                        self._move_past(kept_id, {b"number": b"%d" % kept})
                    break
        self._failovers = known

    async def _is_lost(self, entry_id: bytes, number: int) -> bool:
        """Whether the entry is missing, and not because it was trimmed."""
        if await reply(self._client.eval(_NUMBER_OF, 1, self.stream, entry_id)) == b"%d" % number:
            return False
        oldest = await next_entries(self._client, self.stream, b"0-0", 0, 1)
        return not oldest or int(oldest[0][1][b"number"]) <= number

    def _check(self, fields: Fields) -> None:
        if self._expected not in (None, int(fields[b"number"])):
            raise self._trimmed()

    def advance(self, entries: Entries) -> Iterator[Forecast]:
        """Each forecast, with `position` just past it."""
        for entry_id, fields in entries:
            self._check(fields)
            forecasts, whole = list(decode_entry(fields)), position_of(entry_id, fields)
            for count, forecast in enumerate(forecasts[self._skip :], self._skip + 1):
                self.position = f"{whole}-{count}" if count < len(forecasts) else whole
                yield forecast
            self._move_past(entry_id, fields)

    def _move_past(self, entry_id: bytes, fields: Fields) -> None:
        self.id, self._expected, self._skip = entry_id, int(fields[b"number"]) + 1, 0
        self.position = position_of(entry_id, fields)

    async def _state(self) -> tuple[int, bytes]:
        """How many entries the stream has ever had, and the task's failovers and server."""
        stored = await reply(self._client.eval(_STATE, 2, self._keys.task, self.stream))
        if stored is None:
            raise NoSuchTask(self._task)
        return int(stored[0]), stored[1]

    def _trimmed(self) -> ForecastsTrimmed:
        return _trimmed(self._task, self.position)


def _trimmed(task: str, position: str) -> ForecastsTrimmed:
    return ForecastsTrimmed(
        f"forecasts after position {position} are gone: task {task!r} keeps only"
        f" forecast_bytes of them, or was made anew; go on from {OLDEST!r} or {NOW!r}"
    )


def position_of(entry_id: bytes, fields: Fields) -> str:
    return f"{entry_id.decode()}-{int(fields[b'number'])}"
