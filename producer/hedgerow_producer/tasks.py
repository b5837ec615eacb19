"""Creating, finding and deleting tasks."""

from functools import lru_cache

import msgspec

from hedgerow.errors import InputError, StateError
from hedgerow.schema.settings import Settings, make_settings
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.durability import acknowledged
from hedgerow_producer.transport.keys import TASKS, TaskKeys
from hedgerow_producer.transport.sync import blocking, reply

# The events stream exists for as long as the task does, so a send can tell that it was deleted.
# A consumer group is the one way to make a stream without adding an entry.
_ENSURE = """
local settings = redis.call('HGET', KEYS[1], 'settings')
if not settings then
    if ARGV[1] == '' then return false end
    settings = ARGV[1]
    redis.call('HSET', KEYS[1], 'settings', settings, 'position', '0-0', 'consumed', 0)
end
if redis.call('EXISTS', KEYS[2]) == 0 then
    redis.call('XGROUP', 'CREATE', KEYS[2], 'new', '$', 'MKSTREAM')
    redis.call('XGROUP', 'DESTROY', KEYS[2], 'new')
    redis.call('HSET', KEYS[1], 'consumed', 0)
end
return settings
"""

# A script, because a full Redis refuses transactions.
_DELETE = """
for _, part in ipairs(redis.call('HKEYS', KEYS[2])) do
    redis.call('UNLINK', KEYS[2] .. ':' .. part)
end
return redis.call('UNLINK', unpack(KEYS))
"""


async def ensure_task_async(client: Client, name: str, settings: Settings | None) -> Settings:
    """The task's settings. A missing task is created with those given, if any are."""
    keys = TaskKeys.of(name)
    text = settings.as_json() if settings else b""
    # The list of tasks is in another slot. Naming the task there first means that a crash leaves
    # at worst a name with no task, and doing so again outlasts a deletion that is under way.
    if settings:
        await reply(client.sadd(TASKS, name))
    [stored] = await acknowledged(
        client, keys.task, ("EVAL", _ENSURE, 2, keys.task, keys.events, text)
    )
    if settings:
        await acknowledged(client, TASKS, ("SADD", TASKS, name))
    return decode_settings(name, stored)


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
    return decode_settings(name, await reply(client.hget(TaskKeys.of(name).task, "settings")))


task_settings = blocking(task_settings_async)


@lru_cache(maxsize=1024)
def decode_settings(name: str, stored: bytes | None) -> Settings:
    if stored is None:
        raise NoSuchTask(name)
    try:
        return make_settings(**msgspec.json.decode(stored))
    except ValueError as error:
        raise StateError(
            f"task {name!r} has settings that this version cannot read: {error}"
        ) from None


def list_tasks(client: Client) -> list[str]:
    return sorted(name.decode() for name in client.smembers(TASKS))


def delete_task(client: Client, name: str) -> None:
    """Delete everything that the task holds. Its worker's next commit is refused."""
    keys = TaskKeys.of(name)
    removed = client.eval(_DELETE, len(keys), *keys) + client.srem(TASKS, name)
    if client.hexists(keys.task, "settings"):  # Someone has just made it again.
        client.sadd(TASKS, name)
    if not removed:
        raise NoSuchTask(name)
