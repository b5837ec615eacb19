"""Reads a stream's bytes within the limits: unzipped, whole, or as pieces of whole lines."""

import gzip
import io
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.schema.arrays import Ints
from hedgerow.tables.sources import limits
from hedgerow.tables.sources.limits import MIB

LINE_ENDS = b"\n\r"
BLANKS = LINE_ENDS + b" \t,;|"  # Also what may end a cell.
_BLOCK = MIB // 4


class TooLargeError(InputError):
    """The stream has passed a limit. Whoever opened it adds its name."""


class _Counted(io.RawIOBase):
    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self.count = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.count += (count := self._file.readinto(memoryview(buffer)[:_BLOCK]))
        return count


class Gunzipped(_Counted):
    def __init__(self, file: io.BufferedIOBase) -> None:
        self._packed = _Counted(file)
        super().__init__(gzip.GzipFile(fileobj=self._packed, mode="rb"))

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        try:
            limits.check_inflation(self.count, self._packed.count)
        except InputError as error:
            raise TooLargeError(f"{error}; if that is right, unzip it first") from None
        return count


def blocks_of(file: IO[bytes], size: int = _BLOCK) -> Iterator[bytes]:
    return iter(partial(file.read, size), b"")


def whole(blocks: Iterable[bytes]) -> bytes:
    held = io.BytesIO()
    for block in blocks:
        if held.tell() + len(block) > limits.WHOLE_BYTES:
            most = limits.WHOLE_BYTES // MIB
            raise TooLargeError(f"it has to be read whole, and is over {most:,} MiB")
        held.write(block)
    return held.getvalue()


def text_blocks(
    file: IO[bytes], encoding: str, ends: bytes = BLANKS, size: int = _BLOCK
) -> Iterator[bytes]:
    """Text in UTF-8. It may not stay blank for long, nor go far without one of the `ends`."""
    blocks = blocks_of(file, size)
    if encoding != "utf-8":
        text = io.TextIOWrapper(file, encoding, errors="replace")
        blocks = map(str.encode, iter(partial(text.read, size), ""))
    unended = blank_bytes = blank_lines = 0
    for block in blocks:
        end = max(map(block.rfind, ends))
        unended = unended + len(block) if end < 0 else len(block) - end - 1
        if unended > limits.LINE_BYTES:
            what = "line" if ends == LINE_ENDS else "cell"
            raise TooLargeError(f"it has a {what} of over {limits.LINE_BYTES // MIB} MiB")
        if _is_blank(block):
            blank_bytes += len(block)
            blank_lines += max(map(block.count, LINE_ENDS))
        else:
            blank_bytes = blank_lines = 0
        if blank_lines > limits.BLANK_LINES or blank_bytes > limits.BLANK_BYTES:
            raise TooLargeError(
                f"it stays blank for over {limits.BLANK_LINES:,} lines"
                f" or {limits.BLANK_BYTES // MIB} MiB"
            )
        yield block


def line_pieces(file: IO[bytes], encoding: str, size: int) -> Iterator[tuple[bytes, bool]]:
    """Whole lines in UTF-8, about `size` bytes at a time, and whether only blanks follow."""
    pieces = _whole_lines(text_blocks(file, encoding, LINE_ENDS, min(size, _BLOCK)), size)
    held = [next(pieces)]
    for piece in pieces:
        if not _is_blank(piece):
            yield from ((earlier, False) for earlier in held)
            held.clear()
        held.append(piece)
    yield held[0], True


def filled_lines(data: bytes, blanks: bytes) -> tuple[bytes, Ints]:
    """The lines that have more than blanks, and their places. Each line ends in a line feed."""
    codes, is_filler = np.frombuffer(data, np.uint8), np.isin(np.arange(256), [*blanks, *b"\n"])
    is_end = codes == ord("\n")
    is_start = np.roll(is_end, 1)
    filled = ~is_filler[codes[is_start]]
    if not filled.all():  # Only a line that starts with a blank needs a closer look.
        bare = np.frombuffer(data.translate(None, blanks.replace(b"\n", b"")), np.uint8) == ord(
            "\n"
        )
        filled = ~bare[np.roll(bare, 1)]
    if not filled.all():
        data = codes[filled[np.cumsum(is_start, dtype=np.int32) - 1]].tobytes()
    return data, np.flatnonzero(filled)


def _whole_lines(blocks: Iterable[bytes], size: int) -> Iterator[bytes]:
    held, count = list[bytes](), 0
    for block in blocks:
        count += len(block)
        # A return at the very end may be half of a line's end.
        if count >= size and (end := 1 + max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1))):
            yield b"".join([*held, block[:end]])
            held, count, block = [], len(block) - end, block[end:]
        held.append(block)
    yield b"".join(held)


def _is_blank(data: bytes) -> bool:
    return not data.lstrip(BLANKS)
