"""A rebuild job's own work, without its queue."""

from hedgerow_worker.jobs.rebuild import relearn


def rebuild_entry(client, partition, options):
    """The fields of the entry by which a job hands its result to the partition's owner."""
    return {"rebuild": relearn(client, partition, options, lambda *_: None)[0].pack()}
