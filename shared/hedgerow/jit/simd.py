"""Loops over the experts' columns, which compile to vector instructions and nothing else.

Left to itself LLVM wraps each loop in checks for overlap, an unrolled copy and a remainder. With
a dozen experts those cost several times what the arithmetic does.
"""

from collections.abc import Iterable, Sized
from functools import cache
from typing import Any, Final

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils, lowering
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

LANES: Final = 8
_FIXED = "hedgerow.columns"


@cache
def padded_width(experts: int) -> int:
    """Columns for this many experts, and at least one to spare.

    It depends on nothing else, so sums round the same way however the events were batched.
    """
    width = LANES
    while width <= experts:
        width += LANES * max(1, width // 64)
    return width


def across(row: Sized) -> Iterable[int]:
    """The places in a row whose length is a positive multiple of LANES.

    No turn of the loop may read or write what another turn writes. Sums made with `+=` are taken
    in a different order, and all other arithmetic is as written.
    """
    return range(len(row))


def fixed_columns(columns: int) -> Any:
    """The module that gives a program's rows this length, or with 0 leaves them their own."""
    return llvm.parse_assembly(f"define i64 @{_FIXED}() alwaysinline {{ ret i64 {columns} }}")


class _Places(types.SimpleIteratorType):  # type: ignore[misc]
    pass


_PLACES = _Places("places", types.intp)
type_callable(across)(lambda _context: lambda row: _PLACES)


@register_model(_Places)
class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Places) -> None:
        members = [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp)]
        super().__init__(manager, kind, members)


def _begin(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shape = context.make_array(signature.args[0])(context, builder, values[0]).shape
    length, places = builder.extract_value(shape, 0), context.make_helper(builder, _PLACES)
    places.next = cgutils.alloca_once_value(builder, length.type(0))
    kind = ir.FunctionType(length.type, [])
    fixed = builder.call(cgutils.get_or_insert_function(builder.module, kind, _FIXED), [])
    whole = builder.and_(length, length.type(2**31 - LANES))
    places.stop = builder.select(cgutils.is_null(builder, fixed), whole, fixed)
    if context.enable_boundscheck:
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", places.stop, length)):
            context.call_conv.return_user_exc(builder, IndexError, ("a row is not padded",))
    builder.assume(builder.icmp_unsigned("!=", places.stop, length.type(0)))
    return places._getvalue()


def _advance(context: Any, builder: Any, _signature: Any, values: Any, result: Any) -> None:
    places = context.make_helper(builder, _PLACES, values[0])
    place = builder.load(places.next)
    builder.store(builder.add(place, place.type(1), flags=["nuw", "nsw"]), places.next)
    result.set_valid(builder.icmp_unsigned("<", place, places.stop))
    result.yield_(place)


lower_builtin(across, types.Array)(_begin)
lower_builtin("iternext", _Places)(iternext_impl(RefType.UNTRACKED)(_advance))


class ColumnLoops(lowering.Lower):  # type: ignore[misc]
    """Tells LLVM what `across` promises."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self._loops = [
            loop
            for loop in compute_cfg_from_blocks(self.blocks).loops().values()
            for step in self.blocks[loop.header].find_exprs("iternext")
            if self.typeof(step.value.name) == _PLACES and not self.context.enable_boundscheck
        ]
        self._looping = {id(self.blocks[label]) for loop in self._loops for label in loop.body}
        self._lowered: dict[int, list[ir.Block]] = {}  # What each of numba's blocks became.

    def lower_block(self, block: Any) -> None:
        first, before = self.builder.block, len(self.function.blocks)
        self._in_loop = id(block) in self._looping
        super().lower_block(block)
        self._lowered[id(block)] = [first, *self.function.blocks[before:]]

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        value = super().lower_expr(kind, expression)
        if self._in_loop and expression.op == "inplace_binop" and value.opname == "fadd":
            value.flags += ["reassoc", "nsz"]
        return value

    def post_lower(self) -> None:
        super().post_lower()
        for loop in self._loops:
            body = [each for label in loop.body for each in self._lowered[id(self.blocks[label])]]
            _mark(self.module, self.blkmap[loop.header], body)


def _mark(module: ir.Module, header: ir.Block, body: list[ir.Block]) -> None:
    accesses, loop = _Distinct(module), _Distinct(module)

    def hint(name: str, *values: Any) -> Any:
        return module.add_metadata([f"llvm.loop.{name}", *values])

    loop.operands = (
        loop,
        hint("parallel_accesses", accesses),
        hint("vectorize.width", ir.IntType(32)(LANES)),
        hint("interleave.count", ir.IntType(32)(1)),
        # A loop of fixed length is to be unrolled after it is vectorised, and not before.
        hint("unroll.disable"),
        hint(
            "vectorize.followup_all",
            hint("isvectorized", ir.IntType(32)(1)),
            hint("unroll.runtime.disable"),
        ),
    )
    for block in body:
        for instruction in block.instructions:
            if isinstance(instruction, ir.LoadInstr | ir.StoreInstr | ir.CallInstr):
                instruction.set_metadata("llvm.access.group", accesses)
        if header in block.terminator.operands:
            block.terminator.set_metadata("llvm.loop", loop)


class _Distinct(ir.MDValue):  # type: ignore[misc]
    """Metadata that equals only itself."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, module: ir.Module) -> None:
        super().__init__(module, (), name=str(len(module.metadata)))

    def descr(self, pieces: list[str]) -> None:
        pieces.append("distinct ")
        super().descr(pieces)
