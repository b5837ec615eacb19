"""Starts the job that brings new experts into a task with their backtest."""

from typing import Any

import msgspec

from hedgerow.errors import InputError
from hedgerow.schema.blocks import pack
from hedgerow.schema.changes import Add
from hedgerow.schema.schedule import prediction_blocks
from hedgerow.tables import read_backtest
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.jobs.records import Job
from hedgerow_producer.jobs.submit import start_job
from hedgerow_producer.jobs.waiting import finished, require_job_worker
from hedgerow_producer.tasks import task_settings
from hedgerow_producer.transport.connection import Client

_MOST_BYTES = 256 * 2**20  # It waits in Redis with the job.


def start_adding(client: Client, task: str, backtest: Any) -> Job:
    """`backtest` is what `read_backtest` takes."""
    table = read_backtest(backtest, task_settings(client, task), read_status(client, task).labels)
    data = msgspec.msgpack.encode(list(map(pack, prediction_blocks(table))))
    if len(data) > _MOST_BYTES:
        raise InputError(f"a backtest holds at most {_MOST_BYTES >> 20} MiB; add it in parts")
    return start_job(client, "add", {}, task=task, data=data)


def add_experts(client: Client, task: str, backtest: Any) -> Add:
    """`start_adding`, and wait until it is done."""
    require_job_worker(client)
    return msgspec.convert(
        finished(client, start_adding(client, task, backtest)).result["added"], Add
    )
