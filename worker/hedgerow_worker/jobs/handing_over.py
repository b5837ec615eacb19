"""Hands a job's work to a task's owners, as entries in the task's log."""

import time
from collections.abc import Mapping

from hedgerow_producer.admin.status import read_status
from hedgerow_producer.control import send_control, took_effect
from hedgerow_producer.transport.sync import run
from hedgerow_worker.jobs.running import JobContext

_PATIENCE_SECONDS = 30
_UNOWNED_SECONDS = 10  # Long enough for one worker to take over from another.


def hand_over(
    context: JobContext, field: str, payloads: Mapping[int, bytes], seq: int, done: float
) -> bool:
    """Whether they take effect. If not, they wait in the log for a worker. Raises on a refusal.

    Each `seq` takes effect once, even if the job starts again, so they must rise.
    """
    client, task = context.client, context.task
    context.progress(done, "waiting for the task's worker")
    sent = run(send_control(client, task, field, payloads, context.id, seq, _PATIENCE_SECONDS))
    owned_at = time.monotonic()
    while not run(took_effect(client, task, sent, 0.5)):
        context.progress(done, "waiting for the task's worker")
        status = read_status(client, task)
        if status.worker and not status.error:
            owned_at = time.monotonic()
        elif time.monotonic() > owned_at + _UNOWNED_SECONDS:
            return False
    return True
