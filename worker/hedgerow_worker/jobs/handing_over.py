"""Hands a job's work to a task's owners, as entries in the task's log."""

from collections.abc import Mapping

from hedgerow_producer.control import send_control, took_effect
from hedgerow_producer.jobs.waiting import is_worked
from hedgerow_producer.transport.sync import run
from hedgerow_worker.jobs.running import JobContext, Waiting

_PATIENCE_SECONDS = 30
_STAGE = "waiting for the task's worker"


def hand_over(
    context: JobContext, field: str, payloads: Mapping[int, bytes], seq: int, done: float
) -> dict[int, bytes]:
    """Returns each partition's entry id.

    Each `seq` takes effect once, even if the job starts again, so they must rise.
    """
    context.begin_writing()
    context.progress(done, _STAGE)
    client, task = context.client, context.task
    return run(send_control(client, task, field, payloads, context.id, seq, _PATIENCE_SECONDS))


def await_effect(context: JobContext, sent: dict[int, bytes], done: float) -> None:
    """Raises on a refusal. With no worker, the job is left to start again once there is one."""
    while not run(took_effect(context.client, context.task, sent, 0.5)):
        context.progress(done, _STAGE)
        if not is_worked(context.client, context.task):
            raise Waiting(sent)
