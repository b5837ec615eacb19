"""A task's stored past, as a job reads it."""

from datetime import UTC, datetime

from hedgerow.errors import InputError, StateError
from hedgerow.ledger import checkpoint
from hedgerow.ledger.archive.life import Settled
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.store import Store
from hedgerow.schema.phrases import counted
from hedgerow.schema.table import Table
from hedgerow_producer.admin.snapshots import Snapshot, SnapshotReader
from hedgerow_producer.jobs import Covered
from hedgerow_worker.jobs.running import JobContext


def ledger_of(snapshot: Snapshot) -> Ledger:
    if not snapshot.parts and snapshot.fields[b"position"] != b"0-0":
        raise StateError("the task's stored state is missing")
    return checkpoint.restore(snapshot.settings, snapshot.parts)


def read_ledger(context: JobContext) -> Ledger:
    context.progress(0.02, "reading the history")
    return ledger_of(SnapshotReader(context.client, context.task).take())


def covered_table(context: JobContext, store: Store) -> Table:
    """The corrected history. The job's record says what that covers."""
    from hedgerow.backtest.from_history import history_table  # Loads polars.

    past = history_table(store)
    if not past.settled.rounds:
        raise InputError(f"task {context.task!r} has no settled round in its history")
    context.record_covered(covered_by(store, past.settled))
    return past.table


def covered_by(store: Store, settled: Settled) -> Covered:
    (count, first, last), trimmed = settled, bool(store.sealed.numbers["forgotten"])
    note = counted(count, "settled round")
    if first and last:
        start, end = _moment(first), _moment(last)
        note += f", at {end} UTC" if start == end else f", from {start} to {end} UTC"
    if trimmed:
        limit = store.settings.history_bytes
        note = f"only the latest {note}. Older ones are gone: history_bytes is {limit:,}"
    else:
        note = f"the whole history: {note}"
    return Covered(count, first, last, trimmed, f"This covers {note}.")


def _moment(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S")
