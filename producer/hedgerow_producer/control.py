"""Changes a live task, by an entry in each partition's log. Such entries pass a full backlog."""

import time
import uuid
from collections.abc import Mapping

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.changes import Change, Pause, Set, checked_change
from hedgerow.schema.control import check_fits, check_known
from hedgerow.schema.events import Tick, encode
from hedgerow.schema.setting_changes import live_settings
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Summary
from hedgerow_producer.errors import ChangeRefused, NoSuchTask
from hedgerow_producer.streams import are_committed
from hedgerow_producer.tasks import task_settings_async
from hedgerow_producer.transport.connection import OUTAGES, Client, zero_copy
from hedgerow_producer.transport.durability import acknowledged_reply
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_producer.transport.sync import pause, reply

_RETRY_SECONDS = 0.1

# At maxmemory Redis checks only a script's first write, and lower limits may be what frees it.
_ADD = """
redis.call('XDEL', KEYS[1], '0-0')
return redis.call('XADD', KEYS[1], 'NOMKSTREAM', '*', unpack(ARGV))
"""


async def change_task(
    client: Client, task: str, change: Change, timeout: float, sender: str | None = None
) -> bool:
    """Whether it takes effect within `timeout` seconds. If not, it waits in the task's log.

    Raises ChangeRefused if it does not suit the task. Of those with one `sender`, only one counts.
    """
    give_up, change = time.monotonic() + timeout, checked_change(change)
    settings = await task_settings_async(client, task)
    numbers = range(settings.partitions)
    try:
        if isinstance(change, Set):
            live_settings(settings, change.settings)
        elif not isinstance(change, Pause):
            await _check_experts(client, task, numbers, change, give_up)
    except InputError as error:
        raise ChangeRefused(str(error)) from None
    payloads, sender = dict.fromkeys(numbers, encode(change)), sender or uuid.uuid4().hex
    sent = await send_control(client, task, "change", payloads, sender, 1, timeout)
    return await took_effect(client, task, sent, give_up - time.monotonic())


async def send_control(
    client: Client,
    task: str,
    field: str,
    payloads: Mapping[int, bytes],
    sender: str,
    seq: int,
    timeout: float,
) -> dict[int, bytes]:
    """Returns each partition's entry id. It tries again through an outage, until the timeout."""
    give_up, sent = time.monotonic() + timeout, {}
    for number, payload in payloads.items():
        fields = field, zero_copy(payload), "producer", sender, "seq", seq
        while number not in sent:
            try:
                sent[number] = await _add(client, task, number, *fields)
            except OUTAGES:
                if time.monotonic() >= give_up:
                    raise
                await pause(client, _RETRY_SECONDS)
    return sent


async def took_effect(client: Client, task: str, sent: Mapping[int, bytes], timeout: float) -> bool:
    """False if a worker has yet to reach an entry. Raises ChangeRefused if one has refused."""
    if not await are_committed(client, task, sent, time.monotonic() + timeout):
        return False
    for number, entry_id in sent.items():
        refusal = await reply(client.get(TaskKeys.of_partition(task, number).refusal(entry_id)))
        if refusal is None and not await are_committed(client, task, sent, 0):
            return False  # A failover has just taken the commit back. The entry is still there.
        if refusal != b"":
            why = (
                refusal.decode() if refusal else "its worker is too old, or it left the log unread"
            )
            where = f"partition {number} refused it, and others may not have: " * (len(sent) > 1)
            raise ChangeRefused(where + why)
    return True


async def _check_experts(
    client: Client, task: str, numbers: range, change: Change, give_up: float
) -> None:
    """No one partition knows every expert. Those in the backlog count, once a worker reads it."""
    keys = [TaskKeys.of_partition(task, number) for number in numbers]
    waiting = [await reply(client.xlen(each.events)) for each in keys]
    try:
        _check(change, await _summaries(client, keys), await task_settings_async(client, task))
    except InputError:
        if not any(waiting):
            raise
        ticks = {n: await _add(client, task, n, "json", encode(Tick())) for n in numbers}
        await are_committed(client, task, ticks, give_up)
        _check(change, await _summaries(client, keys), await task_settings_async(client, task))


async def _summaries(client: Client, keys: list[TaskKeys]) -> list[Summary]:
    stored = [await reply(client.hget(each.task, "summary")) for each in keys]
    return [msgspec.json.decode(text, type=Summary) for text in stored if text]


def _check(change: Change, summaries: list[Summary], settings: Settings) -> None:
    if any(one.change == change for summary in summaries for one in summary.changes[-1:]):
        return  # It is being made again, perhaps because only some partitions had it.
    records = {name: one for summary in summaries for name, one in summary.experts.items()}
    experts = dict.fromkeys([*settings.experts, *records])
    check_known(change, experts)
    check_fits(change, experts, {name: one.pinned_weight or 0.0 for name, one in records.items()})


async def _add(client: Client, task: str, number: int, *fields: object) -> bytes:
    events = TaskKeys.of_partition(task, number).events
    # Lua would copy and hash a job's large entries, which can wait for room.
    is_small = fields[0] in ("change", "json")
    command = ("EVAL", _ADD, 1, events) if is_small else ("XADD", events, "NOMKSTREAM", "*")
    entry_id = await acknowledged_reply(client, events, *command, *fields)
    if not entry_id:
        raise NoSuchTask(task)
    return bytes(entry_id)
