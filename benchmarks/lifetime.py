"""What a task does at its limits and over a long life, with an archive and default settings.

Each case has a real Redis and a worker process of its own. The data is simulated.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from harness import HEDGEROW, as_dicts, fresh_redis, make_data, memory_bytes, server_version
from hedgerow import HedgerowError
from hedgerow_console.local.processes import check_running, child
from hedgerow_producer import Producer
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.archive import ARCHIVE_VARIABLE
from hedgerow_producer.transport.connection import URL_VARIABLE, connect
from hedgerow_producer.transport.keys import TaskKeys

TASK, EXPERTS, MIB = "life", 10, 2**20
PATIENCE_SECONDS = 600
START = np.datetime64("2000-01-01T00:00:00")


class Service:
    """A Redis and its worker, as a user meets them."""

    def __init__(self, url, worker, folder):
        self.client, self.worker, self.folder = connect(url), worker, folder
        self.began = time.perf_counter()

    def create(self, task=TASK, **settings):
        """Returns a producer once the worker holds the task, and starts the clock."""
        options = [f"--set={name}={value}" for name, value in settings.items()]
        subprocess.run(
            [*HEDGEROW, "task", "create", task, *options], check=True, stdout=subprocess.DEVNULL
        )
        self.until(task, lambda status: status.worker)
        self.began = time.perf_counter()
        return Producer(task, timeout=PATIENCE_SECONDS)

    def until(self, task, holds):
        give_up = time.monotonic() + PATIENCE_SECONDS
        while not holds(status := read_status(self.client, task)):
            check_running("the worker", self.worker)
            if status.error or time.monotonic() > give_up:
                raise HedgerowError(status.error or f"task {task} has stalled")
            time.sleep(0.02)
        return status

    def learnt(self, task=TASK):
        return self.until(task, lambda status: not status.backlog)

    def open_rounds_and_memory(self):
        """Redis's memory is that of the stored state, without forecasts or buffers."""
        open_rounds, keys = self.learnt().open_rounds, TaskKeys.of(TASK)
        stored = [keys.state, *self.client.scan_iter(keys.large_part("*"))]
        in_redis = sum(self.client.memory_usage(key, samples=0) or 0 for key in stored)
        return np.array([open_rounds, in_redis, memory_bytes(self.worker.pid)])

    def report(self, label, task=TASK):
        status = self.learnt(task)
        in_redis = self.client.info("memory")["used_memory"] / MIB
        resident = memory_bytes(self.worker.pid) / MIB
        print(
            f"{label}: {status.rounds:,} scored, {status.left_out:,} left out as wild,"
            f" {status.open_rounds:,} open, {status.rejected:,} rejected,"
            f" {status.expired:,} expired; {time.perf_counter() - self.began:,.1f} s;"
            f" Redis {in_redis:,.0f} MiB, worker {resident:,.0f} MiB"
            f" (peak {memory_bytes(self.worker.pid, 'VmHWM') / MIB:,.0f})",
            flush=True,
        )

    def report_forecasts(self):
        began = time.perf_counter()
        with subprocess.Popen([*HEDGEROW, "forecasts", TASK], stdout=subprocess.PIPE) as reader:
            lines = sum(some.count(b"\n") for some in iter(lambda: reader.stdout.read(MIB), b""))
        files = [path.stat().st_size for path in self.folder.glob("archive/**/*.parquet")]
        print(
            f"{max(0, lines - 1):,} forecasts readable in {time.perf_counter() - began:,.1f} s"
            f" (exit code {reader.returncode}); the archive has {len(files):,} files"
            f" of {sum(files) / MIB:,.1f} MiB"
        )


@contextmanager
def running_service():
    with fresh_redis(durable=False) as url, tempfile.TemporaryDirectory() as folder:
        os.environ.update({URL_VARIABLE: url, ARCHIVE_VARIABLE: f"{folder}/archive"})
        with child([*HEDGEROW, "worker", "--metrics-port=0"]) as worker:
            yield Service(url, worker, Path(folder))


def scaled(number, options):
    return max(1, round(number * options.scale))


def times(seconds):
    return (START + np.asarray(seconds)).astype(str)


def refeed(service, options):
    """Feed a CSV of 3 million rows, then the same export moved on by one row."""
    rows = scaled(3_000_000, options)
    names, values, outcomes = make_data(rows + 1, EXPERTS)
    table = pl.DataFrame({"round": times(60 * np.arange(rows + 1)), "outcome": outcomes})
    table = table.hstack(pl.DataFrame(values, names, orient="row"))
    paths = [service.folder / f"export{first}.csv" for first in (0, 1)]
    for first, path in enumerate(paths):
        table.slice(first, rows).write_csv(path, float_precision=4)
    del table, values
    service.create().close()
    for first, path in enumerate(paths):
        fed = subprocess.run([*HEDGEROW, "feed", TASK, path, "--wait"], check=False)
        service.report(f"{rows + first:,} distinct rounds fed, exit code {fed.returncode}")


def late(service, options):
    """20,000 predictions and then their outcomes, with small limits."""
    rounds = scaled(20_000, options)
    names, values, outcomes = make_data(rounds, EXPERTS)
    with service.create(max_open_rounds=scaled(1000, options), history_bytes=2**18) as producer:
        for number, row in enumerate(as_dicts(names, values)):
            producer.predictions(number, row)
        producer.flush()
        service.report(f"{rounds:,} predictions")
        for number, outcome in enumerate(outcomes.tolist()):
            producer.outcome(number, outcome)
    service.report("their outcomes")


def daily(service, options):
    """100,000 series, 12 horizons and 10 experts each day for 15 days, with the day's outcomes."""
    count, horizons = scaled(100_000, options), 12
    series = [f"s{number}" for number in range(count)]
    truth = np.random.default_rng(0).normal(size=(options.days + horizons, count))
    dates = (START.astype("M8[D]") + np.arange(len(truth))).astype(str).tolist()
    marks = []
    with service.create() as producer:
        for day in range(options.days):
            for horizon in range(1, horizons + 1):
                names, values, noise = make_data(count, EXPERTS, seed=day * horizons + horizon)
                values += (truth[day + horizon] - noise)[:, None]
                rounds = [dates[day + horizon]] * count
                producer.send_block(rounds, names, values, series=series, horizon=horizon)
            # The second day adds only open rounds: the learners exist, and nothing has settled.
            if day < 2:
                marks.append(service.open_rounds_and_memory())
            if day == 1 and (growth := marks[1] - marks[0])[0] > 0:
                in_redis, in_worker = growth[1:] / growth[0]
                print(
                    f"an open round: {in_redis:,.0f} bytes in Redis, {in_worker:,.0f} in the worker"
                )
            if day:  # Nothing was forecast for the first.
                for name, outcome in zip(series, truth[day].tolist(), strict=True):
                    producer.outcome(dates[day], outcome, series=name)
                producer.flush()
            due = count * sum(min(past, horizons) for past in range(day + 1))
            service.report(f"day {day + 1}, {count * horizons * (day + 1):,} sent, {due:,} due")


def churn(service, options):
    """Five live experts, one replaced each round, for 20,000 rounds."""
    rounds = scaled(20_000, options)
    _, values, outcomes = make_data(rounds, 5)
    with service.create() as producer:
        for number, row in enumerate(values.tolist()):
            producer.predictions(number, {f"v{number + at}": each for at, each in enumerate(row)})
            producer.outcome(number, outcomes[number])
    service.report(f"{rounds:,} rounds")


def choose(service, options):
    """One raw entry of 100,000 `choose` events over 2,000 actions, beside a small task."""
    events, actions = scaled(100_000, options), [f"a{number}" for number in range(2000)]
    entry = [{"type": "choose", "round": number} for number in range(events)]
    entry[0]["actions"] = actions
    service.create(kind="actions").close()
    with service.create("small") as small:
        service.client.xadd(TaskKeys.of(TASK).events, {"json": json.dumps(entry)})
        waits = []

        def is_done(status):
            began = time.perf_counter()
            small.predictions(len(waits), {"a": 1.0, "b": 2.0})
            small.outcome(len(waits), 1.5)
            small.flush()
            service.learnt("small")
            waits.append(time.perf_counter() - began)
            return not status.backlog

        service.until(TASK, is_done)
    service.report(f"{events:,} choices")
    service.report(f"the small task, whose longest wait was {max(waits):.2f} s", "small")


def years(service, options):
    """50 million rounds in blocks, as 20,000 expert versions and a million series pass through."""
    # Each block has a new expert. A series lives for 50 steps, and a step has 1,000 series.
    live, block, joining = 1000, 2500, 20
    rounds = block * scaled(20_000, options)
    lap = min(1_000_000, block * max(1, rounds // block // 5))
    rng, step_ids = np.random.default_rng(0), {}
    with service.create() as producer:
        lap_began = time.perf_counter()
        for number, first in enumerate(range(0, rounds, block)):
            steps, places = np.divmod(np.arange(first, first + block), live)
            step_ids = {
                step: step_ids.get(step)
                or (rng.bytes(16).hex() if options.random_ids else str(times(3600 * step)))
                for step in range(steps[0], steps[-1] + 1)
            }
            _, values, outcomes = make_data(block, EXPERTS, seed=number)
            producer.send_block(
                [step_ids[step] for step in steps.tolist()],
                [f"v{number + at}" for at in range(EXPERTS)],
                values,
                outcomes,
                series=joining * steps + places,
            )
            if (first + block) % lap == 0:
                service.learnt()
                rate = lap / (time.perf_counter() - lap_began)
                service.report(f"{first + block:,} sent, at {rate:,.0f} rounds/s")
                lap_began = time.perf_counter()
    service.report(f"all {rounds:,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands, cases = parser.add_subparsers(required=True), {}
    for case in (refeed, late, daily, churn, choose, years):
        cases[case] = commands.add_parser(case.__name__, help=case.__doc__)
        cases[case].add_argument("--scale", type=float, default=1, help="a share of the full size")
        cases[case].set_defaults(case=case)
    cases[daily].add_argument("--days", type=int, default=15)
    cases[years].add_argument("--random-ids", action="store_true", help="instead of times")
    options = parser.parse_args()
    print(f"{options.case.__doc__}\nAt scale {options.scale:g}, on {server_version()}.", flush=True)
    try:
        with running_service() as service:
            options.case(service, options)
            service.report_forecasts()
    except HedgerowError as error:
        raise SystemExit(f"stopped: {error}") from None


if __name__ == "__main__":
    main()
