"""Who may work on a task.

The lease key expires, and says when another worker may take over. The fencing token in the task's
hash changes at each takeover, and is what a commit checks.

Each script's first write is one that Redis allows at `maxmemory`, which lets the rest run too.
"""

import logging
import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import redis

from hedgerow_producer.connection import Client
from hedgerow_producer.keys import WORKERS, TaskKeys

LEASE_SECONDS = 3.0
_RENEWALS_PER_LEASE = 4
_log = logging.getLogger("hedgerow")

_ACQUIRE = """
local holder = redis.call('GET', KEYS[2])
if (holder and holder ~= ARGV[2]) or redis.call('HEXISTS', KEYS[1], 'settings') == 0 then
    return 0
end
redis.call('DEL', KEYS[2])
redis.call('HSET', KEYS[1], 'token', ARGV[1])
redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
return 1
"""

_IF_HELD = """
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[2])
%s
return 1
"""
_RENEW = _IF_HELD % "redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])"
_RELEASE = _IF_HELD % "redis.call('HDEL', KEYS[1], 'token')"

_SET_ERROR = """
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
redis.call('HDEL', KEYS[1], 'error')
if ARGV[2] ~= '' then redis.call('HSET', KEYS[1], 'error', ARGV[2]) end
return 1
"""

_COUNT_WORKERS = """
local now = redis.call('TIME')
local now_ms = now[1] * 1000 + math.floor(now[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now_ms - ARGV[2])
redis.call('ZADD', KEYS[1], now_ms, ARGV[1])
return redis.call('ZCARD', KEYS[1])
"""


class Lease(NamedTuple):
    """The right to commit to a task, until someone else takes it."""

    task: str
    keys: TaskKeys
    token: str


class Leases:
    """One worker's leases. A thread renews them, so that a long batch does not cost any."""

    def __init__(self, client: Client, seconds: float = LEASE_SECONDS) -> None:
        self._client = client
        self._lease_ms = round(1000 * seconds)
        self.worker = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:6]}"
        self.held: dict[str, Lease] = {}
        self.lost: set[Lease] = set()  # Found by the thread, for the main loop to act on.

    def acquire(self, tasks: list[str], most: int) -> list[Lease]:
        """Take up to `most` of these tasks, from among those that nobody else holds."""
        holders = self._client.mget([TaskKeys.of(task).lease for task in tasks]) if tasks else []
        taken: list[Lease] = []
        for task, holder in zip(tasks, holders, strict=True):
            if len(taken) < most and holder in (None, self.worker.encode()):
                lease = Lease(task, TaskKeys.of(task), uuid.uuid4().hex)
                if self._run(self._client, _ACQUIRE, lease):
                    self.held[task] = lease
                    taken.append(lease)
        return taken

    def release(self, task: str) -> None:
        """Hand a task back, so that another worker need not wait for the lease to run out."""
        self._run(self._client, _RELEASE, self.held.pop(task))

    def set_error(self, lease: Lease, error: str) -> bool:
        """Show in `status` why the task is stopped, or clear that. False if the lease is lost."""
        return bool(self._client.eval(_SET_ERROR, 1, lease.keys.task, lease.token, error))

    def count_workers(self) -> int:
        """Say that this worker is alive, and count those that are."""
        return int(self._client.eval(_COUNT_WORKERS, 1, WORKERS, self.worker, self._lease_ms))

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Renew the leases during the block, and hand them back after it."""
        stop = threading.Event()
        renewal = threading.Thread(target=self._renew_until, args=[stop], daemon=True)
        renewal.start()
        try:
            yield
        finally:
            stop.set()
            with suppress(redis.RedisError):
                self._client.zrem(WORKERS, self.worker)
                for task in list(self.held):
                    self.release(task)

    def _renew_until(self, stop: threading.Event) -> None:
        while not stop.wait(self._lease_ms / 1000 / _RENEWALS_PER_LEASE):
            try:
                self.renew()
            except redis.RedisError as error:
                _log.debug("cannot renew leases: %s", error)  # The main loop reports outages.

    def renew(self) -> None:
        leases = list(self.held.values())
        together = self._client.pipeline(transaction=False)
        for lease in leases:
            self._run(together, _RENEW, lease)
        renewed = together.execute()
        self.lost.update(lease for lease, kept in zip(leases, renewed, strict=True) if not kept)

    def _run(self, client: Client, script: str, lease: Lease) -> object:
        keys = lease.keys
        return client.eval(
            script, 2, keys.task, keys.lease, lease.token, self.worker, self._lease_ms
        )
