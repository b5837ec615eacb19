"""Starting and watching background jobs. Each function takes the client of the tasks' Redis."""

from hedgerow_producer.jobs.records import (
    Covered,
    Job,
    JobCounts,
    NoSuchJob,
    cancel_job,
    forget_jobs,
    job_counts,
    list_jobs,
    read_job,
)
from hedgerow_producer.jobs.submit import start_job, start_task_job

__all__ = [
    "Covered",
    "Job",
    "JobCounts",
    "NoSuchJob",
    "cancel_job",
    "forget_jobs",
    "job_counts",
    "list_jobs",
    "read_job",
    "start_job",
    "start_task_job",
]
