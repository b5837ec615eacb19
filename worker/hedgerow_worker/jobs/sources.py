"""A task's stored past, as a job reads it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from hedgerow.backtest.from_history import history_table
from hedgerow.errors import InputError, StateError
from hedgerow.ledger import checkpoint
from hedgerow.ledger.archive.life import Settled
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.store import Store
from hedgerow.schema.phrases import counted
from hedgerow.schema.settings import Settings, check_comparable
from hedgerow.schema.table import Table
from hedgerow_producer.admin.archives import archive_of
from hedgerow_producer.admin.snapshots import Snapshot, SnapshotReader
from hedgerow_producer.archive import Archive
from hedgerow_producer.jobs import Covered
from hedgerow_producer.tasks import partitions_of
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.jobs.running import JobContext


class Extent(NamedTuple):
    """How much of one partition's past there was to read."""

    rounds: int
    times_ms: list[int]  # When the first and the last of them were settled.
    trimmed_at: int  # Its history_bytes if older rounds are gone, or else 0.
    rejected: int


def ledger_of(snapshot: Snapshot, archive: Archive | None) -> Ledger:
    return checkpoint.restore(snapshot.settings, _parts_of(snapshot), archive=archive)


def read_ledger(client: Client, snapshot: Snapshot) -> Ledger:
    return ledger_of(snapshot, archive_of(client, snapshot.fields))


def load_ledger(client: Client, partition: str) -> Ledger:
    """One partition as it stands."""
    return read_ledger(client, SnapshotReader(client, partition).take())


def read_past(client: Client, snapshot: Snapshot) -> Store:
    """For reading one partition's rounds, and nothing else."""
    archive = archive_of(client, snapshot.fields)
    return checkpoint.restore_past(snapshot.settings, _parts_of(snapshot), archive)


def load_past(client: Client, partition: str) -> Store:
    return read_past(client, SnapshotReader(client, partition).take())


def settled_tables(context: JobContext) -> Iterator[tuple[Settings, Table]]:
    """The history of each partition that has any. The job's record says what they cover."""
    extents: list[Extent] = []
    context.progress(0.02, "reading the history")
    for partition in partitions_of(context.client, context.task):
        store = load_past(context.client, partition)
        check_comparable(store.settings.feedback)
        past, settings = history_table(store), store.settings
        extent = extent_of(store, past.settled)
        del store
        extents.append(extent)
        if extent.rounds:
            context.record_covered(covered_by(extents))
            yield settings, past.table
    if not any(extent.rounds for extent in extents):
        raise InputError(f"task {context.task!r} has no settled round in its history")


def extent_of(store: Store, settled: Settled) -> Extent:
    times_ms = [time_ms for time_ms in (settled.first_ms, settled.last_ms) if time_ms]
    trimmed_at = store.settings.history_bytes if store.sealed.numbers["forgotten"] else 0
    return Extent(settled.rounds, times_ms, trimmed_at, int(store.counts["rejected"]))


def covered_by(extents: Sequence[Extent]) -> Covered:
    count, limit = sum(one.rounds for one in extents), max(one.trimmed_at for one in extents)
    times_ms = [time_ms for one in extents for time_ms in one.times_ms]
    first, last = min(times_ms, default=None), max(times_ms, default=None)
    note = counted(count, "settled round")
    if first and last:
        start, end = _moment(first), _moment(last)
        note += f", at {end} UTC" if start == end else f", from {start} to {end} UTC"
    if limit:
        note = f"only the latest {note}. Older ones are gone: history_bytes is {limit:,}"
        note += ", and there was no archive"
    else:
        note = f"the whole history: {note}"
    if rejected := sum(one.rejected for one in extents):
        note += f". It lacks {counted(rejected, 'event')} that the task rejected, bad rows included"
    return Covered(count, first, last, bool(limit), f"This covers {note}.")


def _parts_of(snapshot: Snapshot) -> dict[str, bytes]:
    if not snapshot.parts and snapshot.fields[b"position"] != b"0-0":
        raise StateError("the task's stored state is missing")
    return snapshot.parts


def _moment(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S")
