"""Processes, threads, a network and a clock, simulated on one thread under one seed.

Each thread is a greenlet that gives way before and after every Redis request, so a seed decides the
whole interleaving. The server is fakeredis, which runs the service's own scripts.
"""

import sys
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import redis
from fakeredis import FakeRedisConnection, FakeServer
from fakeredis._socket import FakeSocket
from greenlet import GreenletExit, getcurrent, greenlet

from faults.verifier import logged_entry


class Clock:
    """Stands in for the `time` module."""

    def __init__(self):
        self.now = 1_800_000_000.0

    def time(self):
        return self.now

    monotonic = perf_counter = time

    def sleep(self, seconds):
        self.now += seconds


class Process:
    """Its threads pause and die together."""

    def __init__(self, world, *, reliable):
        self.world, self.reliable = world, reliable
        self.alive, self.wakes_at = True, 0
        self.request = b""  # The one that it is about to send.
        pool = redis.ConnectionPool(
            _Wire, server=_server(), protocol=2, driver_info=None, version=(7, 0)
        )
        pool.connection_kwargs["process"] = self
        self.client = redis.Redis(connection_pool=pool)

    def start(self, work):
        thread = greenlet(work, self.world.scheduler)
        thread.process = self
        self.world.threads.append(thread)
        return thread

    def kill(self):
        self.alive = False
        for thread in [thread for thread in self.world.threads if thread.process is self]:
            self.world.threads.remove(thread)
            thread.throw()


class World:
    """`mishap` is the chance that a request is lost, delayed or repeated, or its reply lost."""

    def __init__(self, rng, mishap, on_entry):
        self.rng, self.mishap, self.on_entry = rng, mishap, on_entry
        self.clock, self.scheduler = Clock(), getcurrent()
        self.threads, self.processes = [], []
        self.steps, self.faults = 0, Counter()
        self._running, self._couriers = None, {}
        self._stickiness = rng.choice([0, 0.7, 0.95])
        self.network = self.process(reliable=True)

    def process(self, *, reliable=False):
        self.processes.append(Process(self, reliable=reliable))
        return self.processes[-1]

    def step(self):
        """Run one thread until it next gives way. Returns its process."""
        self.steps += 1
        self.clock.now += self.rng.choice([0.0001, 0.0001, 0.001, 0.01])
        awake = [thread for thread in self.threads if thread.process.wakes_at <= self.steps]
        if self._running not in awake or self.rng.random() >= self._stickiness:
            self._running = self.rng.choice(awake or self.threads)
        self._running.switch()
        if self._running.dead:
            self.threads.remove(self._running)
        return self._running.process

    def give_way(self):
        if getcurrent() is not self.scheduler:
            if not getcurrent().process.alive:
                raise GreenletExit  # A killed process gets no clean-up.
            self.scheduler.switch()

    @contextmanager
    def installed(self):
        """Puts the service and fakeredis on this clock, and thread pools on this scheduler."""
        with ExitStack() as stack:
            for module in _modules_with_a_clock():
                stack.enter_context(patch.object(module, "time", self.clock))
            stack.enter_context(patch.object(ThreadPoolExecutor, "submit", self._submitter()))
            self.network.client.flushall()
            self.network.client.script_flush()
            try:
                yield
            finally:
                for process in self.processes:
                    process.kill()
                    process.client.connection_pool.disconnect()

    def send_later(self, request):
        """As a packet does that turns up after its sender has given up on it."""

        def deliver():
            wire = self.network.client.connection_pool.make_connection()
            for _ in range(delay):
                self.give_way()
            wire.send_packed_command(request)
            wire.disconnect()

        delay = self.rng.choice([0, 5, 30])
        self.network.start(deliver)

    def _submitter(self):
        def submit(pool, function, *arguments):
            future, before = _Pending(self), self._couriers.get(pool)

            def carry():
                while before and not before.done():  # A pool of one thread keeps the order.
                    self.give_way()
                try:
                    if future.set_running_or_notify_cancel():
                        future.set_result(function(*arguments))
                except Exception as error:
                    future.set_exception(error)

            if pool._max_workers == 1:
                self._couriers[pool] = future
            if process := getattr(getcurrent(), "process", None):
                process.start(carry)
            else:  # The verifier's.
                carry()
            return future

        return submit


class _Pending(Future):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def result(self, timeout=None):
        while not self.done():
            self._world.give_way()
        return super().result()


class _Wire(FakeRedisConnection):
    def __init__(self, process, **options):
        super().__init__(**options)
        self._process = process

    def _connect(self):
        socket = _Tapped(self._server, 0, client_class=redis.Redis, client_info=self._client_info)
        socket.world = self._process.world
        return socket

    def send_packed_command(self, command, check_health=True):
        world, request = self._process.world, [b"".join(command)]
        self._process.request = request[0]
        world.give_way()
        self._process.request, mishap = b"", None
        if not self._process.reliable and world.rng.random() < world.mishap:
            mishap = world.rng.choice(_MISHAPS)
            world.faults[mishap] += 1
        if mishap in ("delayed requests", "repeated requests"):
            world.send_later(request)
        if mishap not in ("lost requests", "delayed requests"):
            super().send_packed_command(request, check_health)
        world.give_way()
        if mishap not in (None, "repeated requests"):
            self.disconnect()
            raise redis.ConnectionError(mishap)


_MISHAPS = ("lost requests", "lost replies", "delayed requests", "repeated requests")


class _Tapped(FakeSocket):
    """Tells the world of each stream entry, since a commit removes those that it has read."""

    def xadd(self, key, *arguments):
        entry_id = super().xadd(key, *arguments)
        if entry_id and key.key.endswith(b":events"):
            self.world.on_entry(key.key.decode(), logged_entry(arguments, entry_id))
        return entry_id


@cache
def _server():
    """One serves every schedule, because starting its Lua takes as long as a schedule."""
    return FakeServer(version=(7, 0))


@cache
def _modules_with_a_clock():
    return [
        module
        for name, module in list(sys.modules.items())
        if name.startswith(("hedgerow_worker", "hedgerow_producer", "fakeredis"))
        and getattr(module, "time", None) is time
    ]
