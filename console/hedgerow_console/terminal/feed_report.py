"""Tells the user what a feed sent, and what came of it."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

import redis

from hedgerow.errors import HedgerowError
from hedgerow.schema.phrases import counted, first_few
from hedgerow.tables import TableFile
from hedgerow_console.terminal.progress import progress
from hedgerow_console.terminal.table_report import describe, list_bad_rows
from hedgerow_console.terminal.text import printable
from hedgerow_producer.admin.status import Status, read_status
from hedgerow_producer.errors import EventsRejected, NoSuchTask, Unreachable
from hedgerow_producer.feeds.sink import Destination
from hedgerow_producer.tallies import Tally

# Long enough for a new worker to compile its kernels.
_CHECKS_WITHOUT_WORKER, _CHECK_SECONDS = 45, 2.0


class Sent(NamedTuple):
    rows: int
    rejected: Tally | None = None  # Those of them that the worker has been seen to reject.


def watch(to: Destination, sources: Iterable[TableFile]) -> Sent:
    """Describe the first part of a stream, and list every bad row and what the worker rejects."""
    rows, rejected = 0, Tally()
    for source in sources:
        if source.table.rounds and not rows:
            describe(source)
        else:
            list_bad_rows(source.bad_rows)
        rows += len(source.table.rounds)
        try:
            to.producer.wait(0)
        except EventsRejected as error:
            print(printable(f"Warning: {error}"), file=sys.stderr)
            rejected.add(Tally(error.count, error.reasons))
        except (Unreachable, redis.RedisError):
            pass  # A later check will find them.
    return Sent(rows, rejected)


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
    rejected = given.rejected or Tally()
    _wait_until_learnt(to, rejected)
    after = read_status(to.client, task)
    line = f"{sent}: {_difference(before, after)}"
    if rejected.count:
        raise HedgerowError(f"{line}; {EventsRejected(task, rejected.count, rejected.reasons)}")
    unheard = [name for name, record in after.experts.items() if record.late and not record.rounds]
    if unheard and after.late > before.late:
        return printable(
            f"{line}. Nothing is learnt from {first_few(unheard)}, whose rounds had closed;"
            f" `hedgerow expert add {task} FILE` brings a model in with its past."
        )
    return f"{line}."


def _wait_until_learnt(to: Destination, rejected: Tally) -> None:
    producer, unattended, left = to.producer, 0, status_now(to).backlog

    def is_learnt(seconds: float) -> bool:
        while True:
            try:
                return producer.wait(seconds)
            except EventsRejected as error:
                rejected.add(Tally(error.count, error.reasons))

    with progress("Learning", left) as advance:
        while not is_learnt(_CHECK_SECONDS):
            status = read_status(to.client, producer.task)
            advance(left - status.backlog)
            left, unattended = status.backlog, 0 if status.worker else unattended + 1
            if status.error:
                raise HedgerowError(f"the rows are queued, but the task is stopped: {status.error}")
            if not status.backlog and not is_learnt(0):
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
