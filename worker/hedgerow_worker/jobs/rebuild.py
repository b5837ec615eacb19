"""Relearns a task's weights, and hands them to its owner as an entry in the task's log."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from hedgerow.errors import HedgerowError
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.schema.settings import Settings
from hedgerow_producer.admin.snapshots import SnapshotReader
from hedgerow_producer.admin.status import read_partition_status, read_status
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.streams import wait_until_committed
from hedgerow_producer.tasks import ensure_task, partitions_of, task_settings
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import TaskKeys, task_and_partition
from hedgerow_worker.jobs.running import JobContext
from hedgerow_worker.jobs.sources import Extent, covered_by, extent_of, read_ledger

_FEW_ROUNDS = 10_000  # The owner catches up on these in milliseconds.
_UNOWNED_SECONDS = 10  # Long enough for one worker to take over from another.


class Rebuilt(msgspec.Struct):
    settings: Settings
    in_effect: bool  # If not, it waits in the log for a worker.


def run(context: JobContext) -> Rebuilt:
    """No partition is handed its result until all have one, so a failure here changes none."""
    client, partitions = context.client, partitions_of(context.client, context.task)
    settings = changed_settings(task_settings(client, context.task), context.options)
    if context.options.keys() & {"prior", "lower", "upper"}:
        settings.check_experts(read_status(client, context.task).experts or settings.experts)
    documents, extents = [], []
    for number, partition in enumerate(partitions):

        def progress(done: float, stage: str, number: int = number) -> None:
            context.progress(0.9 * (number + done) / len(partitions), stage)

        relearner, extent = relearn(client, partition, context.options, progress)
        documents.append(relearner.pack())
        extents.append(extent)
        context.record_covered(covered_by(extents))
    context.progress(0.95, "waiting for the task's worker")
    ensure_task(client, context.task, None)
    entry_ids = [
        client.xadd(TaskKeys.of(partition).events, {"rebuild": document}, nomkstream=True)
        for partition, document in zip(partitions, documents, strict=True)
    ]
    if not all(entry_ids):
        raise NoSuchTask(context.task)
    sent = zip(partitions, entry_ids, strict=True)
    adopted = [_is_adopted(context, *each, len(partitions)) for each in sent]
    return Rebuilt(settings, all(adopted))


def relearn(
    client: Client,
    partition: str,
    options: Mapping[str, Any],
    progress: Callable[[float, str], None],
) -> tuple[Relearner, Extent]:
    """Learn the history, then the rounds settled meanwhile, while each pass halves the gap."""
    progress(0.02, "reading the history")
    snapshots = SnapshotReader(client, partition)
    store = read_ledger(client, snapshots.take()).store
    relearner = Relearner(store, changed_settings(store.settings, options))
    settled, _ = relearner.catch_up(
        store, progress=lambda done: progress(0.1 + 0.9 * done, "relearning")
    )
    extent = extent_of(store, settled)
    earlier, latest = math.inf, settled.rounds
    while latest < earlier / 2:
        progress(1, "catching up")
        del store
        store = read_ledger(client, snapshots.take()).store
        earlier, latest = latest, relearner.catch_up(store)[0].rounds
        if latest < _FEW_ROUNDS:
            break
    return relearner, extent


def _is_adopted(context: JobContext, partition: str, entry_id: bytes, partitions: int) -> bool:
    keys, owned_at = TaskKeys.of(partition), time.monotonic()
    while not wait_until_committed(context.client, keys, entry_id, 0.5):
        context.progress(0.95, "waiting for the task's worker")
        status = read_partition_status(context.client, partition)
        if status.worker and not status.error:
            owned_at = time.monotonic()
        elif time.monotonic() > owned_at + _UNOWNED_SECONDS:
            return False
    if (refusal := context.client.get(keys.refusal(entry_id))) != b"":
        why = refusal.decode() if refusal else "someone removed it from the log"
        if partitions > 1:
            number = task_and_partition(partition)[1]
            why = f"partition {number} refused it, and others may not have; rebuild again: {why}"
        raise HedgerowError(why)
    return True
