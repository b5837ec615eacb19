"""Reads standard input by whole lines."""

import os
import select

from hedgerow.errors import InputError
from hedgerow_producer.feeds.tail import LONGEST_LINE, Place, whole_lines


class Pipe:
    """Like a `Tail`, but it ends."""

    def __init__(self) -> None:
        self.place, self.ended, self._data = Place(), False, b""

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
        self._data, self.place = self._data[size:], Place(self.place.offset + size)
