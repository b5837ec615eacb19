"""The memory behind the history, and the chunks in which it is saved."""

import mmap
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hedgerow.errors import StateError
from hedgerow.learning.touching import LOOK_AHEAD
from hedgerow.ledger.history.records import LOG, History, reindex
from hedgerow.ledger.round_id import new_round_id
from hedgerow.schema.arrays import Ints, new_record

# Smaller chunks are joined once they add up to this, so that a slow feed loads as fast as any.
_CHUNK_WORDS = 8192
_MOST_CHUNK_WORDS = 2**20
_LARGE_WORDS = 2**21


class HistoryBuffer:
    """Sealed words stay in their chunks, and are not written again, until they are dropped."""

    def __init__(self) -> None:
        self.log = new_record(LOG)
        words, slots = np.zeros((2, 512), np.int64)
        upcoming = np.zeros(LOOK_AHEAD, np.int64)
        self.history = History(self.log, words, words.view(np.float64), slots, upcoming, 1, 0)
        self._stored: set[int] = set()  # The start of each saved chunk.
        self._unsaved: dict[int, Ints | None] = {}
        self._small: list[int] = []
        self._cut_to = 0

    @property
    def words(self) -> Ints:
        """Those in use. They are overwritten after the next `seal`."""
        return self.history.words[: self.log["head"] - self.log["base"]]

    def reserve(self, words: int, records: int) -> None:
        """Make room to append this much."""
        if (needed := len(self.words) + words) > len(self.history.words):
            # Pages that are never written cost nothing, and each move costs a copy.
            buffer = _untouched(min(16 * needed, _LARGE_WORDS + 2 * needed))
            buffer[: len(self.words)] = self.words
            self.history = replace(self.history, words=buffer, numbers=buffer.view(np.float64))
        while 4 * (self.log["slots_used"] + records) > 3 * len(self.history.slots):
            self._reindex(4 * len(self.history.slots))

    def seal(self) -> Ints:
        """Hand over all the words, and go on from their end."""
        words = self.words.copy()
        self._cut(words)
        self.log["base"], self.log["slots_used"], self._small = self.log["head"], 0, []
        self.history.slots.fill(0)
        return words

    def drop(self, start: int, stop: int) -> None:
        """Delete the chunks of some sealed words."""
        for chunk in [each for each in {*self._stored, *self._unsaved} if start <= each < stop]:
            self._delete(chunk)

    def changes(self) -> dict[int, bytes | None]:
        """Chunks to write, by their start, and as None those to delete."""
        self._cut(self.words)
        unsaved, self._unsaved = self._unsaved, {}
        for start, words in unsaved.items():
            (self._stored.discard if words is None else self._stored.add)(start)
        return {start: None if one is None else one.tobytes() for start, one in unsaved.items()}

    def restore(self, chunks: Mapping[int, bytes]) -> None:
        """Load what `changes` gave. The head and base must already be in `log`."""
        head, base = int(self.log["head"]), int(self.log["base"])
        self.load(base, join_chunks(chunks, base, head))
        self._stored, self._cut_to = set(chunks), head
        for start in sorted(start for start in chunks if start >= base):
            self._small = [*self._small, start] if len(chunks[start]) < 8 * _CHUNK_WORDS else []

    def load(self, base: int, words: Ints) -> None:
        """Take words that have not been saved, in place of none."""
        self.log["base"] = self.log["head"] = self._cut_to = base
        self.reserve(len(words), 0)
        self.log["head"] = base + len(words)
        self.words[:] = words
        self._reindex(len(self.history.slots))

    def _cut(self, words: Ints) -> None:
        """Make chunks of the words that are in none."""
        start, head, base = self._cut_to, int(self.log["head"]), int(self.log["base"])
        if start == head:
            return
        self._small.append(start)
        if head - self._small[0] >= _CHUNK_WORDS:
            for chunk in self._small:
                self._delete(chunk)
            start, self._small = self._small[0], []
        for first in range(start, head, _MOST_CHUNK_WORDS):
            self._unsaved[first] = words[first - base :][:_MOST_CHUNK_WORDS]
        self._cut_to = head

    def _delete(self, chunk: int) -> None:
        if chunk in self._stored:
            self._unsaved[chunk] = None
        else:
            self._unsaved.pop(chunk, None)

    def _reindex(self, slots: int) -> None:
        self.history = replace(self.history, slots=np.zeros(slots, np.int64))
        if not reindex(self.history, new_round_id()):
            self._reindex(4 * slots)


def join_chunks(chunks: Mapping[int, bytes], start: int, stop: int) -> Ints:
    """The words between two positions. The first chunk may begin earlier."""
    target, position = np.empty(stop - start, np.int64), start
    for first in sorted(chunks):
        words = np.frombuffer(chunks[first], "<i8")
        if first <= position < (end := first + len(words)) <= stop:
            target[position - start : end - start] = words[position - first :]
            position = end
    if position != stop:
        raise StateError("part of the stored history is missing")
    return target


def _untouched(words: int) -> Ints:
    """Zeros that take up memory a page at a time. numpy would ask for pages of 2 MB."""
    return np.frombuffer(mmap.mmap(-1, 8 * words, access=mmap.ACCESS_COPY), np.int64)
