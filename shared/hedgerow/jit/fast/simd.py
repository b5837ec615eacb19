"""Makes each loop `across` a row into vector instructions and nothing else.

Left to itself LLVM wraps each loop in checks for overlap, an unrolled copy and a remainder. With
a dozen experts those cost several times what the arithmetic does.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, lowering
from numba.core.analysis import compute_cfg_from_blocks
from numba.extending import intrinsic

from hedgerow.schema.arrays import LANES


class VectorLoops(lowering.Lower):  # type: ignore[misc]
    """Tells LLVM what `across` promises."""

    def pre_lower(self) -> None:
        super().pre_lower()
        loops = compute_cfg_from_blocks(self.blocks).loops().values()
        self._loops = [loop for loop in loops if any(map(self._ends_in_across, loop.entries))]
        self._headers = {id(self.blocks[loop.header]) for loop in self._loops}
        self._looping = {id(self.blocks[label]) for loop in self._loops for label in loop.body}
        self._lowered: dict[int, list[ir.Block]] = {}  # What each of numba's blocks became.

    def _ends_in_across(self, label: int) -> bool:
        """Whether the last two things that the block works out are `iter(across(...))`."""
        last = list(self.blocks[label].find_exprs())[-2:]
        calls = [step.op for step in last] == ["call", "getiter"]
        return calls and self.typeof(last[0].func.name).name == "hedgerow.jit.rowops.across"

    def lower_block(self, block: Any) -> None:
        first, before = self.builder.block, len(self.function.blocks)
        self._in_loop, self._in_header = id(block) in self._looping, id(block) in self._headers
        super().lower_block(block)
        self._lowered[id(block)] = [first, *self.function.blocks[before:]]

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if self._in_header and expression.op == "iternext":
            return self._advance(kind, expression.value.name)
        value = super().lower_expr(kind, expression)
        if self._in_loop and expression.op == "inplace_binop" and value.opname == "fadd":
            value.flags += ["reassoc", "nsz"]
        return value

    def _advance(self, pair: Any, iterator: str) -> Any:
        """numba's own step has a branch, and LLVM can lose the loop's hints in removing that."""
        builder, result = self.builder, self.context.make_helper(self.builder, pair)
        steps = self.context.make_helper(builder, self.typeof(iterator), self.loadvar(iterator))
        result.first = index = builder.load(steps.iter)
        builder.store(builder.add(index, index.type(1), flags=["nuw", "nsw"]), steps.iter)
        result.second = builder.icmp_unsigned("<", index, steps.stop)
        return result._getvalue()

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


def _extremum(name: str) -> Any:
    """LLVM vectorises a running maximum only if it is told that there is no NaN."""

    def typed(_context: Any, first: Any, second: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.f64")
            return builder.call(function, values, fastmath=("nnan", "nsz"))

        return types.float64(types.float64, types.float64), generate

    return intrinsic(typed)


larger, smaller = _extremum("maxnum"), _extremum("minnum")
