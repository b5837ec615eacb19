"""What any number of tasks have rejected in the last day, in two round trips."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec

from hedgerow_producer.admin.status import Status, is_wrong_type
from hedgerow_producer.streams import Entries, Fields, id_parts
from hedgerow_producer.transport.connection import Client

_MOST_READ, _MOST_BYTES = 100, 2**20
_MATTERS_MS = 24 * 3600 * 1000


class Rejection(NamedTuple):
    sent_ms: int
    rejected_ms: int  # Later, if it waited in a backlog.
    reason: str
    experts: list[str]


class _Senders(msgspec.Struct):
    expert: str | int | None = None
    values: dict[str, msgspec.Raw] = {}


def latest_rejections(
    client: Client, statuses: Sequence[Status], now_ms: int
) -> dict[str, list[Rejection]]:
    """By task, newest first. One entry can be megabytes, so sizes decide how many are read."""
    streams = [(one, keys) for one in statuses if one.rejected for keys in one.partition_keys()]
    sizes, entries = client.pipeline(transaction=False), client.pipeline(transaction=False)
    for _, keys in streams:
        sizes.lrange(keys.rejected_sizes, -_MOST_READ, -1)
    for (status, keys), listed in zip(streams, _replies(sizes), strict=True):
        count = _fitting(listed, _MOST_BYTES // (len(status.partitions) or 1))
        entries.xrevrange(keys.rejected, min=max(0, now_ms - _MATTERS_MS), count=count)
    found: dict[str, list[Rejection]] = {status.task: [] for status in statuses}
    for (status, _), read in zip(streams, _replies(entries), strict=True):
        found[status.task] += _decode(read)
    return {task: sorted(some, key=lambda each: -each.sent_ms) for task, some in found.items()}


def _replies(reads: Client) -> Iterator[list[Any]]:
    """The status already names a key of the wrong type as the task's error."""
    for reply in reads.execute(raise_on_error=False):
        if isinstance(reply, Exception) and not is_wrong_type(reply):
            raise reply
        yield [] if is_wrong_type(reply) else reply


def _fitting(listed: list[bytes], most_bytes: int) -> int:
    sizes = (int(size) for size in reversed(listed) if re.fullmatch(rb"\d{1,18}", size))
    return max(1, sum(total <= most_bytes for total in accumulate(sizes)))


def _decode(entries: Entries) -> list[Rejection]:
    return [
        Rejection(
            id_parts(fields[b"entry"])[0],
            id_parts(entry_id)[0],
            fields.get(b"reason", b"").decode(errors="replace"),
            _senders(fields),
        )
        for entry_id, fields in entries
        if re.fullmatch(rb"\d{1,20}-\d{1,20}", fields.get(b"entry", b""))
    ]


def _senders(fields: Fields) -> list[str]:
    try:
        if b"experts" in fields:
            return msgspec.json.decode(fields[b"experts"], type=list[str])
        named = msgspec.json.decode(fields.get(b"json", b""), type=_Senders)
    except (ValueError, RecursionError):
        return []
    return list(named.values) if named.expert is None else [str(named.expert)]
