"""Lets kernels take a `Struct` as a bare pointer to its fields.

numba's own structref, which `plain` uses, needs the reference counts that these kernels go without.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, class_name: str, fields: dict[str, Any]) -> None:
        self.class_name, self.fields = class_name, fields
        super().__init__(f"{class_name}{fields}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.class_name, ()


def struct_builder(cls: Any, field_types: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
    """The numba type of a struct with such fields, and what makes one from their values."""
    formats, converters = zip(*map(_layout, field_types), strict=True)
    pack = struct.Struct("".join(formats) + "0q").pack

    def build(values: tuple[Any, ...]) -> bytes:
        pairs = zip(converters, values, strict=True)
        return pack(*[word for convert, value in pairs for word in convert(value)])

    fields = dict(zip(cls.__annotations__, field_types, strict=True))
    return _Reference(cls.__name__, fields), build


def _layout(field: Any) -> tuple[str, Callable[[Any], tuple[Any, ...]]]:
    """How numba lays out a field, as a format for `struct` and the numbers to pack."""
    if isinstance(field, types.Array):  # Two unused pointers come first.
        return f"{5 + 2 * field.ndim}q", lambda array: (
            (0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides)
        )
    if isinstance(field, types.Record):
        return "q", lambda record: (np.frombuffer(record, np.uint8).ctypes.data,)
    if isinstance(field, _Reference | types.ExternalFunctionPointer):
        return "q", lambda target: (ctypes.cast(target, ctypes.c_void_p).value,)
    if isinstance(field, types.FunctionType):  # Of its three addresses, only the last is called.
        return "3q", lambda address: (0, 0, address)
    formats = {types.boolean: "?", types.int64: "q", types.float64: "d"}
    if field not in formats:
        raise TypeError(f"a Struct cannot hold a value of type {field}")
    return formats[field], lambda number: (number,)


@register_model(_Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        fields = manager[types.Tuple(list(reference.fields.values()))]
        super().__init__(manager, reference, fields.get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.fields.get(name)


def _load_field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    field = cgutils.gep_inbounds(builder, pointer, 0, list(reference.fields).index(name))
    value = _load_constant(builder, field)
    if isinstance(kind := reference.fields[name], types.Array):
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


def _unbox(reference: _Reference, packed: Any, context: Any) -> Any:
    pointer = context.pyapi.bytes_as_string(packed)
    return NativeValue(context.builder.bitcast(pointer, context.context.get_value_type(reference)))


lower_getattr_generic(_Reference)(_load_field)
unbox(_Reference)(_unbox)
