"""Reads a task's forecasts, and waits for its worker."""

import math
import time
from collections.abc import Iterator
from typing import TypeAlias

import msgspec

from hedgerow.forecasts import Forecast, decode_entry
from hedgerow_producer.connection import Client
from hedgerow_producer.keys import TaskKeys

_Entries: TypeAlias = list[tuple[bytes, dict[bytes, bytes]]]
_PAGE = 64
_LONGEST_BLOCK_SECONDS = 1.0


def wait_until_committed(client: Client, keys: TaskKeys, entry_id: bytes, timeout: float) -> bool:
    """Whether the worker commits this entry of the events stream in time."""
    # The progress stream's one entry has the id of the last entry committed.
    milliseconds, number = map(int, entry_id.split(b"-"))
    before = b"%d-%d" % ((milliseconds, number - 1) if number else (milliseconds - 1, 2**63 - 1))
    return bool(_next_entries(client, keys.progress, before, time.monotonic() + timeout))


def read_forecasts(client: Client, task: str, *, follow: bool = False) -> Iterator[list[Forecast]]:
    """The kept forecasts, oldest first, an entry at a time. With `follow` it never ends."""
    stream, position = TaskKeys.of(task).forecasts, b"0-0"
    newest = client.xrevrange(stream, count=1)
    end = newest[0][0] if newest else position
    while follow or position != end:
        if follow:
            entries = _next_entries(client, stream, position, math.inf)
        elif not (entries := client.xrange(stream, b"(" + position, end, _PAGE)):
            return  # The rest was trimmed meanwhile.
        position = entries[-1][0]
        for _, fields in entries:
            yield list(decode_entry(fields))


def find_forecast(
    client: Client, keys: TaskKeys, wanted: tuple[str, str, str], final: bool, give_up: float
) -> Forecast | None:
    """The newest forecast for a (round, series, horizon), waiting for one until `give_up`."""
    entries = client.xrevrange(keys.forecasts, count=1)
    newest = entries[0][0] if entries else b"0-0"
    found = None
    while entries and not (found := _newest_in(entries, wanted)):
        if time.monotonic() > give_up:
            return None
        entries = client.xrevrange(
            keys.forecasts, b"(" + entries[-1][0], count=min(_PAGE, 4 * len(entries))
        )
    while found is None or (final and not found.final):
        if not (entries := _next_entries(client, keys.forecasts, newest, give_up)):
            return None
        newest = entries[-1][0]
        found = _newest_in(entries[::-1], wanted)
    return found


def _newest_in(newest_first: _Entries, wanted: tuple[str, str, str]) -> Forecast | None:
    spelling = {b"json": msgspec.json.encode(wanted[0]), b"block": wanted[0].encode()}
    for _, fields in newest_first:
        if any(spelling[field] in payload for field, payload in fields.items()):
            for forecast in reversed(list(decode_entry(fields))):
                if (forecast.round, forecast.series, forecast.horizon) == wanted:
                    return forecast
    return None


def _next_entries(client: Client, stream: str, after: bytes, give_up: float) -> _Entries:
    while True:
        wait = min(give_up - time.monotonic(), _LONGEST_BLOCK_SECONDS)
        block = max(1, round(1000 * wait)) if wait > 0 else None
        for _, entries in client.xread({stream: after}, _PAGE, block):
            return list(entries)
        if wait <= 0:
            return []
