"""Reads one entry of the events stream into a ledger."""

from collections.abc import Sequence

from hedgerow.errors import InputError
from hedgerow.ledger.ledger import Ledger, Rejection
from hedgerow.ledger.rebuild.swap import swap_in
from hedgerow.schema import limits
from hedgerow.schema.blocks import unpack
from hedgerow.schema.events import decode_event, decode_events, decode_unread, parse_leniently
from hedgerow.schema.setting_changes import with_limits
from hedgerow_producer.streams import Entries, Fields
from hedgerow_worker.strays import add_own_rows, own_events

_KEPT_OF_OVERSIZED = 4096
_SHORT_BYTES = 1024
_LATEST_MS = 2**41 - 1  # The history has 42 bits for a time, and a producer may choose any id.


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
                    ledger.reject(
                        Rejection(source, each.reason, b"text", each.text.encode()), time_ms
                    )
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


def apply_rebuild(ledger: Ledger, document: bytes) -> str:
    """Swap in what a rebuild job sent. Returns the refusal to store: empty if there is none."""
    try:
        swap_in(ledger, document)
    except InputError as error:
        return str(error)
    return ""


def apply_limits(ledger: Ledger, document: bytes) -> str:
    """Change the limits that a JSON object names. Returns a refusal, as `apply_rebuild` does."""
    try:
        changes = parse_leniently(document[:_KEPT_OF_OVERSIZED])
        settings = with_limits(ledger.store.settings, changes if isinstance(changes, dict) else {})
    except InputError as error:
        return str(error)
    ledger.set_limits(settings)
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
