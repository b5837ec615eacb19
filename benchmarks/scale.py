"""How a worker copes with many series, many tasks, idleness, a takeover and a long run.

Every task has 10 experts under `auto`. Name the parts to run, or run them all.
"""

import argparse
import math
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext

import msgspec
import numpy as np

from harness import (
    HEDGEROW,
    as_dicts,
    fresh_redis,
    make_data,
    memory_bytes,
    print_rates,
    processor_seconds,
    server_version,
)
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import check_running, child
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status, read_statuses
from hedgerow_producer.blocks import as_table, packed_blocks
from hedgerow_producer.streams import wait_until_committed
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport.connection import connect, servers
from hedgerow_producer.transport.keys import TaskKeys

EXPERTS, SERIES, TASKS = 10, 100_000, 1000
JSON_ROUNDS_PER_ENTRY = 1000
ONE = "one series, one task"


def encoded(form, rounds, series=0, first=0):
    """Entries for rounds `first` onwards, of that many series in turn or of none."""
    names, values, outcomes = make_data(rounds, EXPERTS, seed=first)
    numbers = range(first, first + rounds)
    ids = [f"r{number // (series or 1)}" for number in numbers]
    keys = [f"s{number % series}" for number in numbers] if series else None
    if form == "block":
        return list(packed_blocks(as_table(ids, names, values, outcomes, keys, None, {})))
    events = []
    for place, (row, outcome) in enumerate(zip(as_dicts(names, values), outcomes, strict=True)):
        key = {"round": ids[place]} | ({"series": keys[place]} if series else {})
        events.append({"type": "predictions", **key, "values": row})
        events.append({"type": "outcome", **key, "value": float(outcome)})
    size = 2 * JSON_ROUNDS_PER_ENTRY
    return [msgspec.json.encode(events[at : at + size]) for at in range(0, len(events), size)]


def learn(client, form, entries_by_task):
    """Seconds from the first send to the last commit."""
    start, last = time.perf_counter(), {}
    for task, entries in entries_by_task.items():
        for payload in entries:
            last[task] = client.xadd(TaskKeys.of(task).events, {form: payload})
    for task, entry_id in reversed(last.items()):
        assert wait_until_committed(client, TaskKeys.of(task), entry_id, 600)
    return time.perf_counter() - start


@contextmanager
def worker_on(url):
    command = [*HEDGEROW, "worker", "--redis", url, "--metrics-port=0"]
    with child(command, stderr=subprocess.DEVNULL) as worker:
        yield worker


@contextmanager
def service(options, tasks):
    """A client, and a worker that has loaded these new tasks."""
    with nullcontext(options.redis) if options.redis else fresh_redis(options.durable) as url:
        client = connect(url)
        for task in tasks:
            create_task(client, task, make_settings())
        try:
            with worker_on(url) as worker:
                while not read_status(client, tasks[0]).worker:
                    check_running("the worker", worker)
                    time.sleep(0.05)
                learn(client, "json", {task: [b"[]"] for task in tasks})
                client.url = url
                yield client, worker
        finally:
            for task in tasks:
                delete_task(client, task)


def many_tasks():
    return [f"bench{number}" for number in range(TASKS)]


def total(client, section, field):
    return sum(server.info(section)[field] for server in servers(client))


def rates(options, form, rounds):
    """Each case first learns 200,000 rounds, untimed, which makes every series."""
    warm, tasks = 2 * SERIES, many_tasks()
    cases = {ONE: (["bench"], 0, rounds), f"{SERIES:,} series": (["bench"], SERIES, rounds)}
    for size in (rounds, 4 * rounds):  # Every task costs a commit, however little it has to learn.
        cases[f"{TASKS:,} tasks of {size // TASKS:,} rounds"] = tasks, 0, size
    found = defaultdict(list)
    for name, (tasks, series, size) in cases.items():
        before = encoded(form, warm // len(tasks), series)
        entries = encoded(form, size // len(tasks), series, first=warm)
        for _ in range(options.runs):
            with service(options, tasks) as (client, _):
                learn(client, form, dict.fromkeys(tasks, before))
                found[name].append(size / learn(client, form, dict.fromkeys(tasks, entries)))
                assert sum(each.rounds for each in read_statuses(client, tasks)) == warm + size
    print_rates(f"{form} entries", found, ONE, dict.fromkeys(cases.keys() - {ONE}, 0.5))


def blocks(options):
    rates(options, "block", 1_000_000)


def events(options):
    rates(options, "json", 300_000)


def sizes(options):
    """What Redis receives for a batch, less the batch itself; and what a series and round take."""
    print("\nBytes")
    for series in (1000, 10_000, SERIES):
        with service(options, ["bench"]) as (client, worker):
            memory = total(client, "memory", "used_memory"), memory_bytes(worker.pid)
            learn(client, "block", {"bench": encoded("block", 2 * series, series)})
            grown = np.array([total(client, "memory", "used_memory"), memory_bytes(worker.pid)])
            first, commits = 2 * series, defaultdict(list)
            for batch in [1] * 20 + [100] * 20:
                [entry] = encoded("json", batch, series, first)
                received = total(client, "stats", "total_net_input_bytes")
                learn(client, "json", {"bench": [entry]})
                received = total(client, "stats", "total_net_input_bytes") - received
                commits[batch].append(received - len(entry))
                first += batch
            line = "; ".join(f"{n} rounds {statistics.mean(c):,.0f}" for n, c in commits.items())
            print(f"  a commit, with {series:,} series: {line}")
    in_redis, in_worker = (grown - memory) / SERIES
    print(f"  a series and its two rounds: Redis {in_redis:,.0f}, worker {in_worker:,.0f}")
    for form, is_open in (("block", False), ("json", False), ("block", True)):
        with service(options, ["bench"]) as (client, worker):
            rounds = 300_000
            memory = total(client, "memory", "used_memory"), memory_bytes(worker.pid)
            if is_open:
                names, values, _ = make_data(rounds, EXPERTS)
                with Producer("bench", client.url) as producer:
                    producer.send_block(range(rounds), names, values)
                    assert producer.wait(600)
            else:
                learn(client, form, {"bench": encoded(form, rounds)})
            forecasts = int(client.hget(TaskKeys.of("bench").task, "forecasts_bytes")) / rounds
            in_redis = (total(client, "memory", "used_memory") - memory[0]) / rounds
            in_worker = (memory_bytes(worker.pid) - memory[1]) / rounds
            print(
                f"  {'an open' if is_open else 'a settled'} round, sent as {form}: Redis"
                f" {in_redis:,.0f}, of which forecast {forecasts:,.0f}; worker {in_worker:,.0f}"
            )


def idle(options):
    print("\nIdle for 20 s")
    for tasks in (["bench"], many_tasks()):
        with service(options, tasks) as (client, worker):
            time.sleep(2)
            before = processor_seconds(worker.pid)
            time.sleep(20)
            share = (processor_seconds(worker.pid) - before) / 20
            entries = encoded("json", 200)[0]
            pairs = msgspec.json.decode(entries)
            trips = [
                learn(client, "json", {tasks[at % len(tasks)]: [msgspec.json.encode(event)]})
                for at, event in enumerate(pairs[::2])
            ]
            print(
                f"  {len(tasks):>5,} tasks: {share:.1%} of a core (target under 2%),"
                f" {memory_bytes(worker.pid) / 2**20:,.0f} MiB;"
                f" then an event is committed in {1000 * statistics.median(trips):.1f} ms"
            )


def takeover(options):
    print("\nAfter kill -9 of one worker of two")
    for tasks, series in ((["bench"], 0), (many_tasks(), 0), (["bench"], SERIES)):
        with service(options, tasks) as (client, worker):
            learn(client, "block", dict.fromkeys(tasks, encoded("block", series or 100, series)))
            with worker_on(client.url):
                while client.zcard("hedgerow:workers") < 2:
                    time.sleep(0.05)
                time.sleep(2)
                worker.kill()
                killed = time.perf_counter()
                leases = [TaskKeys.of(task).lease for task in tasks]
                while any(f"-{worker.pid}-".encode() in client.get(key) for key in leases):
                    time.sleep(0.02)
                taken = time.perf_counter() - killed
                served = taken + learn(client, "json", {task: [b"[]"] for task in tasks})
            print(
                f"  {len(tasks):,} tasks of {series or 1:,} series: taken over in {taken:.1f} s"
                f" (target 5), and each has had a commit after {served:.1f} s"
            )


def memory(options):
    print("\nMiB in use over a long run of blocks, with the default limits")
    step = 1_000_000
    with service(options, ["bench"]) as (client, worker), Producer("bench", client.url) as producer:
        names, values, outcomes = make_data(step, EXPERTS)
        for millions in range(1, math.ceil(options.rounds / step) + 1):
            producer.send_block(
                range(step * millions, step * (millions + 1)), names, values, outcomes
            )
            assert producer.wait(600)
            if millions % 2 == 0:
                in_redis = total(client, "memory", "used_memory") / 2**20
                in_worker = memory_bytes(worker.pid) / 2**20
                print(f"  {millions:>3} million: worker {in_worker:5.0f}, Redis {in_redis:5.0f}")
        assert read_status(client, "bench").rounds == step * millions


PARTS = {part.__name__: part for part in (blocks, events, sizes, idle, takeover, memory)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=20_000_000, help="of the long run")
    parser.add_argument("--durable", action="store_true", help="sync every write")
    parser.add_argument("--redis", help="the URL of an empty Redis to use, such as a cluster")
    options = parser.parse_args()
    if not options.redis:
        print(server_version(), "synced" if options.durable else "with no append-only file")
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
