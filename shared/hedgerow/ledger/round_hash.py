"""How the archive knows a round: by a hash of its names, and by a rank.

The rank is a moment's second, or else the number that the id's digits spell. Those rise, so most
new rounds rank above all that are archived, and need no looking up. Both are stored, and may never
change.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np

from hedgerow.jit import entry, kernel
from hedgerow.ledger.round_id import RoundId, mix_id, new_round_id, padded_ids, read_id
from hedgerow.ledger.round_time import moment_of_id
from hedgerow.schema.arrays import Bytes, Floats, Ints
from hedgerow.schema.ids import join_ids

_ZERO = ord("0")


def name_hashes(names: Iterable[str]) -> Ints:
    spelt = (name.encode(errors="surrogatepass") for name in names)
    digests = b"".join([blake2b(name, digest_size=8).digest() for name in spelt])
    return np.frombuffer(bytearray(digests), "<i8")


def identify(series: Sequence[str], rounds: Sequence[str]) -> tuple[Ints, Floats]:
    """The hash and rank of each series and round."""
    hashes, ranks = name_hashes(series), np.empty(len(rounds))
    identify_ids(padded_ids(join_ids(rounds)), new_round_id(), hashes, ranks)
    return hashes, ranks


@entry
def identify_ids(ids: Bytes, round_id: RoundId, hashes: Ints, ranks: Floats) -> int:
    """Turn the hashes of series into those of their rounds. Returns where the next id begins."""
    start = 0
    for index in range(len(hashes)):
        start = read_id(round_id, 0, ids, start)
        words = round_id.words[: round_id.info.size]
        hashes[index] ^= id_hash(words)
        ranks[index] = rank_of(words)
    return start


@kernel
def id_hash(words: Ints) -> int:
    """A round's hash is this, exclusive-or the hash of its series' name."""
    second, nanosecond = moment_of_id(words)
    return mix_id(0x5851F42D4C957F2D, words, second, nanosecond)


@kernel
def rank_of(words: Ints) -> float:
    rank = float(moment_of_id(words)[0])
    if rank:
        return rank
    for word in words:
        for shift in range(0, 64, 8):
            digit = ((word >> shift) & 0xFF) - _ZERO
            if 0 <= digit <= 9:
                rank = 10.0 * rank + digit
    return rank
