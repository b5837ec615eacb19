"""How tasks are doing, as Redis has it. This only reads."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar

import msgspec
import redis

from hedgerow.errors import StateError
from hedgerow.schema.summary import Summary
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.merging.summaries import merge_summaries
from hedgerow_producer.streams import id_parts
from hedgerow_producer.tasks import decode_settings
from hedgerow_producer.transport.connection import Client, server_of
from hedgerow_producer.transport.durability import eviction_risk, read_info, restart_risk
from hedgerow_producer.transport.keys import WORKERS, TaskKeys, partition_name, partition_names

_Value = TypeVar("_Value")
_SHOWN = 500  # Characters of a cause, which may quote the junk.
_TYPES = {
    **dict.fromkeys(("task", "state", "tallies"), "hash"),
    **dict.fromkeys(("events", "forecasts", "rejected", "progress"), "stream"),
    **dict.fromkeys(("forecast_sizes", "rejected_sizes"), "list"),
    **dict.fromkeys(("lease", "backlog"), "string"),
    "tally_order": "zset",
}
_READ_TYPES = """
local types = {}
for place, key in ipairs(KEYS) do types[place] = redis.call('TYPE', key).ok end
return types
"""
_FIELDS = ("settings", "summary", "consumed", "error", "forecasts_trimmed", "rejected_trimmed")
_READS = 4  # The commands that `_queue_reads` adds.


class Partition(msgspec.Struct):
    """One partition's share of a task."""

    worker: str | None
    backlog: int
    rounds: int


class Status(Summary, kw_only=True):
    """The last commit's summary, and the state of the service around it."""

    task: str = ""
    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    worker: str | None = None
    error: str | None = None
    redis_warning: str | None = None
    backlog: int = 0
    waiting_since_ms: int | None = None
    lost: int = 0
    forecasts_trimmed: int = 0
    rejected_trimmed: int = 0
    partitions: list[Partition] = msgspec.field(default_factory=list)  # If there are several.

    def partition_keys(self) -> list[TaskKeys]:
        return [TaskKeys.of_partition(self.task, n) for n in range(len(self.partitions) or 1)]

    def backlog_age_ms(self, now_ms: int) -> int:
        return 0 if self.waiting_since_ms is None else max(0, now_ms - self.waiting_since_ms)


def read_status(client: Client, name: str) -> Status:
    for status in read_statuses(client, [name]):
        return status
    raise NoSuchTask(name)


def read_statuses(client: Client, names: Iterable[str]) -> list[Status]:
    """The status of each of these tasks that exists. Junk in a task's keys is its `error`.

    Any number of tasks take the same few round trips.
    """
    firsts = _read(client, [partition_name(name, 0) for name in names])
    later = {
        task: partition_names(task, first.settings.get("partitions", 1))[1:]
        for task, first in firsts.items()
    }
    others = _read(client, list(chain.from_iterable(later.values())))
    missing = "it is not in Redis; if the task was just being created, create it again"
    found = [
        [first, *(others.get(name) or Status(task=name, error=missing) for name in later[task])]
        for task, first in firsts.items()
    ]
    return list(map(_merged, _with_service(client, found)))


def read_partition_status(client: Client, name: str) -> Status:
    """Of one partition alone, as its worker knows it."""
    if not (status := _read(client, [name]).get(name)):
        raise NoSuchTask(name)
    return _with_service(client, [[status]])[0][0]


def live_workers(client: Client) -> list[str]:
    """Each worker's score is the time, by Redis's clock, at which it will count as dead."""
    reads = client.pipeline(transaction=False, shard_hint=WORKERS)
    reads.zrange(WORKERS, 0, -1, withscores=True).time()
    workers, (seconds, microseconds) = reads.execute()
    now_ms = 1000 * seconds + microseconds // 1000
    return [name.decode(errors="replace") for name, until_ms in workers if until_ms > now_ms]


def _warning(server: Client) -> str | None:
    info = read_info(server)
    return eviction_risk(info) or restart_risk(info)


def _with_service(client: Client, tasks: list[list[Status]]) -> list[list[Status]]:
    alive, warning_of = live_workers(client) if tasks else [], cache(_warning)
    for status in chain.from_iterable(tasks):
        status.worker = status.worker if status.worker in alive else None
        status.redis_warning = warning_of(server_of(client, TaskKeys.of(status.task).task))
    return tasks


def _merged(parts: list[Status]) -> Status:
    if len(parts) == 1:
        return parts[0]
    whole, workers = merge_summaries(parts), {part.worker or "" for part in parts}
    errors = (f"partition {n}: {part.error}" for n, part in enumerate(parts) if part.error)
    whole.error = next(errors, None)
    whole.worker = ", ".join(sorted(workers)) if all(workers) else None
    whole.redis_warning = next(filter(None, (part.redis_warning for part in parts)), None)
    waits = [part.waiting_since_ms for part in parts if part.waiting_since_ms is not None]
    whole.waiting_since_ms = min(waits, default=None)
    whole.partitions = [Partition(part.worker, part.backlog, part.rounds) for part in parts]
    return whole


def _read(client: Client, names: Sequence[str]) -> dict[str, Status]:
    """Those of these partitions that exist."""
    reads = client.pipeline(transaction=False)
    for name in names:
        _queue_reads(reads, TaskKeys.of(name))
    replies, found = reads.execute(raise_on_error=False), {}
    for place, name in enumerate(names):
        keys, own = TaskKeys.of(name), replies[_READS * place : _READS * (place + 1)]
        if any(isinstance(each, redis.ConnectionError) for each in own):
            # Its slot may be moving, and a cluster waits for that only when told of one key.
            alone = client.pipeline(transaction=False, shard_hint=keys.task)
            _queue_reads(alone, keys)
            own = alone.execute(raise_on_error=False)
        if status := _decode(name, keys, own):
            found[name] = status
    return found


def _queue_reads(reads: Client, keys: TaskKeys) -> None:
    # Not a transaction, which a full Redis refuses. In this order a commit in between can only
    # make the backlog look longer and the loss of entries smaller.
    reads.xinfo_stream(keys.events).hmget(keys.task, _FIELDS).get(keys.lease)
    reads.eval(_READ_TYPES, len(_TYPES), *(getattr(keys, part) for part in _TYPES))


def _decode(name: str, keys: TaskKeys, replies: Sequence[Any]) -> Status | None:
    stream, values, worker, types = replies
    if isinstance(types, Exception):
        raise types
    junk = [
        f"{getattr(keys, part)} must be a {wanted}"
        for (part, wanted), found in zip(_TYPES.items(), types, strict=True)
        if found.decode() not in (wanted, "none")
    ]
    if is_wrong_type(values):
        return Status(task=name, error=next(iter(junk), str(values)))
    if isinstance(values, Exception):
        raise values
    stored = dict(zip(_FIELDS, values, strict=True))
    if stored["settings"] is None:
        return None

    def parsed(field: str, parse: Callable[[bytes], _Value], otherwise: _Value) -> _Value:
        try:
            return otherwise if stored[field] is None else parse(stored[field])
        except (ValueError, RecursionError, StateError) as error:
            junk.append(f"the {field} field of {keys.task} cannot be read: {error}"[:_SHOWN])
            return otherwise

    status = parsed("summary", _decode_summary, Status())
    status.task, status.settings = name, parsed("settings", partial(_decode_settings, name), {})
    status.worker = worker.decode(errors="replace") if isinstance(worker, bytes) else None
    status.forecasts_trimmed = parsed("forecasts_trimmed", _count, 0)
    status.rejected_trimmed = parsed("rejected_trimmed", _count, 0)
    consumed = parsed("consumed", _count, None)
    if not isinstance(stream, Exception):  # Someone may have deleted the stream.
        # A commit removes exactly the entries that it consumed; any others were taken unread.
        status.backlog = stream["length"]
        if status.backlog:
            status.waiting_since_ms = id_parts(stream["first-entry"][0])[0]
        if consumed is not None:
            status.lost = max(0, stream["entries-added"] - stream["length"] - consumed)
    status.error = (stored["error"] or b"").decode(errors="replace") or next(iter(junk), None)
    return status


def is_wrong_type(answer: object) -> bool:
    """Whether Redis refused a command because its key holds some other type."""
    return isinstance(answer, redis.ResponseError) and "WRONGTYPE" in str(answer)


def _count(text: bytes) -> int:
    if not (text.isdigit() and len(text) < 20):
        raise ValueError("it is not a whole number")
    return int(text)


def _decode_summary(text: bytes) -> Status:
    summary = msgspec.json.decode(text, type=Summary)
    if summary.weights.keys() != summary.experts.keys():
        raise ValueError("its weights are not those of its experts")
    return Status(**msgspec.structs.asdict(summary))


def _decode_settings(name: str, text: bytes) -> dict[str, Any]:
    """Those that were stored, each as the type that it should have."""
    checked = msgspec.json.decode(msgspec.json.encode(decode_settings(name, text)))
    return {key: checked[key] for key in ("kind", "rule", "loss", *msgspec.json.decode(text))}
