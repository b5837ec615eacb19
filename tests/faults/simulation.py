"""Seeded schedules of workers, producers and faults. Run it as `make simulate`."""

import argparse
import logging
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from unittest.mock import patch

import redis

from faults.disk import Disk
from faults.operating import operations
from faults.verifier import Violation, Witness, print_counts, verify
from faults.workload import as_entry, events_in, passing, random_batch, random_settings
from faults.world import World
from hedgerow.errors import HedgerowError
from hedgerow.ledger import dropping
from hedgerow.schema.rule_catalog import KINDS
from hedgerow_producer import archive
from hedgerow_producer.sender import Sender
from hedgerow_producer.tallies import Marked
from hedgerow_producer.tasks import create_task, delete_task
from hedgerow_producer.transport.keys import TASKS, TaskKeys, task_and_partition
from hedgerow_producer.transport.sync import run
from hedgerow_worker import commit, purging, stream_reader, task_runner
from hedgerow_worker.leases import LEASE_SECONDS
from hedgerow_worker.worker import Worker

_MOST_STEPS = 40_000
_HASTY = {"_SILENT_TURNS": 2, "_SERIES_SILENT_TURNS": 2, "_SILENT_STEPS": 1, "_FEWEST_SERIES": 3}


class Schedule:
    """A storm, in which anything may fail, then a calm, in which one worker must finish."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.world = World(rng, rng.choice([0, 0.05, 0.15]), self._record)
        self.admin = self.world.network.client
        self.witnesses, self.workers = {}, {}  # By task, and by process.
        self.stormy = True
        # A task that is pressed has little room, and names that come and go.
        self.pressed, self.disk, self.archive = rng.random() < 0.4, Disk(self.world), None

    def run(self):
        rng, world = self.rng, self.world
        with world.installed(), self._sizes(), self._watching():
            if rng.random() < (0.8 if self.pressed else 0.2):
                self.archive = archive.Archive(self.disk.location)
            for task in ("one", "two")[: rng.choice([1, 1, 1, 2])]:
                witness = self._create(task, rng.choice(KINDS), rng.choice([1, 1, 1, 2, 3]))
                for _ in range(rng.randint(1, 2)):
                    self._start_producer(witness)
                if rng.random() < 0.6:
                    process = world.process()
                    process.start(partial(self._operate, process.client, witness))
            for _ in range(rng.randint(1, 2)):
                self._start_worker()

            for _ in range(rng.randint(40, 130) * (1 + 2 * self.pressed)):
                process = world.step()
                if rng.random() < (0.2 if b":rejected_sizes" in process.request else 0.04):
                    self._strike(process)  # Most often just as it is about to commit.
            while any(process.wakes_at > world.steps for process in self.workers):
                world.step()
            self.stormy, world.mishap = False, 0
            self._run_out()
            survivor = rng.choice(list(self.workers))
            survivor.start(partial(self._finish, self.workers[survivor]))
            self._run_out()
            checked = [verify(self.admin, one, self.archive) for one in self.witnesses.values()]
            self._check_deleted()
        return sum(checked, world.faults)

    def _sizes(self):
        """Lets a short log fill batches, and take the path of a large commit."""
        stack, batch_bytes = ExitStack(), self.rng.choice([1, 300, 1000, 2**20])
        for module in (stream_reader, task_runner):
            stack.enter_context(patch.object(module, "BATCH_BYTES", batch_bytes))
        stack.enter_context(patch.object(commit, "_LARGE_BYTES", self.rng.choice([1, 2**16])))
        stack.enter_context(patch.object(archive, "_Folder", lambda _: self.disk))
        for name, value in _HASTY.items():
            stack.enter_context(patch.object(dropping, name, value))
        return stack

    def _watching(self):
        """A task that stops is a failure, even if it would be tried again, unless it had to."""
        stack = ExitStack()
        stack.enter_context(patch.object(logging.Logger, "error", _stopped))
        count = partial(self.world.faults.update, ["commits fenced off"])
        stack.enter_context(patch.object(commit.Fenced, "__init__", staticmethod(count)))
        return stack

    def _create(self, task, kind, partitions):
        limits = {"history_bytes": self.rng.choice([2048, 8192]), "max_experts": 4, "max_series": 4}
        limits = limits if self.pressed else {}
        settings = random_settings(self.rng, kind, tight=True, partitions=partitions, **limits)
        self.witnesses[task] = witness = Witness(task, settings)
        create_task(self.admin, task, settings)
        return witness

    def _check_deleted(self):
        """No file is left but those of the tasks that exist."""
        tasks = (TaskKeys.of(name.decode()).task for name in self.admin.smembers(TASKS))
        folders = [self.admin.hget(key, "archive") or b"none" for key in tasks]
        if left := [key for key in self.disk.files if not key.encode().startswith(tuple(folders))]:
            raise Violation(f"a deleted task left {left[0]} in the archive")

    def _record(self, key, entry):
        task, _ = task_and_partition(key.partition("{")[2].partition("}")[0])
        self.witnesses[task].logs[key].append(entry)

    def _strike(self, process):
        """Befalls the process that has just run, which is between two of its requests."""
        rng, world = self.rng, self.world
        fault = rng.choices(
            ["crashes", "pauses past the lease", "flushed scripts", "tasks made again"],
            [5, 6, 1, 1],
        )[0]
        if fault == "flushed scripts":
            self.admin.script_flush()
        elif fault == "tasks made again":
            old = rng.choice(list(self.witnesses.values()))
            delete_task(self.admin, old.task)
            self._create(old.task, old.settings.kind, old.settings.partitions).sent = old.sent
            self._start_producer(self.witnesses[old.task])
        elif process is world.network:
            return
        elif fault == "crashes":
            process.kill()
            if self.workers.pop(process, None):
                world.clock.sleep(rng.choice([0, LEASE_SECONDS + 0.1]))
                self._start_worker()
        else:
            process.wakes_at = world.steps + rng.randint(20, 120)
            world.clock.sleep(LEASE_SECONDS + 0.1)
            if all(other.wakes_at > world.steps for other in self.workers):
                self._start_worker()
        world.faults[fault] += 1

    def _run_out(self):
        while self.world.threads:
            self.world.step()
            if self.world.steps > _MOST_STEPS:
                raise Violation("the service never came to rest")

    def _start_producer(self, witness):
        process = self.world.process()
        sender = Sender(process.client, witness.task, witness.settings)
        sender.marked = Marked()
        process.start(partial(self._produce, sender, witness.task))

    def _produce(self, sender, task):
        rng = self.rng
        for number in range(rng.randint(2, 5) + 2 * self.pressed):
            for _ in range(rng.choice([0, 0, 10])):
                self.world.give_way()
            witness = self.witnesses[task]
            batch = random_batch(rng, witness.settings.kind, number, rng.randint(1, 6))
            batch = passing(batch, 1) if self.pressed else batch
            if isinstance(batch, list) and rng.random() < 0.1:
                batch.append({"type": "nonsense"})
            field, payload = as_entry(batch)
            entry, events = sender.entry(field, payload), events_in(field, payload)
            witness.sent += events
            for _ in range(rng.choice([1] * 9 + [2])):  # As a feed does that has been restarted.
                while not _delivered(sender, entry):
                    pass
            witness.acknowledged += events  # Void if the task has been deleted meanwhile.

    def _operate(self, client, witness):
        rng, rounds = self.rng, ["r0", "r0", "r1", "r1", "r2"]
        for what in rng.choices(["change", "backtest", "rebuild"], [6, 1, 2], k=rng.randint(1, 4)):
            self._idle(25)
            with suppress(redis.ConnectionError, HedgerowError):  # The command or the job fails.
                for _ in operations(client, rng, witness.task, witness.settings, rounds, what):
                    self._idle(15)

    def _idle(self, most):
        for _ in range(self.rng.randrange(most)):
            self.world.give_way()

    def _start_worker(self):
        process = self.world.process()
        self.workers[process] = worker = Worker(process.client, archive=self.archive)
        worker.leases.worker = f"{self.rng.getrandbits(32):x}"  # Names decide who takes what.
        process.start(partial(self._work, worker))

    def _work(self, worker):
        """The worker's loop, with the seed in place of its timers."""
        busy, loaders = False, self.rng.choice([None, ThreadPoolExecutor(2)])
        while self.stormy:
            with suppress(redis.RedisError):
                if not busy or self.rng.random() < 0.2:
                    worker.rebalance(loaders)
                busy = worker.work(0)
                if worker.purger and self.rng.random() < 0.1:
                    worker.purger.step()
            for _ in range(1 if busy else 6):
                self.world.give_way()
            self.world.clock.sleep(0 if busy else self.rng.choice([0.01, LEASE_SECONDS / 4]))

    def _finish(self, worker):
        """The other workers are gone, and this one still believes whatever it last did."""
        quiet_turns = 0
        partitions = sum(witness.settings.partitions for witness in self.witnesses.values())
        while quiet_turns < 2:  # Each is longer than any deadline, and shorter than a lease.
            self.world.clock.sleep(LEASE_SECONDS - 0.5)
            quiet_turns += 1
            try:
                worker.rebalance()
                while worker.work(0) or worker.work(0):  # The first may have been read ahead.
                    quiet_turns = 0
            except redis.RedisError:  # From a request that was under way in the storm.
                quiet_turns = 0
            quiet_turns *= len(worker._running) == partitions and not worker._unfinished
        if worker.purger:  # As it will be when the deleted tasks come off their list.
            self.world.clock.sleep(purging._LISTED_SECONDS + 1)
            worker.purger._purge()


def _delivered(sender, entry):
    with suppress(HedgerowError):
        return run(sender.deliver(entry, 0))
    return None


def _stopped(_logger, message, *arguments, **_options):
    if "the simulated archive failed" not in message % arguments:
        raise Violation(message % arguments)


def simulate(seeds):
    """Counts of the faults and of what was checked. A failure names its seed."""
    counts = Counter()
    for seed in seeds:
        try:
            counts += Schedule(seed).run() + Counter(schedules=1)
        except Exception as error:
            again = f'make simulate ARGS="--seed {seed} --count 1"'
            raise Violation(f"seed {seed} failed ({again}): {error}") from error
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="how many schedules")
    parser.add_argument("--seed", type=int, default=0, help="the first schedule's seed")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print_counts(simulate(range(options.seed, options.seed + options.count)))


if __name__ == "__main__":
    main()
