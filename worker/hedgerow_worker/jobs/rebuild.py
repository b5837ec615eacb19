"""Relearns a task's weights, and hands them to its owner as an entry in the task's log."""

import math
import time

import msgspec

from hedgerow.errors import HedgerowError
from hedgerow.ledger.rebuild.relearn import Relearner
from hedgerow.schema.setting_changes import changed_settings
from hedgerow.schema.settings import Settings
from hedgerow_producer.admin.snapshots import SnapshotReader
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.streams import wait_until_committed
from hedgerow_producer.tasks import ensure_task
from hedgerow_producer.transport.keys import TaskKeys
from hedgerow_worker.jobs.running import JobContext
from hedgerow_worker.jobs.sources import covered_by, ledger_of

_FEW_ROUNDS = 10_000  # The owner catches up on these in milliseconds.
_UNOWNED_SECONDS = 10  # Long enough for one worker to take over from another.


class Rebuilt(msgspec.Struct):
    settings: Settings
    in_effect: bool  # If not, it waits in the log for a worker.


def run(context: JobContext) -> Rebuilt:
    relearner = relearn(context)
    document = relearner.pack()
    context.progress(0.95, "waiting for the task's worker")
    keys = TaskKeys.of(context.task)
    ensure_task(context.client, context.task, None)
    if not (entry_id := context.client.xadd(keys.events, {"rebuild": document}, nomkstream=True)):
        raise NoSuchTask(context.task)
    return Rebuilt(relearner.settings, _is_adopted(context, keys, entry_id))


def relearn(context: JobContext) -> Relearner:
    """Learn the history, then the rounds settled meanwhile, while each pass halves the gap."""
    context.progress(0.02, "reading the history")
    snapshots = SnapshotReader(context.client, context.task)
    store = ledger_of(snapshots.take()).store
    settings = changed_settings(store.settings, context.options)
    if context.options.keys() & {"prior", "lower", "upper"}:
        settings.check_experts(store.symbols.experts)
    relearner = Relearner(store, settings)
    settled, _ = relearner.catch_up(
        store, progress=lambda done: context.progress(0.1 + 0.8 * done, "relearning")
    )
    context.record_covered(covered_by(store, settled))
    earlier, latest = math.inf, settled.rounds
    while latest < earlier / 2:
        context.progress(0.9, "catching up")
        del store
        store = ledger_of(snapshots.take()).store
        earlier, latest = latest, relearner.catch_up(store)[0].rounds
        if latest < _FEW_ROUNDS:
            break
    return relearner


def _is_adopted(context: JobContext, keys: TaskKeys, entry_id: bytes) -> bool:
    owned_at = time.monotonic()
    while not wait_until_committed(context.client, keys, entry_id, 0.5):
        context.progress(0.95, "waiting for the task's worker")
        status = read_status(context.client, context.task)
        if status.worker and not status.error:
            owned_at = time.monotonic()
        elif time.monotonic() > owned_at + _UNOWNED_SECONDS:
            return False
    if (refusal := context.client.get(keys.refusal(entry_id))) != b"":
        raise HedgerowError(refusal.decode() if refusal else "someone removed it from the log")
    return True
