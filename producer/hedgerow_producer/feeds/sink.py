"""Sends the parts of a stream to a task, once each, however often it is stopped."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from hedgerow.errors import InputError, StateError
from hedgerow.schema.blocks import PREDICT, Block, unpack
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import named_horizons
from hedgerow.schema.table import Table
from hedgerow.tables import BadRow, Known, options_for_task, settings_for
from hedgerow.tables.baselines import Baselines, is_bare
from hedgerow.tables.settings import knowing
from hedgerow.tables.slices import Waiting, emptied, hold_back
from hedgerow_producer.admin.status import read_status
from hedgerow_producer.blocks import content_id
from hedgerow_producer.errors import BacklogFull, NoSuchTask, Unreachable
from hedgerow_producer.feeds.checkpoints import FeedCheckpoint
from hedgerow_producer.feeds.entries import entries_for, entries_of
from hedgerow_producer.producer import Producer
from hedgerow_producer.tasks import count_partitions, ensure_task, task_settings
from hedgerow_producer.transport.connection import Client, explaining_outages
from hedgerow_producer.transport.keys import TaskKeys, partition_names
from hedgerow_producer.transport.sync import run

_Position = TypeVar("_Position")
_MOST_CHECKPOINT_BYTES = 2**24
_RETRY_SECONDS = 1.0
_log = logging.getLogger("hedgerow")


@dataclass(frozen=True, slots=True)
class Destination:
    client: Client
    producer: Producer
    kind: str | None = None
    seasons: Sequence[int] | None = None  # For baselines. None is no baselines.
    revises: bool = False  # Whether outcomes replace any others that their rounds have.

    def table_settings(self) -> dict[str, Any]:
        """How to read a table: with the task's own kind, labels and horizons, if it exists."""
        queued = self._first_queued()  # Before the status, which has it once it has gone.
        try:
            status = read_status(self.client, self.producer.task)
        except NoSuchTask:
            return {"kind": self.kind, "known": Known()}
        if not status.settings:
            raise StateError(status.error)
        own = status.settings["kind"]
        if self.kind not in (None, own):
            raise InputError(f"task {status.task!r} is of kind {own}, not {self.kind}")
        settings, labels = task_settings(self.client, status.task), list(status.labels)
        known = Known(list(status.experts), status.horizons)
        if queued and not status.experts:
            horizons = named_horizons(compress(queued.horizons or (), queued.steps & PREDICT))
            known, labels = Known(queued.experts, horizons), queued.labels
        return options_for_task(settings, settings.labels or labels, known)

    def _first_queued(self) -> Block | None:
        """The start of a backtest that has been fed, and is not learnt yet."""
        task = self.producer.task
        for name in partition_names(task, run(count_partitions(self.client, task))):
            for _, fields in self.client.xrange(TaskKeys.of(name).events, count=1):
                with suppress(InputError):
                    return unpack(fields.get(b"block", b""))
        return None

    def prepare_for(self, table: Table) -> Settings:
        """Create the task if need be. It does not declare the classes, so that more may join."""
        settings = msgspec.structs.replace(settings_for(table, {}), classes=())
        return ensure_task(self.client, self.producer.task, settings)

    def send_once(self, field: str, payload: bytes) -> None:
        """Send an entry whose id is its hash, so that the worker skips it if it comes again."""
        self.producer.send_entry(field, payload, content_id(payload), 1)


class _SinkState(msgspec.Struct, Generic[_Position]):
    position: _Position
    waiting: Waiting
    baselines: bytes


class Sink(Generic[_Position]):
    """Sends tables, and checkpoints the source's position under `name`. Retries in an outage."""

    def __init__(self, to: Destination, name: str | None, kind: type[_Position]) -> None:
        self._to, self.options = to, to.table_settings()
        stored: type[_SinkState[_Position]] = _SinkState[kind]  # type: ignore[valid-type]
        self._checkpoint = FeedCheckpoint(to.client, to.producer, name, stored)
        self._retrying(self._checkpoint.send_entries)
        kept = self._checkpoint.progress
        self.position = kept.position if kept else None
        self._waiting = kept.waiting if kept else Waiting()
        memory = kept.baselines if kept else b""
        self._baselines = None if to.seasons is None else Baselines(to.seasons, memory)
        self._has_task = kept is not None
        self._settings: Settings | None = None
        self._unsent: list[BadRow] = []  # Until a first good row has made the task.
        self._last: Table | None = None

    def send(
        self,
        position: _Position,
        table: Table | None,
        bad_rows: Sequence[BadRow] = (),
        *,
        by_expert: bool = False,
        revising: bool = False,
    ) -> Table | None:
        """Send what the source held up to this position, and return it with any baselines.

        See `entries_of` for the options.
        """
        self.position = position
        self._unsent.extend(bad_rows)
        entries: list[tuple[str, bytes]] = []
        parts: list[Table] = []
        if table and table.rounds:
            table, ahead = self._with_baselines(table)
            parts = [self._without_future_outcomes(table), *ahead]
        for part in parts:
            if not self._settings:
                self._retrying(partial(self._prepare_for, part))
            if self._settings and (part.labels or not self.options.get("kind")):
                self.options = options_for_task(self._settings, part.labels, self.options["known"])
            self.options = knowing(self.options, part.experts)
            timed = part.issued_at is not None  # Then whatever comes later is known later.
            entries += entries_of(
                part, by_expert=by_expert, revising=revising or timed or self._to.revises
            )
        if self._has_task:
            self._deliver([*entries, *entries_for(self._unsent)])
            self._unsent.clear()
        return table

    def finish(self) -> None:
        """No more rows will come, so no outcome needs to wait for one."""
        if self._last and self._waiting.rounds:
            table, self._waiting = hold_back(self._last, self._waiting, np.inf)
            self._deliver(list(entries_of(table, by_expert=True, revising=True)))

    def _prepare_for(self, table: Table) -> None:
        self._settings, self._has_task = self._to.prepare_for(table), True

    def _with_baselines(self, table: Table) -> tuple[Table, list[Table]]:
        """The table with baselines, and their next round's predictions if they are alone."""
        if not self._baselines:
            return table, []
        widened = self._baselines.add_to(table)
        ahead = self._baselines.upcoming() if is_bare(table) else None
        return widened, [ahead] if ahead else []

    def _without_future_outcomes(self, table: Table) -> Table:
        """Without the outcomes that were known only after its last row was issued."""
        if table.issued_at is not None:
            self._last = emptied(table)
            table, self._waiting = hold_back(table, self._waiting, np.nanmax(table.issued_at))
        return table

    def _deliver(self, entries: list[tuple[str, bytes]]) -> None:
        if sum(len(payload) for _, payload in entries) > _MOST_CHECKPOINT_BYTES:
            # Sending these twice is as harmless as feeding a file twice.
            for entry in entries:
                self._retrying(partial(self._to.send_once, *entry))
            entries = []
        assert self.position is not None
        memory = self._baselines.memory() if self._baselines else b""
        kept = _SinkState(self.position, self._waiting, memory)
        self._retrying(lambda: self._checkpoint.save(kept, entries))
        self._retrying(self._checkpoint.send_entries)

    def _retrying(self, step: Callable[[], object]) -> None:
        last_error = ""
        while True:
            try:
                with explaining_outages(self._to.client):
                    step()
                return
            except (Unreachable, BacklogFull) as error:
                if last_error != (last_error := str(error)):
                    _log.warning("%s; trying again", last_error)
                time.sleep(_RETRY_SECONDS)
