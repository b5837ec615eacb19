"""Reads the history's notes, and adds those for events that never reached the kernels."""

import math
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from hedgerow.jit.structs import pinned
from hedgerow.learning.validation import usable
from hedgerow.ledger import annotations
from hedgerow.ledger import batch as verdict
from hedgerow.ledger.history.records import HEADER_WORDS, NOWHERE, History, header_of
from hedgerow.ledger.lookups import add_text_note, find_in_history, set_key
from hedgerow.ledger.reasons import reason_for
from hedgerow.ledger.round_id import Key, new_key
from hedgerow.ledger.store import Store
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.events import Key as KeyText
from hedgerow.schema.events import Value, key_text
from hedgerow.schema.receipts import Note, NoteKind

_KINDS: dict[int, NoteKind] = {
    verdict.LATE: "late",
    verdict.UNMATCHED: "unmatched",
    verdict.SAW_WILD_OUTCOME: "wild",
    annotations.REPLACED: "replaced",
    annotations.REVISED: "revised",
    annotations.VOIDED: "voided",
}
_TEXT_BYTES = 300

# A rejected event may name a series that has no number. Its note goes under this one, which is
# above any max_series, with a digest of the series and round as its id.
_NO_SERIES = 2**22 - 1
_DIGEST_WORDS = 2


class _Address(msgspec.Struct):
    round: KeyText | int = ""
    series: KeyText | int | None = None


_decode_address = msgspec.json.Decoder(_Address).decode


class Notebook:
    """For use while no event is waiting in the ledger's queue."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._key = pinned(new_key())

    @property
    def history(self) -> History:
        """The store's history, pinned."""
        return pinned(self._store.history.history)

    def key(self, series: int, round: str) -> Key:
        """A pinned key, good until the next call."""
        set_key(self._key, series, np.frombuffer(bytearray(round.encode() + bytes(9)), np.uint8))
        return self._key

    def add_rejected(self, reason: str, event: bytes, time_ms: int) -> None:
        try:
            address = _decode_address(event)
        except (ValueError, RecursionError):
            address = _Address()
        series, round = key_text(address.series), key_text(address.round)
        shown = event[:_TEXT_BYTES].decode(errors="replace")
        packed = msgspec.json.encode([series, round, reason[:_TEXT_BYTES], shown])
        text = np.frombuffer(bytearray(packed + b" " * (-len(packed) % 8)), np.int64)
        store, before = self._store, self._store.history.history
        store.history.reserve(HEADER_WORDS + _DIGEST_WORDS + annotations.DETAILS + len(text), 1)
        if store.history.history is not before:
            store.rebind()
        add_text_note(self.history, self._digest_key(series, round), store.counts, text, time_ms)

    def of_round(self, series: str, round: str, most: int) -> list[Note]:
        """The round's last notes, oldest first."""
        found = self._of_key(self._digest_key(series, round), most)
        if (number := self._store.names.series_numbers.get(series)) is not None:
            found += self._of_key(self.key(number, round), most)
        return [self._read(record) for record in sorted(found)[-most:]]

    def recent(self, kind: str, most: int) -> list[Note]:
        """The task's last late, unmatched or rejected events, newest first."""
        chain = self._chain(int(self._store.counts[f"last_{kind}"]), annotations.OF_KIND)
        return [self._read(record) for record in islice(chain, most)]

    def shown_values(self, numbers: Floats) -> Value:
        """One expert's components as it would send them; None if they were unusable."""
        labels, values = self._store.learners.labels, numbers.tolist()
        if not usable(values[0]):
            return None
        return dict(zip(labels, values, strict=True)) if labels else float(values[0])

    def shown_outcome(self, number: float) -> float | str | None:
        kind, labels = self._store.settings.kind, self._store.learners.labels
        if kind == "actions" or not math.isfinite(number):  # For actions it is a fingerprint.
            return None
        named = kind == "probabilities" and number in range(len(labels))
        return labels[int(number)] if named else number

    def _digest_key(self, series: str, round: str) -> Key:
        digest = blake2b(msgspec.json.encode([series, round]), digest_size=4 * _DIGEST_WORDS)
        return self.key(_NO_SERIES, digest.hexdigest())

    def _of_key(self, key: Key, most: int) -> list[int]:
        newest = find_in_history(self.history, key, annotations.NOTE)
        link = 0 if newest == NOWHERE else int(self._store.history.log["base"]) + newest + 1
        return list(islice(self._chain(link, annotations.OF_ROUND), most))

    def _chain(self, link: int, next_at: int) -> Iterator[int]:
        history = self._store.history.history
        while link > history.log["tail"]:
            record = link - 1 - int(history.log["base"])
            yield record
            link = int(header_of(history, record)[-1][next_at])

    def _read(self, record: int) -> Note:
        names = self._store.names
        series, round, time_ms, body = header_of(self._store.history.history, record)
        lane, code = divmod(int(body[annotations.CODE]), 1 << annotations.LANE_SHIFT)
        details = body[annotations.DETAILS :]
        if code == annotations.REFUSED:
            name, round, reason, event = msgspec.json.decode(details.tobytes())
            return Note("rejected", reason, time_ms, round, name, event=event)
        reason = reason_for(code, self._store.settings.kind)
        note = Note(_KINDS.get(code, "rejected"), reason, time_ms, round, names.series[series])
        if lane:
            note.horizon, note.values = names.lanes[lane][1], self._by_expert(details)
        else:
            outcomes = body.view(np.float64)[
                [annotations.OUTCOME, annotations.EARLIER_OUTCOME]
            ].tolist()
            note.outcome, note.earlier_outcome = map(self.shown_outcome, outcomes)
        return note

    def _by_expert(self, details: Ints) -> dict[str, Any]:
        rows = details.reshape(-1, 1 + self._store.learners.components)
        experts = self._store.names.experts
        return {experts[row[0]]: self.shown_values(row[1:].view(np.float64)) for row in rows}
