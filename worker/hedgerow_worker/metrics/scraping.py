"""Reads what a scrape needs from Redis, in a few round trips and a bounded time."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import redis

from hedgerow.errors import HedgerowError
from hedgerow_producer.admin.findings import Finding
from hedgerow_producer.admin.health import findings_of, redis_time_ms
from hedgerow_producer.admin.latest_rejections import Rejection, latest_rejections
from hedgerow_producer.admin.status import Status, is_wrong_type, live_workers, read_statuses
from hedgerow_producer.jobs import JobCounts, job_counts
from hedgerow_producer.tasks import list_partitions
from hedgerow_producer.transport.connection import Client, server_of
from hedgerow_producer.transport.keys import WORKERS, TaskKeys, is_task_name, task_and_partition
from hedgerow_worker.leases import Leases

# Prometheus waits 10 s by default, and no longer than its interval, which in deploy/ is 5 s.
_PATIENCE_SECONDS = 3.0
_Result = TypeVar("_Result")


class Scrape(NamedTuple):
    """What one worker read from Redis."""

    redis_up: bool = False
    refuses_writes: bool | None = None
    now_ms: int = 0
    statuses: Sequence[Status] = ()  # Of the tasks that it holds.
    findings: Mapping[str, list[Finding]] = {}
    rejections: Mapping[str, list[Rejection]] = {}
    unowned: Sequence[str] = ()
    jobs: JobCounts | None = None


class _SharedRead(Generic[_Result]):
    """Scrapes share the read that is under way, so a hung Redis holds up just one thread."""

    def __init__(self, read: Callable[[], _Result]) -> None:
        self._read, self._lock = read, threading.Lock()
        self._thread = ThreadPoolExecutor(1, "hedgerow-scrape")
        self._latest: Future[_Result] | None = None

    def start(self) -> Future[_Result]:
        with self._lock:
            if self._latest is None or self._latest.done():
                self._latest = self._thread.submit(self._read)
            return self._latest


class Scraper:
    """Reports the tasks whose partition 0 this worker holds, so that each is reported once."""

    def __init__(self, client: Client, leases: Leases) -> None:
        self._tasks = _SharedRead(lambda: _read_tasks(client, list(leases.held)))
        # Jobs may have a Redis of their own, whose outage must not hide the tasks.
        self._jobs = _SharedRead(lambda: job_counts(client))

    def scrape(self) -> Scrape:
        tasks, jobs = self._tasks.start(), self._jobs.start()
        give_up = time.monotonic() + _PATIENCE_SECONDS
        return (_answer(tasks, give_up) or Scrape())._replace(jobs=_answer(jobs, give_up))


def _answer(read: Future[_Result], give_up: float) -> _Result | None:
    with suppress(redis.RedisError, HedgerowError, TimeoutError):
        return read.result(max(0, give_up - time.monotonic()))
    return None


def _read_tasks(client: Client, held: list[str]) -> Scrape:
    statuses, now_ms = read_statuses(client, filter(is_task_name, held)), redis_time_ms(client)
    rejections = latest_rejections(client, statuses, now_ms)
    return Scrape(
        True,
        _refuses_writes(client, held),
        now_ms,
        statuses,
        {one.task: findings_of(one, rejections[one.task], now_ms) for one in statuses},
        rejections,
        _unowned(client, list(set(list_partitions(client)).difference(held))),
    )


def _refuses_writes(client: Client, held: list[str]) -> bool:
    """Asks each server to overwrite a key that never exists, which changes nothing.

    A worker's own writes prove nothing, since they are made to get past `maxmemory`.
    """
    keys = (f"{key}:probe" for key in (WORKERS, *(TaskKeys.of(name).task for name in held)))
    try:
        for key in {server_of(client, key): key for key in keys}.values():
            client.set(key, "", xx=True)
    except redis.ResponseError:
        return True
    return False


def _unowned(client: Client, partitions: list[str]) -> list[str]:
    alive = {name.encode() for name in live_workers(client)}
    leases = client.pipeline(transaction=False)
    for name in partitions:
        leases.get(TaskKeys.of(name).lease)
    replies = leases.execute(raise_on_error=False)
    for each in replies:
        if isinstance(each, Exception) and not is_wrong_type(each):
            raise each
    holders = zip(partitions, replies, strict=True)
    return sorted({task_and_partition(name)[0] for name, held in holders if held not in alive})
