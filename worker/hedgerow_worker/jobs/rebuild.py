"""Relearns a task's weights, and hands them to its owner as an entry in the task's log."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import msgspec

from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.schema.settings import Settings
from hedgerow_producer.admin.snapshots import SnapshotReader
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.tasks import ensure_task, partitions_of, task_settings
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.jobs.handing_over import hand_over
from hedgerow_worker.jobs.running import JobContext, Waiting
from hedgerow_worker.jobs.sources import Extent, covered_by, extent_of, read_ledger

_FEW_ROUNDS = 10_000  # The owner catches up on these in milliseconds.


class Rebuilt(msgspec.Struct):
    settings: Settings


def run(context: JobContext) -> NoReturn:
    sent, settings = send_rebuilt(context)
    raise Waiting(sent, Rebuilt(settings))


def send_rebuilt(
    context: JobContext, begun: float = 0.0, seq: int = 0
) -> tuple[dict[int, bytes], Settings]:
    """No partition is handed its result until all have one, so a failure here changes none.

    `begun` and `seq` are the progress that the job has made already, and the entries it has sent.
    """
    client, partitions = context.client, partitions_of(context.client, context.task)
    settings = changed_settings(task_settings(client, context.task), context.options)
    if context.options.keys() & {"prior", "lower", "upper"}:
        settings.check_experts(read_status(client, context.task).experts or settings.experts)
    documents, extents = [], []
    for number, partition in enumerate(partitions):

        def progress(done: float, stage: str, number: int = number) -> None:
            context.progress(begun + (0.9 - begun) * (number + done) / len(partitions), stage)

        relearner, extent = relearn(client, partition, context.options, progress)
        documents.append(relearner.pack())
        extents.append(extent)
        context.record_covered(covered_by(extents))
    ensure_task(client, context.task, None)
    return hand_over(context, "rebuild", dict(enumerate(documents)), seq, 0.95), settings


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
