"""Reads whole lines from a growing file, through rotation and truncation, or from a pipe."""

import os
import select
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import msgspec

from hedgerow.errors import InputError
from hedgerow_producer.feeds.rotated import opened, rotated_files

_RECOGNISED_BYTES = 4096
LONGEST_LINE = 2**24


class FileOffset(msgspec.Struct, frozen=True):
    """How far a file has been read. The checksum finds the file again after a rotation."""

    offset: int = 0
    checksum: int = 0  # Of its first bytes and of those just before the offset.


class Tail:
    """`peek` shows what follows the place, and `advance` moves past it."""

    def __init__(self, path: Path, place: FileOffset) -> None:
        self.path, self.place = path, place
        self._file: BinaryIO | None = None

    def peek(self, most: int) -> tuple[bytes, bool]:
        """Whole lines, and whether they are all that there is for now."""
        if self._file is None or not self._holds_place(self._file):
            self._find_place()
        if self._file is None:
            return b"", True
        ended = self._is_replaced(self._file)  # Asked first, so that no last write is missed.
        data = _read(self._file, self.place.offset, most)
        if len(data) == most and not whole_lines(data):
            if most >= LONGEST_LINE:
                raise InputError(f"{self.path}: a line is longer than {LONGEST_LINE:,} bytes")
            return self.peek(2 * most)
        if ended and not data:
            self._move_on()
            return b"", False
        at_end = len(data) < most
        return data if ended and at_end else whole_lines(data), at_end and not ended

    def advance(self, size: int) -> None:
        if self._file is not None:
            offset = self.place.offset + size
            self.place = FileOffset(offset, _checksum(self._file, offset))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    def _holds_place(self, file: BinaryIO) -> bool:
        return _checksum(file, self.place.offset) == self.place.checksum

    def _is_replaced(self, file: BinaryIO) -> bool:
        """A writer may go on with the old file until it has written to the new one."""
        try:
            now = self.path.stat()
        except FileNotFoundError:
            return False
        return now.st_size > 0 and not os.path.samestat(now, os.fstat(file.fileno()))

    def _find_place(self) -> None:
        """In the file itself, or in a copy that rotation left beside it. Else start afresh."""
        self.close()
        self._file = opened(self.path)
        if self._file is None or self._holds_place(self._file):
            return
        if copy := self._first(rotated_files(self.path), holding=True):
            self.close()
            self._file = copy
        else:
            self.place = FileOffset()

    def _move_on(self) -> None:
        """To the next newer file, which is the path itself unless it was rotated again."""
        assert self._file is not None
        ended_ns = os.fstat(self._file.fileno()).st_mtime_ns
        self.close()
        self._file = opened(self.path)
        if self._file is not None and self._holds_place(self._file):
            return  # It was saved again whole, as an editor does.
        # A copy of the file that has ended may look newer than it.
        if newer := self._first(rotated_files(self.path, ended_ns), holding=False):
            self.close()
            self._file = newer
        self.place = FileOffset()

    def _first(self, files: Iterable[BinaryIO], *, holding: bool) -> BinaryIO | None:
        """The first that holds what has been read, or else the first that does not."""
        for file in files:
            if (self.place.offset > 0 and self._holds_place(file)) == holding:
                return file
            file.close()
        return None


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    return os.pread(file.fileno(), size, offset)


def _checksum(file: BinaryIO, offset: int) -> int:
    size = min(offset, _RECOGNISED_BYTES)
    return zlib.crc32(_read(file, 0, size) + _read(file, offset - size, size))


def whole_lines(data: bytes) -> bytes:
    """A carriage return at the very end may yet be followed by its line feed."""
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]


class Pipe:
    """Standard input, with the methods of a `Tail`. Unlike a file, it ends."""

    def __init__(self) -> None:
        self.place, self.ended, self._data = FileOffset(), False, b""

    def peek(self, most: int) -> tuple[bytes, bool]:
        while not self.ended and select.select([0], [], [], 0)[0]:
            self._data += (more := os.read(0, most))
            self.ended = not more
            if len(self._data) >= most and (lines := whole_lines(self._data)):
                return lines, False
            if len(self._data) > LONGEST_LINE:
                raise InputError(f"standard input: a line is longer than {LONGEST_LINE:,} bytes")
        return self._data if self.ended else whole_lines(self._data), True

    def advance(self, size: int) -> None:
        self._data, self.place = self._data[size:], FileOffset(self.place.offset + size)
