"""Series that have given up their rows, kept with all that they learnt in case they come back."""

import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

import msgspec
import numpy as np
from zlib_ng import zlib_ng

from hedgerow.errors import StateError
from hedgerow.ledger.archive.files import Readable, Upload, new_name, read
from hedgerow.ledger.archive.index import FileIndex
from hedgerow.ledger.archive.manifest import LOT, LOT_INDEX, StoredLot
from hedgerow.ledger.round_hash import name_hashes
from hedgerow.schema.arrays import Ints


class Lot(msgspec.Struct):
    """Series that were parked together."""

    series: list[str]
    keys: list[tuple[str, str]]
    of_series: dict[str, bytes]  # By table, a segment with a row for each.
    of_keys: dict[str, bytes]
    rebuilds: int  # The task's counts at the time. The rule and the loss may have changed since.
    rescorings: int


class Parked:
    """A series that was parked twice is in two lots, and the later one counts."""

    def __init__(self, archive: Readable | None) -> None:
        self._archive = archive
        self._entries: dict[int, StoredLot] = {}
        self._numbers: list[int] = []
        self._held: list[int] = []
        self._unsaved: set[int] = set()
        self._index = FileIndex(self._hashes_of)
        self._lot = lru_cache(2)(self._read)

    @property
    def held_bytes(self) -> int:
        return sum(self._entries[number].size for number in self._held)

    def add(self, lot: Lot, most_bytes: int) -> None:
        """With no archive, the oldest lots are forgotten once all take over `most_bytes`."""
        number, packed = max(self._entries, default=0) + 1, msgspec.msgpack.encode(lot)
        hashes, content = name_hashes(lot.series).tobytes(), zlib_ng.compress(packed, 1)
        self._enter(number, StoredLot(new_name(number), len(packed), hashes, content))
        self._unsaved.add(number)
        while self._archive is None and len(self._held) > 1 and self.held_bytes > most_bytes:
            self._unsaved.add(oldest := self._held.pop(0))
            self._numbers.remove(oldest)
            del self._entries[oldest]
            self._index = FileIndex(self._hashes_of)

    def find(self, series: Sequence[str]) -> list[tuple[int, list[str]]]:
        """Each lot that may have some of these series, and those series. The latest is first."""
        if not (self._entries and series):
            return []
        names = dict(zip((hashes := name_hashes(series)).tolist(), series, strict=True))
        found = self._index.find(hashes, np.ones(len(self._numbers), np.bool_))
        return [
            (self._numbers[place], [names[one] for one in self._hashes_of(place)[rows].tolist()])
            for place, rows in reversed(found.items())
        ]

    def lot(self, number: int) -> Lot:
        return self._lot(number)

    def uploads(self) -> list[Upload]:
        uploads = []
        for number in self._held:
            entry = self._entries[number]
            files = {
                LOT.format(entry.name): entry.content,
                LOT_INDEX.format(entry.name): entry.hashes,
            }
            uploads.append(Upload(entry.name, files.copy, partial(self._stored, number)))
        return uploads

    def changes(self) -> dict[int, bytes | None]:
        unsaved, self._unsaved = self._unsaved, set()
        entries = {number: self._entries.get(number) for number in unsaved}
        return {
            number: msgspec.msgpack.encode(one) if one else None for number, one in entries.items()
        }

    def restore(self, parts: Mapping[int, bytes]) -> None:
        for number in sorted(parts):
            self._enter(number, msgspec.msgpack.decode(parts[number], type=StoredLot))

    def _enter(self, number: int, entry: StoredLot) -> None:
        self._entries[number] = entry
        self._numbers.append(number)
        self._held += [number] if entry.content else []

    def _stored(self, number: int) -> None:
        self._entries[number].hashes = self._entries[number].content = b""
        self._held.remove(number)
        self._unsaved.add(number)

    def _hashes_of(self, place: int) -> Ints:
        entry = self._entries[self._numbers[place]]
        return np.frombuffer(
            entry.hashes or read(self._archive, LOT_INDEX.format(entry.name)), "<i8"
        )

    def _read(self, number: int) -> Lot:
        entry = self._entries[number]
        content = entry.content or read(self._archive, LOT.format(entry.name))
        try:
            return msgspec.msgpack.decode(zlib.decompress(content), type=Lot)
        except (ValueError, zlib.error) as error:
            raise StateError(
                f"{LOT.format(entry.name)} in the archive is damaged: {error}"
            ) from None
