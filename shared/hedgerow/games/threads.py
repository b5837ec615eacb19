"""Keeps BLAS to one thread. On a busy machine, several wait for each other more than they work."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _pools("scipy.linalg" in sys.modules).limit(limits=1)
    return limit


@cache
def _pools(_with_scipy: bool) -> Any:
    """Cached, as the search is slower than a small game. Loading scipy adds a second BLAS."""
    return ThreadpoolController()
