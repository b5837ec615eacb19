"""The job worker: rq's, which runs each job in a process of its own."""

import logging
import os
import signal
import threading
import time
import uuid
from contextlib import suppress
from typing import Any, NoReturn

import redis
import rq
from rq.job import Job

from hedgerow_producer.jobs.records import UNFINISHED, WORKERS, end_wait, job_key, jobs_redis
from hedgerow_producer.jobs.submit import enqueue, job_queue
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.jobs.running import lose, perform, release, send_heartbeat

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_STOP_SECONDS = 3
_SWEEP_SECONDS = 5
_log = logging.getLogger("hedgerow")


class _Stop(SystemExit):
    """rq's loop lets only this kind of exception through."""


class _JobWorker(rq.Worker):
    """rq would take minutes to notice a death, and would finish a job before stopping."""

    max_connection_wait_time = 1.0

    def __init__(self, client: Client, worker: str) -> None:
        self._client, self._jobs_client, self._worker = client, jobs_redis(client), worker
        self._job_id: str | None = None
        self._swept_at = 0.0
        queue = job_queue(self._jobs_client)
        super().__init__(
            [queue], serializer=queue.serializer, worker_ttl=16, job_monitoring_interval=1
        )

    def subscribe(self) -> None:
        """No commands come by pub/sub, whose thread can hang rq's shutdown."""

    def _install_signal_handlers(self) -> None:
        """`run_job_worker` has its own."""

    def heartbeat(self, *arguments: Any, **options: Any) -> None:
        super().heartbeat(*arguments, **options)
        if not self.is_horse:
            send_heartbeat(self._jobs_client, self._worker)
            if not self._job_id and time.monotonic() > self._swept_at + _SWEEP_SECONDS:
                self._swept_at = time.monotonic()
                self._enqueue_lost_jobs()

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        self._job_id = job_id = job.id.partition("-")[0]
        super().execute_job(job, queue)
        reason = "its process was killed, perhaps for lack of memory"
        lose(self._jobs_client, job_id, self._worker, reason)  # Unless it has finished.
        self._job_id = None

    def perform_job(self, job: Job, *arguments: Any, **options: Any) -> bool:
        threading.Thread(target=_exit_when_orphaned, args=[self.pid], daemon=True).start()
        # Whatever function the queue's entry names, this is the only one that runs.
        job._execute = lambda: perform(self._client, self._job_id or "", self._worker)  # type: ignore[method-assign]
        return super().perform_job(job, *arguments, **options)

    def teardown(self) -> None:
        """Stop the job in hand, and leave it for the next job worker."""
        if self.is_horse:
            return
        if self.horse_pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self.horse_pid, signal.SIGKILL)
                os.waitpid(self.horse_pid, 0)
        if self._job_id and release(self._jobs_client, self._job_id, self._worker):
            enqueue(self._jobs_client, self._job_id)
        super().teardown()  # type: ignore[no-untyped-call]

    def _enqueue_lost_jobs(self) -> None:
        """A job is lost to rq if a process dies just as it queues the job, or takes it.

        An outage or a failover may also leave one in the name of this worker, which is idle.
        One that is waiting may have had its verdict.
        """
        jobs_client, is_empty = self._jobs_client, not self.queues[0].count
        for job_id in map(bytes.decode, jobs_client.smembers(UNFINISHED)):
            end_wait(self._client, job_id)
            is_lost = is_empty and jobs_client.hget(job_key(job_id), "state") == b"queued"
            if is_lost or release(jobs_client, job_id, self._worker):
                enqueue(jobs_client, job_id)


def run_job_worker(client: Client) -> None:
    """Run jobs, one at a time, until SIGTERM or Ctrl-C."""
    jobs_redis(client).ping()
    for name in ("rq.worker", "rq.job"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    worker = uuid.uuid4().hex  # rq's name for it changes at each outage.
    with suppress(_Stop):
        _log.info("job worker ready")
        last_error = ""
        while True:  # rq's loop ends at most errors of Redis.
            try:
                _JobWorker(client, worker).work(logging_level="CRITICAL")
            except redis.RedisError as error:
                if isinstance(error.__context__, _Stop):
                    break
                if last_error != (last_error := str(error)):
                    _log.warning("cannot use Redis; retrying: %s", last_error)
            time.sleep(1)
    with suppress(redis.RedisError):
        jobs_redis(client).zrem(WORKERS, worker)
    _log.info("job worker stopped")


def _stop(*_: object) -> NoReturn:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    # Redis may not be answering, and rq swallows every exception in a few places.
    deadline = threading.Timer(_STOP_SECONDS, os._exit, [0])
    deadline.daemon = True
    deadline.start()
    raise _Stop


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
