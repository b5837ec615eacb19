"""The lines that have come from a file or pipe, and are not yet passed on."""

from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from hedgerow.tables import Cells, ReaderState, ReadOptions, TextReader
from hedgerow.tables.parse.header import SEARCHED_ROWS
from hedgerow_producer.feeds.tail import FileOffset

_CHUNK_BYTES = 2**20


class Stream(Protocol):
    place: FileOffset

    def peek(self, most: int) -> tuple[bytes, bool]: ...
    def advance(self, size: int) -> None: ...


class Chunk(msgspec.Struct):
    layout: ReaderState  # As it was before these bytes.
    data: bytes
    taken: int = 0


class Position(msgspec.Struct):
    """It holds the lines still to pass on, since their file may be gone after a restart."""

    place: FileOffset = FileOffset()
    layout: ReaderState = msgspec.field(default_factory=ReaderState)
    chunks: list[Chunk] = []


@dataclass(slots=True)
class _Parsed:
    chunk: Chunk
    cells: Cells


class Lines:
    def __init__(
        self, stream: Stream, name: str, read_options: ReadOptions, position: Position
    ) -> None:
        self._stream, self._name, self._read_options = stream, name, read_options
        self._layout = position.layout
        self._parsed = [
            _Parsed(chunk, cells)
            for chunk in position.chunks
            if (cells := TextReader(name, read_options, chunk.layout).read(chunk.data))
        ]
        self.at_end = False

    @property
    def position(self) -> Position:
        return Position(self._stream.place, self._layout, [each.chunk for each in self._parsed])

    def read_more(self) -> bool:
        """Whether anything came."""
        data, self.at_end = self._stream.peek(_CHUNK_BYTES)
        if not data:
            return False
        layout = self._layout if self._stream.place.offset else self._layout_of_new_file(data)
        reader = TextReader(self._name, self._read_options, layout)
        if cells := reader.read(data):
            self._parsed.append(_Parsed(Chunk(layout, data), cells))
        self._layout = reader.state
        self._stream.advance(len(data))
        return True

    def held(self) -> Cells | None:
        some = [
            each.cells.gather(np.arange(each.chunk.taken, len(each.cells)))
            for each in self._parsed
            if each.chunk.taken < len(each.cells)
        ]
        return Cells.concat(some) if some else None

    def last_valid_line(self) -> Cells | None:
        """The last line without a bad cell, of those already consumed."""
        for each in reversed(self._parsed):
            if len(valid := np.flatnonzero(~each.cells.is_bad()[: each.chunk.taken])):
                return each.cells.gather(valid[-1:])
        return None

    def consume(self, count: int) -> None:
        """Mark lines as sent. Finished chunks are dropped, except one for `last_valid_line`."""
        for each in self._parsed:
            taken = min(count, len(each.cells) - each.chunk.taken)
            each.chunk.taken, count = each.chunk.taken + taken, count - taken
        done = [each for each in self._parsed if each.chunk.taken == len(each.cells)]
        valid = [each for each in done if not each.cells.is_bad().all()]
        self._parsed = valid[-1:] + self._parsed[len(done) :]

    def _layout_of_new_file(self, data: bytes) -> ReaderState:
        """After rotation a writer may begin with a header again, or simply go on."""
        old = self._layout
        names = {name.strip().lower() for name in old.header}
        head = data[: 2**16].decode(self._read_options.encoding, "replace").lower().splitlines()
        rows = (
            {cell.strip(' "') for cell in line.split(old.separator)}
            for line in head[:SEARCHED_ROWS]
        )
        if old.pending:
            return old
        if names and not any(2 * len(names & row) >= len(names) for row in rows):
            return msgspec.structs.replace(old, lines=0)
        return ReaderState(
            rows=old.rows,
            rounds=old.rounds,
            last_round=old.last_round,
            day_first=old.day_first,
        )
