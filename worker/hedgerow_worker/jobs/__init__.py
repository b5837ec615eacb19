"""The job worker, and the kinds of job that it runs."""

# Each module is imported for each job. Its `run(context: JobContext)` returns the job's result,
# or raises `Waiting` with it.
KINDS = {
    "compare": "hedgerow_worker.jobs.compare",
    "report": "hedgerow_worker.jobs.report",
    "rebuild": "hedgerow_worker.jobs.rebuild",
    "add": "hedgerow_worker.jobs.add",
    "game": "hedgerow_worker.jobs.game",
}
