"""What each use of numba's internals gains: the same work, with one of them taken away at a time.

Each case has a new process and an empty cache.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

WORK = ["first run", "start", "replay, ewa", "replay, auto", "Mixture", "blocks"]


def without_pipeline():
    from numba.core.codegen import JITCodeLibrary

    from hedgerow.jit.fast import pipeline

    pipeline.ProgramCompiler.library = JITCodeLibrary
    pipeline._PartCompiler = pipeline.ProgramCompiler


def without_vector_loops():
    from hedgerow.jit.fast import simd

    simd.VectorLoops._ends_in_across = lambda *_: False


def without_struct_pointers():
    """numba's structref in their place, with the reference counts that it needs."""
    from hedgerow.jit import fast, plain

    def compile_pointer(function, signature, *, cache):
        dispatcher = fast._dispatcher(function, cache)
        dispatcher.compile(signature)
        return dispatcher

    fast._OPTIONS |= {"_nrt": True, "no_cfunc_wrapper": False}
    fast.struct_builder = plain.struct_builder
    fast.compile_pointer = fast.compile_entry = compile_pointer


def without_cache_subclass():
    from hedgerow.jit import fast

    fast._Cache = fast.FunctionCache


CASES = {
    "fast": lambda: None,
    "pipeline": without_pipeline,
    "loops": without_vector_loops,
    "structs": without_struct_pointers,
    "cache": without_cache_subclass,
    "plain": lambda: os.environ.update(HEDGEROW_JIT="plain"),
}


def measure(case):
    """Seconds for the first two of WORK, and nanoseconds a round for the others."""
    import library
    from harness import ETA, make_data, seconds
    from hedgerow.backtest.engine import replay_table
    from hedgerow.schema.settings import make_settings
    from hedgerow.schema.table import Table
    from hedgerow_worker.warm_up import load_kernels

    def blocks(names, predictions, outcomes, **options):
        table = Table(names, list(map(str, range(len(outcomes)))), predictions, outcomes)
        return seconds(replay_table, table, make_settings(**options))

    def per_round(work, rounds, **options):
        runs = [work(*make_data(rounds, 10, seed), **options) for seed in range(6)]
        return 1e9 * statistics.median(runs[1:]) / rounds

    first, ewa = seconds(load_kernels), {"rule": "ewa", "eta": ETA}
    rates = [
        per_round(library.arrays, 500_000, **ewa),
        per_round(library.arrays, 100_000),
        per_round(library.mixture, 10_000, **ewa),
        per_round(blocks, 200_000, **ewa),
    ]
    command = [sys.executable, __file__, "--start", case]
    return [
        first,
        statistics.median(seconds(subprocess.check_call, command) for _ in range(5)),
        *rates,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    parser.add_argument("--start", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure or options.start:
        CASES[options.measure or options.start]()
        if options.measure:
            print(json.dumps(measure(options.measure)))
        else:
            from hedgerow import replay

            replay([[1.0, 3.0]], [1.0])
        return
    print("| Case |", " | ".join(WORK), "|")
    for case in options.only:
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            command = [sys.executable, __file__, "--measure", case]
            figures = json.loads(subprocess.check_output(command, env=environment))
        print(
            f"| {case} |",
            " | ".join(f"{float(format(each, '.3g')):,g}" for each in figures),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
