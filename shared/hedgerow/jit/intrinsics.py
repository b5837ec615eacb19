"""Two machine instructions that numba has no word for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _prefetch(_context: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        item = _item_pointer(context, builder, array, values)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [item.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [item, word(1), word(3), word(1)])  # To write, keep, and as data.

    return types.void(array, place), generate


prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)


def _word_at(_context: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        item = _item_pointer(context, builder, array, values)
        return builder.load(builder.bitcast(item, ir.IntType(64).as_pointer()), align=1)

    return types.int64(array, place), generate


word_at: Callable[[Any, int], int] = intrinsic(_word_at)  # Eight bytes from any place in an array.


def _item_pointer(context: Any, builder: Any, array: Any, values: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
