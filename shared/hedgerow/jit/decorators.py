"""The decorators that make functions into kernels.

Kernels allocate nothing: Python owns every array. That lets them run without reference counts,
which would otherwise cost more than the arithmetic. They use no negative index.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from hedgerow.jit.cache import cache_for
from hedgerow.jit.pipeline import program_compiler, register_part

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_INNER = {**_OPTIONS, "no_cfunc_wrapper": True}
_callbacks: dict[object, Any] = {}


def _inner(*, inline: bool, fastmath: object = False) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        register_part(function, {**_INNER, "fastmath": fastmath, "forceinline": inline})
        return function

    return register


# Decorators for functions that only other kernels call.
kernel = _inner(inline=False)
inlined = _inner(inline=True)  # Where a call would cost more than the body.
fused = _inner(inline=True, fastmath={"contract"})  # May round a * b + c once.
any_order = _inner(inline=True, fastmath={"reassoc", "nsz"})  # To vectorise a sum of any length.


def entry(function: _Function, *, columns: int = 0) -> _Function:
    """Compile and cache a kernel that Python calls.

    The first call fixes the argument types, and later calls are not checked against them:
    working out the types of several dozen arrays takes longer than a round does.
    A NamedTuple among the arguments must be `by_reference`, and `pinned`.
    With `columns`, every row that the kernel goes `across` must have that length.
    """
    return cast(_Function, Entry(function, columns))


class Entry:
    """`compiled` is the kernel itself after the first call, for callers who count nanoseconds."""

    def __init__(self, function: Callable[..., Any], columns: int) -> None:
        self._function, self._columns = function, columns
        self.compiled: Callable[..., Any] = self._compile

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)

    def _compile(self, *arguments: Any) -> Any:
        options = {**_INNER, "pipeline_class": program_compiler(self._columns)}
        dispatcher = numba.njit(nogil=True, **options)(self._function)
        dispatcher._cache = cache_for(self._function)
        self.compiled = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return self.compiled(*arguments)


def address_of(step: Callable[..., float], *examples: object) -> int:
    """Compile and cache a kernel for arguments like these, so that `call` can reach it.

    Rules are reached this way so that the ledger is compiled once, not once for each rule.
    A NamedTuple among the arguments must be `by_reference`; `call` passes it so.
    """
    if step not in _callbacks:
        signature = tuple(map(numba.typeof, examples)), types.float64
        callback: Any = CFunc(step, signature, {}, _OPTIONS, program_compiler())
        callback._cache = cache_for(step)
        callback.compile()
        _callbacks[step] = callback
    return int(_callbacks[step].address)


def _call(_context: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        for place, kind in enumerate(arguments):
            if isinstance(kind, types.BaseNamedTuple):
                unpacked[place] = cgutils.alloca_once_value(builder, unpacked[place])
        pointer = ir.FunctionType(ir.DoubleType(), [value.type for value in unpacked]).as_pointer()
        return builder.call(builder.inttoptr(values[0], pointer), unpacked)

    return types.float64(address, arguments), generate


call: Callable[[int, tuple[Any, ...]], float] = intrinsic(_call)
