"""Compiles kernels through numba's documented interface alone, with every index checked."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba import types
from numba.experimental import structref
from numba.extending import register_jitable

from hedgerow.jit.cache import compile_cached

_OPTIONS = {"error_model": "numpy", "boundscheck": True}

larger, smaller = max, min


def register_kernel(function: Callable[..., Any], *, inline: bool, fastmath: object) -> None:
    """Inlining is left to LLVM."""
    register_jitable(fastmath=fastmath, **_OPTIONS)(function)


def compile_entry(function: Callable[..., Any], signature: Any, *, cache: bool) -> Any:
    return numba.njit([signature], cache=cache, nogil=True, **_OPTIONS)(function)


compile_pointer = compile_entry  # numba takes a compiled function as a first-class value.


def struct_builder(cls: Any, field_types: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
    """The numba type of a struct with such fields, and what makes one from their values."""
    type_class, proxy = _structref_classes(cls)

    def build(values: tuple[Any, ...]) -> Any:
        return proxy(*values)

    struct_type = type_class(list(zip(cls.__annotations__, field_types, strict=True)))
    return struct_type, compile_cached(compile_entry, build, (types.Tuple(field_types),))


@cache
def _structref_classes(cls: Any) -> tuple[Any, Any]:
    """They are nested in the struct's class, where numba's cache can find them by name."""
    for name, base in (("Type", types.StructRef), ("Proxy", structref.StructRefProxy)):
        names = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.{name}"}
        setattr(cls, name, type(cls.__name__, (base,), names))
    structref.define_proxy(cls.Proxy, structref.register(cls.Type), list(cls.__annotations__))
    return cls.Type, cls.Proxy
