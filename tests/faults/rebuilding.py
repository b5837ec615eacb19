"""A rebuild job's own work, without its queue."""

from types import SimpleNamespace

from hedgerow_worker.jobs.rebuild import relearn


def rebuild_entry(client, task, options):
    """The fields of the entry by which a job hands its result to the task's owner."""
    work = SimpleNamespace(
        client=client, task=task, options=options, progress=_ignore, record_covered=_ignore
    )
    return {"rebuild": relearn(work).pack()}


def _ignore(*_):
    pass
