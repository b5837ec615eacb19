"""Checks a job's options and queues it."""

import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from hedgerow.schema.setting_changes import changed_settings, comparison_options
from hedgerow_producer.errors import BacklogFull
from hedgerow_producer.jobs.records import (
    KEPT_OF_A_TASK,
    PRELUDE,
    UNFINISHED,
    Job,
    job_key,
    jobs_redis,
    list_key,
    read_job,
)
from hedgerow_producer.tasks import task_settings
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.durability import acknowledge

if TYPE_CHECKING:
    from rq import Queue

_MOST_UNFINISHED = 100

_CREATE = f"""{PRELUDE}
local id, list = ARGV[1], KEYS[2]
if redis.call('SCARD', unfinished) >= {_MOST_UNFINISHED} then return false end
redis.call('HSET', KEYS[1], 'id', id, 'state', 'queued', 'created_ms', now, unpack(ARGV, 2))
redis.call('SADD', unfinished, id)
redis.call('LPUSH', list, id)
for _, old in ipairs(redis.call('LRANGE', list, {KEPT_OF_A_TASK}, -1)) do
    if redis.call('SISMEMBER', unfinished, old) == 0 then
        redis.call('LREM', list, -1, old)
        redis.call('UNLINK', key(old))
    end
end
return 1
"""


def start_task_job(client: Client, kind: str, task: str, options: Mapping[str, Any]) -> Job:
    """Start a `compare`, `report` or `rebuild`. The options are settings that differ."""
    check_task_job(client, kind, task, options)
    return start_job(client, kind, options, task=task)


def check_task_job(client: Client, kind: str, task: str, options: Mapping[str, Any]) -> None:
    check = comparison_options if kind == "compare" else changed_settings
    check(task_settings(client, task), options)
    jobs_redis(client)


def start_job(
    client: Client,
    kind: str,
    options: Mapping[str, Any],
    *,
    task: str | None = None,
    data: bytes = b"",
) -> Job:
    """The options must suit JSON. `data` is for an argument too large to show with the job."""
    jobs_client, job_id = jobs_redis(client), uuid.uuid4().hex[:16]
    fields = ["kind", kind, "options", msgspec.json.encode(options), "input", data]
    fields += ["task", task] if task else []
    creation = "EVAL", _CREATE, 2, job_key(job_id), list_key(task), job_id, *fields
    if not acknowledge(jobs_client, UNFINISHED, *creation):
        raise BacklogFull(f"{_MOST_UNFINISHED} jobs are waiting; is `hedgerow jobs` running?")
    enqueue(jobs_client, job_id)
    return read_job(client, job_id)


def job_queue(jobs_client: Client) -> "Queue":
    from rq import Queue  # Slow to import, and only needed here.
    from rq.serializers import JSONSerializer

    return Queue("hedgerow", jobs_client, serializer=JSONSerializer)


def enqueue(jobs_client: Client, job_id: str) -> None:
    """Doing so twice is harmless: only one job worker can claim a job."""
    job_queue(jobs_client).enqueue_call(
        "hedgerow_worker.jobs.running.perform",
        [job_id],
        timeout=-1,
        result_ttl=0,
        failure_ttl=60,
        job_id=f"{job_id}-{uuid.uuid4().hex[:8]}",
    )
