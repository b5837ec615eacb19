"""Reads a task's forecasts, and waits for its worker."""

import re
import time
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from typing import TypeAlias

import msgspec

from hedgerow.schema.forecasts import Forecast, decode_entry
from hedgerow_producer.consumer import JOINT, ForecastCursor, position_of
from hedgerow_producer.tasks import count_partitions
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.entries import PAGE, id_before, next_entries
from hedgerow_producer.transport.entries import Entries as Entries
from hedgerow_producer.transport.entries import Fields as Fields
from hedgerow_producer.transport.entries import id_parts as id_parts
from hedgerow_producer.transport.keys import TaskKeys, partition_names
from hedgerow_producer.transport.sync import block_ms, blocking, reply, run

_DATE = re.compile(r"\d{4}-\d\d-\d\d")

# Gives a partition's forecasts so far, and returns the position that they end at.
Past: TypeAlias = Callable[[Client, str], Generator[list[Forecast], None, bytes]]


async def is_committed(client: Client, keys: TaskKeys, entry_id: bytes, timeout: float) -> bool:
    """Whether the worker commits this entry of the events stream in time."""
    # The progress stream's one entry has the id of the last entry committed.
    give_up = time.monotonic() + timeout
    return bool(await next_entries(client, keys.progress, id_before(entry_id), give_up))


wait_until_committed = blocking(is_committed)


async def are_committed(
    client: Client, task: str, entry_ids: Mapping[int, bytes], give_up: float
) -> bool:
    """`is_committed`, for an entry of each of some partitions."""
    for number, entry_id in entry_ids.items():
        keys = TaskKeys.of_partition(task, number)
        if not await is_committed(client, keys, entry_id, give_up - time.monotonic()):
            return False
    return True


def read_forecasts(
    client: Client, task: str, *, follow: bool = False, past: Past | None = None
) -> Iterator[list[Forecast]]:
    """Each partition's `past`, by default what its stream keeps. With `follow` it never ends."""
    reached = []
    for name in partition_names(task, run(count_partitions(client, task))):
        reached.append((yield from (past or kept_forecasts)(client, name)).decode())
    cursor = ForecastCursor(client, task, JOINT.join(reached))
    while follow:
        if forecasts := [forecast for _, forecast in run(cursor.read(follow=True)) or ()]:
            yield forecasts


def kept_forecasts(client: Client, partition: str) -> Generator[list[Forecast], None, bytes]:
    """Oldest first, an entry at a time."""
    stream, last, position = TaskKeys.of(partition).forecasts, b"0-0", "0-0-0"
    for end, _ in client.xrevrange(stream, count=1):
        while last != end and (entries := client.xrange(stream, b"(" + last, end, PAGE)):
            last, position = entries[-1][0], position_of(*entries[-1])
            yield from (list(decode_entry(fields)) for _, fields in entries)
    return position.encode()


def entry_numbered(client: Client, keys: TaskKeys, number: int) -> bytes:
    """The position after a recent entry of the forecasts stream."""
    before = b"+"
    while entries := client.xrevrange(keys.forecasts, before, count=1):
        [(entry_id, fields)] = entries
        if int(fields[b"number"]) <= number:
            return position_of(entry_id, fields).encode()
        before = b"(" + entry_id
    return b"0-0-%d" % number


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
    look_up: Callable[[], Awaitable[Forecast | None]],
) -> Forecast | None:
    """The newest forecast for a (round, series, horizon), waiting for one until `give_up`.

    The search starts from the `entries` that `newest_once_committed` gave. `look_up` asks the
    worker if the stream no longer begins at the beginning, is too long to go through, or may have
    the round in another spelling.
    """
    newest = entries[0][0] if entries else b"0-0"
    found, halfway, is_whole = None, (time.monotonic() + give_up) / 2, True
    is_time = bool(_DATE.match(wanted[0]))
    while entries and not (found := _newest_in(entries, wanted)):
        is_whole = entries[-1][1].get(b"number") == b"1"
        if is_whole or time.monotonic() > halfway:
            break
        before, count = b"(" + entries[-1][0], min(PAGE, 4 * len(entries))
        entries = await reply(client.xrevrange(keys.forecasts, before, count=count))
    if found is None and (
        is_time or not is_whole or await reply(client.hexists(keys.task, "imported"))
    ):
        found = await look_up()
    while found is None or (final and not found.final):
        if not (entries := await next_entries(client, keys.forecasts, newest, give_up)):
            return None
        newest = entries[-1][0]
        found = _newest_in(entries[::-1], wanted) or (await look_up() if is_time else None)
    return found


def _newest_in(newest_first: Entries, wanted: tuple[str, str, str]) -> Forecast | None:
    spelling = {b"json": msgspec.json.encode(wanted[0]), b"block": wanted[0].encode()}
    for _, fields in newest_first:
        if any(text in fields.get(field, b"") for field, text in spelling.items()):
            for forecast in reversed(list(decode_entry(fields))):
                if (forecast.round, forecast.series, forecast.horizon) == wanted:
                    return forecast
    return None
