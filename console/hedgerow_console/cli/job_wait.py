"""Waits for a job at the command line."""

import sys

from hedgerow_console.terminal.progress import progress
from hedgerow_producer.jobs import Job
from hedgerow_producer.jobs.waiting import finished
from hedgerow_producer.transport.connection import Client


def wait_for(client: Client, job: Job) -> Job:
    """The job once it is done. Says what it covered, and raises if it fails."""
    try:
        with progress(job.kind.capitalize(), 1) as advance:
            job = finished(client, job, advance)
    except KeyboardInterrupt:
        print(f"Job {job.id} goes on in the background.", file=sys.stderr)
        raise
    if job.covered:
        print(job.covered.note, file=sys.stderr)
    return job
