"""What a Redis could lose according to its INFO, and writes that wait for its replicas."""

import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import redis

from hedgerow_producer.transport.cluster import Cluster
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import WORKERS
from hedgerow_producer.transport.reconnecting import note_write
from hedgerow_producer.transport.replicas import count_again, replicas_wanted
from hedgerow_producer.transport.sync import blocking, reply

_WAIT_MS = 3000
_OPT_OUT = "to do without them, at the risk of loss in a failover, put ?replicas=0 in the URL"

# WAIT covers only what came before its own connection's last write, and a read or a repeat writes
# nothing. This does, even at maxmemory, and leaves the key as it was.
_TOUCH = """
if redis.call('EXPIRE', KEYS[1], 1000) == 1 then return redis.call('PERSIST', KEYS[1]) end
redis.call('SET', KEYS[1], '')
return redis.call('DEL', KEYS[1])
"""


def read_info(server: Client) -> dict[str, Any]:
    """Empty if the server will not say: fakeredis has no INFO, and an access list may forbid it."""
    try:
        return dict(server.info("server", "memory", "persistence", "replication", "cluster"))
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
    """The replies of commands that run as one, once the replicas have all that the server has.

    `key` is in their slot, and never expires. If this raises an outage, they may have run.
    """
    return list(await _on_server(client, key, partial(_send, client, key, commands)))


async def acknowledged_reply(client: Client, key: str, *command: Any) -> Any:
    """`acknowledged`, for one command."""
    return (await acknowledged(client, key, command))[0]


acknowledge = blocking(acknowledged_reply)


async def has_replicas(client: Client, key: str) -> bool:
    """Whether `acknowledged` waits for any."""
    return bool(await _on_server(client, key, lambda node: replicas_wanted(client, node, key)))


async def check_writable(client: Client) -> None:
    """Raise unless a write would be acknowledged. On a cluster this asks one node."""
    await acknowledged_reply(client, WORKERS, "ZREM", WORKERS, "")


async def _on_server(client: Client, key: str, use: Callable[[Client], Awaitable[Any]]) -> Any:
    return await (client.on_node(key, use) if isinstance(client, Cluster) else use(client))


async def _send(
    client: Client, key: str, commands: Sequence[tuple[Any, ...]], server: Client
) -> list[Any]:
    wanted = await replicas_wanted(client, server, key)
    is_transaction = len(commands) > 1  # A full Redis refuses any, but runs some commands alone.
    line = server.pipeline(transaction=False)
    for command in (("MULTI",), *commands, ("EXEC",)) if is_transaction else commands:
        line.execute_command(*command)
    own = len(line)
    if wanted:
        timeout = server.connection_pool.connection_kwargs["socket_timeout"]
        line.eval(_TOUCH, 1, key).wait(wanted, min(_WAIT_MS, math.ceil(500 * timeout)))
    replies = await reply(line.execute(raise_on_error=False))
    results: list[Any] = replies[own - 1] if is_transaction else replies[:own]
    for each in (*replies[:own], *(results if isinstance(results, list) else ())):
        if isinstance(each, Exception):
            raise each
    for each in replies[own:]:
        if isinstance(each, Exception):  # Not as it is, or a cluster would resend what has run.
            raise redis.ConnectionError(f"cannot wait for replicas: {each}; {_OPT_OUT}")
    if wanted and replies[-1] < wanted:
        count_again(server)
        raise redis.TimeoutError(f"only {replies[-1]} of {wanted} replicas confirmed; {_OPT_OUT}")
    note_write(server)
    return results
