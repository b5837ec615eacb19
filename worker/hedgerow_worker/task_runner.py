"""One task in a worker's memory."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from itertools import groupby

from hedgerow.ledger import checkpoint
from hedgerow.ledger.archive.files import Upload
from hedgerow_producer.archive import Archive
from hedgerow_producer.streams import Entries
from hedgerow_producer.tasks import decode_settings
from hedgerow_producer.transport.connection import Client
from hedgerow_producer.transport.keys import task_and_partition
from hedgerow_worker.archiver import Archiver, open_folder, publish
from hedgerow_worker.commit import Commit, Fenced, Span, add_tick, check_stored, read_parts
from hedgerow_worker.entries import (
    Verdict,
    apply_control,
    apply_entry,
    apply_short_json,
    entry_time_ms,
    is_control,
    is_short_json,
)
from hedgerow_worker.leases import Lease
from hedgerow_worker.metrics.latency import Latency
from hedgerow_worker.queries import PendingQuestions
from hedgerow_worker.stream_reader import BATCH_BYTES
from hedgerow_worker.tallies import tally_rejections

_MOST_NUMBERS = 2**21  # A commit is due once its rounds may come to this many.
_log = logging.getLogger("hedgerow")


class TaskRunner:
    """Holds what was loaded under one lease. After any error it is thrown away."""

    def __init__(
        self, client: Client, lease: Lease, archive: Archive | None, archiving: Executor
    ) -> None:
        self.lease, self._partition = lease, task_and_partition(lease.task)[1]
        stored, position = client.hmget(lease.keys.task, "settings", "position")
        self.position: bytes = position or b""
        settings = decode_settings(lease.task, stored)
        check_stored(client, lease, self.position)
        parts = read_parts(client, lease.keys)
        folder = open_folder(client, lease, archive, parts)
        files = archive.within(folder) if archive and folder else None
        self.ledger = checkpoint.restore(settings, parts, archive=files)
        self._archiver, self._is_unsaved = None, False
        if archive and folder:
            publish(client, archive)
            self._archiver = Archiver(client, lease, self.ledger, archive, folder, archiving)
            self._is_unsaved = self._archiver.make_room(here=True)
        self.latency = Latency()
        self.questions = PendingQuestions(client, lease)
        self._client = client
        self._warn_at = self.ledger.rejected + 1
        self._in_flight: Future[None] | None = None

    def process(self, entries: Entries, io_thread: Executor | None) -> None:
        """Learn and commit these entries.

        With an I/O thread, the last commit may be in flight when this returns; `confirm` waits.
        """
        first = size = place = 0
        times_ms = [entry_time_ms(entry_id) for entry_id, _ in entries]
        for run in _runs(entries):
            if first == place:
                self._archive()
            verdict, (entry_id, fields), place = None, run[-1], place + len(run)
            if len(run) > 1:
                size += apply_short_json(
                    self.ledger, run, times_ms[place - len(run) : place], self._partition
                )
            elif is_control(fields):
                refusal = apply_control(self.ledger, entry_id, fields)
                _log.info("task %s: %s", self.lease.task, refusal or "a change has taken effect")
                verdict = Verdict.on(fields, refusal)
            else:
                size += apply_entry(self.ledger, entry_id, fields, self._partition)
            is_full = size >= 2 * BATCH_BYTES or self.ledger.numbers_undrained >= _MOST_NUMBERS
            if is_full or place == len(entries) or verdict:
                span = Span(self.position, entry_id, place - first, size)
                self.ledger.update_recent()
                commit = Commit(self.lease, self.ledger, span, verdict)
                sent = commit, times_ms[first:place], entries, self.ledger.store.uploads()
                self.confirm()
                if io_thread:
                    self._in_flight = io_thread.submit(self._send, *sent)
                else:
                    self._send(*sent)
                self.position, first, size = entry_id, place, 0
                self._is_unsaved = False
        self._warn_of_rejections()

    def rest(self) -> None:
        """While no entries come. A commit needs one, so what the archive has taken gets a tick."""
        self.confirm()
        if (self._archiver and self._archiver.step()) or self._is_unsaved:
            add_tick(self._client, self.lease.keys.events)
            self._is_unsaved = False

    def answer_questions(self, *, behind: bool) -> None:
        if due := self.questions.take_due(self.position, behind=behind):
            self.confirm()  # An answer tells only of what is committed.
            if not self.questions.reply_to(due, self.ledger):
                raise Fenced

    @property
    def is_busy(self) -> bool:
        """Whether it has more to do, even if no entry comes."""
        archiving = self._is_unsaved or (self._archiver and self._archiver.has_work)
        return bool(self._in_flight or self.questions.waiting or archiving)

    def confirm(self) -> None:
        """Wait for the commit that is on its way, and raise what it raised."""
        in_flight, self._in_flight = self._in_flight, None
        if in_flight:
            in_flight.result()

    def _archive(self) -> None:
        if self._archiver:
            self._archiver.step()
            if self.ledger.store.holds_too_much:
                self.confirm()
                self._archiver.make_room()

    def _send(
        self, commit: Commit, arrivals_ms: list[int], entries: Entries, due: list[Upload]
    ) -> None:
        tally_rejections(self._client, self.lease, entries, commit.rejections, commit.rejected)
        self.latency.observe(commit.send(self._client), arrivals_ms)
        if self._archiver:
            self._archiver.committed = due

    def _warn_of_rejections(self) -> None:
        """Loud at first, then at each doubling, so that a bad producer cannot flood the log."""
        if (rejected := self.ledger.rejected) >= self._warn_at:
            self._warn_at = 2 * rejected
            task = self.lease.task
            _log.warning(
                "task %s has rejected %d so far; see `hedgerow status %s`",
                task,
                rejected,
                task_and_partition(task)[0],
            )


def _runs(entries: Entries) -> Iterator[Entries]:
    """Consecutive short JSON entries together, and each other entry alone."""
    for short, group in groupby(entries, is_short_json):
        run = list(group)
        yield from [run] if short else ([entry] for entry in run)
