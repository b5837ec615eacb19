"""Tells the user what a feed sent, and what came of it."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

from hedgerow.errors import HedgerowError
from hedgerow.schema.phrases import counted
from hedgerow.tables import TableFile
from hedgerow_console.terminal.progress import progress
from hedgerow_console.terminal.table_report import describe, list_bad_rows
from hedgerow_producer.admin.status import Status, read_status
from hedgerow_producer.errors import NoSuchTask
from hedgerow_producer.feeds.sink import Destination

# Long enough for a new worker to compile its kernels.
_CHECKS_WITHOUT_WORKER, _CHECK_SECONDS = 45, 2.0


class Sent(NamedTuple):
    rows: int
    set_aside: int = 0  # Bad rows, which the task counts as rejected.


def watch(sources: Iterable[TableFile]) -> Sent:
    """Describe the first part of a stream, and list every bad row."""
    rows = set_aside = 0
    for source in sources:
        if source.table.rounds and not rows:
            describe(source)
        else:
            list_bad_rows(source.bad_rows)
        rows, set_aside = rows + len(source.table.rounds), set_aside + len(source.bad_rows)
    return Sent(rows, set_aside)


def status_now(to: Destination) -> Status:
    try:
        return read_status(to.client, to.producer.task)
    except NoSuchTask:
        return Status()


def report(to: Destination, given: Sent, before: Status, *, wait: bool) -> str:
    """A line for the user. While waiting, a rejection or a stuck task is an error."""
    task = to.producer.task
    sent = f"Sent {counted(given.rows, 'row')} to {task}"
    if not given.rows:
        return f"There was nothing new for {task}."
    if not wait:
        return f"{sent}. See `hedgerow status {task}`."
    _wait_until_learnt(to)
    after = read_status(to.client, task)
    line = f"{sent}: {_difference(before, after)}"
    if after.rejected > before.rejected + given.set_aside:
        last = [notice for notice in after.notices if notice.kind == "rejected"][-1]
        raise HedgerowError(f"{line} ({last.reason}: {last.event})")
    return f"{line}."


def _wait_until_learnt(to: Destination) -> None:
    producer, unattended, left = to.producer, 0, status_now(to).backlog
    with progress("Learning", left) as advance:
        while not producer.wait(_CHECK_SECONDS):
            status = read_status(to.client, producer.task)
            advance(left - status.backlog)
            left, unattended = status.backlog, 0 if status.worker else unattended + 1
            if status.error:
                raise HedgerowError(f"the rows are queued, but the task is stopped: {status.error}")
            if not status.backlog and not producer.wait(0):
                raise HedgerowError(
                    "the rows were removed from the events stream before being read"
                )
            if unattended == 1:
                print(
                    "Waiting for a worker to start. If none was, run `hedgerow worker`.",
                    file=sys.stderr,
                )
            if unattended == _CHECKS_WITHOUT_WORKER:
                raise HedgerowError(
                    "the rows are queued, but no worker came; run `hedgerow worker`"
                )


def _difference(before: Status, after: Status) -> str:
    settled = after.rounds + after.left_out - before.rounds - before.left_out
    parts = [f"{counted(settled, 'new round')} settled"]
    if after.open_rounds:
        parts.append(f"{after.open_rounds:,} open")
    for name in ("revised", "late", "unmatched", "rejected"):
        if change := getattr(after, name) - getattr(before, name):
            parts.append(f"{change:,} {name}")
    if after.repeats > before.repeats:
        parts.append("repeats ignored")
    return ", ".join(parts)
