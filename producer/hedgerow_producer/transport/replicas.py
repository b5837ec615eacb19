"""How many replicas must have a write, so that whichever of them is promoted has it.

That is all who are in step, and at least one. The primary's own count will not do: in a planned
failover it loses the replica that is promoted, and goes on taking writes with the others. So the
count comes from whoever promotes them, the sentinels or the cluster.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import redis
from redis.crc import key_slot

from hedgerow_producer.transport.connection import Client, target_of
from hedgerow_producer.transport.reconnecting import reconnect
from hedgerow_producer.transport.sync import reply

_FRESH_SECONDS = 1.0
_SLOW_FRESH_SECONDS = 10.0  # After a slow answer or none, so that asking takes little of the time.


class _Known:
    """What was last heard about one primary."""

    count: int | None = None
    address: tuple[str, int] | None = None
    ask_at = 0.0


_known: WeakKeyDictionary[Client, _Known] = WeakKeyDictionary()


async def replicas_wanted(client: Client, server: Client, key: str) -> int:
    """For a write to `key`. `server` is the client itself, or that of the key's node."""
    target = target_of(client)
    if target.replicas is not None or target.topology == "server":
        await follow_primary(client)
        return target.replicas or 0
    if target.topology == "sentinel":
        return await _recent(client, lambda known: _ask_sentinel(client, known))
    return await _recent(server, lambda _: _ask_node(server, key))


async def follow_primary(client: Client) -> None:
    """Leave a primary that the sentinels have replaced. It may not know for a long time."""
    is_sentinel = target_of(client).topology == "sentinel"
    if is_sentinel and time.monotonic() >= _known.get(client, _Known).ask_at:
        with suppress(redis.RedisError):
            await _recent(client, lambda known: _ask_sentinel(client, known))


def count_again(server: Client) -> None:
    """Too few have confirmed, and may have failed, or have left for a new primary."""
    _known.setdefault(server, _Known()).ask_at = 0.0
    reconnect(server)


async def _recent(server: Client, ask: Callable[[_Known], Awaitable[int]]) -> int:
    """While nobody answers, the last count stands."""
    known, began = _known.setdefault(server, _Known()), time.monotonic()
    if known.count is None or began >= known.ask_at:
        known.ask_at = began + _FRESH_SECONDS
        try:
            known.count = await ask(known)
        except redis.RedisError as error:
            if known.count is None:
                raise redis.ConnectionError(f"cannot count the replicas: {error}") from error
        finally:
            if time.monotonic() - began >= _FRESH_SECONDS:
                known.ask_at = time.monotonic() + _SLOW_FRESH_SECONDS
    return known.count


async def _ask_sentinel(client: Client, known: _Known) -> int:
    sentinels, service = client.connection_pool.sentinel_manager, target_of(client).service
    await reply(sentinels.discover_master(service))  # This puts one that answers first.
    line = sentinels.sentinels[0].pipeline(transaction=False)
    line.sentinel_master(service).sentinel_slaves(service).sentinel_ckquorum(service)
    primary, replicas, quorum = await reply(line.execute(raise_on_error=False))
    for each in (primary, replicas):
        if isinstance(each, Exception):
            raise each
    if known.address != (address := (primary["ip"], primary["port"])):
        reconnect(client)
        known.address = address
    if isinstance(quorum, Exception):  # The other sentinels may see those that this one cannot.
        return len(replicas)
    # One that has just been promoted still shows as linked, until the sentinel names it primary.
    return _needed([not one["is_sdown"] and one["master-link-status"] == "ok" for one in replicas])


async def _ask_node(server: Client, key: str) -> int:
    """A replica shows as failed only once most primaries agree."""
    slot, in_step, are_coming = key_slot(key.encode()), [], False
    for shard in map(_paired, await reply(server.execute_command("CLUSTER", "SHARDS"))):
        nodes, slots = map(_paired, shard[b"nodes"]), _paired(shard[b"slots"])
        online = [node[b"health"] == b"online" for node in nodes if node[b"role"] == b"replica"]
        if any(int(first) <= slot <= int(last) for first, last in slots.items()):
            in_step = online
        are_coming |= any(online) and not slots  # From a primary that has just been replaced.
    return _needed(in_step) or int(are_coming)


def _needed(in_step: list[bool]) -> int:
    return max(1, sum(in_step)) if in_step else 0


def _paired(flat: list[Any]) -> dict[Any, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
