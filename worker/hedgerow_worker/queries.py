"""Answers the questions about one task. They have a stream of their own, outside the task's log."""

import logging
import re
import time
from typing import NamedTuple, assert_never

import msgspec

from hedgerow.ledger.latest_forecasts import latest_forecasts
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.notes import recent_notes
from hedgerow.ledger.receipts import receipt_of
from hedgerow.schema.queries import (
    AnyQuestion,
    LatestForecasts,
    RecentNotes,
    RoundBreakdown,
    RoundReceipt,
    ScoresBy,
    SeriesSearch,
    SeriesTrack,
    TaskCalibration,
    TaskChanges,
    TaskCurves,
    TaskGroups,
)
from hedgerow.views.task import Viewer
from hedgerow_producer.streams import Entries, Fields, id_parts
from hedgerow_producer.transport.connection import Client
from hedgerow_worker.leases import Lease
from hedgerow_worker.partition_views import own_curves, own_groups

_BACKLOG_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 600
_KEPT_SECONDS = 10
_POLLED_KEYS = 20_001  # With the whole task's.
_decode = msgspec.json.Decoder(AnyQuestion).decode
_log = logging.getLogger("hedgerow")

# Only the lease's holder may answer. XDEL is first: at maxmemory Redis checks only the first write.
_REPLY = """
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
redis.call('XDEL', KEYS[2], ARGV[2])
redis.call('RPUSH', KEYS[3], ARGV[3])
return redis.call('EXPIRE', KEYS[3], ARGV[4])
"""


def answer(ledger: Ledger, question: AnyQuestion) -> object:
    """Must leave the ledger as it is, and be quick: the worker's tasks wait meanwhile."""
    match question:
        case RoundReceipt():
            return receipt_of(ledger, question.series, question.round)
        case RecentNotes():
            return recent_notes(ledger.store, question.kind, question.limit)
        case LatestForecasts():
            return latest_forecasts(ledger.store, question.series)
        case TaskChanges():
            return ledger.store.change_log.last()
        case ScoresBy():
            return Viewer(ledger).by(question.by, question.limit)
        case TaskGroups():
            return own_groups(ledger) if len(ledger.store.symbols.keys) <= _POLLED_KEYS else []
        case TaskCurves():
            return own_curves(ledger, question.rivals)
        case TaskCalibration():
            return Viewer(ledger).calibration()
        case SeriesSearch():
            return Viewer(ledger).search(question.text)
        case SeriesTrack():
            key = question.series, question.horizon
            return Viewer(ledger).track(*key, question.count, question.around)
        case RoundBreakdown():
            return Viewer(ledger).round(question.series, question.horizon, question.round)
        case _:
            assert_never(question)


class _Asked(NamedTuple):
    entry_id: bytes
    fields: Fields
    after: tuple[int, int] | None
    read_at: float


class PendingQuestions:
    """The questions that have been read and not yet answered."""

    def __init__(self, client: Client, lease: Lease) -> None:
        self._client, self._lease = client, lease
        self.waiting: list[_Asked] = []

    def add(self, entries: Entries) -> None:
        for entry_id, fields in entries:
            after = fields.get(b"after", b"")
            parts = id_parts(after) if re.fullmatch(rb"\d{1,20}-\d{1,20}", after) else None
            self.waiting.append(_Asked(entry_id, fields, parts, time.monotonic()))

    def take_due(self, reached: bytes, *, behind: bool) -> list[_Asked]:
        """A question is due once its `after` entry is reached, or with none after a short wait."""
        position, now = id_parts(reached), time.monotonic()
        due: list[_Asked] = []
        waiting, self.waiting = self.waiting, []
        for asked in waiting:
            waited = now - asked.read_at
            if (
                position >= asked.after
                if asked.after
                else not behind or waited > _BACKLOG_WAIT_SECONDS
            ):
                due.append(asked)
            elif waited < _LONGEST_WAIT_SECONDS:
                self.waiting.append(asked)
        return due

    def reply_to(self, due: list[_Asked], ledger: Ledger) -> bool:
        """Returns False if the lease is lost."""
        keys, together = self._lease.keys, self._client.pipeline(transaction=False)
        for entry_id, fields, *_ in due:
            touched = keys.task, keys.questions, keys.answer(fields.get(b"asker", b"").hex())
            reply = _reply(ledger, fields.get(b"question", b""))
            together.eval(_REPLY, 3, *touched, self._lease.token, entry_id, reply, _KEPT_SECONDS)
        return all(together.execute())


def _reply(ledger: Ledger, question: bytes) -> bytes:
    try:
        return msgspec.json.encode({"answer": answer(ledger, _decode(question))})
    except Exception as error:  # No question may stop a task.
        if not isinstance(error, msgspec.DecodeError):
            _log.exception("a question could not be answered")
        return msgspec.json.encode({"error": str(error)})
