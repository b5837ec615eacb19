"""How tasks are doing, as Redis has it. This only reads."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec

from hedgerow.schema.summary import Summary
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.transport.connection import Client, server_of
from hedgerow_producer.transport.durability import eviction_risk, read_info, restart_risk
from hedgerow_producer.transport.keys import WORKERS, TaskKeys

_FIELDS = ("settings", "summary", "consumed", "error", "forecasts_trimmed", "rejected_trimmed")


class Status(Summary, kw_only=True):
    """The last commit's summary, and the state of the service around it."""

    task: str = ""
    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    worker: str | None = None
    error: str | None = None
    redis_warning: str | None = None
    backlog: int = 0
    lost: int = 0
    forecasts_trimmed: int = 0
    rejected_trimmed: int = 0


def read_status(client: Client, name: str) -> Status:
    for status in read_statuses(client, [name]):
        return status
    raise NoSuchTask(name)


def read_statuses(client: Client, names: Iterable[str]) -> list[Status]:
    """The status of each of these tasks that exists."""
    found = [status for name in names if (status := _read(client, name))]
    alive, warning_of = live_workers(client) if found else [], cache(_warning)
    for status in found:
        status.worker = status.worker if status.worker in alive else None
        status.redis_warning = warning_of(server_of(client, TaskKeys.of(status.task).task))
    return found


def live_workers(client: Client) -> list[str]:
    """Each worker's score is the time, by Redis's clock, at which it will count as dead."""
    reads = client.pipeline(transaction=False, shard_hint=WORKERS)
    reads.zrange(WORKERS, 0, -1, withscores=True).time()
    workers, (seconds, microseconds) = reads.execute()
    now_ms = 1000 * seconds + microseconds // 1000
    return [name.decode() for name, until_ms in workers if until_ms > now_ms]


def _warning(server: Client) -> str | None:
    info = read_info(server)
    return eviction_risk(info) or restart_risk(info)


def _read(client: Client, name: str) -> Status | None:
    keys = TaskKeys.of(name)
    # Not a transaction, which a full Redis refuses. In this order a commit in between can only
    # make the backlog look longer and the loss of entries smaller.
    reads = client.pipeline(transaction=False, shard_hint=keys.task)
    reads.xinfo_stream(keys.events).hmget(keys.task, _FIELDS).get(keys.lease)
    stream, fields, worker = reads.execute(raise_on_error=False)
    if isinstance(fields, Exception):
        raise fields
    settings, summary, consumed, error, forecasts_trimmed, rejected_trimmed = fields
    if settings is None:
        return None
    status = msgspec.json.decode(summary or b"{}", type=Status)
    status.task, status.settings = name, msgspec.json.decode(settings)
    status.worker, status.error = worker and worker.decode(), error and error.decode()
    status.forecasts_trimmed = int(forecasts_trimmed or 0)
    status.rejected_trimmed = int(rejected_trimmed or 0)
    if not isinstance(stream, Exception):  # Someone may have deleted the stream.
        # A commit removes exactly the entries that it consumed; any others were taken unread.
        status.backlog = stream["length"]
        status.lost = max(0, stream["entries-added"] - stream["length"] - int(consumed))
    return status
