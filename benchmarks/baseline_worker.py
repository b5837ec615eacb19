"""The yardstick: the batching worker that one would write by hand.

One JSON entry per round holds the predictions and the outcome. It is read 500 at a time, and each
batch ends in one pipeline. It has no repeats, late outcomes or fencing to deal with.
"""

import json
import sys

import numpy as np

from harness import ewa_step
from hedgerow_producer.transport.connection import connect

BATCH = 500


def produce(client, rows, outcomes):
    pipeline = client.pipeline(transaction=False)
    for number, (values, outcome) in enumerate(zip(rows, outcomes, strict=True), 1):
        event = {"round": number, "values": values, "y": outcome}
        pipeline.xadd("in", {"json": json.dumps(event)})
        if number % BATCH == 0:
            pipeline.execute()
    pipeline.execute()


def work(client, experts):
    client.xgroup_create("in", "group", "0", mkstream=True)
    losses = np.zeros(experts)
    while True:
        for _, entries in client.xreadgroup("group", "worker", {"in": ">"}, BATCH, 1000):
            pipeline = client.pipeline(transaction=False)
            for _, fields in entries:
                event = json.loads(fields[b"json"])
                forecast = ewa_step(losses, np.array(list(event["values"].values())), event["y"])
                reply = {"round": event["round"], "value": float(forecast)}
                pipeline.xadd("out", {"json": json.dumps(reply)})
            pipeline.hset("state", "losses", losses.tobytes())
            pipeline.xack("in", "group", *(entry_id for entry_id, _ in entries))
            pipeline.execute()


if __name__ == "__main__":
    work(connect(sys.argv[1]), int(sys.argv[2]))
