"""The ledger as the worker and table replays use it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit.structs import pinned
from hedgerow.learning.summarise import summarise
from hedgerow.ledger import batch as verdict
from hedgerow.ledger.batch import Batch
from hedgerow.ledger.encode import EventQueue, Logged, NewExpert, QueueFull, block_batch
from hedgerow.ledger.notes import Notebook
from hedgerow.ledger.open_rounds import NO_ROW
from hedgerow.ledger.producers import Producers
from hedgerow.ledger.publishing import as_block
from hedgerow.ledger.reasons import reason_for
from hedgerow.ledger.store import Store
from hedgerow.rules.custom_loss import OwnLoss
from hedgerow.schema import limits
from hedgerow.schema.arrays import Flags, Floats
from hedgerow.schema.blocks import PREDICT, SETTLE, Block
from hedgerow.schema.events import Event, Malformed, encode
from hedgerow.schema.forecasts import Entry
from hedgerow.schema.settings import Settings
from hedgerow.schema.summary import Notice, Summary

_NOTICED = {
    verdict.LATE: "late",
    verdict.UNMATCHED: "unmatched",
    verdict.SAW_WILD_PREDICTION: "wild",
    verdict.SAW_WILD_OUTCOME: "wild",
}
_NOTICES_OF_A_KIND = 3
_NOTICE_BYTES = 300


class Rejection(NamedTuple):
    """Something that had no effect, kept so that it can be corrected and sent again."""

    source: str  # The entry that it came in.
    reason: str
    field: bytes
    payload: bytes

    @property
    def readable(self) -> bytes:
        return self.payload if self.field != b"block" else b"(a block)"


class Results(NamedTuple):
    """What the events since the last `drain` led to."""

    forecasts: list[Entry]
    rejections: list[Rejection]


class Ledger:
    """Feed it in the log's order. How that is cut into calls changes no final forecast or score."""

    def __init__(self, settings: Settings, own_loss: OwnLoss | None = None) -> None:
        self.store = Store(settings, own_loss)
        self.producers = Producers()
        self.notebook = Notebook(self.store)
        self.notices: list[Notice] = []
        self.saved_parts: dict[str, int] = {}  # Each with its checksum.
        self.saved_checksum = 0
        self._queue = EventQueue(self.store.names)
        self._results = Results([], [])

    @property
    def rejected(self) -> int:
        return int(self.store.counts["rejected"])

    def add_events(self, events: Iterable[Event | Malformed], time_ms: int, source: str) -> None:
        """Take the events of one entry. They may not take effect until `drain`."""
        self.add_logged(zip(events, repeat(time_ms), repeat(source)))

    def add_logged(self, events: Iterator[Logged]) -> None:
        """`add_events`, for events that each have their own time and source."""
        while hindrance := self._queue.extend(events):
            (event, time_ms, source), problem = hindrance
            if isinstance(problem, QueueFull):
                self.run_queue()
                continue
            if isinstance(problem, NewExpert):
                self.run_queue()  # Earlier events must not see the wider arrays.
                try:
                    self.store.names.add_experts(problem.names)
                except InputError as error:
                    problem = error
                else:
                    if not (hindrance := self._queue.extend([(event, time_ms, source)])):
                        continue
                    problem = hindrance[1]
            text = event.text if isinstance(event, Malformed) else encode(event)
            self.reject(Rejection(source, str(problem), b"json", text), time_ms)

    def add_block(self, block: Block, time_ms: int, source: str) -> None:
        """Apply a block, and publish its answer.

        Raises InputError, having applied none of it, if its names are unusable or pass a limit.
        """
        answers, issued = self.answer_block(block, time_ms, source)
        if issued.any():
            answer = msgspec.msgpack.encode(as_block(self.store.learners, answers, block, issued))
            self._results.forecasts.append(Entry(b"block", answer))

    def answer_block(self, block: Block, time_ms: int, source: str) -> tuple[Floats, Flags]:
        """Apply a block. Returns an answer for each row, and which of those are new forecasts."""
        self.run_queue()
        batch = block_batch(block, self.store.names, time_ms)
        self.store.fit()
        answers = np.empty((len(batch.events), self.store.learners.answer_size()))
        self._run(batch._replace(answers=answers), block.event, lambda _: source)
        self._collect(self.store.take_final())
        return answers, batch.verdicts[:, 0] == verdict.APPLIED

    def reason(self, given: int) -> str:
        """What a verdict that is shown to the user means."""
        return reason_for(given, self.store.settings.kind)

    def reject(self, rejection: Rejection, time_ms: int) -> None:
        """Count and keep something that could not be used."""
        self.run_queue()  # Keeps rejections in the log's order.
        if len(reason := rejection.reason) > limits.REASON_CHARACTERS:  # It quotes the input.
            half = limits.REASON_CHARACTERS // 2 - 2
            rejection = rejection._replace(reason=f"{reason[:half]}...{reason[-half:]}")
        self._keep(rejection)
        self.notebook.add_rejected(rejection.reason, rejection.readable, time_ms)

    def count_repeat(self) -> None:
        """Count an entry that its producer had already sent."""
        self.store.verdicts[verdict.REPEAT] += 1

    def drain(self) -> Results:
        """Let everything take effect, and hand over what came of it."""
        self.run_queue()
        self._collect(self.store.take_final() + self.store.take_provisional())
        results, self._results = self._results, Results([], [])
        return results

    def next_deadline_ms(self) -> int | None:
        """The log time at which a round will close if nothing else closes it."""
        store = self.store
        row = store.open.queue["first_provisional"]
        if not store.deadline_ms or row == NO_ROW:
            return None
        return int(store.open.open.rows["opened_ms"][row]) + store.deadline_ms

    def summary(self) -> Summary:
        """The scores and counts as of the last `drain`."""
        store = self.store
        store.fit()
        counts = dict(zip(store.counts.dtype.names, store.counts.item(), strict=True))
        restated = bool(counts["revised"] or counts["voided"])
        summary = summarise(store.learners, restated=restated)
        for name in ("rejected", "revised", "voided", "expired"):
            setattr(summary, name, counts[name])
        if counts["rebuilds"] and summary.regret_bound is not None:
            summary.regret_bound, summary.no_bound_because = None, "the task has been rebuilt"
        given = store.verdicts.tolist()
        summary.late, summary.unmatched = given[verdict.LATE], given[verdict.UNMATCHED]
        summary.repeats = given[verdict.REPEAT]
        summary.open_rounds = int(store.open.queue["count"])
        summary.forgotten = int(store.history.log["forgotten"])
        summary.notices = self.notices
        return summary

    def run_queue(self) -> None:
        """Let the events so far take effect."""
        queue = self._queue
        if queue.events:
            self._queue = EventQueue(self.store.names)
            self._run(
                queue.batch(), lambda place, _: queue.events[place], queue.sources.__getitem__
            )

    def _run(
        self, batch: Batch, event_at: Callable[[int, int], Event], source_at: Callable[[int], str]
    ) -> None:
        self.store.fit()
        self.store.run(pinned(batch), len(batch.events))
        verdicts = batch.verdicts.ravel()
        if verdicts.max() < verdict.LATE:
            return
        # Every rejection is kept, but only the last few of the other kinds are shown.
        shown = verdicts >= verdict.CONFLICT
        for kind in _NOTICED:
            shown[np.flatnonzero(verdicts == kind)[-_NOTICES_OF_A_KIND:]] = True
        for place in np.flatnonzero(shown).tolist():
            given = int(verdicts[place])
            text = encode(event_at(place // 2, SETTLE if place % 2 else PREDICT))
            if given >= verdict.CONFLICT:
                self._keep(Rejection(source_at(place // 2), self.reason(given), b"json", text))
            else:
                self._notice(_NOTICED[given], self.reason(given), text)

    def _collect(self, runs: list[bytes]) -> None:
        if runs:
            self._results.forecasts.append(Entry(b"json", b"[%b]" % b",".join(runs)))

    def _keep(self, rejection: Rejection) -> None:
        self.store.counts["rejected"] += 1
        self._results.rejections.append(rejection)
        self._notice("rejected", rejection.reason, rejection.readable)

    def _notice(self, kind: str, reason: str, text: bytes) -> None:
        earlier = [notice for notice in self.notices if notice.kind == kind]
        dropped = earlier[0] if len(earlier) == _NOTICES_OF_A_KIND else None
        notice = Notice(kind, reason[:_NOTICE_BYTES], text[:_NOTICE_BYTES].decode(errors="replace"))
        self.notices = [other for other in self.notices if other is not dropped] + [notice]
