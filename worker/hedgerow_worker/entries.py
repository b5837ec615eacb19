"""Reads one entry of the events stream into a ledger."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from hedgerow.errors import InputError
from hedgerow.ledger.backtests import add_backtest
from hedgerow.ledger.controlling import apply_change
from hedgerow.ledger.ledger import Ledger, Rejection
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.schema import limits
from hedgerow.schema.blocks import unpack
from hedgerow.schema.changes import decode_change
from hedgerow.schema.events import decode_event, decode_events, decode_unread
from hedgerow_producer.jobs.records import KEPT_SECONDS
from hedgerow_producer.streams import Entries, Fields
from hedgerow_worker.strays import add_own_rows, own_events

_KEPT_OF_OVERSIZED = 4096
_SHORT_BYTES = 1024
_CONTROLS = b"change", b"backtest", b"rebuild"
_LATEST_MS = 2**41 - 1  # The history has 42 bits for a time, and a producer may choose any id.
_CHANGE_SECONDS = 600


class Verdict(NamedTuple):
    """On a control entry, for its sender to read."""

    refusal: str  # Empty if it took effect.
    kept_seconds: int

    @classmethod
    def on(cls, fields: Fields, refusal: str) -> Self:
        """A job's is read by whoever next looks at the job."""
        return cls(refusal, _CHANGE_SECONDS if b"change" in fields else KEPT_SECONDS)


def entry_time_ms(entry_id: bytes) -> int:
    time_ms = int(entry_id.partition(b"-")[0])
    return time_ms if time_ms < _LATEST_MS else _LATEST_MS


def is_short_json(entry: tuple[bytes, Fields]) -> bool:
    """Whether it has only a short `json` field, as from a producer that sends event by event."""
    fields = entry[1]
    return len(fields) == 1 and b"json" in fields and len(fields[b"json"]) <= _SHORT_BYTES


def apply_short_json(
    ledger: Ledger, entries: Entries, times_ms: Sequence[int], partition: int = 0
) -> int:
    """Has the effect of `apply_entry` on each, in one call to the ledger."""
    payloads = [fields[b"json"] for _, fields in entries]
    try:
        events = own_events(ledger, partition, list(map(decode_event, payloads)))
    except (ValueError, RecursionError):
        return sum(apply_entry(ledger, *entry, partition) for entry in entries)
    sources = [entry_id.decode() for entry_id, _ in entries]
    ledger.add_logged(zip(events, times_ms, sources, strict=True))
    return sum(map(len, payloads))


def apply_entry(ledger: Ledger, entry_id: bytes, fields: Fields, partition: int = 0) -> int:
    """Apply, skip or reject the entry. Returns the size of its payload."""
    field = b"block" if b"block" in fields else b"unread" if b"unread" in fields else b"json"
    payload = fields.get(field)
    source, time_ms = entry_id.decode(), entry_time_ms(entry_id)
    try:
        if payload is None or (field != b"json" and b"json" in fields):
            raise InputError("an entry needs either a json field or a block field")
        if len(payload) > limits.ENTRY_BYTES:
            raise InputError(
                f"an entry holds at most {limits.ENTRY_BYTES:,} bytes; this is its start"
            )
        dedup_key = _dedup_key(fields) if len(fields) > 1 else None
        if dedup_key and ledger.producers.has_seen(*dedup_key):
            ledger.count_repeat()
        else:
            if field == b"json":
                ledger.add_events(
                    own_events(ledger, partition, decode_events(payload)), time_ms, source
                )
            elif field == b"block":
                add_own_rows(ledger, partition, unpack(payload), time_ms, source)
            else:
                for each in decode_unread(payload):
                    text = each.text.encode()
                    rejection = Rejection(source, each.reason, b"text", text, each.experts)
                    ledger.reject(rejection, time_ms)
            if dedup_key:
                ledger.producers.record(*dedup_key)
    except InputError as error:
        kept = payload
        if kept is None:
            field, kept = b"fields", b" ".join(b"%b %b" % pair for pair in fields.items())
        if len(kept) > limits.ENTRY_BYTES:
            kept = kept[:_KEPT_OF_OVERSIZED]
        ledger.reject(Rejection(source, str(error), field, kept), time_ms)
    return len(payload or b"")


def is_control(fields: Fields) -> bool:
    """Whether the entry changes the task itself, so that its sender awaits a verdict."""
    return not fields.keys().isdisjoint(_CONTROLS)


def apply_control(ledger: Ledger, entry_id: bytes, fields: Fields) -> str:
    """Returns the refusal to store, which is empty if there is none."""
    time_ms, change = entry_time_ms(entry_id), fields.get(b"change")
    try:
        dedup_key = _dedup_key(fields)
        if dedup_key and ledger.producers.has_seen(*dedup_key):
            ledger.count_repeat()
            return ""
        sender = dedup_key[0] if dedup_key else ""
        if change is not None:
            apply_change(ledger, decode_change(change), time_ms, sender)
        elif b"backtest" in fields:
            add_backtest(ledger, unpack(fields[b"backtest"]), time_ms, sender)
        else:
            swap_in(ledger, fields[b"rebuild"], time_ms, sender)
    except InputError as error:
        if change is not None:  # Unlike a job, its sender may not have waited.
            kept = change[:_KEPT_OF_OVERSIZED]
            ledger.reject(Rejection(entry_id.decode(), str(error), b"text", kept), time_ms)
        return str(error)
    if dedup_key:
        ledger.producers.record(*dedup_key)
    return ""


def _dedup_key(fields: Fields) -> tuple[str, int] | None:
    producer, seq = fields.get(b"producer"), fields.get(b"seq")
    if producer is None and seq is None:
        return None
    if not (producer and len(producer) <= limits.NAME_CHARACTERS):
        raise InputError(f"seq needs a producer of 1 to {limits.NAME_CHARACTERS} bytes")
    if not (seq and seq.isdigit() and len(seq) <= 20):
        raise InputError("producer needs a seq that is a whole number of up to 20 digits")
    return producer.decode("latin-1"), int(seq)
