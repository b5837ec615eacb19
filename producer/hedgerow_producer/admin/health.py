"""What is wrong with a task, if anything, judged from Redis alone so that it needs no worker."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import msgspec
import redis

from hedgerow.schema.phrases import counted
from hedgerow.schema.summary import ExpertSummary
from hedgerow.views.wording import PLAIN_MEAN, left_out_words, verdict_on
from hedgerow_producer.admin.status import Status, is_wrong_type
from hedgerow_producer.streams import id_parts
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys

_BEHIND_MS = 10_000
_REJECTIONS_READ, _REJECTION_BYTES = 100, 2**20
_REJECTION_MATTERS_MS = 24 * 3600 * 1000
_FEWEST_MISSED, _MOST_MISSED = 3, 30
_BY_CHANCE = 0.001
_NAMED, _REASONS_SHOWN = 3, 3


class Finding(msgspec.Struct):
    kind: str
    level: Literal["bad", "warn"]
    title: str
    detail: str
    experts: list[str] = []


class _Rejection(NamedTuple):
    time_ms: int
    reason: str
    experts: list[str]


class _Senders(msgspec.Struct):
    expert: str | int | None = None
    values: dict[str, msgspec.Raw] = {}


def check_health(client: Client, status: Status, now_ms: int) -> list[Finding]:
    """The worst first."""
    waited_ms = backlog_age_ms(client, status, now_ms)
    streams = status.partition_keys() if status.rejected else []
    rejected = [each for keys in streams for each in _latest_rejected(client, keys, len(streams))]
    recent = [each for each in rejected if now_ms - each.time_ms < _REJECTION_MATTERS_MS]
    recent.sort(key=lambda each: -each.time_ms)
    return [*_of_service(status, waited_ms), *_of_events(status, recent), *_of_scores(status)]


def backlog_age_ms(client: Client, status: Status, now_ms: int) -> int:
    streams = [keys.events for keys in status.partition_keys()] if status.backlog else []
    oldest = [each for key in streams for each in _or_nothing(client.xrange, key, count=1)]
    return max([0, *(now_ms - id_parts(entry_id)[0] for entry_id, _ in oldest)])


def redis_time_ms(client: Client) -> int:
    """Entry ids come from Redis's clock, which may differ from this machine's or a browser's."""
    seconds, microseconds = client.time()
    return int(1000 * seconds + microseconds // 1000)


def _of_service(status: Status, waited_ms: int) -> Iterator[Finding]:
    waiting = f"{status.backlog:,} {'entry is' if status.backlog == 1 else 'entries are'} waiting"
    if status.error:
        yield Finding("stopped", "bad", "The task is stopped", status.error)
    elif not status.worker:
        detail = f"{waiting}; start one with “hedgerow worker”"
        what = "all of this task" if any(each.worker for each in status.partitions) else "this task"
        yield Finding("no worker", "bad", f"No worker has {what}", detail)
    elif waited_ms > _BEHIND_MS:
        detail = f"{waiting}, the oldest for {waited_ms / 1000:,.0f} s"
        yield Finding("behind", "warn", "The worker is behind", detail)
    if status.archive_error and not status.error:
        detail = f"{status.archive_error}; the task will stop once history_bytes are waiting"
        yield Finding("archive", "bad", "The archive cannot be written", detail)
    if status.lost:
        detail = f"{status.lost:,} left the events stream before a worker read them"
        yield Finding("lost", "bad", "Entries were lost", detail)


def _of_events(status: Status, rejected: list[_Rejection]) -> Iterator[Finding]:
    locked_out: dict[str, str] = {}  # Experts whose latest event was rejected, and why.
    for each in rejected:
        for name in each.experts:
            record = status.experts.get(name)
            if record is None or record.last_seen_ms < each.time_ms:
                locked_out.setdefault(name, each.reason)
    for reason, names in _by_value(locked_out)[:_REASONS_SHOWN]:
        yield Finding(
            "rejected", "bad", f"Events from {_listed(names)} are rejected", reason, names
        )
    if rejected and not locked_out:
        title = f"{counted(status.rejected, 'event')} rejected"
        yield Finding("rejected", "warn", title, f"the last because {rejected[0].reason}")

    declared = set(status.settings.get("experts", ()))
    absent = {
        name: cause
        for name, record in status.experts.items()
        if name not in locked_out
        and record.state != "retired"
        # An undeclared expert that never predicted, such as a baseline warming up, is not absent.
        and (record.rounds or record.last_seen_ms or name in declared)
        and (cause := _cause_of_absence(record, status.steps))
    }
    for cause, names in _by_value(absent):
        names.sort(key=lambda name: status.experts[name].missed)
        yield _absence(cause, names, status.experts[names[0]])


def _cause_of_absence(record: ExpertSummary, steps: int) -> str | None:
    """An expert that often skips must miss more steps, so that chance is an unlikely cause."""
    usual = min(0.9, record.coverage * steps / max(1, steps - record.missed))
    allowed = math.log(_BY_CHANCE) / math.log1p(-usual) if usual else 0
    if record.missed < min(max(round(allowed), _FEWEST_MISSED), _MOST_MISSED):
        return None
    for cause, count in (("unusable", record.unusable), ("late", record.late)):
        if count >= (record.missed if record.rounds else _FEWEST_MISSED):
            return cause
    newcomer = record.last_seen_ms and not record.rounds
    return None if newcomer else "silent"


def _absence(cause: str, names: list[str], latest: ExpertSummary) -> Finding:
    who, several = _listed(names), len(names) > 1
    if cause == "unusable":
        title, detail = f"Predictions from {who} cannot be used", str(latest.why_unusable)
    elif cause == "late":
        title, detail = f"Predictions from {who} come too late", "their rounds had already closed"
    else:
        title = f"{who} {'have' if several else 'has'} gone silent"
        detail = f"no part in the last {latest.missed:,}{' or more' * several} steps"
        detail = detail if latest.rounds else "declared, but never heard from"
    return Finding(cause, "warn", title, detail, names)


def _of_scores(status: Status) -> Iterator[Finding]:
    if status.against_mean and status.against_mean.verdict == "worse":
        title, _, detail = verdict_on(PLAIN_MEAN, status.against_mean).partition(": ")
        yield Finding("worse", "warn", title.capitalize(), detail + left_out_words(status.left_out))


def _latest_rejected(client: Client, keys: TaskKeys, partitions: int) -> list[_Rejection]:
    """Newest first. One entry can be megabytes, so their sizes decide how many are read."""
    listed = _or_nothing(client.lrange, keys.rejected_sizes, -_REJECTIONS_READ, -1)
    sizes = (int(size) for size in reversed(listed) if re.fullmatch(rb"\d{1,18}", size))
    count = max(1, sum(total <= _REJECTION_BYTES // partitions for total in accumulate(sizes)))
    return [
        _Rejection(
            id_parts(fields[b"entry"])[0],
            fields.get(b"reason", b"").decode(errors="replace"),
            _senders(fields.get(b"json", b"")),
        )
        for _, fields in _or_nothing(client.xrevrange, keys.rejected, count=count)
        if re.fullmatch(rb"\d{1,20}-\d{1,20}", fields.get(b"entry", b""))
    ]


def _or_nothing(read: Callable[..., list[Any]], *arguments: object, **options: object) -> list[Any]:
    """The status already names a key of the wrong type as the task's error."""
    try:
        return read(*arguments, **options)
    except redis.ResponseError as error:
        if is_wrong_type(error):
            return []
        raise


def _senders(event: bytes) -> list[str]:
    try:
        named = msgspec.json.decode(event, type=_Senders)
    except (ValueError, RecursionError):
        return []
    return list(named.values) if named.expert is None else [str(named.expert)]


def _by_value(causes: dict[str, str]) -> list[tuple[str, list[str]]]:
    groups = defaultdict(list)
    for name, cause in causes.items():
        groups[cause].append(name)
    return list(groups.items())


def _listed(names: list[str]) -> str:
    shown = [f"“{name[:60]}”" for name in names[:_NAMED]]
    if len(names) > _NAMED:
        shown.append(counted(len(names) - _NAMED, "other"))
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
