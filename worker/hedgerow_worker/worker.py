"""The loop: take a fair share of the tasks, read their events, learn, commit."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import redis

from hedgerow.errors import HedgerowError
from hedgerow_producer.archive import Archive
from hedgerow_producer.transport.connection import OUTAGES, Client, address, reason
from hedgerow_producer.transport.replicas import follow_primary
from hedgerow_producer.transport.sync import run
from hedgerow_worker.commit import Fenced
from hedgerow_worker.deadlines import Deadlines
from hedgerow_worker.leases import LEASE_SECONDS, Lease, Leases
from hedgerow_worker.metrics.latency import Latency
from hedgerow_worker.purging import Purger
from hedgerow_worker.rebalance import Rebalancer
from hedgerow_worker.stream_reader import ReadBatch, ReadCursor, StreamReader
from hedgerow_worker.task_runner import TaskRunner

_POLL_SECONDS = 0.25
_LOADING_POLL_SECONDS = 0.01
_RETRY_STOPPED_SECONDS = 10.0
_LOADERS = 4
_NAMED_IN_LOG = 5
_log = logging.getLogger("hedgerow")


class Worker:
    """`run` works until `stop` is called. Any number of workers can share one Redis."""

    def __init__(
        self, client: Client, lease_seconds: float = LEASE_SECONDS, archive: Archive | None = None
    ) -> None:
        self._stopping = False
        self.leases = Leases(client, lease_seconds)
        self._client = client
        self._rebalancer = Rebalancer(client, self.leases)
        self._deadlines = Deadlines(client)
        # A task that is held is loading, running or stopped.
        self._loading: dict[Lease, Future[TaskRunner]] = {}
        self._running: dict[str, tuple[TaskRunner, ReadCursor]] = {}
        self._retry_at: dict[Lease, float] = {}
        self._unfinished: set[str] = set()  # Those that are busy without a new entry.
        # Under a backlog, one thread does the reads and commits while this one learns.
        self._io_thread = ThreadPoolExecutor(1, "hedgerow-io")
        self._reader = StreamReader(client, self._io_thread)
        self._archive, self._archiving = archive, ThreadPoolExecutor(1, "hedgerow-archive")
        self.purger = archive and Purger(client, archive, self._archiving)

    def run(self) -> None:
        loaders = ThreadPoolExecutor(_LOADERS, "hedgerow-loader")
        try:
            with self.leases.kept_alive(), self._io_thread:
                self._loop(loaders)
        finally:
            for threads in (loaders, self._archiving):
                threads.shutdown(wait=False, cancel_futures=True)
            self._reader.close()

    def stop(self) -> None:
        """Safe to call from a signal handler or another thread."""
        self._stopping = True

    def _loop(self, loaders: Executor) -> None:
        next_rebalance, in_outage = 0.0, False
        while not self._stopping:
            if time.monotonic() >= next_rebalance:
                run(follow_primary(self._client))
                try:
                    if self._rebalancer.is_due():
                        self.rebalance(loaders)
                    if in_outage:
                        _log.info("Redis is back")
                    in_outage = False
                except redis.RedisError as error:  # On a cluster, other nodes may still work.
                    if not in_outage:
                        where = address(self._client)
                        _log.warning("cannot use Redis at %s; retrying: %s", where, reason(error))
                    self._rebalancer.request_scan()
                    in_outage = True
                if self.purger:
                    self.purger.step()
                next_rebalance = time.monotonic() + _POLL_SECONDS
            try:
                self.work(max(0.001, next_rebalance - time.monotonic()))
            except redis.RedisError:
                self._rebalancer.request_scan()
                time.sleep(_POLL_SECONDS / 5)

    def rebalance(self, loaders: Executor | None = None) -> None:
        """Drop what is lost, give up what is more than our share, and pick up what is free.

        With loaders, tasks are loaded and their rules compiled while the others go on.
        """
        leases = self.leases
        self._finish_commits()
        scan = self._rebalancer.scan()
        for lease in scan.lost:
            self._drop(lease)
        for task, (runner, _) in list(self._running.items()):
            # A Redis that has restarted or failed over may have gone back in time.
            if scan.positions.get(task, runner.position) != runner.position:
                self._drop(runner.lease)
        # The newest go first, since those may not have been loaded yet.
        surplus = list(leases.held.values())[::-1][: scan.give_up]
        for lease in surplus:
            self._drop(lease)
        leases.hand_back(surplus)
        _log_tasks("handing back", surplus)
        self._reader.follow_moves()
        taken = leases.acquire(scan.take)
        _log_tasks("working on", taken)
        for lease in taken:
            self._forget(lease.task)
            if loaders:
                self._loading[lease] = loaders.submit(self._load, lease)
            else:
                self._start(lease, partial(self._load, lease))

    def work(self, wait_seconds: float) -> bool:
        """Commit a batch for some tasks that have events, and answer questions. False if idle."""
        for lease in [lease for lease, loading in self._loading.items() if loading.done()]:
            self._start(lease, self._loading.pop(lease).result)
        for lease in [lease for lease, at in self._retry_at.items() if at <= time.monotonic()]:
            self._drop(lease)
        if self._loading:
            wait_seconds = min(wait_seconds, _LOADING_POLL_SECONDS)
        batches = self._reader.read(min(wait_seconds, self._deadlines.tick()))
        io_thread = self._io_thread if self._reader.is_behind else None
        served = {batch.cursor.task: batch for batch in batches}
        for task in [*served, *sorted(self._unfinished - served.keys())]:
            if task in self._running:
                runner = self._running[task][0]
                with self._containing_faults(runner.lease):
                    self._serve(runner, served.get(task), io_thread)
        return bool(batches)

    def forget_everything(self) -> None:
        for lease in list(self.leases.held.values()):
            self._drop(lease)

    def latencies(self) -> dict[str, Latency]:
        return {task: runner.latency for task, (runner, _) in self._running.copy().items()}

    def _serve(
        self, runner: TaskRunner, batch: ReadBatch | None, io_thread: Executor | None
    ) -> None:
        task = runner.lease.task
        if batch and batch.error:
            raise batch.error
        if batch and batch.questions:
            runner.questions.add(batch.questions)
        if batch and batch.events:
            began = time.perf_counter()
            runner.process(batch.events, io_thread)
            batch.cursor.took(len(batch.events), time.perf_counter() - began)
            self._deadlines.watch(runner)
        else:
            runner.rest()
        if runner.questions.waiting:
            runner.answer_questions(behind=self._running[task][1].has_more)
        if runner.is_busy:
            self._unfinished.add(task)
        else:
            self._unfinished.discard(task)

    def _finish_commits(self) -> None:
        for runner in [self._running[task][0] for task in sorted(self._unfinished)]:
            with self._containing_faults(runner.lease):
                runner.confirm()

    def _load(self, lease: Lease) -> TaskRunner:
        runner = TaskRunner(self._client, lease, self._archive, self._archiving)
        self.leases.set_error(lease, "")
        return runner

    def _start(self, lease: Lease, loaded: Callable[[], TaskRunner]) -> None:
        with self._containing_faults(lease):
            runner = loaded()
            if self.leases.held.get(lease.task) == lease:
                cursor = ReadCursor(lease.task, lease.keys, runner.position)
                self._running[lease.task] = runner, cursor
                self._reader.add(cursor)
                if runner.is_busy:
                    self._unfinished.add(lease.task)
                self._deadlines.watch(runner)

    @contextmanager
    def _containing_faults(self, lease: Lease) -> Iterator[None]:
        """Stop one task, with the reason in its status, rather than the worker."""
        try:
            yield
        except (Fenced, *OUTAGES):
            self._drop(lease)  # A commit may or may not have landed, so only Redis knows the state.
        except Exception as error:
            if self.leases.held.get(lease.task) == lease:
                self._stop_task(lease, error)

    def _stop_task(self, lease: Lease, error: Exception) -> None:
        self._forget(lease.task)
        self._retry_at[lease] = time.monotonic() + _RETRY_STOPPED_SECONDS
        expected = isinstance(error, HedgerowError | redis.ResponseError)
        try:
            still_ours = self.leases.set_error(lease, str(error) if expected else repr(error))
        except OUTAGES:
            still_ours = False
        except redis.RedisError:  # Redis refuses this too, so the log is all that there is.
            still_ours = True
        if still_ours:
            _log.error("task %s is stopped: %s", lease.task, error, exc_info=not expected)
        else:
            self._drop(lease)

    def _drop(self, lease: Lease) -> None:
        """Let go of a task, unless it has been taken up again under a newer lease."""
        self._retry_at.pop(lease, None)
        if loading := self._loading.pop(lease, None):
            loading.cancel()
        if self.leases.held.get(lease.task, lease) == lease:
            self.leases.held.pop(lease.task, None)
            self._forget(lease.task)
            self._rebalancer.request_scan()

    def _forget(self, task: str) -> None:
        if task in self._running:
            runner, cursor = self._running.pop(task)
            self._reader.remove(cursor)
            self._deadlines.forget(runner)
            self._unfinished.discard(task)


def _log_tasks(what: str, leases: list[Lease]) -> None:
    if len(leases) > _NAMED_IN_LOG:
        _log.info("%s %d tasks", what, len(leases))
    else:
        for lease in leases:
            _log.info("%s task %s", what, lease.task)
