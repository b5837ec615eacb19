"""A producer process. It notes each batch before sending it, and again once it is acknowledged."""

import json
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

from faults.workload import as_entry, events_in, passing, random_batch
from hedgerow_producer import Producer

_PATIENCE_SECONDS = 120
_BATCHES_A_SECOND = 4  # Most batches drop a name or recall a round, which takes milliseconds.
_CALLS = {"prediction": "predict"}  # The other calls are named as their events are.


def newest_round():
    return int(time.time() * _BATCHES_A_SECOND / 2)


def produce(url, task, kind, folder):
    """Until the folder has a file named `enough`, or the run is gone."""
    journal = Path(folder) / f"{task}.{time.time_ns()}.journal"
    rng, parent = random.Random(journal.name), os.getppid()
    with Producer(task, url, timeout=_PATIENCE_SECONDS) as producer, journal.open("w") as file:
        print("ready", flush=True)
        while os.getppid() == parent and not journal.with_name("enough").exists():
            newest = newest_round()
            newest -= rng.randrange(300) * (rng.random() < 0.05)  # By now it may be archived.
            batch = random_batch(
                rng, kind, newest, rng.choices([1, 8, 40, 900], [9, 9, 4, 0.15])[0]
            )
            batch = passing(batch, 3)
            print(json.dumps([time.time(), events_in(*as_entry(batch))]), file=file, flush=True)
            if isinstance(batch, dict):
                producer.send_block(**batch)
            else:
                for event in batch:
                    name = event.pop("type")
                    getattr(producer, _CALLS.get(name, name))(**event)
                producer.flush()
            print("acknowledged", file=file, flush=True)
            time.sleep(rng.expovariate(_BATCHES_A_SECOND))


def read_journals(folder, task, since):
    """All the events sent to the task, and those acknowledged of the ones begun after a time."""
    sent, acknowledged = Counter(), Counter()
    for journal in folder.glob(f"{task}.*.journal"):
        lines = journal.read_text().split("\n")[:-1]  # A kill may have cut the last one short.
        for place in range(0, len(lines), 2):
            began, events = json.loads(lines[place])
            sent.update(events)
            if began > since and place + 1 < len(lines):
                acknowledged.update(events)
    return sent, acknowledged


if __name__ == "__main__":
    produce(*sys.argv[1:])
