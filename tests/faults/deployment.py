"""The service as real processes on loopback: a task of each kind, its producer, and two workers."""

import os
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import redis

from faults.append_only import NEVER_REWRITE, read_logs
from faults.parts import Part
from faults.producing import read_journals
from faults.verifier import Violation, Witness
from faults.workload import random_settings
from hedgerow.errors import InputError
from hedgerow.schema.rule_catalog import KINDS
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.archive import ARCHIVE_VARIABLE, archive_from_environment
from hedgerow_producer.jobs.records import JOBS_URL_VARIABLE
from hedgerow_producer.streams import id_parts
from hedgerow_producer.tasks import create_task
from hedgerow_producer.transport.connection import connect
from hedgerow_producer.transport.keys import TaskKeys, partition_names
from support import topologies
from support.helpers import HEDGEROW

# Only this task is ever deleted, so that the others answer for every fault of a run.
DOOMED = "doomed"
KIND_OF = {kind: kind for kind in KINDS} | {DOOMED: "point", "split": "point"}
PARTITIONS_OF = dict.fromkeys(KIND_OF, 1) | {"split": 3, "quantiles": 2}
PARTITIONS = [name for task in KIND_OF for name in partition_names(task, PARTITIONS_OF[task])]
_PATIENCE_SECONDS = 120
_LIMITS = {
    "history_bytes": 2**20,
    "max_series": 20,
}  # So that rounds and series are archived often.


class Deployment:
    """`cluster` is None on a single server."""

    def __init__(self, rng, folder, url, server, cluster):
        self.rng, self._folder, self._server, self.cluster = rng, folder, server, cluster
        self.client, self.archive = connect(url), archive_from_environment()
        self._settings, self._created = {}, {}
        worker = [*HEDGEROW, "worker", "--redis", url, "--metrics-port", 0]
        self.workers = [Part(worker, folder / f"worker{place}") for place in range(2)]
        self.job_worker = Part([*HEDGEROW, "jobs", "--redis", url], folder / "jobs")
        producing = [sys.executable, "-m", "faults.producing", url]
        self.producers = [
            Part([*producing, task, kind, folder], folder / f"producer-{task}")
            for task, kind in KIND_OF.items()
        ]
        self.parts = [*self.workers, self.job_worker, *self.producers]

    def create(self, task):
        """False if a producer's first send has just made it, with other settings."""
        self._settings[task] = random_settings(
            self.rng, KIND_OF[task], partitions=PARTITIONS_OF[task], **_LIMITS
        )
        time.sleep(0.003)  # An earlier task's log and this one's differ in their milliseconds.
        self._created[task] = time.time() - 0.002
        with suppress(InputError):
            create_task(self.client, task, self._settings[task])
            return True
        return False

    def server_of(self, partition):
        return self.cluster.owner(TaskKeys.of(partition).task) if self.cluster else self._server

    def await_commits(self, of):
        """Until `any` or `all` of the partitions have moved on."""
        before = self.wait_for("Redis", self._positions)
        self.wait_for("a commit", lambda: of(map(bytes.__ne__, self._positions(), before)))

    def come_to_rest(self):
        """Stop everything, once all is learnt, and give a witness for each task."""
        (self._folder / "enough").touch()
        self.wait_for("producers", lambda: all(p.process.poll() == 0 for p in self.producers))
        self.wait_for("parts to wake", lambda: not any(part.paused_until for part in self.parts))
        self.parts.remove(self.job_worker)
        self.job_worker.kill()
        self.wait_for("the backlog to clear", self._is_idle)
        for worker in self.workers:
            worker.kill()
        logs = read_logs(self._folder)
        for task, since in self._created.items():
            keys = [TaskKeys.of(name).events for name in partition_names(task, PARTITIONS_OF[task])]
            own = {key: [e for e in logs[key] if id_parts(e[0])[0] > 1000 * since] for key in keys}
            journals = read_journals(self._folder, task, since)
            yield Witness(task, self._settings[task], own, *journals)

    def wait_for(self, what, check):
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up:
            with suppress(redis.RedisError):
                if found := check():
                    return found
            self.sleep(0.05)
        raise Violation(f"waited {_PATIENCE_SECONDS} s for {what}")

    def sleep(self, seconds):
        """Also wakes the parts that are due, and notices any that has died of its own accord."""
        time.sleep(seconds)
        for part in self.parts:
            if part.paused_until and part.paused_until < time.monotonic():
                part.resume()
            if part.process.poll():
                if part.is_ready:
                    raise Violation(f"a process died; see {part.output}")
                part.start()  # It began while Redis was away.

    def _positions(self):
        return [self.client.hget(TaskKeys.of(name).task, "position") for name in PARTITIONS]

    def _is_idle(self):
        """For long enough that every deadline has passed, and been seen to."""
        before, owners = self._positions(), self._idle_owners()
        self.sleep(max(each.deadline or 0 for each in self._settings.values()) + 2)
        return all(owners) and (before, owners) == (self._positions(), self._idle_owners())

    def _idle_owners(self):
        statuses = [read_status(self.client, task) for task in KIND_OF]
        return [
            not (status.backlog or status.error or status.archive_error) and status.worker
            for status in statuses
        ]


@contextmanager
def deployed(program, folder, rng, *, clustered):
    with ExitStack() as stack:
        lines = [*topologies.storage(durable=True), NEVER_REWRITE]
        server = topologies.Server(program, folder / "server", *topologies.free_ports(1), lines)
        url, cluster = f"redis://{stack.enter_context(server).address}", None
        variables = {JOBS_URL_VARIABLE: url * clustered, ARCHIVE_VARIABLE: str(folder / "archive")}
        stack.enter_context(patch.dict(os.environ, variables))
        if clustered:  # The single server then holds only the jobs.
            cluster = topologies.cluster(program, folder, durable=True, lines=[NEVER_REWRITE])
            cluster = stack.enter_context(cluster)
            url = cluster.url
        service = Deployment(rng, folder, url, server, cluster)
        stack.enter_context(service.client)
        for task in KIND_OF:
            service.create(task)
        for part in service.parts:
            part.start()
            stack.callback(part.kill)
        service.await_commits(all)
        yield service
