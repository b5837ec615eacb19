"""Chooses between the two ways of compiling the same kernels.

`plain` uses only numba's documented interface. `fast` reaches into its compiler, so it is used only
with the minor version that it was tested on.
"""

import logging
import os
from importlib import import_module

import numba

from hedgerow.errors import InputError

MODE_VARIABLE = "HEDGEROW_JIT"
FAST_NUMBA = "0.68."


def choose_mode(asked: str | None, numba_version: str) -> str:
    if asked not in (None, "", "plain"):
        raise InputError(f"{MODE_VARIABLE} must be plain or unset, not {asked!r}")
    return "fast" if not asked and numba_version.startswith(FAST_NUMBA) else "plain"


MODE = choose_mode(os.environ.get(MODE_VARIABLE), numba.__version__)
if not numba.__version__.startswith(FAST_NUMBA):
    logging.getLogger("hedgerow").info("kernels are quicker with numba %sx", FAST_NUMBA)
compiler = import_module(f"hedgerow.jit.{MODE}")
