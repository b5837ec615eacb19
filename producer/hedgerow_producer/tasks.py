"""Creating, finding and deleting tasks."""

from functools import lru_cache
from typing import Any

import msgspec

from hedgerow.errors import InputError, StateError
from hedgerow.schema.settings import Settings, make_settings
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.durability import acknowledge, acknowledged
from hedgerow_producer.transport.keys import (
    DELETED,
    TASKS,
    TaskKeys,
    is_task_name,
    partition_name,
    partition_names,
    task_and_partition,
)
from hedgerow_producer.transport.sync import blocking, reply

# The events stream exists for as long as the task does, so a send can tell that it was deleted.
# A consumer group is the one way to make a stream without adding an entry.
#
# Partitions are in different slots, so they cannot be made or deleted in one step. Partition 0
# decides whether the task exists, and is `unfinished` until the others do. They all have its time
# of birth, which tells them from those that an earlier task of the same name left behind.
_NOW = "local clock = redis.call('TIME') local now = clock[1] * 1000000 + clock[2]"
_ENSURE = f"""
local settings = redis.call('HGET', KEYS[1], 'settings')
if not settings then
    if ARGV[1] == '' then return false end
    settings = ARGV[1]
    redis.call('HSET', KEYS[1], 'settings', settings, 'position', '0-0', 'consumed', 0)
    if ARGV[2] == 'now' then
        {_NOW}
        redis.call('HSET', KEYS[1], 'born', string.format('%.0f', now), 'unfinished', 1)
    elseif ARGV[2] ~= '' then
        redis.call('HSET', KEYS[1], 'born', ARGV[2])
    end
end
if redis.call('EXISTS', KEYS[2]) == 0 then
    redis.call('XGROUP', 'CREATE', KEYS[2], 'new', '$', 'MKSTREAM')
    redis.call('XGROUP', 'DESTROY', KEYS[2], 'new')
    redis.call('HSET', KEYS[1], 'consumed', 0)
end
return redis.call('HMGET', KEYS[1], 'settings', 'born', 'unfinished')
"""
_FINISH = """
if redis.call('HGET', KEYS[1], 'born') == ARGV[1] then redis.call('HDEL', KEYS[1], 'unfinished') end
"""

# A script, because a full Redis refuses transactions. It spares what was born after ARGV[1].
_DELETE = f"""
{_NOW}
local function holds_hash(key) return redis.call('TYPE', key).ok == 'hash' end
local born = holds_hash(KEYS[1]) and tonumber((redis.call('HGET', KEYS[1], 'born') or '')) or 0
if ARGV[1] ~= '' and born > tonumber(ARGV[1]) then return {{0, ARGV[1]}} end
for _, part in ipairs(holds_hash(KEYS[2]) and redis.call('HKEYS', KEYS[2]) or {{}}) do
    redis.call('UNLINK', KEYS[2] .. ':' .. part)
end
return {{redis.call('UNLINK', unpack(KEYS)), string.format('%.0f', math.max(born, now))}}
"""

# At maxmemory Redis checks only a script's first write.
_LIST_DELETED = """
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('ZADD', KEYS[1], redis.call('TIME')[1], ARGV[1])
"""


async def ensure_task_async(client: Client, name: str, settings: Settings | None) -> Settings:
    """The task's settings. A missing task is created with those given, if any are."""
    text = settings.as_json() if settings else b""
    birth = b"now" if settings and settings.partitions > 1 else b""
    stored, born, unfinished = await _ensure(client, partition_name(name, 0), text, birth)
    found = decode_settings(name, stored)
    for partition in partition_names(name, found.partitions)[1:]:
        if unfinished:
            keys = TaskKeys.of(partition)
            await reply(client.eval(_DELETE, len(keys), *keys, int(born) - 1))
        await _ensure(client, partition, stored if unfinished else b"", born or b"")
    if unfinished:
        key = TaskKeys.of(name).task
        await acknowledged(client, key, ("EVAL", _FINISH, 1, key, born))
    return found


async def _ensure(client: Client, partition: str, settings: bytes, born: bytes) -> list[Any]:
    keys = TaskKeys.of(partition)
    # The list of tasks is in another slot. Naming the task there first means that a crash leaves
    # at worst a name with no task, and doing so again outlasts a deletion that is under way.
    if settings:
        await reply(client.sadd(TASKS, partition))
    [stored] = await acknowledged(
        client, keys.task, ("EVAL", _ENSURE, 2, keys.task, keys.events, settings, born)
    )
    if settings:
        await acknowledged(client, TASKS, ("SADD", TASKS, partition))
    if not stored:
        raise NoSuchTask(partition)
    return list(stored)


ensure_task = blocking(ensure_task_async)


def create_task(client: Client, name: str, settings: Settings) -> None:
    """Create the task. Doing so again with the same settings is harmless."""
    stored = ensure_task(client, name, settings)
    for field in Settings.__struct_fields__:
        if getattr(stored, field) != getattr(settings, field):
            raise InputError(
                f"task {name!r} already exists, with {field} {getattr(stored, field)!r};"
                " delete it or choose another name"
            )


async def task_settings_async(client: Client, name: str) -> Settings:
    key = TaskKeys.of_partition(name, 0).task
    return decode_settings(name, await reply(client.hget(key, "settings")))


task_settings = blocking(task_settings_async)


@lru_cache(maxsize=1024)
def decode_settings(name: str, stored: bytes | None) -> Settings:
    if stored is None:
        raise NoSuchTask(name)
    try:
        return make_settings(**msgspec.json.decode(stored))
    except (ValueError, TypeError, RecursionError) as error:
        raise StateError(
            f"task {name!r} has settings that this version cannot read: {error}"
        ) from None


async def count_partitions(client: Client, name: str) -> int:
    """One, for a task that does not exist yet."""
    stored = await reply(client.hget(TaskKeys.of_partition(name, 0).task, "settings"))
    return decode_settings(name, stored).partitions if stored else 1


def partitions_of(client: Client, name: str) -> list[str]:
    """The names by which workers know the task's partitions."""
    return partition_names(name, task_settings(client, name).partitions)


def list_partitions(client: Client) -> list[str]:
    """Of every task. A name that is not ours is left out."""
    names = (name.decode(errors="replace") for name in client.smembers(TASKS))
    return sorted(name for name in names if is_task_name(task_and_partition(name)[0]))


def list_tasks(client: Client) -> list[str]:
    return list(filter(is_task_name, list_partitions(client)))


def delete_task(client: Client, name: str) -> None:
    """Delete everything that the task holds. Its workers' next commits are refused."""
    removed, moment = delete_partition(client, partition_name(name, 0))
    for partition in list_partitions(client):
        if partition != name and task_and_partition(partition)[0] == name:
            removed += delete_partition(client, partition, moment)[0]
    if not removed:
        raise NoSuchTask(name)


def delete_partition(client: Client, name: str, born_by: bytes = b"") -> tuple[int, bytes]:
    """Returns how much was removed, and when."""
    keys = TaskKeys.of(name)
    # First, so that a crash cannot leave files that nothing names.
    if client.type(keys.task) == b"hash" and (folder := client.hget(keys.task, "archive")):
        entry = b"%b %b" % (name.encode(), folder)
        acknowledge(client, DELETED, "EVAL", _LIST_DELETED, 1, DELETED, entry)
    removed, moment = acknowledge(client, keys.task, "EVAL", _DELETE, len(keys), *keys, born_by)
    removed += acknowledge(client, TASKS, "SREM", TASKS, name)
    if client.hexists(keys.task, "settings"):  # Someone has just made it again.
        acknowledge(client, TASKS, "SADD", TASKS, name)
    return removed, moment
