"""Compiles the kernels that most tests need. Run it as a program.

Kernels share most of their parts, which each of pytest's processes would compile again. Two that
fill quantecon's cache together can also leave it damaged.
"""

import gc

import numpy as np
import polars as pl
from quantecon.game_theory import NormalFormGame, lemke_howson

from hedgerow import compare, replay
from hedgerow_worker.warm_up import load_kernels

if __name__ == "__main__":
    gc.set_threshold(100_000)
    load_kernels()
    outcome, a, b = np.random.default_rng(0).random((3, 30))
    compare(np.column_stack([a, b]), outcome)
    keys = {"round": np.arange(30) // 2, "series": ["x", "y"] * 15}
    replay(pl.DataFrame(keys | {"outcome": outcome, "a": a, "b": b}))
    lemke_howson(NormalFormGame([[0.0, 1.0], [1.0, 0.0]]), 0, max_iter=9, full_output=True)
