"""Reads whole lines from a growing file, through rotation and truncation, or from a pipe."""

import math
import os
import select
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from hedgerow.errors import InputError
from hedgerow_producer.feeds.rotated import opened, rotated_files

_RECOGNISED_BYTES = 4096
LONGEST_LINE = 2**24


class FileOffset(msgspec.Struct, frozen=True):
    """How far a file has been read. The checksum finds the file again after a rotation."""

    offset: int = 0
    checksum: int = 0  # Of its first bytes and of those just before the offset.
    begun_ns: int | None = None  # Files last written by then came before it, however they begin.


class Tail:
    """`peek` shows what follows the place, and `advance` moves past it."""

    def __init__(self, path: Path, place: FileOffset) -> None:
        self.path, self.place = path, place
        self._file: BinaryIO | None = None
        self._seen = 0, 0

    def peek(self, most: int) -> tuple[bytes, bool]:
        """Whole lines, and whether they are all that there is for now."""
        if self._file is None or not self._holds_place(self._file):
            self._find_place()
        if self._file is None:
            return b"", True
        # So little as a header does not tell a file from one that has since taken its place.
        if self.place.offset < _RECOGNISED_BYTES and self._has_changed(self._file):
            self._switch_to_earlier(self._file)
        ended = self._is_replaced(self._file)  # Asked first, so that no last write is missed.
        data = _read(self._file, self.place.offset, most)
        if len(data) == most and not whole_lines(data):
            if most >= LONGEST_LINE:
                raise InputError(f"{self.path}: a line is longer than {LONGEST_LINE:,} bytes")
            return self.peek(2 * most)
        if ended and not data:
            self._move_on(_written_ns(self._file))
            return b"", False
        at_end = len(data) < most
        return data if ended and at_end else whole_lines(data), at_end and not ended

    def advance(self, size: int) -> None:
        if self._file is not None:
            offset = self.place.offset + size
            self.place = FileOffset(offset, _checksum(self._file, offset), self.place.begun_ns)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    def _holds_place(self, file: BinaryIO) -> bool:
        return _checksum(file, self.place.offset) == self.place.checksum

    def _has_changed(self, file: BinaryIO) -> bool:
        """Since this was last asked. It saves listing the folder at every poll."""
        stat, before = os.fstat(file.fileno()), self._seen
        self._seen = stat.st_mtime_ns, stat.st_size
        return self._seen != before

    def _is_replaced(self, file: BinaryIO) -> bool:
        """A writer may go on with the old file until it has written to the new one."""
        try:
            now = self.path.stat()
        except FileNotFoundError:
            return False
        return now.st_size > 0 and not os.path.samestat(now, os.fstat(file.fileno()))

    def _find_place(self) -> None:
        """In the file itself, or in a copy that rotation left beside it. Else start afresh."""
        self._switch(opened(self.path))
        if self._file is None or self._switch_to_earlier(self._file):
            return
        if self._holds_place(self._file):
            if self.place.begun_ns is None:
                self.place = replace(self.place, begun_ns=_written_ns(self._file))
        elif not self._switch_to_holder(rotated_files(self.path)):
            self.place = FileOffset(begun_ns=_written_ns(self._file))

    def _move_on(self, ended_ns: int) -> None:
        """To the next newer file. If it is the same one, copied or saved again, the place holds."""
        self._switch(next(self._rotated(ended_ns), None) or opened(self.path))
        if self._file is not None:
            place = self.place if self._holds_place(self._file) else FileOffset()
            self.place = replace(place, begun_ns=ended_ns)

    def _switch_to_earlier(self, file: BinaryIO) -> bool:
        """To the file that was begun, if that was rotated away before this one was written."""
        if self.place.begun_ns is None:
            return False
        return self._switch_to_holder(self._rotated(self.place.begun_ns, _written_ns(file)))

    def _switch_to_holder(self, files: Iterable[BinaryIO]) -> bool:
        for file in files:
            if self._holds_place(file):
                self._switch(file)
                return True
            file.close()
        return False

    def _switch(self, file: BinaryIO | None) -> None:
        self.close()
        self._file = file

    def _rotated(self, after_ns: int, until_ns: float = math.inf) -> Iterator[BinaryIO]:
        """Oldest first, without any copy that is still being made and has stopped in mid-line."""
        for file in rotated_files(self.path, after_ns, until_ns):
            size = os.fstat(file.fileno()).st_size
            with opened(self.path) or nullcontext() as current:
                is_copy = size and current and _checksum(current, size) == _checksum(file, size)
            if is_copy and _read(file, size - 1, 1) != b"\n":
                file.close()
            else:
                yield file


def _written_ns(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_mtime_ns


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
