"""Waits for a job to end."""

import time
from collections.abc import Callable
from functools import partial

from hedgerow.errors import HedgerowError
from hedgerow_producer.jobs.records import Job, job_counts, read_job
from hedgerow_producer.transport.connection import Client, outlasting_outages

_POLL_SECONDS = 0.1
_STARTUP_SECONDS = 3  # A job worker may have been started a moment ago.


def require_job_worker(client: Client) -> None:
    """Call this before starting a job, so that none is left to run at a surprising time."""
    give_up = time.monotonic() + _STARTUP_SECONDS
    while not job_counts(client).workers:
        if time.monotonic() > give_up:
            raise HedgerowError("no job worker is running: start `hedgerow jobs`, or `hedgerow up`")
        time.sleep(_POLL_SECONDS)


def finished(client: Client, job: Job, advance: Callable[[float], object] = lambda _: None) -> Job:
    """The job once it is done. Raises if it fails. `advance` is told of each gain in progress."""
    while job.state in ("queued", "running"):
        if job.state == "queued" and not outlasting_outages(partial(job_counts, client)).workers:
            raise HedgerowError(f"the job worker stopped; job {job.id} waits for the next")
        time.sleep(_POLL_SECONDS)
        shown, job = job.progress, outlasting_outages(partial(read_job, client, job.id))
        advance(job.progress - shown)
    if job.state == "failed":
        raise HedgerowError(f"the {job.kind} job failed: {job.error}")
    return job
