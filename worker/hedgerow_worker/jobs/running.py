"""Runs one job, and keeps its record."""

import logging
import time
from functools import partial
from importlib import import_module

import msgspec
import redis

from hedgerow.errors import HedgerowError
from hedgerow_producer.jobs import Covered, read_job
from hedgerow_producer.jobs.records import PRELUDE, UNFINISHED, job_key, jobs_redis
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
_RELEASE = f"""{_IF_OURS}
redis.call('HDEL', KEYS[1], 'worker', 'progress', 'started_ms')
return redis.call('HSET', KEYS[1], 'state', 'queued') + 1
"""


class _Abandoned(BaseException):
    """The job was deleted, or given up for dead."""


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
        result = outlasting_outages(partial(_result, client, job_id, worker))
        finishing = "EVAL", _FINISH, 1, job_key(job_id), worker, job_id, "done", "result", result
        outlasting_outages(partial(acknowledge, jobs_client, UNFINISHED, *finishing))
        _log.info("job %s is done", job_id)
    except _Abandoned:
        _log.info("job %s is no longer wanted", job_id)
    except Exception as error:
        expected = isinstance(error, HedgerowError | redis.RedisError)
        _log.error("job %s failed: %s", job_id, error, exc_info=not expected)
        fail(jobs_client, job_id, worker, str(error) if expected else repr(error))


def _result(client: Client, job_id: str, worker: str) -> bytes:
    context = JobContext(client, job_id, worker)
    if context.kind not in KINDS:
        raise HedgerowError(f"this version has no job of kind {context.kind!r}; upgrade")
    _log.info("job %s started: %s %s", job_id, context.kind, context.task)
    context.progress(0, "starting")
    result = msgspec.json.encode(import_module(KINDS[context.kind]).run(context))
    context.progress(1, "saving the result")
    return result


def send_heartbeat(jobs_client: Client, worker: str) -> None:
    run(follow_primary(jobs_client))
    jobs_client.eval(_HEARTBEAT, 0, worker)


def fail(jobs_client: Client, job_id: str, worker: str, reason: str) -> None:
    """Does nothing unless this worker is running the job."""
    jobs_client.eval(_FINISH, 1, job_key(job_id), worker, job_id, "failed", "error", reason)


def release(jobs_client: Client, job_id: str, worker: str) -> bool:
    return bool(jobs_client.eval(_RELEASE, 1, job_key(job_id), worker))
