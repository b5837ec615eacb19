"""Changes the limits of a live task, by an entry in each partition's log."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec
import redis

from hedgerow.schema.setting_changes import with_limits
from hedgerow_producer.errors import LimitsRefused, NoSuchTask
from hedgerow_producer.streams import is_committed
from hedgerow_producer.tasks import task_settings_async
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.durability import acknowledged
from hedgerow_producer.transport.keys import TaskKeys, partition_names
from hedgerow_producer.transport.sync import reply

# At maxmemory Redis checks only a script's first write, and lower limits may be what frees it.
_ADD = """
redis.call('XDEL', KEYS[1], '0-0')
return redis.call('XADD', KEYS[1], 'NOMKSTREAM', '*', 'limits', ARGV[1])
"""


async def set_limits(client: Client, task: str, changes: Mapping[str, Any], timeout: float) -> bool:
    """Whether they take effect within `timeout` seconds. If not, they wait in the task's log."""
    settings = with_limits(await task_settings_async(client, task), changes)
    document = msgspec.json.encode({name: getattr(settings, name) for name in changes})
    sent = []
    for keys in map(TaskKeys.of, partition_names(task, settings.partitions)):
        command = "EVAL", _ADD, 1, keys.events, document
        if not (entry_id := await _add(client, keys, command)):
            raise NoSuchTask(task)
        sent.append((keys, entry_id))
    give_up, in_effect = time.monotonic() + timeout, True
    for number, (keys, entry_id) in enumerate(sent):
        if not await is_committed(client, keys, entry_id, give_up - time.monotonic()):
            in_effect = False
        elif (refusal := await reply(client.get(keys.refusal(entry_id)))) != b"":
            why = refusal.decode() if refusal else "its worker is too old to change them"
            where = f"partition {number} of " * (len(sent) > 1)
            raise LimitsRefused(f"{where}task {task!r} keeps its limits: {why}")
    return in_effect


async def _add(client: Client, keys: TaskKeys, command: tuple[Any, ...]) -> Any:
    try:
        return (await acknowledged(client, keys.events, command))[0]
    except redis.OutOfMemoryError:  # A full Redis refuses a transaction, but not the script alone.
        return await reply(client.execute_command(*command))
