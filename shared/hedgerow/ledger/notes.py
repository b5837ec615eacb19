"""The history's annotations as the notes that users see, and notes on events that were refused.

These are for use while no event is waiting in the ledger's queue.
"""

import math
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice

import msgspec
import numpy as np

from hedgerow.jit import entry, named_fields
from hedgerow.learning.validation import usable
from hedgerow.ledger.annotations import ANNOTATION, BODY, BODY_WORDS, KEY_SHIFT, annotate_text
from hedgerow.ledger.history import records as log
from hedgerow.ledger.round_id import id_bytes, read_id
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.statuses import REFUSED, SHOWN_BYTES, describe
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Bytes, Floats, Ints
from hedgerow.schema.events import Key, Value, key_text
from hedgerow.schema.receipts import Note

# A refused event may name a series that has no number. Its note goes under this one, which is
# above any max_series, with a digest of the series and round as its id.
_NO_SERIES = 2**22 - 1
_DIGEST_WORDS = 2


class _Address(msgspec.Struct):
    round: Key | int = ""
    series: Key | int | None = None


_decode_address = msgspec.json.Decoder(_Address).decode


def add_refusal(store: Store, reason: str, event: bytes, time_ms: int) -> None:
    try:
        address = _decode_address(event)
    except (ValueError, RecursionError):
        address = _Address()
    series, round = key_text(address.series), key_text(address.round)
    shown = event[:SHOWN_BYTES].decode(errors="replace")
    packed = msgspec.json.encode([series, round, reason[:SHOWN_BYTES], shown])
    text = np.frombuffer(bytearray(packed + b" " * (-len(packed) % 8)), np.int64)
    store.reserve_record(log.HEADER_WORDS + _DIGEST_WORDS + BODY_WORDS + len(text))
    _annotate(store.state, _digest(series, round), text, time_ms)


def notes_of_round(store: Store, series: str, round: str, most: int) -> list[Note]:
    """The round's last notes, oldest first."""
    links = [_newest(store.state, _NO_SERIES, _digest(series, round))]
    if (number := store.symbols.series_numbers.get(series)) is not None:
        links.append(_newest(store.state, number, id_bytes(round)))
    found = [record for link in links for record in islice(_chain(store, link, "of_round"), most)]
    return [_note(store, record) for record in sorted(found)[-most:]]


def recent_notes(store: Store, kind: str, most: int) -> list[Note]:
    """The task's last late, unmatched or rejected events, newest first."""
    chain = _chain(store, int(store.counts[f"last_{kind}"]), "of_kind")
    return [_note(store, record) for record in islice(chain, most)]


def shown_values(store: Store, numbers: Floats) -> Value:
    """One expert's components as it would send them; None if they were unusable."""
    labels, values = store.learners.labels, numbers.tolist()
    if not usable(values[0]):
        return None
    return dict(zip(labels, values, strict=True)) if labels else float(values[0])


def shown_outcome(store: Store, number: float) -> float | str | None:
    kind, labels = store.settings.kind, store.learners.labels
    if kind == "actions" or not math.isfinite(number):  # For actions it is a fingerprint.
        return None
    named = kind == "probabilities" and number in range(len(labels))
    return labels[int(number)] if named else number


def _digest(series: str, round: str) -> Bytes:
    digest = blake2b(msgspec.json.encode([series, round]), digest_size=4 * _DIGEST_WORDS)
    return id_bytes(digest.hexdigest())


def _chain(store: Store, link: int, field: str) -> Iterator[int]:
    history = store.state.history
    while link > history.log["tail"]:
        yield (record := link - 1 - int(history.log["base"]))
        link = int(named_fields(BODY, history.words[log.body_of(history, record) :])[field])


def _note(store: Store, record: int) -> Note:
    symbols = store.symbols
    series, round, time_ms, words = log.header_of(store.state.history, record)
    body, details = named_fields(BODY, words), words[BODY_WORDS:]
    key, code = divmod(int(body["code_and_key"]), 1 << KEY_SHIFT)
    if code == REFUSED:
        name, round, reason, event = msgspec.json.decode(details.tobytes())
        return Note("rejected", reason, time_ms, round, name, event=event)
    note = Note(*describe(code, store.settings.kind), time_ms, round, symbols.series[series])
    if key:
        note.horizon, note.values = symbols.keys[key][1], {}
        for row in details.reshape(-1, 1 + store.learners.components):
            note.values[symbols.experts[row[0]]] = shown_values(store, row[1:].view(np.float64))
    else:
        note.outcome = shown_outcome(store, float(body["outcome"]))
        note.earlier_outcome = shown_outcome(store, float(body["earlier_outcome"]))
    return note


@entry
def _newest(state: LedgerState, series: int, round: Bytes) -> int:
    """A link to the round's newest annotation."""
    read_id(state.round_id, series, round, 0)
    record = log.find(state.history, state.round_id, ANNOTATION)
    return 0 if record == log.NOWHERE else state.history.log.base + record + 1


@entry
def _annotate(state: LedgerState, digest: Bytes, text: Ints, time_ms: int) -> None:
    read_id(state.round_id, _NO_SERIES, digest, 0)
    annotate_text(state, text, time_ms)
