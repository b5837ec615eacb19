"""What makes functions into kernels, and how Python's values reach them.

Kernels allocate nothing: Python owns every array.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, cast, dataclass_transform

import numba
import numpy as np
from numba import types

from hedgerow.jit.cache import awaits_compiling, compile_cached
from hedgerow.jit.mode import compiler

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_types: dict[Any, Any] = {}


def _decorator(*, inline: bool, fastmath: object = False) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        compiler.register_kernel(function, inline=inline, fastmath=fastmath)
        return function

    return register


# For functions that only other kernels call.
kernel = _decorator(inline=False)
inlined = _decorator(inline=True)  # Where a call would cost more than the body.
fused = _decorator(inline=True, fastmath={"contract"})  # May round a * b + c once.
any_order = _decorator(inline=True, fastmath={"reassoc", "nsz"})  # To vectorise any sum.


def expanded(function: _Function) -> _Function:
    """For one that gives a tuple with a record in it, which numba can copy in but not return."""
    return cast(_Function, numba.njit(inline="always")(function))


class Native(NamedTuple):
    """A value in the form that compiled code takes, and its numba type."""

    value: Any
    type: Any


@dataclass_transform(frozen_default=True)
class Struct:
    """Arrays, records, numbers, functions and other structs, which a kernel takes as one pointer.

    Only Python can make one. What kernels make for each other is a NamedTuple, passed by value.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    @cached_property
    def native(self) -> Native:
        values, field_types = zip(*map(_native, vars(self).values()), strict=True)
        key = type(self), *map(id, field_types)
        if key not in _types:
            _types[key] = compiler.struct_builder(type(self), field_types)
        struct_type, build = _types[key]
        return Native(build(values), struct_type)


class entry(Generic[_Arguments, _Result]):
    """Decorates a kernel that Python calls. It is compiled for each set of argument types."""

    def __init__(self, function: Callable[_Arguments, _Result]) -> None:
        self._function = function
        self._compiled: dict[tuple[int, ...], Callable[..., _Result]] = {}

    def __call__(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        return self.bind(*arguments, **keywords)()

    @property
    def awaits_compiling(self) -> bool:
        return not self._compiled and awaits_compiling(self._function)

    def bind(
        self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs
    ) -> Callable[[], _Result]:
        """The call with its types checked once, for a caller who repeats it on the same arrays."""
        values, signature = zip(*map(_native, arguments), strict=True)
        key = tuple(map(id, signature))
        if key not in self._compiled:
            self._compiled[key] = compile_cached(compiler.compile_entry, self._function, signature)
        bound = partial(self._compiled[key], *values, **keywords)
        vars(bound)["arguments"] = arguments  # A struct's pointer does not keep its arrays alive.
        return bound


def pointer_to(function: Callable[..., float], *examples: object) -> Any:
    """A kernel compiled for arguments like these, as a field that a struct's readers can call."""
    signature = types.float64(*(_native(example).type for example in examples))
    compiled = compile_cached(compiler.compile_pointer, function, signature)
    return Native(compiled, types.FunctionType(signature))


def _native(value: Any) -> Native:
    """Types are remembered, since `numba.typeof` takes longer than a round does."""
    if isinstance(value, np.ndarray):
        key: Any = value.dtype, value.ndim, value.flags.num
    elif isinstance(value, Struct | Native):
        return value if isinstance(value, Native) else value.native
    elif isinstance(value, np.generic | int | float):
        key = getattr(value, "dtype", type(value))
    else:
        key = numba.typeof(value)
    if key not in _types:
        _types[key] = numba.typeof(value)
    return Native(value, _types[key])
