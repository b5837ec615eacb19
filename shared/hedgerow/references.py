"""Lets kernels pass a large NamedTuple of arrays as one pointer.

numba passes tuples by value, which for several dozen arrays makes every call slow to compile and
to run. Its own structref would do, but needs the reference counts that the kernels go without.
"""

import struct
from typing import Any, TypeVar

from numba import types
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
_OBVAL_OFFSET = object.__basicsize__ + struct.calcsize("n")  # After PyObject_VAR_HEAD.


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


def _load_field(_context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    place = reference.target.fields.index(name)
    field = builder.load(cgutils.gep_inbounds(builder, pointer, 0, place))
    # Otherwise LLVM reloads it after each write to an array, and cannot vectorise the loop.
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


def _unbox(reference: _Reference, value: Any, context: Any) -> Any:
    # The tuple lives on the stack of the call from Python, which outlasts every kernel under it.
    builder, python = context.builder, context.pyapi
    pointer = cgutils.alloca_once(builder, context.context.get_value_type(reference.target))
    failed = cgutils.false_bit
    for place, kind in enumerate(reference.target):
        item = python.tuple_getitem(value, place)
        native = (
            _unbox_record(kind, item, context)
            if isinstance(kind, types.Record)
            else context.unbox(kind, item)
        )
        builder.store(native.value, cgutils.gep_inbounds(builder, pointer, 0, place))
        failed = builder.or_(failed, native.is_error)
    return NativeValue(pointer, is_error=failed)


def _unbox_record(kind: Any, record: Any, context: Any) -> Any:
    """Read `obval` of numpy's PyVoidScalarObject. numba asks for a buffer, which is far slower."""
    address = cgutils.pointer_add(context.builder, record, _OBVAL_OFFSET)
    pointer = context.context.get_value_type(kind).as_pointer()
    return NativeValue(context.builder.load(context.builder.bitcast(address, pointer)))


lower_getattr_generic(_Reference)(_load_field)
unbox(_Reference)(_unbox)
