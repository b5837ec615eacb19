"""How tasks are doing, as Redis has it. This only reads."""

from collections.abc import Iterable
from typing import Any

import msgspec

from hedgerow.summary import Summary
from hedgerow_producer.connection import Client
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.keys import TaskKeys

_FIELDS = ("settings", "summary", "consumed", "error", "forecasts_trimmed", "rejected_trimmed")


class Status(Summary, kw_only=True):
    """The last commit's summary, and the state of the service around it."""

    task: str = ""
    settings: dict[str, Any] = msgspec.field(default_factory=dict)
    worker: str | None = None
    error: str | None = None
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
    found = (_read(client, name) for name in names)
    return [status for status in found if status is not None]


def _read(client: Client, name: str) -> Status | None:
    keys = TaskKeys.of(name)
    # Not a transaction, which a full Redis refuses. In this order a commit in between can only
    # make the backlog look longer and the loss of entries smaller.
    reads = client.pipeline(transaction=False)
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
