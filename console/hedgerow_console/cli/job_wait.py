"""Waits for a job at the command line."""

import sys
import time

from hedgerow.errors import HedgerowError
from hedgerow_console.terminal.progress import progress
from hedgerow_producer.jobs import Job, job_counts, read_job
from hedgerow_producer.transport.connection import Client

_POLL_SECONDS = 0.1
_STARTUP_SECONDS = 3  # A job worker may have been started a moment ago.


def require_job_worker(client: Client) -> None:
    """Call this before starting a job, so that none is left to run at a surprising time."""
    give_up = time.monotonic() + _STARTUP_SECONDS
    while not job_counts(client).workers:
        if time.monotonic() > give_up:
            raise HedgerowError("no job worker is running: start `hedgerow jobs`, or `hedgerow up`")
        time.sleep(_POLL_SECONDS)


def wait_for(client: Client, job: Job) -> Job:
    """The job once it is done. Says what it covered, and raises if it fails."""
    shown = 0.0
    try:
        with progress(job.kind.capitalize(), 1) as advance:
            while job.state in ("queued", "running"):
                if job.state == "queued" and not job_counts(client).workers:
                    raise HedgerowError(f"the job worker stopped; job {job.id} waits for the next")
                time.sleep(_POLL_SECONDS)
                job = read_job(client, job.id)
                advance(job.progress - shown)
                shown = job.progress
    except KeyboardInterrupt:
        print(f"Job {job.id} goes on in the background.", file=sys.stderr)
        raise
    if job.state == "failed":
        raise HedgerowError(f"the {job.kind} job failed: {job.error}")
    if job.covered:
        print(job.covered.note, file=sys.stderr)
    return job
