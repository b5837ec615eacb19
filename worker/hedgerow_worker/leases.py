"""Who may work on a task.

A task's lease names its worker, and is good for as long as that worker's heartbeat goes on, so an
idle task costs no writes. The fencing token in the task's hash changes at each takeover, and is
what a commit checks: nothing's safety rests on a clock.

A lease is also good for one server only. After a failover, what a worker has read may be gone from
the stream, and a commit that covered it would trim events that it has never seen.

Each script's first write is one that Redis allows at `maxmemory`, which lets the rest run too.
"""

import logging
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import redis

from hedgerow_producer import failovers
from hedgerow_producer.transport.connection import OUTAGES, Client, server_of
from hedgerow_producer.transport.keys import WORKERS, TaskKeys
from hedgerow_producer.transport.reconnecting import reconnect

LEASE_SECONDS = 3.0
_HEARTBEATS_PER_LEASE = 4
_LONGEST_LEASE_SECONDS = 60
_KEEP_BYTES = "surrogateescape"
_log = logging.getLogger("hedgerow")

# The time goes into the token so that a request which arrives twice cannot bring an old one back.
# To MGET, a key of the wrong type is no lease.
_ACQUIRE = f"""{failovers.PRELUDE}
local holder = redis.call('MGET', KEYS[2])[1]
if (holder and holder ~= ARGV[3]) or redis.call('HEXISTS', KEYS[1], 'settings') == 0 then
    return false
end
local now = redis.call('TIME')
local token = ARGV[1] .. now[1] .. now[2]
redis.call('DEL', KEYS[2])
local past = failovers(KEYS[1], KEYS[3])
redis.call('HSET', KEYS[1], 'token', token, 'server', server, 'failovers', past)
redis.call('SET', KEYS[2], ARGV[2])
return {{token, server}}
"""

_RELEASE = """
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[2])
return redis.call('HDEL', KEYS[1], 'token')
"""

_SET_ERROR = """
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
redis.call('HDEL', KEYS[1], 'error')
if ARGV[2] ~= '' then redis.call('HSET', KEYS[1], 'error', ARGV[2]) end
return 1
"""

# No worker wrote a time far ahead, and tasks would wait for ever for such a one to take its share.
_HEARTBEAT = f"""{failovers.PRELUDE}
local now = redis.call('TIME')
local now_ms = now[1] * 1000 + math.floor(now[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now_ms)
redis.call('ZREMRANGEBYSCORE', KEYS[1], string.format('%.0f', now_ms + ARGV[3]), '+inf')
return {{redis.call('ZADD', KEYS[1], string.format('%.0f', now_ms + ARGV[2]), ARGV[1]), server}}
"""


def as_name(stored: bytes) -> str:
    """A task's or worker's name from Redis, where anyone may have put any bytes."""
    return stored.decode(errors=_KEEP_BYTES)


class Lease(NamedTuple):
    """The right to commit to a task, until someone else takes it."""

    task: str
    keys: TaskKeys
    token: str


class Leases:
    """One worker's leases. A thread keeps its heartbeat, so that a long batch costs none."""

    def __init__(self, client: Client, seconds: float = LEASE_SECONDS) -> None:
        self._client, self._seconds = client, seconds
        self.worker = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:6]}"
        self.held: dict[str, Lease] = {}
        self._refused: set[str] = set()  # Each is logged once.
        self._servers: dict[Client, bytes] = {}  # The replication id that each last gave.
        self._has_joined = False
        self._rejoined_at = -math.inf

    @property
    def has_just_rejoined(self) -> bool:
        """Whether this worker was lately taken for dead. After an outage, so were the others."""
        return time.monotonic() - self._rejoined_at < self._seconds / 2

    def acquire(self, tasks: Mapping[str, str | None]) -> list[Lease]:
        """Take each task, unless it has passed from the holder given to another."""
        line, salt = self._client.pipeline(transaction=False), uuid.uuid4().hex
        for task, holder in tasks.items():
            keys, stored = TaskKeys.of(task), (holder or "").encode(errors=_KEEP_BYTES)
            line.eval(_ACQUIRE, 3, keys.task, keys.lease, keys.forecasts, salt, self.worker, stored)
        taken = []
        for task, reply in zip(tasks, line.execute(raise_on_error=False), strict=True):
            if isinstance(reply, list):
                taken.append(lease := Lease(task, TaskKeys.of(task), reply[0].decode()))
                self._note_server(lease.keys.task, reply[1])
            elif reply and not isinstance(reply, OUTAGES) and task not in self._refused:
                self._refused.add(task)
                _log.error("Redis refuses a lease on task %s: %s", task, reply)
        self.held |= {lease.task: lease for lease in taken}
        return taken

    def _note_server(self, key: str, name: bytes) -> None:
        """No task may be read over a connection that still leads to the server before."""
        server = server_of(self._client, key)
        if self._servers.get(server) != name:
            self._servers[server] = name
            reconnect(server)

    def release(self, *tasks: str) -> None:
        """Hand tasks back, for any worker to take."""
        self.hand_back([self.held.pop(task) for task in tasks])

    def hand_back(self, leases: Iterable[Lease]) -> None:
        line = self._client.pipeline(transaction=False)
        for _, keys, token in leases:
            line.eval(_RELEASE, 2, keys.task, keys.lease, token)
        line.execute(raise_on_error=False)

    def set_error(self, lease: Lease, error: str) -> bool:
        """Show in `status` why the task is stopped, or clear that. False if the lease is lost."""
        text = error.encode(errors="backslashreplace")
        return bool(self._client.eval(_SET_ERROR, 1, lease.keys.task, lease.token, text))

    def renew(self) -> None:
        """Say that this worker is alive, which renews all its leases."""
        lease_ms = round(1000 * self._seconds)
        longest_ms = max(1000 * _LONGEST_LEASE_SECONDS, 2 * lease_ms)
        was_absent, server = self._client.eval(
            _HEARTBEAT, 1, WORKERS, self.worker, lease_ms, longest_ms
        )
        self._note_server(WORKERS, server)
        if was_absent and self._has_joined:
            self._rejoined_at = time.monotonic()
        self._has_joined = True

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
            renewal.join(1)
            with suppress(redis.RedisError):
                self._client.zrem(WORKERS, self.worker)
                self.release(*self.held)

    def _renew_until(self, stop: threading.Event) -> None:
        while not stop.wait(self._seconds / _HEARTBEATS_PER_LEASE):
            try:
                self.renew()
            except redis.RedisError as error:
                _log.debug("cannot renew leases: %s", error)  # The main loop reports outages.
