"""Runs one job, and keeps its record."""

import logging
import time
from functools import partial
from importlib import import_module

import msgspec
import redis

from hedgerow.errors import HedgerowError
from hedgerow_producer.jobs import Covered, read_job
from hedgerow_producer.jobs.records import PRELUDE, UNFINISHED, end_wait, job_key, jobs_redis
from hedgerow_producer.jobs.waiting import is_worked
from hedgerow_producer.transport.connection import Client, outlasting_outages
from hedgerow_producer.transport.durability import acknowledge
from hedgerow_producer.transport.replicas import follow_primary
from hedgerow_producer.transport.sync import run
from hedgerow_worker.jobs import KINDS

_PROGRESS_SECONDS = 0.1
_log = logging.getLogger("hedgerow")

# At maxmemory Redis checks only a script's first write, so each of these starts with a deletion.
_HEARTBEAT = f"""{PRELUDE}
redis.call('ZREM', workers, ARGV[1])
redis.call('ZADD', workers, now, ARGV[1])
"""
_CLAIM = f"""{_HEARTBEAT}
local job = redis.call('HMGET', KEYS[1], 'state', 'worker')
if job[1] ~= 'queued' and job[2] ~= ARGV[1] then return false end
return redis.call('HSET', KEYS[1], 'state', 'running', 'worker', ARGV[1], 'started_ms', now) + 1
"""
_IF_OURS = f"""{PRELUDE}
if redis.call('HGET', KEYS[1], 'worker') ~= ARGV[1] then return false end
redis.call('HDEL', KEYS[1], 'stage')
"""
_UPDATE = _IF_OURS + "redis.call('HSET', KEYS[1], unpack(ARGV, 2)) return 1"
_FINISH = _IF_OURS + "finish(unpack(ARGV, 2)) return 1"
_LOSE = _IF_OURS + "lose(unpack(ARGV, 2)) return 1"
_RELEASE = _IF_OURS + "requeue(ARGV[2]) return 1"
_WAIT = f"""{_IF_OURS}
redis.call('HDEL', KEYS[1], 'worker')
return redis.call('HSET', KEYS[1], 'state', 'waiting', unpack(ARGV, 2)) + 1
"""


class Waiting(Exception):
    """Ends a run whose entries are in the task's log. What their worker does decides the job.

    If they take effect it is done, with this result. With none, it starts again.
    """

    def __init__(self, sent: dict[int, bytes], result: object = None) -> None:
        self.fields: list[object] = ["sent", msgspec.msgpack.encode(sent)]
        if result is not None:
            self.fields += ["pending", msgspec.json.encode(result)]


class _Abandoned(BaseException):
    """The job was cancelled, deleted, or given up for dead."""


class JobContext:
    """What a job's `run` is given."""

    def __init__(self, client: Client, job_id: str, worker: str) -> None:
        self.client = client  # Of the tasks' Redis.
        self._jobs_client, self._key, self._worker = jobs_redis(client), job_key(job_id), worker
        job = read_job(client, job_id)
        self.id = job_id
        self.kind, self.task, self.options = job.kind, job.task or "", job.options
        self._stage, self._shown_at = "", 0.0

    @property
    def data(self) -> bytes:
        return bytes(self._jobs_client.hget(self._key, "input") or b"")

    def progress(self, done: float, stage: str) -> None:
        """Show how far the job is, from 0 to 1. This stops a job that is no longer wanted."""
        if stage != self._stage or time.monotonic() > self._shown_at + _PROGRESS_SECONDS:
            self._stage, self._shown_at = stage, time.monotonic()
            self._update("progress", round(float(done), 4))

    def begin_writing(self) -> None:
        """Call this before any change to the task. It must outlast a failover, as those will."""
        arguments = self._key, self._worker, "stage", self._stage, "writes", 1
        if not acknowledge(self._jobs_client, UNFINISHED, "EVAL", _UPDATE, 1, *arguments):
            raise _Abandoned

    def record_covered(self, covered: Covered) -> None:
        self._update("covered", msgspec.json.encode(covered))

    def _update(self, *fields: object) -> None:
        arguments = self._key, self._worker, "stage", self._stage, *fields
        if not self._jobs_client.eval(_UPDATE, 1, *arguments):
            raise _Abandoned


def perform(client: Client, job_id: str, worker: str) -> None:
    """Run the job, unless it has ended or another worker has it."""
    jobs_client = jobs_redis(client)
    if not jobs_client.eval(_CLAIM, 1, job_key(job_id), worker):
        return
    try:
        script, fields = outlasting_outages(partial(_run, client, job_id, worker))
        ending = "EVAL", script, 1, job_key(job_id), worker, *fields
        outlasting_outages(partial(acknowledge, jobs_client, UNFINISHED, *ending))
        if script == _WAIT:
            _linger(client, job_id)
        _log.info("job %s has run", job_id)
    except _Abandoned:
        _log.info("job %s is no longer wanted", job_id)
    except Exception as error:
        expected = isinstance(error, HedgerowError | redis.RedisError)
        _log.error("job %s failed: %s", job_id, error, exc_info=not expected)
        reason = str(error) if expected else repr(error)
        jobs_client.eval(_FINISH, 1, job_key(job_id), worker, job_id, "failed", "error", reason)


def _run(client: Client, job_id: str, worker: str) -> tuple[str, list[object]]:
    """The script that records how it ended, and that script's arguments."""
    context = JobContext(client, job_id, worker)
    if context.kind not in KINDS:
        raise HedgerowError(f"this version has no job of kind {context.kind!r}; upgrade")
    _log.info("job %s started: %s %s", job_id, context.kind, context.task)
    context.progress(0, "starting")
    try:
        result = msgspec.json.encode(import_module(KINDS[context.kind]).run(context))
    except Waiting as waiting:
        return _WAIT, waiting.fields
    context.progress(1, "saving the result")
    return _FINISH, [job_id, "done", "result", result]


def _linger(client: Client, job_id: str) -> None:
    """So that the next job starts from what this one made of the task."""
    task = read_job(client, job_id).task or ""
    while not end_wait(client, job_id, _PROGRESS_SECONDS) and is_worked(client, task):
        pass


def send_heartbeat(jobs_client: Client, worker: str) -> None:
    run(follow_primary(jobs_client))
    jobs_client.eval(_HEARTBEAT, 0, worker)


def lose(jobs_client: Client, job_id: str, worker: str, reason: str) -> None:
    """For a job whose process has gone. Does nothing unless this worker is running the job."""
    jobs_client.eval(_LOSE, 1, job_key(job_id), worker, job_id, reason)


def release(jobs_client: Client, job_id: str, worker: str) -> bool:
    return bool(jobs_client.eval(_RELEASE, 1, job_key(job_id), worker, job_id))
