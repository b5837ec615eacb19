"""Reads annotations as the notes that users see."""

import math

import numpy as np

from hedgerow.jit import named_fields
from hedgerow.learning.validation import usable
from hedgerow.ledger.history.records import BODY, BODY_WORDS, KEY_SHIFT
from hedgerow.ledger.history.stretch import Names, Stretch
from hedgerow.ledger.statuses import REFUSED, describe
from hedgerow.schema.arrays import Floats, Ints
from hedgerow.schema.events import Value
from hedgerow.schema.receipts import Note


def read_notes(stretch: Stretch, records: Ints) -> list[Note]:
    if not len(records):
        return []
    headers = stretch.headers(records)
    places = headers.series, headers.times_ms, headers.bodies, headers.ends
    rows = zip(stretch.ids(headers), *(each.tolist() for each in places), strict=True)
    return [_note(stretch, *row) for row in rows]


def shown_values(names: Names, numbers: Floats) -> Value:
    """One expert's components as it would send them; None if they were unusable."""
    values = numbers.tolist()
    if not usable(values[0]):
        return None
    return dict(zip(names.labels, values, strict=True)) if names.labels else float(values[0])


def shown_outcome(names: Names, number: float) -> float | str | None:
    if names.kind == "actions" or not math.isfinite(number):  # For actions it is a fingerprint.
        return None
    named = names.kind == "probabilities" and number in range(len(names.labels))
    return names.labels[int(number)] if named else number


def _note(stretch: Stretch, round: str, series: int, time_ms: int, start: int, end: int) -> Note:
    names, body = stretch.names, named_fields(BODY, stretch.words[start:])
    key, code = divmod(int(body["code_and_key"]), 1 << KEY_SHIFT)
    if code == REFUSED:
        name, round, reason, event = stretch.refusal(start, end)
        return Note("rejected", reason, time_ms, round, name, event=event)
    note = Note(*describe(code, names.kind), time_ms, round, names.series[series])
    if key:
        note.horizon, note.values = names.keys[key][1], {}
        for row in stretch.words[start + BODY_WORDS : end].reshape(-1, 1 + stretch.components):
            note.values[names.experts[row[0]]] = shown_values(names, row[1:].view(np.float64))
    else:
        note.outcome = shown_outcome(names, float(body["outcome"]))
        note.earlier_outcome = shown_outcome(names, float(body["earlier_outcome"]))
    return note
