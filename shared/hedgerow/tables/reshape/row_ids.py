"""Round ids for a table that has no round column.

They depend on a row's number and content, so sending the same file again is a repeat, and sending
another file is not. Stored tasks hold these ids, so the hash must not change.
"""

import zlib
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.schema.arrays import Floats, Ints

Digests: TypeAlias = NDArray[np.uint64]


def salt(name: str) -> np.uint64:
    return np.uint64(zlib.crc32(name.encode()))


def digests(values: Floats, salts: np.uint64 | Digests) -> Digests:
    """A hash of each value, to be summed by row. NaN adds nothing."""
    mixed = (values + 0.0).view(np.uint64) ^ salts
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x2545F4914F6CDD1D)
    return np.where(np.isnan(values), np.uint64(0), mixed)


def synthetic_ids(ordinals: Ints, sums: Digests) -> pl.Series:
    """Each row's number, a dash, and the first ten hexadecimal digits of its digest."""
    digits = np.frombuffer(sums.astype(">u8").tobytes().hex().encode(), "S16").astype("S10")
    ids = pl.Series(ordinals + 1).cast(pl.String) + "-" + pl.Series(digits).cast(pl.String)
    return ids.alias("round")
