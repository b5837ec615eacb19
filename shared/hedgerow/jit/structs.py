"""Lets kernels take a large NamedTuple of arrays as one pointer.

numba passes tuples by value, which for several dozen arrays makes every call slow to compile and
to run. Its own structref would do, but needs the reference counts that the kernels go without.
"""

import struct
from typing import Any, TypeVar, cast

import numpy as np
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

_Class = TypeVar("_Class", bound=type)
_Tuple = TypeVar("_Tuple", bound=tuple[Any, ...])
_FORMATS = {bool: "?", int: "q", float: "d"}


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference[{target}]")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()


def by_reference(cls: _Class) -> _Class:
    """Decorates a NamedTuple that Python builds and kernels only read fields from."""
    typeof_impl.register(cls)(
        lambda value, context: _Reference(typeof_impl.dispatch(tuple)(value, context))
    )
    return cls


class _Pinned(int):
    """The address of a tuple laid out as kernels read it. It keeps the tuple's arrays alive."""

    value: tuple[Any, ...]
    kept: list[object]


def pinned(value: _Tuple) -> _Tuple:
    """What to pass to an `entry` kernel in place of a `by_reference` tuple, once or many times."""
    formats: list[str] = []
    numbers: list[Any] = []
    kept: list[Any] = []
    for field in value:
        if isinstance(field, np.ndarray):
            # numba's array: two unused pointers, size, item size, data, shape and strides.
            words = [0, 0, field.size, field.itemsize, field.ctypes.data]
            words += [*field.shape, *field.strides]
        elif isinstance(field, np.void):
            words = [field.base.ctypes.data]  # type: ignore[attr-defined]
        elif isinstance(field, tuple | _Pinned):
            kept.append(field if isinstance(field, _Pinned) else pinned(field))
            words = [kept[-1]]
        else:
            words = [field]
        formats.append(_FORMATS.get(type(field), "q") * len(words))
        numbers += words
    memory = np.frombuffer(struct.pack("".join(formats) + "0q", *numbers), np.int64)
    address = _Pinned(memory.ctypes.data)
    address.value, address.kept = value, [*kept, memory]
    return cast(_Tuple, address)


typeof_impl.register(_Pinned)(lambda address, _context: typeof(address.value))


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(
            manager, reference, manager[reference.target].get_value_type().as_pointer()
        )


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return self.context.resolve_getattr(reference.target, name)


def _load_field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    place = reference.target.fields.index(name)
    field = cgutils.gep_inbounds(builder, pointer, 0, place)
    value = _load_constant(builder, field)
    if isinstance(kind := reference.target[place], types.Array):
        # LLVM forgets that a whole struct was constant when it picks a part of it.
        data, shape = map(context.data_model_manager[kind].get_field_position, ("data", "shape"))
        for path in [data], *([shape, axis] for axis in range(kind.ndim)):
            part = _load_constant(builder, cgutils.gep_inbounds(builder, field, 0, *path))
            value = builder.insert_value(value, part, path)
    return value


def _load_constant(builder: Any, pointer: Any) -> Any:
    """Otherwise LLVM would load it again after each write to an array."""
    value = builder.load(pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _unbox(reference: _Reference, address: Any, context: Any) -> Any:
    pointer = context.pyapi.long_as_voidptr(address)
    return NativeValue(context.builder.bitcast(pointer, context.context.get_value_type(reference)))


lower_getattr_generic(_Reference)(_load_field)
unbox(_Reference)(_unbox)
