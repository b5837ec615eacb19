"""Waits for a job to end."""

import time
from collections.abc import Callable
from functools import partial

from hedgerow.errors import HedgerowError
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.jobs.records import Job, job_counts, read_job
from hedgerow_producer.transport.connection import Client, outlasting_outages

_POLL_SECONDS = 0.1
_STARTUP_SECONDS = 3  # A job worker may have been started a moment ago.
_UNOWNED_SECONDS = 10  # Long enough for one worker to take over from another.


class LeftWaiting(HedgerowError):
    """The job is in its task's log, and goes on when a worker runs the task."""

    def __init__(self, job: Job) -> None:
        super().__init__(f"no worker is running task {job.task!r}; job {job.id} waits for one")
        self.job = job


def require_job_worker(client: Client) -> None:
    """Call this before starting a job, so that none is left to run at a surprising time."""
    give_up = time.monotonic() + _STARTUP_SECONDS
    while not job_counts(client).workers:
        if time.monotonic() > give_up:
            raise HedgerowError("no job worker is running: start `hedgerow jobs`, or `hedgerow up`")
        time.sleep(_POLL_SECONDS)


def finished(client: Client, job: Job, advance: Callable[[float], object] = lambda _: None) -> Job:
    """The job once it is done. Raises if it fails. `advance` is told of each gain in progress.

    Raises LeftWaiting if its task goes on having no worker.
    """
    owned_at = time.monotonic()
    while not job.has_ended:
        if job.state == "queued" and not outlasting_outages(partial(job_counts, client)).workers:
            raise HedgerowError(f"the job worker stopped; job {job.id} waits for the next")
        if job.state != "waiting" or outlasting_outages(partial(is_worked, client, job.task or "")):
            owned_at = time.monotonic()
        elif time.monotonic() > owned_at + _UNOWNED_SECONDS:
            raise LeftWaiting(job)
        time.sleep(_POLL_SECONDS)
        shown, job = job.progress, outlasting_outages(partial(read_job, client, job.id))
        advance(job.progress - shown)
    if job.state != "done":
        how = f"failed: {job.error}" if job.error else "was cancelled"
        raise HedgerowError(f"the {job.kind} job {how}")
    return job


def is_worked(client: Client, task: str) -> bool:
    """Whether a worker is reading the task's log."""
    status = read_status(client, task)
    return bool(status.worker and not status.error)
