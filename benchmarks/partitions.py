"""Drains a backlog in four partitions on a three-node cluster, with one worker and with two."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import HEDGEROW, make_data, print_rates, server_version
from hedgerow.schema.settings import make_settings
from hedgerow_console.local.processes import check_running, child
from hedgerow_console.local.redis_server import find_server
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport.connection import connect

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.topologies import cluster

PARTITIONS, SERIES, EXPERTS = 4, 1000, 10
ROWS_A_CALL = 100 * SERIES
CASES = {"one worker": 1, "two workers": 2}


def send(producer, start, stop):
    for first in range(start, stop, ROWS_A_CALL):
        rows = range(first, min(stop, first + ROWS_A_CALL))
        names, predictions, outcomes = make_data(len(rows), EXPERTS, seed=first)
        rounds, series = [row // SERIES for row in rows], [row % SERIES for row in rows]
        producer.send_block(rounds, names, predictions, outcomes, series=series)


def wait_for_shares(client, workers):
    """Until every worker holds as many partitions as the next."""
    while True:
        holders = [each.worker for each in read_status(client, "bench").partitions]
        if all(name and holders.count(name) == PARTITIONS // len(workers) for name in holders):
            return
        for worker in workers:
            check_running("a worker", worker)
        time.sleep(0.1)


def drain(url, count, rounds, rule):
    """Rounds a second. The workers are paused while the backlog builds up."""
    client = connect(url)
    create_task(client, "bench", make_settings(partitions=PARTITIONS, rule=rule))
    command = [*HEDGEROW, "worker", "--redis", url, "--metrics-port=0"]
    with ExitStack() as stack:
        producer = stack.enter_context(Producer("bench", url))
        workers = [
            stack.enter_context(child(command, stderr=subprocess.DEVNULL)) for _ in range(count)
        ]
        wait_for_shares(client, workers)
        send(producer, 0, ROWS_A_CALL)  # Makes every series, untimed.
        assert producer.wait(600)
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
            stack.callback(worker.send_signal, signal.SIGCONT)
        send(producer, ROWS_A_CALL, ROWS_A_CALL + rounds)
        start = time.perf_counter()
        for worker in workers:
            worker.send_signal(signal.SIGCONT)
        assert producer.wait(600)
        seconds = time.perf_counter() - start
    assert read_status(client, "bench").rounds == ROWS_A_CALL + rounds
    delete_task(client, "bench")
    return rounds / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3_000_000, help="in the backlog")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rule", default="auto")
    parser.add_argument("--durable", action="store_true", help="sync every write")
    options = parser.parse_args()
    if not find_server():
        parser.error("no redis-server or valkey-server is on PATH")
    print(server_version(), "synced" if options.durable else "with no append-only file")
    rates = {name: [] for name in CASES}
    with (
        tempfile.TemporaryDirectory() as folder,
        cluster(find_server(), Path(folder), durable=options.durable) as nodes,
    ):
        for _ in range(options.runs):
            for name, count in CASES.items():
                rates[name].append(drain(nodes.url, count, options.rounds, options.rule))
    title = f"A backlog of {options.rounds:,} rounds in {PARTITIONS} partitions"
    print_rates(title, rates, "one worker", {"two workers": 1.5})


if __name__ == "__main__":
    main()
