"""Compiles kernels with the help of numba's internals, and checks no index.

It has the same functions as `plain`. docs/design.md gives what each use of the internals gains.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache

from hedgerow.jit.fast.pipeline import ProgramCompiler, register_part
from hedgerow.jit.fast.simd import larger, smaller
from hedgerow.jit.fast.structs import struct_builder

# Kernels allocate nothing, so they need no reference counts.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first load its whole compiler, which takes longer than importing it."""
        return self._load_overload(signature, context)


def register_kernel(function: Callable[..., Any], *, inline: bool, fastmath: object) -> None:
    register_part(function, {**_OPTIONS, "fastmath": fastmath, "forceinline": inline})


def compile_entry(function: Callable[..., Any], signature: Any, *, cache: bool) -> Any:
    """The machine code's own entry point, which trusts that its arguments have these types."""
    return _dispatcher(function, cache, nogil=True).compile(signature)


def compile_pointer(function: Callable[..., Any], signature: Any, *, cache: bool) -> int:
    dispatcher = _dispatcher(function, cache, no_cpython_wrapper=True)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def _dispatcher(function: Callable[..., Any], cache: bool, **options: Any) -> Any:
    dispatcher = numba.njit(pipeline_class=ProgramCompiler, **_OPTIONS, **options)(function)
    if cache:
        dispatcher._cache = _Cache(function)
    return dispatcher
