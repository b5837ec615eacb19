"""Reads forecasts in order, from a position that a consumer can store.

A position is the id and number of an entry of the forecasts stream and, while some of that entry
is unread, how many of its forecasts have been read. A task with partitions has one for each,
joined by underscores.
"""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from hedgerow.errors import InputError
from hedgerow.schema.forecasts import Forecast, decode_entry
from hedgerow_producer.errors import ForecastsTrimmed, NoSuchTask
from hedgerow_producer.streams import Entries, Fields, id_before, next_entries, next_of_any
from hedgerow_producer.tasks import task_settings_async
from hedgerow_producer.transport.connection import Client, explaining_outages
from hedgerow_producer.transport.keys import (
    TaskKeys,
    partition_name,
    partition_names,
    task_and_partition,
)
from hedgerow_producer.transport.sync import reply

OLDEST, NOW = "oldest", "now"
_IN_PARTITION = r"([0-9]{1,18}-[0-9]{1,18})-([0-9]{1,18})(?:-([0-9]{1,9}))?"
_JOINT = "_"
POSITION = f"oldest|now|{_IN_PARTITION}(?:{_JOINT}{_IN_PARTITION})*"
_QUIET_SECONDS = 1.0
_PAGE = 8  # An entry can hold megabytes.


class PositionedForecast(NamedTuple):
    """A forecast, and the position from which to resume after it."""

    position: str
    forecast: Forecast


class ForecastCursor:
    """A position in a task's forecasts. Exhaust each iterator from `read` before reading again."""

    def __init__(self, client: Client, task: str, after: str, *, final: bool = False) -> None:
        if not re.fullmatch(POSITION, after):
            raise InputError(f"after must be {OLDEST}, {NOW} or a forecast's position")
        self._client, self._task, self._final = client, partition_name(task, 0), final
        self._after = after
        self._cursors: list[_PartitionCursor] = []

    @property
    def position(self) -> str:
        """Past all that has been read, whether it was wanted or not."""
        return _JOINT.join(cursor.position for cursor in self._cursors) or self._after

    async def read(self, follow: bool) -> Iterator[PositionedForecast] | None:
        """Some more forecasts, or None after the last that was there at the first read.

        With `follow` there is no last, and a second with nothing new gives an empty result.
        """
        with explaining_outages(self._client):
            self._cursors = self._cursors or await self._start()
            behind = [cursor for cursor in self._cursors if cursor.is_behind]
            if not (behind or follow):
                return None
            asked = self._cursors if follow else behind
            give_up = 0 if behind else time.monotonic() + _QUIET_SECONDS
            after = {cursor.stream: cursor.id for cursor in asked}
            found = await next_of_any(self._client, after, give_up, max(1, _PAGE // len(asked)))
            for cursor in asked:
                if cursor.stream in found or cursor.is_behind or not found:
                    await cursor.check(found.get(cursor.stream, []))
        return self._positioned(found)

    async def _start(self) -> list["_PartitionCursor"]:
        count = (await task_settings_async(self._client, self._task)).partitions
        afters = (
            [self._after] * count if self._after in (OLDEST, NOW) else self._after.split(_JOINT)
        )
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
                before = "".join(each.position + _JOINT for each in self._cursors[:place])
                after = "".join(_JOINT + each.position for each in self._cursors[place + 1 :])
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
        if parts := re.fullmatch(_IN_PARTITION, after):
            self._skip = int(parts[3] or 0)
            self._expected = int(parts[2]) + (not self._skip)
            self.id = id_before(parts[1].encode()) if self._skip else parts[1].encode()

    @property
    def is_behind(self) -> bool:
        return (self._expected or 1) <= self._end

    async def start(self, *, is_alone: bool) -> None:
        self._end = count = await self._count()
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

    async def check(self, entries: Entries) -> None:
        """Raise unless these are the entries that come next, or rightly none."""
        if entries:
            self._check(entries[0][1])
        elif self.is_behind or await self._count() < (self._expected or 1) - 1:
            raise self._trimmed()

    def _check(self, fields: Fields) -> None:
        if self._expected not in (None, int(fields[b"number"])):
            raise self._trimmed()

    def advance(self, entries: Entries) -> Iterator[Forecast]:
        """Each forecast, with `position` just past it."""
        for entry_id, fields in entries:
            self._check(fields)
            forecasts, whole = list(decode_entry(fields)), _position(entry_id, fields)
            for count, forecast in enumerate(forecasts[self._skip :], self._skip + 1):
                self.position = f"{whole}-{count}" if count < len(forecasts) else whole
                yield forecast
            self._move_past(entry_id, fields)

    def _move_past(self, entry_id: bytes, fields: Fields) -> None:
        self.id, self._expected, self._skip = entry_id, int(fields[b"number"]) + 1, 0
        self.position = _position(entry_id, fields)

    async def _count(self) -> int:
        """How many entries the stream has ever had."""
        stored = await reply(self._client.hmget(self._keys.task, "settings", "forecasts_count"))
        if stored[0] is None:
            raise NoSuchTask(self._task)
        return int(stored[1] or 0)

    def _trimmed(self) -> ForecastsTrimmed:
        return _trimmed(self._task, self.position)


def _trimmed(task: str, position: str) -> ForecastsTrimmed:
    return ForecastsTrimmed(
        f"forecasts after position {position} are gone: task {task!r} keeps only"
        f" forecast_bytes of them, or was made anew; go on from {OLDEST!r} or {NOW!r}"
    )


def _position(entry_id: bytes, fields: Fields) -> str:
    return f"{entry_id.decode()}-{int(fields[b'number'])}"
