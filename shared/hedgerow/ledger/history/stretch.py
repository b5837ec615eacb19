"""Reads records as arrays, wherever their words are kept. It needs nothing else of the task."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hedgerow.jit import entry
from hedgerow.learning.outputs import HEAD_SIZE, Outputs, split_outputs
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.weights import take_roles, with_roles
from hedgerow.ledger.round_hash import id_hash, identify, name_hashes, rank_of
from hedgerow.ledger.round_id import id_texts
from hedgerow.schema import limits
from hedgerow.schema.arrays import Flags, Floats, Ints, Records, size_of

# A refused event may name a series that has no number. Its note goes under this one.
NO_SERIES = log.SERIES_MASK


class Names(NamedTuple):
    """What the numbers in some records stand for."""

    kind: str
    labels: Sequence[str]
    experts: Sequence[str]
    context: Sequence[str]
    series: Sequence[str] | Mapping[int, str]
    keys: Sequence[tuple[str, str]] | Mapping[int, tuple[str, str]]


class Headers(NamedTuple):
    """An item for each of some records."""

    records: Ints
    bodies: Ints
    ends: Ints
    series: Ints
    times_ms: Ints
    shapes: Ints  # The first word.

    @property
    def are_markers(self) -> Flags:
        return np.asarray(self.shapes & log.MARKER != 0)


class Parts(NamedTuple):
    """Where some parts are, and their heads."""

    owners: Ints  # Indexes among the records that were asked for.
    numbers: Ints  # Within the record.
    starts: Ints
    heads: Records

    def some(self, chosen: Flags) -> "Parts":
        return Parts(*(each[chosen] for each in self))


class RoundArrays(NamedTuple):
    """A row for each part."""

    heads: Records
    outputs: Floats  # Rows of `write_output`. A weight that is not known is NaN.
    predictions: Floats  # [rows, experts, components]
    context: Floats  # [rows, names]
    roles: Floats  # [rows, experts]
    experts: Sequence[str]

    def split(self) -> Outputs:
        return split_outputs(self.outputs, self.predictions.shape[2])

    def some(self, rows: slice | Ints) -> "RoundArrays":
        arrays = self.heads, self.outputs, self.predictions, self.context, self.roles
        heads, outputs, predictions, context, roles = (each[rows] for each in arrays)
        return RoundArrays(heads, outputs, predictions, context, roles, self.experts)


def empty_rounds(rows: int, components: int, experts: Sequence[str], context: int) -> RoundArrays:
    return RoundArrays(
        np.zeros(rows, log.PART),
        np.full((rows, HEAD_SIZE + components + len(experts)), np.nan),
        np.full((rows, len(experts), components), np.nan),
        np.full((rows, context), np.nan),
        np.zeros((rows, len(experts))),
        experts,
    )


def part_words(rounds: RoundArrays) -> Ints:
    """The rounds as the parts of a record, a row each."""
    rows, experts, components = rounds.predictions.shape
    parts = np.empty(rows, log.part_fields(components, experts, rounds.context.shape[1]))
    parts["head"], parts["output"], parts["context"] = rounds.heads, rounds.outputs, rounds.context
    parts["predictions"] = rounds.predictions.swapaxes(1, 2)
    parts["output"][:, HEAD_SIZE + components :] = with_roles(rounds.split().weights, rounds.roles)
    return parts.view(np.int64).reshape(rows, size_of(parts.dtype))


class Stretch:
    """Whole records, from the position `start` on. A record is known by its place in `words`."""

    def __init__(self, words: Ints, start: int, names: Names) -> None:
        self.words, self.start, self.names = words, start, names
        self.components = max(1, len(names.labels))

    @cached_property
    def records(self) -> Ints:
        """All but those that were recalled."""
        found = np.empty(len(self.words) // log.HEADER_WORDS, np.int64)
        return found[: _list_records(self.words, found)].copy()

    def headers(self, records: Ints) -> Headers:
        shapes, who = self.words[records], self.words[records + log.SERIES_AND_TIME]
        bodies = records + log.HEADER_WORDS + (shapes >> log.ID_SHIFT & log.ID_MASK)
        ends = records + (shapes & log.SIZE_MASK)
        return Headers(records, bodies, ends, who & log.SERIES_MASK, who >> log.SERIES_BITS, shapes)

    def outcomes(self, records: Ints) -> Floats:
        return self.words[records + log.OUTCOME].view(np.float64)

    def ids(self, headers: Headers) -> list[str]:
        if not len(starts := headers.records + log.HEADER_WORDS):
            return []
        places = starts[:, np.newaxis] + np.arange((headers.bodies - starts).max(initial=1))
        inside = places < headers.bodies[:, np.newaxis]
        return id_texts(np.where(inside, self.words.take(places, mode="clip"), 0))

    def noted_keys(self, headers: Headers) -> Ints:
        """The keys that annotations name."""
        bodies = headers.bodies[headers.are_markers & (headers.ends > headers.bodies)]
        return np.asarray(self._fields_at(bodies, log.BODY)["code_and_key"] >> log.KEY_SHIFT)

    def refusal(self, body: int, end: int) -> list[str]:
        """The series, round, reason and event of a refusal's note."""
        text = self.words[body + log.BODY_WORDS : end].tobytes()
        return msgspec.json.decode(text, type=list[str])

    def identify(self, headers: Headers, of_series: Ints | None = None) -> tuple[Ints, Floats]:
        """Each record's hash and rank. It is quicker given the hashes of the series' names."""
        places = headers.series
        if of_series is None:
            places = (used := np.unique(places)).searchsorted(places)
            names = (self.names.series[one] if one != NO_SERIES else "" for one in used.tolist())
            of_series = name_hashes(names)
        hashes, ranks = of_series.take(places, mode="clip"), np.empty(len(places))
        _identify(self.words, headers.records, headers.bodies, hashes, ranks)
        if len(refused := np.flatnonzero(headers.series == NO_SERIES)):
            texts = map(self.refusal, headers.bodies[refused], headers.ends[refused])
            series, rounds, *_ = zip(*texts, strict=True)
            hashes[refused], ranks[refused] = identify(series, [_as_id(one) for one in rounds])
        return hashes, ranks

    def parts(self, headers: Headers) -> Parts:
        experts = headers.shapes >> log.EXPERTS_SHIFT & log.EXPERTS_MASK
        sizes = size_of(log.part_fields(self.components, 0, 0)) + (1 + self.components) * experts
        sizes += headers.shapes >> log.NAMES_SHIFT & log.NAMES_MASK
        counts = np.where(headers.are_markers, 0, (headers.ends - headers.bodies) // sizes)
        owners = np.repeat(np.arange(len(counts)), counts)
        numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        starts = headers.bodies[owners] + numbers * sizes[owners]
        return Parts(owners, numbers, starts, self._fields_at(starts, log.PART))

    def outputs(self, parts: Parts) -> Outputs:
        """With no weights."""
        stored = self._fields_at(parts.starts, log.part_fields(self.components, 0, 0))
        return split_outputs(stored["output"], self.components)

    def arrays(self, headers: Headers, parts: Parts) -> RoundArrays:
        names = self.names
        found = empty_rounds(len(parts.starts), self.components, names.experts, len(names.context))
        found.heads[:] = parts.heads
        shapes = headers.shapes[parts.owners] & (1 << log.ID_SHIFT) - 1 & ~log.SIZE_MASK
        for shape in set(shapes.tolist()):
            experts, context = shape >> log.EXPERTS_SHIFT, shape >> log.NAMES_SHIFT & log.NAMES_MASK
            fields, rows = log.part_fields(self.components, experts, context), shapes == shape
            stored = self._fields_at(parts.starts[rows], fields)
            found.outputs[rows, : stored["output"].shape[1]] = stored["output"]
            found.predictions[rows, :experts] = stored["predictions"].swapaxes(1, 2)
            found.context[rows, :context] = stored["context"]
        take_roles(found.split().weights, found.roles)
        return found

    def _fields_at(self, starts: Ints, fields: np.dtype[np.void]) -> Records:
        if not len(starts):
            return np.zeros(0, fields)
        return sliding_window_view(self.words, size_of(fields))[starts].view(fields)[:, 0]


def _as_id(round: str) -> str:
    """A refused event's round may be no valid id."""
    return round.partition("\0")[0][: limits.NAME_CHARACTERS]


@entry
def _list_records(words: Ints, found: Ints) -> int:
    count = record = 0
    while record < len(words):
        if not words[record] & log.RECALLED:
            found[count] = record
            count += 1
        record += words[record] & log.SIZE_MASK
    return count


@entry
def _identify(words: Ints, records: Ints, bodies: Ints, hashes: Ints, ranks: Floats) -> None:
    for index in range(len(records)):
        stored = words[records[index] + log.HEADER_WORDS : bodies[index]]
        hashes[index] ^= id_hash(stored)
        ranks[index] = rank_of(stored)
