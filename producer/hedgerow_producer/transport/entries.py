"""Reading the entries of any stream."""

import time
from collections.abc import Mapping
from typing import TypeAlias

from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.sync import block_ms, pause, reply

Fields: TypeAlias = dict[bytes, bytes]
Entries: TypeAlias = list[tuple[bytes, Fields]]
PAGE = 64
_POLL_SECONDS = 0.02


def id_parts(entry_id: bytes) -> tuple[int, int]:
    milliseconds, number = map(int, entry_id.split(b"-"))
    return milliseconds, number


def id_before(entry_id: bytes) -> bytes:
    milliseconds, number = id_parts(entry_id)
    if number:
        return b"%d-%d" % (milliseconds, number - 1)
    return b"%d-%d" % (milliseconds - 1, 2**63 - 1) if milliseconds else entry_id


async def next_of_any(
    client: Client, after: Mapping[str, bytes], give_up: float, count: int = PAGE
) -> dict[str, Entries]:
    """`next_entries` of each stream that has any. A cluster cannot block on two, so this polls."""
    if len(after) == 1:
        [(stream, entry_id)] = after.items()
        entries = await next_entries(client, stream, entry_id, give_up, count)
        return {stream: entries} if entries else {}
    while True:
        reads = client.pipeline(transaction=False)
        for stream, entry_id in after.items():
            reads.xread({stream: entry_id}, count)
        replies = zip(after, await reply(reads.execute()), strict=True)
        found = {stream: list(some[0][1]) for stream, some in replies if some}
        if found or time.monotonic() >= give_up:
            return found
        await pause(client, _POLL_SECONDS)


async def next_entries(
    client: Client, stream: str, after: bytes, give_up: float, count: int = PAGE
) -> Entries:
    """The entries after an id, waiting for one until `give_up`."""
    while True:
        block = block_ms(give_up)
        for _, entries in await reply(client.xread({stream: after}, count, block)):
            return list(entries)
        if block is None:
            return []
