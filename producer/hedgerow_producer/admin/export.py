"""A whole task as one file, so that it can move to another Redis."""

import uuid
from contextlib import ExitStack
from typing import BinaryIO

from hedgerow.errors import HedgerowError, InputError
from hedgerow.ledger.archive.files import read
from hedgerow.ledger.archive.manifest import paths_in
from hedgerow.ledger.task_file import TaskFile, read_frame, write_frame, write_task_file
from hedgerow_producer.admin.archives import archive_of, archive_to_import_into, new_folder
from hedgerow_producer.admin.snapshots import SnapshotReader
from hedgerow_producer.tasks import delete_partition, partitions_of
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.durability import acknowledge
from hedgerow_producer.transport.keys import TASKS, TaskKeys, partition_names

_EXPORTED_FIELDS = (b"settings", b"position", b"summary", b"archive", b"feed:")
_STAGED_SECONDS = 600  # The keys of an import that died expire after this.
_PIPELINE_BYTES, _COMMAND_BYTES = 2**22, 2**12

_INSTALL = """
local task, state, events, backlog, progress, new_task, new_state, new_events = unpack(KEYS)
local position, parts, entries, bytes = unpack(ARGV)
if redis.call('EXISTS', task, state, events) > 0 then return 'taken' end
local whole = redis.call('HLEN', new_state) == tonumber(parts)
    and redis.call('XLEN', new_events) == tonumber(entries)
    and redis.call('HGET', new_task, 'position') == position
if not whole then return 'lapsed' end
redis.call('DEL', backlog, progress)
for new, key in pairs({[new_task] = task, [new_state] = state, [new_events] = events}) do
    if redis.call('EXISTS', new) == 1 then
        redis.call('RENAME', new, key)
        redis.call('PERSIST', key)
    end
end
if bytes ~= '0' then redis.call('SET', backlog, bytes) end
if position ~= '0-0' then redis.call('XADD', progress, position, 'entries', 0) end
return 'done'
"""


def export_task(client: Client, task: str, file: BinaryIO) -> TaskFile:
    content, *others = (_read_partition(client, name) for name in partitions_of(client, task))
    content.others = others
    # Partitions are read one by one, and a feed's position must be true of them all.
    if others and _feeds(client.hgetall(TaskKeys.of(task).task)) != _feeds(content.fields):
        raise HedgerowError(f"a feed is sending to task {task!r}; stop it, and export again")
    write_task_file(file, content)
    for partition in content.partitions:
        archive = archive_of(client, partition.fields)
        for path in paths_in(partition.parts):
            write_frame(file, read(archive, path))
    return content


def _read_partition(client: Client, name: str) -> TaskFile:
    snapshot = SnapshotReader(client, name).take(with_backlog=True)
    fields = {key: v for key, v in snapshot.fields.items() if key.startswith(_EXPORTED_FIELDS)}
    return TaskFile(name, fields, snapshot.parts, snapshot.backlog)


def _feeds(fields: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {name: value for name, value in fields.items() if name.startswith(b"feed:")}


def import_task(client: Client, task: str, content: TaskFile, rest: BinaryIO) -> None:
    """The task appears whole or not at all, and never in the place of another."""
    names = partition_names(task, len(content.partitions))
    if client.exists(TaskKeys.of(task).task):
        raise _taken(task)
    with ExitStack() as undo:
        for name, partition in zip(names, content.partitions, strict=True):
            partition.fields.pop(b"archive", None)  # The task that it came from may still use that.
            partition.fields[b"imported"] = b"1"
            if paths := paths_in(partition.parts):
                folder = archive_to_import_into(client).within(own := new_folder(name))
                undo.callback(folder.delete_all)
                partition.fields[b"archive"] = own.encode()
                for path in paths:
                    folder.write(path, read_frame(rest))
        # Partition 0 decides whether the task exists, so it is the last.
        for name, partition in reversed(list(zip(names, content.partitions, strict=True))):
            _import_partition(client, name, partition, _taken(task))
            undo.callback(delete_partition, client, name, b"0")
        undo.pop_all()
    for name in names:
        key = TaskKeys.of(name).task
        if not acknowledge(client, key, "HEXISTS", key, "settings"):
            raise HedgerowError("a failover lost the import; delete the task, and import it again")
        acknowledge(client, TASKS, "SADD", TASKS, name)


def _taken(task: str) -> InputError:
    return InputError(f"task {task!r} already exists; delete it, or choose another --name")


def _import_partition(client: Client, task: str, content: TaskFile, taken: InputError) -> None:
    keys, position = TaskKeys.of(task), content.fields[b"position"]
    live = keys.task, keys.state, keys.events
    if client.exists(*live):
        raise taken
    staged = [f"{keys.staged}:{uuid.uuid4().hex}" for _ in live]
    sizes = (len(f.get(b"json") or f.get(b"block") or b"") for _, f in content.backlog)
    try:
        _stage(client, content, *staged)
        client.sadd(TASKS, task)  # First, so that no task is ever hidden from the workers.
        counts = len(content.parts), len(content.backlog), sum(sizes)
        touched = *live, keys.backlog, keys.progress, *staged
        reply = client.eval(_INSTALL, len(touched), *touched, position, *counts)
    finally:
        client.unlink(*staged)
    if reply == b"taken":
        raise taken
    if reply != b"done":
        client.srem(TASKS, task)
        raise InputError("the import stalled for too long; run it again")


def _stage(client: Client, content: TaskFile, task: str, state: str, events: str) -> None:
    position, writes, size = content.fields[b"position"], client.pipeline(), 0

    def added(amount: int) -> None:
        nonlocal size
        if (size := size + amount + _COMMAND_BYTES) > _PIPELINE_BYTES:
            for key in (task, state, events):
                writes.expire(key, _STAGED_SECONDS)
            writes.execute()
            size = 0

    # New entries must come after the read position, even if this server's clock is behind.
    started = position != b"0-0"
    writes.hset(task, mapping=content.fields | {b"consumed": b"%d" % started})
    if started:
        writes.xadd(events, {"json": "[]"}, position).xdel(events, position)
    for name, part in content.parts.items():
        writes.hset(state, name, part)
        added(len(part))
    for entry_id, fields in content.backlog:
        writes.xadd(events, fields, entry_id)
        added(sum(map(len, fields.values())))
    added(_PIPELINE_BYTES)
