"""What an operator does to a live task. A job's own work is done here, without its queue."""

from faults.workload import random_backtest, random_changes, random_rule
from hedgerow.schema.events import encode
from hedgerow_producer.control import send_control
from hedgerow_producer.routing import split_entry
from hedgerow_producer.transport.keys import partition_names
from hedgerow_producer.transport.sync import run
from hedgerow_worker.jobs.rebuild import relearn


def rebuilt(client, partition, options):
    """What a job hands to the partition's owner."""
    return relearn(client, partition, options, lambda *_: None)[0].pack()


def operations(client, rng, task, settings, rounds, what, history_bytes=4096):
    """Sends a random "change", "backtest" or "rebuild", and yields after each entry.

    It may send an entry twice, and waits for no verdict.
    """
    names = dict(enumerate(partition_names(task, settings.partitions)))
    if what == "rebuild":
        options = {"rule": random_rule(rng, settings.kind)}
        entries = [{number: rebuilt(client, name, options) for number, name in names.items()}]
    elif what == "backtest":
        entries = [split_entry("block", random_backtest(rng, settings.kind, rounds), len(names))]
    else:
        changes = random_changes(rng, settings.kind, history_bytes)
        entries = [dict.fromkeys(names, encode(one)) for one in changes]
    for payloads in entries:
        sender = f"{rng.getrandbits(64):x}"
        for _ in range(rng.choice([1, 1, 1, 2])):
            yield run(send_control(client, task, what, payloads, sender, 1, 1.0))
