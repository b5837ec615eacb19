"""What is known of each job. rq carries only its id to a job worker."""

import os
from functools import cache
from typing import Any, Literal, NamedTuple

import msgspec

from hedgerow.errors import HedgerowError, InputError
from hedgerow_producer import failovers
from hedgerow_producer.control import took_effect
from hedgerow_producer.errors import ChangeRefused
from hedgerow_producer.transport.connection import Client, connect, target_of
from hedgerow_producer.transport.durability import acknowledge
from hedgerow_producer.transport.sync import run

JOBS_URL_VARIABLE = "HEDGEROW_JOBS_REDIS_URL"
PREFIX = "hedgerow:jobs:"
UNFINISHED, WORKERS, FAILURES = (PREFIX + name for name in ("unfinished", "workers", "failures"))
_SERVER = f"{PREFIX}server"  # The replication id of the last one that was used.
KEPT_OF_A_TASK = 20
KEPT_SECONDS = 7 * 86400
_SILENCE_SECONDS = 10  # After which a job worker counts as dead.
_MOST_LOSSES = 3  # Of its worker or process, that a job which has written to its task outlasts.

# What the scripts share. These keys live on a plain Redis, so a script may name them itself.
PRELUDE = f"""{failovers.PRELUDE}
local unfinished, workers, failures = '{UNFINISHED}', '{WORKERS}', '{FAILURES}'
local clock = redis.call('TIME')
local now = string.format('%d', clock[1] * 1000 + math.floor(clock[2] / 1000))
-- A job worker is not to blame for its silence during a failover, so its time starts again.
if server ~= (redis.call('GET', '{_SERVER}') or '') then
    redis.call('DEL', '{_SERVER}')
    redis.call('SET', '{_SERVER}', server)
    for _, name in ipairs(redis.call('ZRANGE', workers, 0, -1)) do
        redis.call('ZADD', workers, now, name)
    end
end
local function key(id) return '{PREFIX}job:' .. id end
local function finish(id, state, field, value)
    redis.call('SREM', unfinished, id)  -- A full Redis lets a script that begins so run on.
    redis.call('HDEL', key(id), 'input', 'worker', 'stage', 'sent', 'pending')
    redis.call('HSET', key(id), 'state', state, 'ended_ms', now, field, value)
    redis.call('EXPIRE', key(id), {KEPT_SECONDS})
    if state == 'failed' then redis.call('INCR', failures) end
end
local function requeue(id)
    redis.call('HDEL', key(id), 'worker', 'stage', 'progress', 'started_ms', 'sent')
    redis.call('HSET', key(id), 'state', 'queued')
end
-- A job that may have changed its task cannot just fail. It runs again, which is safe.
local function lose(id, reason)
    redis.call('HDEL', key(id), 'stage')
    if redis.call('HEXISTS', key(id), 'writes') == 0 then
        finish(id, 'failed', 'error', reason)
    elseif redis.call('HINCRBY', key(id), 'losses', 1) <= {_MOST_LOSSES} then
        requeue(id)
    else
        finish(id, 'failed', 'error', reason .. '; the task lists any change that it made')
    end
end
"""

# Also ends or requeues dead job workers' jobs. Readers run it, since no job worker may be left to.
_COUNT_JOBS = f"""{PRELUDE}
local dead_by = string.format('%d', now - {1000 * _SILENCE_SECONDS})
if redis.call('ZCOUNT', workers, '-inf', dead_by) > 0 then
    redis.call('ZREMRANGEBYSCORE', workers, '-inf', dead_by)
end
local queued, running = 0, 0
for _, id in ipairs(redis.call('SMEMBERS', unfinished)) do
    local worker = redis.call('HGET', key(id), 'worker')
    if worker and not redis.call('ZSCORE', workers, worker) then
        lose(id, 'its job worker died or lost Redis; start the job again')
    end
    local state = redis.call('HGET', key(id), 'state')
    if state == 'queued' then queued = queued + 1 end
    if state == 'running' or state == 'waiting' then running = running + 1 end
end
return {{queued, running, redis.call('ZCARD', workers), redis.call('GET', failures) or 0}}
"""

# One that was waiting with no result had more to do.
_END_WAIT = f"""{PRELUDE}
local id, sent, refusal = unpack(ARGV)
local job = redis.call('HMGET', KEYS[1], 'sent', 'pending')
if job[1] ~= sent then return false end
if refusal ~= '' then finish(id, 'failed', 'error', refusal)
elseif job[2] then finish(id, 'done', 'result', job[2])
else requeue(id) end
"""

_CANCEL = f"""{PRELUDE}
local id = ARGV[1]
if redis.call('SISMEMBER', unfinished, id) == 1 and redis.call('HEXISTS', KEYS[1], 'writes') == 0
then finish(id, 'cancelled', 'progress', 0) end
"""


class NoSuchJob(HedgerowError, LookupError):
    """The job never was, or is no longer kept."""

    def __init__(self, job_id: str) -> None:
        super().__init__(f"there is no job {job_id!r}; jobs are kept for a week")


class Covered(msgspec.Struct):
    """How much of a task's past a job had to go on."""

    rounds: int  # Settled, counting each series and horizon.
    from_ms: int | None  # When the first and the last of them were settled.
    to_ms: int | None
    trimmed: bool  # Whether older ones had left the history.
    note: str  # The same in a sentence.


class Job(msgspec.Struct, kw_only=True):
    """Times are Redis's, in milliseconds since 1970."""

    id: str
    kind: str
    task: str | None = None
    options: dict[str, Any]
    # One that is waiting has given its work to the task's worker, who has yet to take it.
    state: Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
    writes: bool = False  # Whether it has begun to change the task, and so cannot be cancelled.
    progress: float = 0.0  # From 0 to 1.
    stage: str | None = None  # What a running job is doing.
    error: str | None = None
    covered: Covered | None = None
    created_ms: int
    started_ms: int | None = None
    ended_ms: int | None = None
    result: Any = None  # Once it is done, and never in a list.

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "failed", "cancelled")


class JobCounts(NamedTuple):
    queued: int
    running: int
    workers: int
    failed: int  # Ever.


_FIELDS = [name for name in Job.__struct_fields__ if name != "result"]
_IN_JSON = ("options", "covered", "result")
_connect_once = cache(connect)


def job_key(job_id: str) -> str:
    return f"{PREFIX}job:{job_id}"


def list_key(task: str | None) -> str:
    return f"{PREFIX}of:{task or ''}"


def has_jobs_redis(client: Client) -> bool:
    return bool(os.environ.get(JOBS_URL_VARIABLE)) or target_of(client).topology != "cluster"


def jobs_redis(client: Client) -> Client:
    """The client of the Redis that holds the jobs."""
    if not has_jobs_redis(client):
        raise HedgerowError(
            f"jobs cannot run on a cluster; name a plain Redis in {JOBS_URL_VARIABLE}"
        )
    url = os.environ.get(JOBS_URL_VARIABLE)
    return _connect_once(url) if url else client


def job_counts(client: Client) -> JobCounts:
    """One short script. It also sees to each job whose worker has died."""
    counts = jobs_redis(client).eval(_COUNT_JOBS, 0) if has_jobs_redis(client) else [0] * 4
    return JobCounts(*map(int, counts))


def read_job(client: Client, job_id: str) -> Job:
    job_counts(client)
    end_wait(client, job_id)
    fields = [*_FIELDS, "result"]
    if job := _decode(fields, jobs_redis(client).hmget(job_key(job_id), fields)):
        return job
    raise NoSuchJob(job_id)


def list_jobs(client: Client, task: str | None) -> list[Job]:
    """The latest jobs of a task, or of none, newest first."""
    if not has_jobs_redis(client):
        return []
    job_counts(client)
    listed = _read_list(jobs_redis(client), task)
    ended = [end_wait(client, job.id) for job in listed if job.state == "waiting"]
    return _read_list(jobs_redis(client), task) if any(ended) else listed


def end_wait(client: Client, job_id: str, timeout: float = 0) -> bool:
    """Give a waiting job the verdict of its task's worker. False if that has not come in time.

    Readers do this too, so that a job's state follows its task with no job worker running.
    """
    jobs_client, refusal = jobs_redis(client), ""
    task, sent = jobs_client.hmget(job_key(job_id), "task", "sent")
    if not sent:
        return True
    entry_ids = msgspec.msgpack.decode(sent, type=dict[int, bytes])
    try:
        if not run(took_effect(client, task.decode(), entry_ids, timeout)):
            return False
    except ChangeRefused as error:
        refusal = str(error)
    jobs_client.eval(_END_WAIT, 1, job_key(job_id), job_id, sent, refusal)
    return True


def cancel_job(client: Client, job_id: str) -> Job:
    """Stop a job that is queued or running. Raises InputError if it is too late for that."""
    acknowledge(jobs_redis(client), UNFINISHED, "EVAL", _CANCEL, 1, job_key(job_id), job_id)
    if (job := read_job(client, job_id)).state != "cancelled":
        why = "has ended" if job.has_ended else "has already sent its work to the task"
        raise InputError(f"job {job_id} {why}, so it cannot be cancelled")
    return job


def forget_jobs(client: Client, task: str) -> None:
    """Delete a task's jobs and their results. One that is running stops."""
    if has_jobs_redis(client):
        jobs_client = jobs_redis(client)
        if ids := [job_id.decode() for job_id in jobs_client.lrange(list_key(task), 0, -1)]:
            jobs_client.srem(UNFINISHED, *ids)
            acknowledge(jobs_client, UNFINISHED, "UNLINK", list_key(task), *map(job_key, ids))


def _read_list(jobs_client: Client, task: str | None) -> list[Job]:
    reads = jobs_client.pipeline(transaction=False)
    for job_id in jobs_client.lrange(list_key(task), 0, -1):
        reads.hmget(job_key(job_id.decode()), _FIELDS)
    return [job for values in reads.execute() if (job := _decode(_FIELDS, values))]


def _decode(fields: list[str], values: list[bytes | None]) -> Job | None:
    found = {
        name: msgspec.json.decode(value) if name in _IN_JSON else value.decode()
        for name, value in zip(fields, values, strict=True)
        if value is not None
    }
    return msgspec.convert(found, Job, strict=False) if found else None
