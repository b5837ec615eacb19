"""The (series, round) in hand. Ids are compared whole, eight bytes at a time."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hedgerow.jit.decorators import inlined, kernel
from hedgerow.jit.intrinsics import word_at
from hedgerow.jit.structs import by_reference
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Ints, Record, new_record

_INFO = np.dtype([("series", "<i8"), ("size", "<i8"), ("hash", "<i8")])
_LOW_HALF = 2**32 - 1
_LOW_BITS, _HIGH_BITS = 0x0101010101010101, 0x8080808080808080 - 2**64


@by_reference
class Key(NamedTuple):
    """A round id padded with NULs to `info.size` words. An empty id is an unnamed round."""

    info: Record
    words: Ints


def new_key() -> Key:
    # A character takes up to four bytes.
    return Key(new_record(_INFO), np.zeros(limits.NAME_CHARACTERS // 2, np.int64))


def round_ids(words: Ints) -> list[str]:
    """The ids in rows of words."""
    return b"\0".join(words.view(f"S{8 * words.shape[1]}").ravel().tolist()).decode().split("\0")


@kernel
def mix(state: int, word: int) -> int:
    """Fold a word into a 64-bit hash."""
    state = _times(state ^ word, 0x2545F4914F6CDD1D)
    state = _times(state ^ ((state >> 32) & _LOW_HALF), 0x369DEA0F31A53F85)
    return state ^ ((state >> 32) & _LOW_HALF)


@inlined
def _times(first: int, second: int) -> int:
    """numba lets LLVM assume that signed numbers never overflow."""
    return int(np.int64(np.uint64(first) * np.uint64(second)))


@kernel
def mix_number(state: int, number: float) -> int:
    return mix(state, int(np.float64(number + 0.0).view(np.int64)))  # Adding 0 drops a zero's sign.


@inlined
def read_key(key: Key, series: int, text: Bytes, start: int) -> int:
    """Take the id that begins at `start`. Returns where the next one begins."""
    size = 0
    while True:
        word = word_at(text, start + 8 * size)
        # The lowest bit set here is the top bit of the first NUL byte.
        nuls = (word - _LOW_BITS) & ~word & _HIGH_BITS
        if nuls:
            break
        key.words[size] = word
        size += 1
    last = trailing_zeros(nuls) >> 3
    if last:
        key.words[size] = word & ((1 << 8 * last) - 1)
    _identify(key, series, size + (last > 0))
    following: int = start + 8 * size + last + 1
    return following


@kernel
def load_key(key: Key, series: int, stored: Ints) -> None:
    """Take an id that `store_key` wrote."""
    size = 0
    while size < len(stored) and stored[size]:
        key.words[size] = stored[size]
        size += 1
    _identify(key, series, size)


@kernel
def store_key(key: Key, stored: Ints) -> None:
    for place in range(len(stored)):
        stored[place] = key.words[place] if place < key.info.size else 0


@kernel
def is_key(key: Key, series: int, stored: Ints) -> bool:
    if series != key.info.series or len(stored) < key.info.size:
        return False
    for place in range(len(stored)):
        if stored[place] != (key.words[place] if place < key.info.size else 0):
            return False
    return True


@inlined
def _identify(key: Key, series: int, size: int) -> None:
    """Take the id in the key's first `size` words."""
    state = mix(series, 0x5851F42D4C957F2D)
    for place in range(size):
        state = mix(state, key.words[place])
    key.info.series, key.info.size, key.info.hash = series, size, state
