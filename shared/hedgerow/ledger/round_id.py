"""A round's series and id, as kernels hold them.

Ids that name the same moment are the same, however they are spelt. Others are compared as text.
"""

import numpy as np

from hedgerow.jit import Struct, inlined, kernel
from hedgerow.ledger.round_time import moment_of_id
from hedgerow.schema import limits
from hedgerow.schema.arrays import Bytes, Ints, Record, new_record

_INFO = np.dtype([(name, "<i8") for name in ("series", "size", "hash", "second", "nanosecond")])
_LOW_HALF = 2**32 - 1
_LOW_BITS, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


class RoundId(Struct):
    """A round id padded with NULs to `info.size` words. An empty id is an unnamed round."""

    info: Record
    words: Ints


def new_round_id() -> RoundId:
    # A character takes up to four bytes.
    return RoundId(new_record(_INFO), np.zeros(limits.NAME_CHARACTERS // 2, np.int64))


def padded_ids(ids: bytes) -> Bytes:
    """Ids that each end in NUL, with room for `read_id` to read a whole word past the last."""
    return np.frombuffer(bytearray(ids + bytes(8)), np.uint8)


def id_bytes(round: str) -> Bytes:
    return padded_ids(round.encode() + b"\0")


def text_of(round_id: RoundId) -> str:
    return str(round_id.words[: round_id.info["size"]].tobytes().rstrip(b"\0").decode())


def id_texts(words: Ints) -> list[str]:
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
def read_id(round_id: RoundId, series: int, text: Bytes, start: int) -> int:
    """Take the id that begins at `start`, and ends in NUL. Returns where the next one begins."""
    size = 0
    while True:
        word = text[start + 8 * size : start + 8 * size + 8].view(np.uint64)[0]
        # The lowest bit set here is the top bit of the first NUL byte.
        nuls = (word - _LOW_BITS) & ~word & _HIGH_BITS
        if nuls:
            break
        round_id.words[size] = word
        size += 1
    before_nul = (nuls ^ (nuls - np.uint64(1))) >> np.uint64(8)
    last = int(np.int64((before_nul & _LOW_BITS) * _LOW_BITS)) >> 56  # The count of those bytes.
    if last:
        round_id.words[size] = word & before_nul
    _identify(round_id, series, size + (last > 0))
    return start + 8 * size + last + 1


@kernel
def load_id(round_id: RoundId, series: int, stored: Ints) -> None:
    """Take an id that `store_id` wrote."""
    respell(round_id, stored)
    _identify(round_id, series, round_id.info.size)


@inlined
def respell(round_id: RoundId, stored: Ints) -> None:
    """`load_id`, for another spelling of the id that it has."""
    size = 0
    while size < len(stored) and stored[size]:
        round_id.words[size] = stored[size]
        size += 1
    round_id.info.size = size


@kernel
def store_id(round_id: RoundId, stored: Ints) -> None:
    for index in range(len(stored)):
        stored[index] = round_id.words[index] if index < round_id.info.size else 0


@kernel
def is_id(round_id: RoundId, series: int, stored: Ints) -> bool:
    info = round_id.info
    if series != info.series:
        return False
    if _is_spelt(round_id, stored):
        return True
    return info.second != 0 and moment_of_id(stored) == (info.second, info.nanosecond)


@inlined
def _is_spelt(round_id: RoundId, stored: Ints) -> bool:
    for index in range(len(stored)):
        if stored[index] != (round_id.words[index] if index < round_id.info.size else 0):
            return False
    return len(stored) >= round_id.info.size


@inlined
def mix_id(state: int, words: Ints, second: int, nanosecond: int) -> int:
    """Fold an id into a hash: its moment if it has one, or else its text."""
    if second:
        return mix(mix(state, second), nanosecond)
    for word in words:
        state = mix(state, word)
    return state


@inlined
def _identify(round_id: RoundId, series: int, size: int) -> None:
    """Take the id in the first `size` words."""
    info, words = round_id.info, round_id.words[:size]
    second, nanosecond = moment_of_id(words)
    info.series, info.size, info.second, info.nanosecond = series, size, second, nanosecond
    info.hash = mix_id(mix(series, 0x5851F42D4C957F2D), words, second, nanosecond)
