"""Keeps compiled kernels on disk, and says when one has to be compiled."""

import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache

_log = logging.getLogger("hedgerow")


def cache_for(function: Callable[..., Any]) -> Any:
    # numba notices edits to a kernel's own file only, and names its cache after the function.
    function.__qualname__ = f"{function.__name__}_{_source_digest():08x}"
    try:
        return _Cache(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        _say_once("compiling kernels; set NUMBA_CACHE_DIR to a writable folder to keep them")
        return NullCache()


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first load its whole compiler, which takes longer than importing it."""
        found = self._load_overload(signature, context)
        if found is None:
            _say_once("compiling kernels; this happens once after installing")
        return found


@cache
def _say_once(message: str) -> None:
    _log.warning(message)


@cache
def _source_digest() -> int:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)))
