"""Reads a task's forecasts, and waits for its worker."""

import math
import time
from collections.abc import Iterator
from typing import TypeAlias

import msgspec

from hedgerow.schema.forecasts import Forecast, decode_entry
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.sync import block_ms, blocking, reply, run

Fields: TypeAlias = dict[bytes, bytes]
Entries: TypeAlias = list[tuple[bytes, Fields]]
_PAGE = 64


async def is_committed(client: Client, keys: TaskKeys, entry_id: bytes, timeout: float) -> bool:
    """Whether the worker commits this entry of the events stream in time."""
    # The progress stream's one entry has the id of the last entry committed.
    give_up = time.monotonic() + timeout
    return bool(await next_entries(client, keys.progress, id_before(entry_id), give_up))


wait_until_committed = blocking(is_committed)


def id_parts(entry_id: bytes) -> tuple[int, int]:
    milliseconds, number = map(int, entry_id.split(b"-"))
    return milliseconds, number


def id_before(entry_id: bytes) -> bytes:
    milliseconds, number = id_parts(entry_id)
    if number:
        return b"%d-%d" % (milliseconds, number - 1)
    return b"%d-%d" % (milliseconds - 1, 2**63 - 1) if milliseconds else entry_id


def read_forecasts(client: Client, task: str, *, follow: bool = False) -> Iterator[list[Forecast]]:
    """The kept forecasts, oldest first, an entry at a time. With `follow` it never ends."""
    stream, position = TaskKeys.of(task).forecasts, b"0-0"
    newest = client.xrevrange(stream, count=1)
    end = newest[0][0] if newest else position
    while follow or position != end:
        if follow:
            entries = run(next_entries(client, stream, position, math.inf))
        elif not (entries := client.xrange(stream, b"(" + position, end, _PAGE)):
            return  # The rest was trimmed meanwhile.
        position = entries[-1][0]
        for _, fields in entries:
            yield list(decode_entry(fields))


async def newest_once_committed(
    client: Client, keys: TaskKeys, entry_id: bytes | None, give_up: float
) -> Entries | None:
    """The last forecasts entry, if any, as soon as this entry is committed. None if it is not."""
    if entry_id is None:
        return list(await reply(client.xrevrange(keys.forecasts, count=1)))
    while True:
        # Sent together, so that the read follows the commit before other commits can.
        both = client.pipeline(transaction=False, shard_hint=keys.progress)
        both.xread({keys.progress: id_before(entry_id)}, 1, block := block_ms(give_up))
        committed, newest = await reply(both.xrevrange(keys.forecasts, count=1).execute())
        if committed or block is None:
            return list(newest) if committed else None


async def find_forecast(
    client: Client,
    keys: TaskKeys,
    entries: Entries,
    wanted: tuple[str, str, str],
    final: bool,
    give_up: float,
) -> Forecast | None:
    """The newest forecast for a (round, series, horizon), waiting for one until `give_up`.

    The search starts from the `entries` that `newest_once_committed` gave.
    """
    newest = entries[0][0] if entries else b"0-0"
    found = None
    while entries and not (found := _newest_in(entries, wanted)):
        if time.monotonic() > give_up:
            return None
        before, count = b"(" + entries[-1][0], min(_PAGE, 4 * len(entries))
        entries = await reply(client.xrevrange(keys.forecasts, before, count=count))
    while found is None or (final and not found.final):
        if not (entries := await next_entries(client, keys.forecasts, newest, give_up)):
            return None
        newest = entries[-1][0]
        found = _newest_in(entries[::-1], wanted)
    return found


def _newest_in(newest_first: Entries, wanted: tuple[str, str, str]) -> Forecast | None:
    spelling = {b"json": msgspec.json.encode(wanted[0]), b"block": wanted[0].encode()}
    for _, fields in newest_first:
        if any(text in fields.get(field, b"") for field, text in spelling.items()):
            for forecast in reversed(list(decode_entry(fields))):
                if (forecast.round, forecast.series, forecast.horizon) == wanted:
                    return forecast
    return None


async def next_entries(
    client: Client, stream: str, after: bytes, give_up: float, count: int = _PAGE
) -> Entries:
    """The entries after an id, waiting for one until `give_up`."""
    while True:
        block = block_ms(give_up)
        for _, entries in await reply(client.xread({stream: after}, count, block)):
            return list(entries)
        if block is None:
            return []
