"""Which tasks a worker should give up or take, so that no two differ by more than one."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from hedgerow.errors import InputError
from hedgerow_producer.admin.status import live_workers
from hedgerow_producer.transport.connection import OUTAGES, Client
from hedgerow_producer.transport.keys import TASKS, TaskKeys
from hedgerow_worker.leases import Lease, Leases, as_name

_SCAN_SECONDS_PER_TASK = 0.01
_keys_of = lru_cache(maxsize=100_000)(TaskKeys.of)
_log = logging.getLogger("hedgerow")


class Moves(NamedTuple):
    """How many tasks one worker should give up and take."""

    give_up: int
    take: int
    is_even: bool


def plan(worker: str, loads: Mapping[str, int], free: int) -> Moves:
    """Every worker works this out from the same counts, so their moves fit together."""
    least, spare = divmod(sum(loads.values()) + free, len(loads))
    most, mine = least + bool(spare), loads[worker]
    lacking = sum(max(0, least - load) for load in loads.values())
    excess = sum(max(0, load - most) for load in loads.values())
    # If the excess will not bring everyone up to the least, some must part with their extra one.
    donors = sorted(name for name, load in loads.items() if load > least)
    keep = least if worker in donors[: max(0, lacking - free - excess)] else most
    want = most if free + excess > lacking else least
    return Moves(max(0, mine - keep), min(free, max(0, want - mine)), not free + lacking + excess)


class LeaseScan(NamedTuple):
    """The leases that a worker has lost, and what it should give up and take."""

    lost: list[Lease]
    positions: dict[str, bytes]  # Of the tasks that it holds, as committed.
    give_up: int
    take: dict[str, str | None]  # Each with its holder, who is dead or is this worker.


class Rebalancer:
    """A scan reads every task's lease, so it runs only after a change or a long interval."""

    def __init__(self, client: Client, leases: Leases) -> None:
        self._client, self._leases = client, leases
        self._listed: set[bytes] = set()
        self._workers: set[str] = set()
        self._incomplete: list[str] = []  # Listed, but half made or half deleted.
        self._passed_over: set[str] = set()  # Each is logged once.
        self._next_scan = 0.0

    def request_scan(self) -> None:
        self._next_scan = 0.0

    def is_due(self) -> bool:
        return (
            time.monotonic() >= self._next_scan
            or self._client.smembers(TASKS) != self._listed
            or set(live_workers(self._client)) != self._workers
            or self._missing(self._incomplete) != self._incomplete
        )

    def scan(self) -> LeaseScan:
        leases, me = self._leases, self._leases.worker
        self.request_scan()
        leases.renew()
        self._listed = self._client.smembers(TASKS)
        self._workers = {me, *live_workers(self._client)}
        tasks = sorted(set(filter(self._is_task, map(as_name, self._listed))) | leases.held.keys())
        holders, stored = self._read(tasks)
        lost = [
            leases.held[task]
            for task, (token, _) in stored.items()
            if token != leases.held[task].token.encode() or holders.get(task, me) != me
        ]
        kept = leases.held.keys() - {lease.task for lease in lost}
        self._incomplete = self._missing([task for task, holder in holders.items() if not holder])
        # A lease in this worker's name is no use to another, so it is taken up whatever the load.
        own = {
            task: holder for task, holder in holders.items() if holder == me and task not in kept
        }
        free = [
            task
            for task, holder in holders.items()
            if holder not in self._workers and task not in self._incomplete
        ]
        counts = Counter(holders.values())
        moves = plan(me, {worker: counts[worker] for worker in self._workers}, len(free))
        if sorted(self._workers).index(me) % 2:
            free.reverse()  # Fewer races for the same task.
        if leases.has_just_rejoined:
            free = [task for task in free if not holders[task]]
        if moves.is_even and not own and len(holders) == len(tasks):
            self._next_scan = time.monotonic() + _SCAN_SECONDS_PER_TASK * len(tasks)
        positions = {task: position for task, (_, position) in stored.items()}
        take = own | {task: holders[task] for task in free[: moves.take]}
        return LeaseScan(lost, positions, moves.give_up, take)

    def _is_task(self, name: str) -> bool:
        try:
            return bool(_keys_of(name))
        except InputError as error:
            self._pass_over(name, error)
            return False

    def _pass_over(self, name: str, error: Exception) -> None:
        """For junk that leaves no task hash in which to give the reason."""
        if name not in self._passed_over:
            self._passed_over.add(name)
            _log.error("passing over %r in %s: %s", name, TASKS, error)

    def _read(self, tasks: list[str]) -> tuple[dict[str, str | None], dict[str, list[bytes]]]:
        """Each task's holder, and the token and position of ours. Leaves out the unreachable."""
        line, held = self._client.pipeline(transaction=False), list(self._leases.held)
        for task in tasks:
            line.mget(_keys_of(task).lease)  # Unlike GET, it takes a wrong type for nothing.
        for task in held:
            line.hmget(_keys_of(task).task, "token", "position")
        replies = line.execute(raise_on_error=False)
        holders = {
            task: as_name(reply[0]) if reply[0] else None
            for task, reply in zip(tasks, replies, strict=False)
            if not isinstance(reply, Exception)
        }
        stored = zip(held, replies[len(tasks) :], strict=True)
        return holders, {task: reply for task, reply in stored if isinstance(reply, list)}

    def _missing(self, tasks: Collection[str]) -> list[str]:
        line = self._client.pipeline(transaction=False)
        for task in tasks:
            line.hexists(_keys_of(task).task, "settings")
        found = dict(zip(tasks, line.execute(raise_on_error=False), strict=True))
        for task, reply in found.items():
            if isinstance(reply, Exception) and not isinstance(reply, OUTAGES):
                self._pass_over(task, reply)
        return [task for task, exists in found.items() if exists is not True]
