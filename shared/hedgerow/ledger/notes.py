"""The history's annotations as the notes that users see, and notes on events that were refused.

These are for use while no event is waiting in the ledger's queue.
"""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice

import msgspec
import numpy as np

from hedgerow.jit import entry, named_fields
from hedgerow.ledger.annotations import annotate_text
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.note_reading import read_notes
from hedgerow.ledger.history.records import ANNOTATION, BODY, BODY_WORDS
from hedgerow.ledger.history.stretch import NO_SERIES
from hedgerow.ledger.round_id import id_bytes, read_id
from hedgerow.ledger.state import LedgerState
from hedgerow.ledger.statuses import SHOWN_BYTES
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Bytes, Ints
from hedgerow.schema.events import Key, key_text
from hedgerow.schema.receipts import Note

_DIGEST_WORDS = 2  # A refusal's id is a digest of its series and round.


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
    """The round's last notes in the recent history, oldest first."""
    links = [_newest(store.state, NO_SERIES, _digest(series, round))]
    if (number := store.symbols.series_numbers.get(series)) is not None:
        links.append(_newest(store.state, number, id_bytes(round)))
    found = [record for link in links for record in islice(_chain(store, link, "of_round"), most)]
    return read_notes(store.recent, np.array(sorted(found)[-most:], np.int64))


def recent_notes(store: Store, kind: str, most: int) -> list[Note]:
    """The task's last late, unmatched or rejected events, newest first."""
    chain = _chain(store, int(store.counts[f"last_{kind}"]), "of_kind")
    notes = read_notes(store.recent, np.fromiter(islice(chain, most), np.int64))
    newest = int(store.counts[f"last_{kind}"])
    if len(notes) < most and newest and (store.sealed.pieces or store.sealed.files):
        from hedgerow.ledger.archive.sealed_notes import latest_notes  # Loads polars.

        notes += latest_notes(store.sealed, kind, most - len(notes), newest)
    return notes


def _digest(series: str, round: str) -> Bytes:
    digest = blake2b(msgspec.json.encode([series, round]), digest_size=4 * _DIGEST_WORDS)
    return id_bytes(digest.hexdigest())


def _chain(store: Store, link: int, field: str) -> Iterator[int]:
    history = store.state.history
    while link > history.log["base"]:
        yield (record := link - 1 - int(history.log["base"]))
        link = int(named_fields(BODY, history.words[log.body_of(history, record) :])[field])


@entry
def _newest(state: LedgerState, series: int, round: Bytes) -> int:
    """A link to the round's newest annotation."""
    read_id(state.round_id, series, round, 0)
    record = log.find(state.history, state.round_id, ANNOTATION)
    return 0 if record == log.NOWHERE else state.history.log.base + record + 1


@entry
def _annotate(state: LedgerState, digest: Bytes, text: Ints, time_ms: int) -> None:
    read_id(state.round_id, NO_SERIES, digest, 0)
    annotate_text(state, text, time_ms)
