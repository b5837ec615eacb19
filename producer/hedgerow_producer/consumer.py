"""Reads forecasts in order, from a position that a consumer can store.

A position is the id and number of an entry of the forecasts stream and, while some of that entry
is unread, how many of its forecasts have been read.
"""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from hedgerow.errors import InputError
from hedgerow.schema.forecasts import Forecast, decode_entry
from hedgerow_producer.errors import ForecastsTrimmed, NoSuchTask
from hedgerow_producer.streams import Entries, Fields, id_before, next_entries
from hedgerow_producer.transport.connection import Client, explaining_outages
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.sync import reply

OLDEST, NOW = "oldest", "now"
POSITION = r"oldest|now|([0-9]{1,18}-[0-9]{1,18})-([0-9]{1,18})(?:-([0-9]{1,9}))?"
_QUIET_SECONDS = 1.0
_PAGE = 8  # An entry can hold megabytes.


class PositionedForecast(NamedTuple):
    """A forecast, and the position from which to resume after it."""

    position: str
    forecast: Forecast


class ForecastCursor:
    """A position in a task's forecasts. Exhaust each iterator from `read` before reading again."""

    def __init__(self, client: Client, task: str, after: str, *, final: bool = False) -> None:
        if not (parts := re.fullmatch(POSITION, after)):
            raise InputError(f"after must be {OLDEST}, {NOW} or a forecast's position")
        self._client, self._task, self._keys, self._final = client, task, TaskKeys.of(task), final
        self.position = after  # Past all that has been read, whether it was wanted or not.
        self._skip = int(parts[3] or 0)
        self._id = (parts[1] or "0-0").encode()
        self._expected = int(parts[2]) + (not self._skip) if parts[2] else None
        if self._skip:
            self._id = id_before(self._id)
        self._end: int | None = None

    async def read(self, follow: bool) -> Iterator[PositionedForecast] | None:
        """Some more forecasts, or None after the last that was there at the first read.

        With `follow` there is no last, and a second with nothing new gives an empty result.
        """
        with explaining_outages(self._client):
            if self._end is None:
                self._end = await self._start()
            behind = (self._expected or 1) <= self._end
            if not (behind or follow):
                return None
            give_up = 0 if behind else time.monotonic() + _QUIET_SECONDS
            entries = await next_entries(
                self._client, self._keys.forecasts, self._id, give_up, _PAGE
            )
            if not entries and (behind or await self._count() < (self._expected or 1) - 1):
                raise self._trimmed()
        if entries:
            self._check(entries[0][1])
        return self._positioned(entries)

    async def _start(self) -> int:
        count = await self._count()
        if self.position == NOW or (self.position == OLDEST and not count):
            newest = count and await reply(self._client.xrevrange(self._keys.forecasts, count=1))
            self._move_past(*(newest[0] if newest else (b"0-0", {b"number": b"%d" % count})))
        elif self._expected and self._expected > count + (not self._skip):
            raise self._trimmed()
        elif self._expected and self._expected > count:
            # A task made anew may have just as many entries, but under later ids.
            for _, fields in await next_entries(self._client, self._keys.forecasts, self._id, 0, 1):
                self._check(fields)
        return count

    def _check(self, fields: Fields) -> None:
        if self._expected not in (None, int(fields[b"number"])):
            raise self._trimmed()

    def _positioned(self, entries: Entries) -> Iterator[PositionedForecast]:
        for entry_id, fields in entries:
            self._check(fields)
            forecasts, whole = list(decode_entry(fields)), _position(entry_id, fields)
            for count, forecast in enumerate(forecasts[self._skip :], self._skip + 1):
                self.position = f"{whole}-{count}" if count < len(forecasts) else whole
                if forecast.final or not self._final:
                    yield PositionedForecast(self.position, forecast)
            self._move_past(entry_id, fields)

    def _move_past(self, entry_id: bytes, fields: Fields) -> None:
        self._id, self._expected, self._skip = entry_id, int(fields[b"number"]) + 1, 0
        self.position = _position(entry_id, fields)

    async def _count(self) -> int:
        """How many entries the stream has ever had."""
        stored = await reply(self._client.hmget(self._keys.task, "settings", "forecasts_count"))
        if stored[0] is None:
            raise NoSuchTask(self._task)
        return int(stored[1] or 0)

    def _trimmed(self) -> ForecastsTrimmed:
        return ForecastsTrimmed(
            f"forecasts after position {self.position} are gone: task {self._task!r} keeps only"
            f" forecast_bytes of them, or was made anew; go on from {OLDEST!r} or {NOW!r}"
        )


def _position(entry_id: bytes, fields: Fields) -> str:
    return f"{entry_id.decode()}-{int(fields[b'number'])}"
