"""The ledger as the worker and table replays use it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import NamedTuple

import msgspec
import numpy as np

from hedgerow.learning.summarise import since_change, summarise
from hedgerow.ledger import statuses as status
from hedgerow.ledger.archive.files import Readable
from hedgerow.ledger.batch import EventBatch
from hedgerow.ledger.encode.blocks import BadRows, block_batch
from hedgerow.ledger.encode.events import EventQueue, Logged, check_numbers
from hedgerow.ledger.monitoring.monitor import Monitor
from hedgerow.ledger.notes import add_refusal
from hedgerow.ledger.open_rounds import NO_ROW
from hedgerow.ledger.producers import Producers
from hedgerow.ledger.publishing import as_block
from hedgerow.ledger.running import run
from hedgerow.ledger.store import Store
from hedgerow.rules.custom_loss import CustomLoss
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Floats
from hedgerow.schema.bad_values import split_bad_values
from hedgerow.schema.blocks import PREDICT, SETTLE, Block
from hedgerow.schema.events import Event, Malformed, Outcome, Predictions, decode_event, encode
from hedgerow.schema.forecasts import OutputEntry
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import CHANGES_SHOWN, Notice, Summary, named_horizons


class Rejection(NamedTuple):
    """Something that had no effect, kept so that it can be corrected and sent again."""

    source: str  # The entry that it came in.
    reason: str
    field: bytes
    payload: bytes
    experts: Sequence[str] = ()  # Who is at fault, where the payload is no event that names them.

    @property
    def readable(self) -> bytes:
        return self.payload if self.field != b"block" else b"(a block)"


class Results(NamedTuple):
    """What the events since the last `drain` led to."""

    forecasts: list[OutputEntry]
    rejections: list[Rejection]


class Ledger:
    """Feed it in the log's order. How that is cut into calls changes no final forecast or score."""

    def __init__(
        self,
        settings: Settings,
        custom_loss: CustomLoss | None = None,
        *,
        archive: Readable | None = None,
    ) -> None:
        """With an archive, the owner must store `store.uploads`."""
        self.store = Store(settings, custom_loss, archive)
        self.archive_error: str | None = None  # For the owner to set.
        self.producers = Producers()
        self.monitor = Monitor()
        self.notices: list[Notice] = []
        self.saved_parts: dict[str, int] = {}  # Each with its checksum.
        self.saved_checksum = 0
        self._queue = EventQueue(self.store)
        self._results = Results([], [])
        self._undrained = 0  # Events.

    @property
    def numbers_undrained(self) -> int:
        """About how much the next `drain` and save will have to carry."""
        turns = self._undrained + len(self._queue.events)
        return turns * self.store.learners.width * self.store.learners.components

    @property
    def rejected(self) -> int:
        return int(self.store.counts["rejected"])

    def add_events(self, events: Sequence[Event | Malformed], time_ms: int, source: str) -> None:
        """Take the events of one entry. They may not take effect until `drain`.

        Raises InputError, having taken none, if together they are too large.
        """
        check_numbers(events, self.store)
        self.add_logged(zip(events, repeat(time_ms), repeat(source)))

    def add_logged(self, events: Iterable[Logged]) -> None:
        """`add_events`, for events that each have their own time and source."""
        self._queue.extend(events, self.run_queue, self._reject_event)

    def add_block(self, block: Block, time_ms: int, source: str) -> None:
        """Apply a block, and publish its forecasts.

        Raises InputError, having applied none of it, if it does not suit the task. If only some
        of its rows are at fault, it is taken as events, and those alone are rejected.
        """
        try:
            outputs, statuses = self.apply_block(block, time_ms, source)
        except BadRows:
            self._add_rows(block, time_ms, source)
            return
        if (issued := statuses == status.APPLIED).any():
            packed = msgspec.msgpack.encode(as_block(self.store.learners, outputs, block, issued))
            self._results.forecasts.append(OutputEntry(b"block", packed))

    def apply_block(
        self, block: Block, time_ms: int, source: str, *, weights: bool = False
    ) -> tuple[Floats, Bytes]:
        """Apply a block. Returns an output for each row, and the status of its predictions."""
        self.run_queue()
        batch = block_batch(block, self.store, time_ms, weights=weights)
        before = int(self.store.learners.clock["step"])
        self._run(batch, block.event, lambda _: source)
        self.monitor.note_block(int(self.store.learners.clock["step"]) - before, time_ms)
        self._collect(self.store.take_final())
        return batch.outputs, batch.statuses[:, 0]

    def reject(self, rejection: Rejection, time_ms: int) -> None:
        """Count and keep something that could not be used."""
        self.run_queue()  # Keeps rejections in the log's order.
        if len(reason := rejection.reason) > limits.REASON_CHARACTERS:  # It quotes the input.
            half = limits.REASON_CHARACTERS // 2 - 2
            rejection = rejection._replace(reason=f"{reason[:half]}...{reason[-half:]}")
        self._keep(rejection)
        self.store.counts["turn"] += 1  # So that a task at a limit still sees time pass.
        add_refusal(self.store, rejection.reason, rejection.readable, time_ms)

    def count_repeat(self) -> None:
        """Count an entry that its producer had already sent."""
        self.store.statuses[status.REPEAT] += 1

    def drain(self) -> Results:
        """Let everything take effect, and hand over what came of it."""
        self.run_queue()
        self._collect(self.store.take_final() + self.store.take_provisional())
        results, self._results = self._results, Results([], [])
        self._undrained = 0
        return results

    def update_recent(self) -> None:
        """Bring the summary's `recent` up to date. A worker does so before each commit."""
        self.run_queue()
        self.monitor.catch_up(self.store, self.store.change_log.unweighted)

    def next_deadline_ms(self) -> int | None:
        """The log time at which a round will close if nothing else closes it."""
        store = self.store
        row = store.open.queue["first_provisional"]
        if not store.state.policy.deadline_ms or row == NO_ROW:
            return None
        return int(store.open.open.rows["opened_ms"][row]) + store.state.policy.deadline_ms

    def summary(self) -> Summary:
        """The scores and counts as of the last `drain`."""
        store = self.store
        counts = dict(zip(store.counts.dtype.names, store.counts.item(), strict=True))
        summary = summarise(store.learners)
        for name in (
            "rejected",
            "revised",
            "voided",
            "expired",
            "dropped_experts",
            "parked_series",
        ):
            setattr(summary, name, counts[name])
        log = store.change_log
        for name, pin in (log.pins or {}).items():
            if record := summary.experts.get(name):
                record.state = log.state_of(name)
                record.pinned_weight = pin if record.state == "pinned" else None
        summary.changes, summary.labels = log.last(CHANGES_SHOWN), store.symbols.labels.shown
        for _, changed in islice(log.altering(), 1):
            summary.since_change = since_change(store.learners, changed)
        summary.horizons = named_horizons(store.symbols.horizons)
        given = store.statuses.tolist()
        summary.late, summary.unmatched = given[status.LATE], given[status.UNMATCHED]
        summary.repeats = given[status.REPEAT]
        summary.open_rounds = int(store.open.queue["count"])
        summary.unusable += counts["dropped_unusable"]
        summary.forgotten = int(store.sealed.numbers["forgotten"])
        summary.archived, summary.archive_error = store.sealed.archived, self.archive_error
        summary.notices, summary.recent = self.notices, self.monitor.recent
        return summary

    def run_queue(self) -> None:
        """Let the events so far take effect."""
        if self._queue.events:
            batch, events, sources = self._queue.take()
            self._run(batch, lambda index, _: events[index], sources.__getitem__)
        else:
            self._queue.forget_columns()

    def _run(
        self,
        batch: EventBatch,
        event_at: Callable[[int, int], Event],
        source_at: Callable[[int], str],
    ) -> None:
        run(self.store, batch)
        self._undrained += len(batch.events)
        given = batch.statuses.ravel()
        if given.max() < status.LATE:
            return
        for index in np.flatnonzero(status.are_shown(given)).tolist():
            kind, reason = status.describe(int(given[index]), self.store.settings.kind)
            text = encode(event_at(index // 2, SETTLE if index % 2 else PREDICT))
            if kind == "rejected":
                self._keep(Rejection(source_at(index // 2), reason, b"json", text))
            else:
                self.notices = status.with_notice(self.notices, kind, reason, text)

    def _add_rows(self, block: Block, time_ms: int, source: str) -> None:
        """An outcome falls with its round's predictions, which sent again would else be late."""
        reasons: list[str] = []

        def reject(logged: Logged, reason: str) -> None:
            reasons.append(reason)
            self._reject_event(logged, reason)

        def events() -> Iterator[Logged]:
            refused: dict[object, str | None] = {}  # None once any horizon has been taken.
            for event in _as_events(block):
                if isinstance(event, Outcome) and (why := refused.get((event.series, event.round))):
                    yield Malformed(why, encode(event)), time_ms, source
                    continue
                reasons.clear()
                yield event, time_ms, source
                if isinstance(event, Predictions) and refused.get(
                    (event.series, event.round), True
                ):
                    refused[event.series, event.round] = reasons[0] if reasons else None

        self._queue.extend(events(), self.run_queue, reject)

    def _reject_event(self, logged: Logged, reason: str) -> None:
        """One expert's bad value is rejected alone, and the round goes on without it."""
        event, time_ms, source = logged
        text = event.text if isinstance(event, Malformed) else encode(event)
        parts = split_bad_values(text, self.store.symbols.labels.check_value)
        for each in parts.bad if parts else [Malformed(reason, text)]:
            self.reject(Rejection(source, each.reason, b"json", each.text), time_ms)
        if parts:
            self.add_logged([(parts.rest, time_ms, source)])

    def _collect(self, runs: list[bytes]) -> None:
        if runs:
            self._results.forecasts.append(OutputEntry(b"json", b"[%b]" % b",".join(runs)))

    def _keep(self, rejection: Rejection) -> None:
        self.store.counts["rejected"] += 1
        self._results.rejections.append(rejection)
        reason, text = rejection.reason, rejection.readable
        self.notices = status.with_notice(self.notices, "rejected", reason, text)


def _as_events(block: Block) -> Iterator[Event | Malformed]:
    """Checked as if they had come as JSON. A row in which everyone sleeps has no predictions."""
    for event in block.events():
        if not isinstance(event, Predictions) or event.values:
            text = encode(event)
            try:
                yield decode_event(text)
            except ValueError as error:
                yield Malformed(str(error), text)
