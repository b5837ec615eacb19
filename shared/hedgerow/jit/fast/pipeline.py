"""A numba pipeline that optimises a kernel and all that it calls once, as one program.

numba optimises and assembles each function together with everything below it, which for kernels
ten calls deep takes most of the time.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.imputils import lower_constant
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import infer_global
from numba.extending import models, register_model

from hedgerow.jit.fast.simd import VectorLoops


class _Part(JITCodeLibrary):  # type: ignore[misc]
    """A function that only kernels call. It waits, unoptimised, for a program to take it in."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout
        manager = llvm.create_new_module_pass_manager()
        manager.add_sroa_pass()
        manager.add_simplify_cfg_pass()
        manager.run(module, self.codegen._pass_builder())

    def finalize(self) -> None:
        self._finalized = True


class _Program(JITCodeLibrary):  # type: ignore[misc]
    def finalize(self) -> None:
        module = self._final_module
        exported = {function.name for function in self.get_defined_functions()}
        for library in reversed(_all_below(self, {})):
            module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not (function.is_declaration or function.name in exported):
                function.linkage = "internal"
        self._linking_libraries.clear()
        super().finalize()


def _all_below(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Each after all that it calls. The linker drops a function that has no caller yet."""
    for other in library._linking_libraries:
        if other not in found:
            if isinstance(other, _Part):
                _all_below(other, found)
            found[other] = None
    return found


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "hedgerow_lowering"
    lowering_class = VectorLoops


class ProgramCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """For a kernel that is called from Python, or by its address."""

    library: type = _Program

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, name) for step, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class _PartCompiler(ProgramCompiler):
    """For a kernel that only other kernels call."""

    library = _Part

    def define_pipelines(self) -> list[Any]:
        # It has no machine code, so any new built-in method can stand for its entry point.
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: [].clear)
        return super().define_pipelines()


class _PartType(types.Callable, types.Opaque):  # type: ignore[misc]
    """What kernels see of a part. It is compiled once for its argument types, constants or not."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(f"{function.__module__}.{function.__name__}")
        self._function, self._options = function, options

    @cached_property
    def _dispatcher(self) -> Any:
        options = {**self._options, "pipeline_class": _PartCompiler, "no_cpython_wrapper": True}
        return numba.njit(**options)(self._function)

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        plain = tuple(map(types.unliteral, arguments))
        return types.Dispatcher(self._dispatcher).get_call_type(context, plain, keywords)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self._dispatcher.get_overload(signature.args)


register_model(_PartType)(models.OpaqueModel)
lower_constant(_PartType)(lambda context, *_: context.get_dummy_value())


def register_part(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let kernels call this function."""
    infer_global(function, _PartType(function, options))
