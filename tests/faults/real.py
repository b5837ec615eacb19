"""Faults in real processes, on loopback, while events flow. Run it as `make faults`."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import redis

from faults.deployment import DOOMED, KIND_OF, PARTITIONS, deployed
from faults.operating import operations
from faults.producing import newest_round
from faults.verifier import Violation, print_counts, verify
from faults.workload import random_rule
from hedgerow.errors import HedgerowError
from hedgerow_console.local.redis_server import find_server
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.jobs import job_counts, read_job, start_task_job
from hedgerow_producer.tasks import delete_task, task_settings
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.leases import LEASE_SECONDS
from hedgerow_worker.warm_up import load_kernels

_LOW_HISTORY = 2**19  # With far less, a large batch is sealed event by event, which takes minutes.


class Faults:
    """Each aims at a part that is at work, so that none is counted without having struck."""

    def __init__(self, service):
        self._service, self._rng, self._client = service, service.rng, service.client
        self.by_name = {
            "kill -9 of a worker": lambda: _restart(self._an_owner()),
            "SIGSTOP of a worker": lambda: self._pause(self._an_owner()),
            "kill -9 of a producer": lambda: _restart(self._a_producer()),
            "SIGSTOP of a producer": lambda: self._pause(self._a_producer()),
            "kill -9 of the job worker": lambda: _restart(self._a_rebuilder()),
            "SIGSTOP of the job worker": lambda: self._pause(self._a_rebuilder()),
            "kill -9 of Redis": self._restart_redis,
            "dropped connections": self._drop_connections,
            "flushed scripts": lambda: self._a_server().client.script_flush(),
            "maxmemory": self._fill_memory,
            "unwritable archive": self._block_archive,
            "task made again": self._make_task_again,
        }
        if service.cluster:
            self.by_name["moved slot"] = self._move_slot

    def start_rebuild(self):
        task = self._a_task()
        options = {"rule": random_rule(self._rng, KIND_OF[task])}
        return start_task_job(self._client, "rebuild", task, options)

    def operate(self):
        """Change a task's experts or settings, or send it a backtest of its latest rounds."""
        task, what = self._a_task(), self._rng.choice(["change"] * 4 + ["backtest"])
        rounds = [f"r{newest_round() - back}" for back in range(40)]
        with suppress(redis.RedisError, HedgerowError):  # A fault may be under way.
            settings = task_settings(self._client, task)
            for _ in operations(
                self._client, self._rng, task, settings, rounds, what, _LOW_HISTORY
            ):
                self._service.sleep(0.1)

    def _pause(self, part):
        """It wakes by itself, so later faults overlap with this one."""
        part.pause(self._rng.choice([0.5, LEASE_SECONDS + 2, LEASE_SECONDS + 2]))

    def _restart_redis(self):
        _restart(self._a_server())
        if self._service.cluster:
            self._service.cluster.wait_until_ready()

    def _drop_connections(self):
        """Requests pile up first, so that some are carried out and their replies are lost."""
        server = self._a_server()
        with server.client.client() as killer:
            server.process.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            killer.connection.send_command("CLIENT", "KILL", "TYPE", "normal")
            server.process.send_signal(signal.SIGCONT)
            killer.connection.read_response()

    def _fill_memory(self):
        client = self._a_server().client
        client.config_set("maxmemory", 1)
        self._service.sleep(self._rng.uniform(0.3, 1.5))
        client.config_set("maxmemory", 0)

    def _block_archive(self):
        """A file takes the place of the folder, which stops even root from writing."""
        folder = Path(self._service.archive.location)
        folder.mkdir(exist_ok=True)
        paused = [each for each in self._service.workers if not each.paused_until]

        def swap(change):  # Nobody may make a new folder meanwhile.
            for worker in paused:
                worker.pause(60)
            change()
            for worker in paused:
                worker.resume()

        aside = folder.with_name("aside")
        swap(lambda: (folder.rename(aside), folder.touch()))
        self._service.sleep(self._rng.uniform(1, 4))
        swap(lambda: (folder.unlink(), aside.rename(folder)))

    def _make_task_again(self):
        delete_task(self._client, DOOMED)
        while not self._service.create(DOOMED):
            delete_task(self._client, DOOMED)

    def _move_slot(self):
        key = TaskKeys.of(self._rng.choice(PARTITIONS)).task
        self._service.cluster.move_slot(key, pause=self._rng.choice([0, 0.02, 0.3]))

    def _a_task(self):
        return self._rng.choice(list(KIND_OF))

    def _a_server(self):
        return self._service.server_of(self._rng.choice(PARTITIONS))

    def _a_producer(self):
        return self._one_of(lambda: self._service.producers)

    def _an_owner(self):
        def owners():
            names = " ".join(str(read_status(self._client, task).worker) for task in KIND_OF)
            return [each for each in self._service.workers if f"-{each.process.pid}-" in names]

        return self._one_of(owners)

    def _a_rebuilder(self):
        """The job worker, at a moment when a rebuild is past its start-up."""
        job = self.start_rebuild()

        def rebuilding():
            nonlocal job
            job = read_job(self._client, job.id)
            if job.ended_ms:
                job = self.start_rebuild()
            return [self._service.job_worker] * (job.progress > 0)

        return self._one_of(rebuilding)

    def _one_of(self, parts):
        def at_work():
            return [part for part in parts() if part.is_ready and not part.paused_until]

        return self._rng.choice(self._service.wait_for("a part to be at work", at_work))


def _restart(part):
    part.kill()
    part.start()


def _disturb(service, count, first):
    """Every kind of fault comes once in each turn. After a turn, every task must have moved on."""
    faults, rng, counts, turn = Faults(service), service.rng, Counter(), [*first]
    for _ in range(count):
        turn = turn or rng.sample(list(faults.by_name), len(faults.by_name))
        if counts and rng.random() < 0.3 and not job_counts(service.client).queued:
            faults.start_rebuild()
        faults.operate()
        print(time.strftime("%X"), name := turn.pop(0), file=sys.stderr)
        faults.by_name[name]()
        counts.update(["faults", name])
        service.sleep(rng.uniform(0, 0.4))
        service.await_commits(any if turn else all)
    return sum(
        (verify(service.client, witness, service.archive) for witness in service.come_to_rest()),
        counts,
    )


def run_faults(program, count, seed, *, clustered=False, first=()):
    """Counts of the faults and of what was checked. A failure leaves its files behind."""
    load_kernels()  # Once, and not in each worker.
    folder = Path(tempfile.mkdtemp(prefix="hedgerow-faults-"))
    try:
        with deployed(program, folder, random.Random(seed), clustered=clustered) as service:
            counts = _disturb(service, count, first)
    except Exception as error:
        raise Violation(f"seed {seed} failed, and left its files in {folder}: {error}") from error
    shutil.rmtree(folder)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="how many faults")
    parser.add_argument("--seed", type=int, default=0, help="decides the settings and the faults")
    parser.add_argument("--server", default=find_server(), help="redis-server or valkey-server")
    parser.add_argument("--cluster", action="store_true", help="three nodes, with slots moving")
    options = parser.parse_args()
    if not options.server:
        parser.error("no redis-server or valkey-server is on PATH; give --server")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The children must go too.
    print_counts(run_faults(options.server, options.count, options.seed, clustered=options.cluster))


if __name__ == "__main__":
    main()
