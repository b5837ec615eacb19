"""An array as it is stored."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

_FEWEST_ROWS = 16


class PackedArray(msgspec.Struct, array_like=True, omit_defaults=True):
    """Words that are the same in every row, such as padding, are kept only in `first`."""

    shape: tuple[int, ...]
    data: memoryview
    first: bytes = b""
    varying: bytes = b""  # A flag for each word of a row.

    @staticmethod
    def of(array: NDArray[Any]) -> "PackedArray":
        flat = array.reshape(-1).view(np.uint8)
        if len(array) < _FEWEST_ROWS or not array.size or array[0].nbytes % 8:
            return PackedArray(array.shape, flat.data)
        words = flat.view(np.int64).reshape(len(array), -1)
        varying = (words[:_FEWEST_ROWS] != words[0]).any(axis=0)  # Most soon do, if they ever do.
        if len(rest := np.flatnonzero(~varying)):
            varying[rest] = (words.T[rest] != words[0, rest, np.newaxis]).any(axis=1)
        kept = flat if varying.all() else words.compress(varying, axis=1).reshape(-1).view(np.uint8)
        return PackedArray(array.shape, kept.data, words[0].tobytes(), varying.tobytes())

    def array(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        if not self.first:
            return np.frombuffer(self.data, dtype).reshape(self.shape)
        if len(self.first) != math.prod(self.shape[1:]) * dtype.itemsize:
            raise ValueError("an array's rows have the wrong size")
        varying = np.flatnonzero(np.frombuffer(self.varying, np.bool_))
        words = np.tile(np.frombuffer(self.first, np.int64), (self.shape[0], 1))
        words[:, varying] = np.frombuffer(self.data, np.int64).reshape(len(words), len(varying))
        return words.view(dtype).reshape(self.shape)
