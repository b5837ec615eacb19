"""Writes that count as done only once the URL's number of `replicas` have them."""

from typing import Any

import redis

from hedgerow_producer.transport.connection import Client, target_of
from hedgerow_producer.transport.sync import reply

_WAIT_MS = 1000


async def acknowledged(client: Client, key: str, *commands: tuple[Any, ...]) -> list[Any]:
    """Run commands on keys that share this key's slot, as a transaction. Returns their replies."""
    wanted = target_of(client).replicas
    # WAIT covers only its own connection's writes, and does not wait inside a transaction.
    line = client.pipeline(transaction=False, shard_hint=key)
    for command in (("MULTI",), *commands, ("EXEC",)):
        line.execute_command(*command)
    if wanted:
        line.wait(wanted, _WAIT_MS)
    replies = await reply(line.execute(raise_on_error=False))
    results: list[Any] = replies[len(commands) + 1]
    for each in (*replies, *(results if isinstance(results, list) else ())):
        if isinstance(each, Exception):
            raise each
    if wanted and replies[-1] < wanted:
        raise redis.TimeoutError(f"only {replies[-1]} of {wanted} replicas confirmed the write")
    return results
