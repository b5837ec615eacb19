"""What a Redis could lose according to its INFO, and writes that wait for its replicas."""

from typing import Any

import redis

from hedgerow_producer.transport.connection import Client, target_of
from hedgerow_producer.transport.sync import reply

_WAIT_MS = 1000


def read_info(server: Client) -> dict[str, Any]:
    """Empty if the server will not say: fakeredis has no INFO, and an access list may forbid it."""
    try:
        return dict(server.info("server", "memory", "persistence", "cluster"))
    except redis.exceptions.NoPermissionError:
        return {}
    except redis.ResponseError as error:
        if "unknown command" in str(error):
            return {}
        return dict(server.info())  # Before 7.0, INFO takes one section.


def eviction_risk(info: dict[str, Any]) -> str | None:
    policy = info.get("maxmemory_policy", "noeviction")
    if info.get("maxmemory") and policy != "noeviction":
        return f"this Redis may evict keys (maxmemory-policy is {policy}); set it to noeviction"
    return None


def restart_risk(info: dict[str, Any]) -> str | None:
    if "aof_enabled" not in info:
        return "this Redis does not say that it keeps anything on disk; the embedded one does not"
    if not info["aof_enabled"]:
        return (
            "this Redis has appendonly off, so it keeps nothing on disk but any snapshot:"
            " a restart loses the rest"
        )
    return None


async def acknowledged(client: Client, key: str, *commands: tuple[Any, ...]) -> list[Any]:
    """The replies of a transaction in this key's slot, once the URL's `replicas` have it."""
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
