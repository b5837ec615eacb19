"""Tells at once that most new rounds are not among those sealed, by rank or by a Bloom filter."""

import math

import numpy as np

from hedgerow.jit import Struct, entry, inlined
from hedgerow.schema.arrays import Flags, Floats, Ints

ROUNDS_IN_WORD = 6  # More than this, and over 2% of new rounds get through.
MOST_WORDS = 2**23


class Sieve(Struct):
    highest: float  # Of the sealed rounds' ranks.
    words: Ints  # The filter. With none, only the rank is used.


def new_sieve(highest: float = -math.inf, words: int = 0) -> Sieve:
    return Sieve(highest, np.zeros(words, np.int64))


@inlined
def passes(sieve: Sieve, hash: int) -> bool:
    """False if no sealed round has this hash."""
    words, bits = sieve.words, _bits(hash)
    return not len(words) or words[hash & (len(words) - 1)] & bits == bits


@entry
def add_hashes(sieve: Sieve, hashes: Ints) -> None:
    for index in range(len(hashes) if len(sieve.words) else 0):
        sieve.words[hashes[index] & (len(sieve.words) - 1)] |= _bits(hashes[index])


@entry
def sift(sieve: Sieve, hashes: Ints, ranks: Floats, passed: Flags) -> None:
    for index in range(len(hashes)):
        passed[index] = ranks[index] <= sieve.highest and passes(sieve, hashes[index])


@inlined
def _bits(hash: int) -> int:
    bits = 0
    for shift in range(32, 62, 6):
        bits |= 1 << ((hash >> shift) & 63)
    return bits
