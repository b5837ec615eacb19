"""The history that has been sealed: pieces that are still in the state, and files that are not.

With an archive, some pieces are given a file's name, and leave once it is stored. With none, the
oldest are forgotten. When a piece is sealed depends only on the log, so it changes no result.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import msgspec
import numpy as np

from hedgerow.ledger.archive.files import Readable, Upload, new_name, read
from hedgerow.ledger.archive.forgotten import WITHDRAWN, Forgotten
from hedgerow.ledger.archive.index import FileIndex, Run
from hedgerow.ledger.archive.manifest import ROUND_INDEX, SERIES_INDEX, File, Span
from hedgerow.ledger.archive.sieve import MOST_WORDS, ROUNDS_IN_WORD, add_hashes, new_sieve
from hedgerow.ledger.history import records as log
from hedgerow.ledger.history.segments import HistoryBuffer, join_chunks
from hedgerow.ledger.history.stretch import NO_SERIES, Headers, Names, Parts, Stretch
from hedgerow.schema.arrays import Flags, Floats, Ints, new_record
from hedgerow.schema.changes import Renamed
from hedgerow.schema.settings import Settings

LONGEST_MS = 24 * 3600 * 1000  # A busy task seals sooner.
_MOST_PIECE_WORDS = 2**21
_LOOKUP_COST = 2000  # That of a search with nothing to find, in hashes added to a filter,
_HASH_COST = 20  # and that of each hash in it.

NUMBERS = np.dtype([(name, "<i8") for name in ("forgotten", "forgotten_to", "extra_words")])


class _StoredPiece(Span, kw_only=True):
    waiting: bool  # Whether a round in it has no outcome yet.
    labels: list[str]
    experts: list[str]
    context: list[str]
    series: dict[int, str]
    keys: dict[int, tuple[str, str]]


class Piece:
    def __init__(self, span: _StoredPiece, words: Ints, kind: str) -> None:
        names = Names(kind, span.labels, span.experts, span.context, span.series, span.keys)
        self.span, self.stretch = span, Stretch(words, span.start, names)

    @cached_property
    def hashes(self) -> Ints:
        return self.stretch.identify(self.stretch.headers(self.stretch.records))[0]

    @cached_property
    def outcomes(self) -> tuple[Ints, Floats]:
        headers = self.stretch.headers(self.stretch.records)
        return _outcomes(self.stretch, headers, self.stretch.parts(headers))

    @cached_property
    def index(self) -> Run:
        return Run(self.hashes, self.stretch.records)


class Matches(NamedTuple):
    """Where some rounds are, oldest first."""

    files: list[tuple[File, Ints]]  # With rows, where those of the notes follow the rounds'.
    pieces: list[tuple[Stretch, Ints]]  # With records.

    def __bool__(self) -> bool:
        return bool(self.files or self.pieces)


class Sealed:
    def __init__(
        self, settings: Settings, history: HistoryBuffer, archive: Readable | None
    ) -> None:
        self.settings, self._history = settings, history
        self.archive = archive
        self.pieces: list[Piece] = []
        self.files: list[File] = []  # Those that are stored.
        self._due: list[File] = []
        self.forgotten, self.sieve, self.numbers = Forgotten(), new_sieve(), new_record(NUMBERS)
        self.archived = 0
        self.renames: list[Renamed] = []  # For `rows.renamed`.
        self.read = lru_cache(2)(partial(read, archive))
        self.series_index = FileIndex(partial(self._hashes_of, SERIES_INDEX))
        self._index = FileIndex(partial(self._hashes_of, ROUND_INDEX))
        self._ranks = np.zeros((0, 2))  # Each file's lowest and highest.
        self._wasted = self._rounds = 0
        self._unsaved: dict[str, Span | None] = {}

    @property
    def piece_words(self) -> int:
        return min(_MOST_PIECE_WORDS, self.settings.history_bytes // 32)

    @property
    def is_full(self) -> bool:
        """Whether more is held than `history_bytes` allows."""
        allowed = self.settings.history_bytes // 8 + int(self.numbers["extra_words"])
        return _words_in(self.pieces) + self.piece_words > allowed

    def seal(self, names: Names, series_hashes: Ints, now_ms: int) -> None:
        """Take all of the history, and then see to what is held."""
        start, began_ms = int(self._history.log["base"]), int(self._history.log["began_ms"])
        if len(words := self._history.seal()):
            piece = _new_piece(Stretch(words, start, names), series_hashes, began_ms)
            self.pieces.append(piece)
            self._unsaved[f"piece:{start}"] = piece.span
            self._count_in(piece.span)
            add_hashes(self.sieve, piece.hashes)
        self.tidy(now_ms)

    def tidy(self, now_ms: int) -> None:
        """Name the files that are due, or with no archive forget what does not fit."""
        if self.archive is None:
            while self.pieces and self.is_full:
                self._forget(self._least_needed())
            return
        group: list[Piece] = []
        for piece in self.pieces:
            if not self._due or piece.span.start >= self._due[-1].stop:
                group.append(piece)
                if _words_in(group) >= self.piece_words:
                    self._name(group)
                    group = []
        if group and now_ms - group[0].span.began_ms >= LONGEST_MS:
            self._name(group)

    def groups(self) -> list[list[Piece]]:
        """The pieces, with those of a file together, as they will be once it is stored."""
        named = self._due[-1].stop if self._due else 0
        others = ([piece] for piece in self.pieces if piece.span.start >= named)
        return [*map(self._pieces_of, self._due), *others]

    def uploads(self) -> list[Upload]:
        """They must be stored in this order."""
        return [
            Upload(file.name, self._maker(file), partial(self._stored, file)) for file in self._due
        ]

    def find(self, hashes: Ints, ranks: Floats) -> Matches:
        ranks = np.sort(ranks)

        def may_have(lowest: Floats, highest: Floats) -> Flags:
            return np.asarray(ranks.searchsorted(lowest) < ranks.searchsorted(highest, "right"))

        if len(self._ranks) != len(self.files):
            self._ranks = np.array([(file.lowest, file.highest) for file in self.files])
        in_files = self._index.find(hashes, may_have(*self._ranks.T))
        bounds = np.array([(each.span.lowest, each.span.highest) for each in self.pieces])
        candidates = (self.pieces[at] for at in np.flatnonzero(may_have(*bounds.reshape(-1, 2).T)))
        in_pieces = ((each.stretch, np.unique(each.index.find(hashes)[1])) for each in candidates)
        return Matches(
            [(self.files[number], rows) for number, rows in in_files.items()],
            [(stretch, records) for stretch, records in in_pieces if len(records)],
        )

    def count_wasted(self, hashes: int) -> None:
        """Note a search for rounds that were all new.

        A filter is made once such searches have cost as much as making it will.
        """
        self._wasted += _LOOKUP_COST + _HASH_COST * hashes
        wanted = min(MOST_WORDS, 1 << (self._rounds // ROUNDS_IN_WORD).bit_length())
        if self._wasted < self._rounds or len(self.sieve.words) >= wanted:
            return
        sieve = new_sieve(self.sieve.highest, min(MOST_WORDS, 2 * wanted))
        for some in self._all_hashes():
            add_hashes(sieve, np.array(some))
        self.sieve, self._wasted = sieve, 0

    def changes(self) -> dict[str, bytes | None]:
        unsaved, self._unsaved = self._unsaved, {}
        return {
            name: msgspec.msgpack.encode(span) if span else None for name, span in unsaved.items()
        }

    def restore(self, parts: Mapping[str, bytes], chunks: Mapping[int, bytes]) -> None:
        """Load what `changes` gave, after `forgotten`. The chunks are those of the history."""
        for name in sorted(parts, key=lambda name: int(name.partition(":")[2])):
            if name.startswith("piece"):
                span = msgspec.msgpack.decode(parts[name], type=_StoredPiece)
                words = join_chunks(chunks, span.start, span.stop)
                self.pieces.append(Piece(span, words, self.settings.kind))
                self._count_in(span)
            elif (file := msgspec.msgpack.decode(parts[name], type=File)).stored:
                self.files.append(file)
                self.archived += file.forecasts
                self._count_in(file)
            elif self.archive is None:  # Its pieces are still here, and may now be forgotten.
                self._unsaved[name] = None
            else:
                self._due.append(file)
        self._rounds += sum(len(run.hashes) for run in self.forgotten.runs.values())
        self.sieve = replace(self.sieve, highest=max(self.sieve.highest, self.forgotten.highest))

    def _count_in(self, span: Span) -> None:
        self._rounds += span.rows + span.notes
        self.sieve = replace(self.sieve, highest=max(self.sieve.highest, span.highest))

    def _all_hashes(self) -> Iterator[Ints]:
        yield from (self._hashes_of(ROUND_INDEX, file) for file in range(len(self.files)))
        yield from (piece.hashes for piece in self.pieces)
        yield from (run.hashes for run in self.forgotten.runs.values())

    def _hashes_of(self, kind: str, file: int) -> Ints:
        return np.frombuffer(read(self.archive, kind.format(self.files[file].name)), "<i8")

    def _name(self, pieces: list[Piece]) -> None:
        spans = [piece.span for piece in pieces]
        file = File(
            name=new_name(spans[0].start),
            start=spans[0].start,
            stop=spans[-1].stop,
            began_ms=spans[0].began_ms,
            lowest=min(span.lowest for span in spans),
            highest=max(span.highest for span in spans),
            first_issued=min(span.first_issued for span in spans),
            forecasts=sum(span.forecasts for span in spans),
            rows=sum(span.rows for span in spans),
            notes=sum(span.notes for span in spans),
        )
        self._due.append(file)
        self._unsaved[f"file:{file.start}"] = file

    def _pieces_of(self, file: File) -> list[Piece]:
        return [piece for piece in self.pieces if file.start <= piece.span.start < file.stop]

    def _maker(self, file: File) -> "partial[dict[str, bytes]]":
        from hedgerow.ledger.archive.parquet import encode_file  # Loads polars.

        pieces = [(piece.stretch, piece.hashes) for piece in self._pieces_of(file)]
        return partial(encode_file, file, pieces, self.settings.seed or 0, self.renames[:])

    def _stored(self, file: File) -> None:
        self._due.remove(file)
        file.stored, self._unsaved[f"file:{file.start}"] = True, file
        self.files.append(file)
        self.archived += file.forecasts
        for piece in self._pieces_of(file):
            self._drop(piece)

    def _least_needed(self) -> Piece:
        """Rounds that still wait for their outcome may keep most of the room."""
        done = [piece for piece in self.pieces if not piece.span.waiting]
        return done[0] if 4 * _words_in(done) > _words_in(self.pieces) else self.pieces[0]

    def _forget(self, piece: Piece) -> None:
        span, (owners, outcomes) = piece.span, piece.outcomes
        self.forgotten.add(piece.hashes[owners], outcomes, span.highest)
        self.numbers["forgotten"] += span.forecasts
        self.numbers["forgotten_to"] = max(self.numbers["forgotten_to"], span.stop)
        self._drop(piece)

    def _drop(self, piece: Piece) -> None:
        self.pieces.remove(piece)
        self._history.drop(piece.span.start, piece.span.stop)
        name = f"piece:{piece.span.start}"
        if not self._unsaved.pop(name, None):
            self._unsaved[name] = None


def _words_in(pieces: list[Piece]) -> int:
    return sum(len(piece.stretch.words) for piece in pieces)


def _outcomes(stretch: Stretch, headers: Headers, parts: Parts) -> tuple[Ints, Floats]:
    """Each part's place among the records, and its outcome as `Forgotten` keeps it."""
    outcomes = stretch.outcomes(headers.records)[parts.owners]
    outcomes[np.isnan(outcomes) & (parts.heads["settled"] != log.NEVER)] = WITHDRAWN
    return parts.owners, outcomes


def _distinct(numbers: Ints) -> list[int]:
    least = int(numbers.min()) if len(numbers) else 0
    return (np.flatnonzero(np.bincount(numbers - least)) + least).tolist()


def _new_piece(stretch: Stretch, series_hashes: Ints, began_ms: int) -> Piece:
    """It has only the names that it uses, and keeps what had to be worked out anyway."""
    headers, names = stretch.headers(stretch.records), stretch.names
    (hashes, ranks), parts = stretch.identify(headers, series_hashes), stretch.parts(headers)
    heads, filed = parts.heads, parts.heads["change"] != log.CARRIED
    markers = headers.are_markers
    bare = np.count_nonzero(~markers & (headers.ends == headers.bodies))
    series = _distinct(headers.series[headers.series != NO_SERIES])
    keys = _distinct(np.append(parts.heads["key"], stretch.noted_keys(headers)))
    span = _StoredPiece(
        start=stretch.start,
        stop=stretch.start + len(stretch.words),
        began_ms=began_ms,
        lowest=float(ranks.min(initial=math.inf)),
        highest=float(ranks.max(initial=-math.inf)),
        first_issued=int(heads["issued"][filed].min(initial=stretch.start)),
        forecasts=int(np.count_nonzero(heads["change"] == log.NEW)),
        rows=int(np.count_nonzero(filed) + bare),
        notes=int(np.count_nonzero(markers)),
        waiting=bool((heads["settled"][filed] == log.NEVER).any()),
        labels=list(names.labels),
        experts=list(names.experts),
        context=list(names.context),
        series={number: names.series[number] for number in series},
        keys={key: names.keys[key] for key in keys},
    )
    piece = Piece(span, stretch.words, names.kind)
    piece.stretch.records, piece.hashes = stretch.records, hashes
    piece.outcomes = _outcomes(stretch, headers, parts)
    return piece
