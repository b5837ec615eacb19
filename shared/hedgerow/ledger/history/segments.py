"""The memory behind the history, and the chunks in which it is saved."""

import mmap
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hedgerow.errors import StateError
from hedgerow.ledger.history.records import LOG, LOOK_AHEAD, History, count_records, reindex
from hedgerow.ledger.round_id import new_round_id
from hedgerow.schema.arrays import Ints, new_record

# Smaller chunks are joined once they add up to this, so that a slow feed loads as fast as any.
_CHUNK_WORDS = 8192
_MOST_CHUNK_WORDS = 2**20  # A chunk is deleted only once all of it is forgotten.
_SMALL_WORDS, _LARGE_WORDS = 2**16, 2**25


class HistoryBuffer:
    """Grows on demand, up to about one and a half times the limit plus the index."""

    def __init__(self, limit_bytes: int, *, keeps_weights: bool) -> None:
        self.log = new_record(LOG)
        words = np.zeros(512, np.int64)
        self.history = History(
            self.log,
            words,
            words.view(np.float64),
            np.zeros(64, np.int64),
            np.zeros(LOOK_AHEAD, np.int64),
            limit_bytes // 8,
            components=1,
            keeps_weights=keeps_weights,
            context_names=0,
        )
        self._chunks: deque[tuple[int, int]] = deque()  # The start and stop of each saved chunk.
        self._saved = 0
        self._small_from = 0

    def reserve(self, words: int, records: int) -> None:
        """Make room to append this much."""
        head, tail, base = self._positions()
        buffer = self.history.words
        if head - base + words > len(buffer):
            live = buffer[tail - base : head - base]
            needed = len(live) + words
            if 1.25 * needed > len(buffer):
                # Pages that are never written cost nothing, and each move costs a copy.
                size = min(
                    self.history.limit,
                    16 * needed if needed < _SMALL_WORDS else _LARGE_WORDS + 2 * needed,
                )
                buffer = _untouched(max(size, needed) * 3 // 2)
            buffer[: len(live)] = live
            self.log["base"] = tail
            self.history = replace(self.history, words=buffer, numbers=buffer.view(np.float64))
        if 4 * (self.log["slots_used"] + records) > 3 * len(self.history.slots):
            self._reindex(records)

    def changes(self) -> dict[int, bytes | None]:
        """Chunks to write, by their start, and as None those to delete."""
        head, tail, base = self._positions()
        if head == self._saved:
            return {}
        changes: dict[int, bytes | None] = {}
        while self._chunks and self._chunks[0][1] <= tail:
            changes[self._chunks.popleft()[0]] = None
        start = self._saved
        if head - self._small_from >= _CHUNK_WORDS:
            while self._chunks and self._chunks[-1][0] >= self._small_from:
                start = self._chunks.pop()[0]
                changes[start] = None
            self._small_from = head
        for first in range(max(start, tail), head, _MOST_CHUNK_WORDS):
            stop = min(first + _MOST_CHUNK_WORDS, head)
            changes[first] = self.history.words[first - base : stop - base].tobytes()
            self._chunks.append((first, stop))
        self._saved = head
        return changes

    def restore(self, chunks: Mapping[int, bytes | memoryview], *, saved: bool = True) -> None:
        """Load what `changes` gave. The head and tail must already be in `log`.

        Unless the chunks are `saved`, the next `changes` gives all of the history.
        """
        head, tail, _ = self._positions()
        self.log["base"] = self.log["head"] = self._saved = self._small_from = tail
        self.reserve(head - tail, 0)
        spans = join_chunks(chunks, tail, self.history.words[: head - tail])
        if saved:
            self._chunks.extend(spans)
            large = (stop for start, stop in spans if stop - start >= _CHUNK_WORDS)
            self._saved, self._small_from = head, max(large, default=0)
        self.log["head"] = head
        self.log["records"] = count_records(self.history)
        self._reindex(0)

    def _positions(self) -> tuple[int, int, int]:
        return int(self.log["head"]), int(self.log["tail"]), int(self.log["base"])

    def _reindex(self, coming: int) -> None:
        """Fill the index afresh, which also clears the slots of forgotten records."""
        records = int(self.log["records"]) + coming
        slots = 1 << max(6, (3 * records).bit_length())
        if slots > len(self.history.slots):
            self.history = replace(self.history, slots=np.zeros(slots, np.int64))
        else:
            self.history.slots.fill(0)
        reindex(self.history, new_round_id())


def join_chunks(
    chunks: Mapping[int, bytes | memoryview], tail: int, target: Ints
) -> list[tuple[int, int]]:
    """Fill the target with the words from the tail on. Returns the start and stop of each chunk."""
    spans, position, head = [], tail, tail + len(target)
    for start in sorted(chunks):
        words = np.frombuffer(chunks[start], "<i8")
        stop = start + len(words)
        if not start <= position <= stop <= head:
            break
        target[position - tail : stop - tail] = words[position - start :]
        spans.append((start, stop))
        position = stop
    if position != head:
        raise StateError("part of the stored history is missing")
    return spans


def _untouched(words: int) -> Ints:
    """Zeros that take up memory a page at a time. numpy would ask for pages of 2 MB."""
    return np.frombuffer(mmap.mmap(-1, 8 * words, access=mmap.ACCESS_COPY), np.int64)
