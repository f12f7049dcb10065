"""numba's compiler, cut down to what kernels need. All use of its internals for speed is here.

Left to itself, numba would optimise each routine and make machine code for it, do so again in each
of its callers, and take every NamedTuple apart at every call. Here a routine is only translated to
LLVM, and is optimised with the kernel or subroutine that it ends up in.

Each percentage is roughly how much longer a chain's first fit compiles without that patch alone.
"""

import copy
import functools
import gc
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import codegen, compiler, compiler_machinery, ir, lowering, registry, typed_passes
from numba.extending import models, register_model

OPTIONS = {
    # Full fastmath would assume that there is no -inf, which is how a label is forbidden.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
# Passes for array expressions, and for numba's own kind of inlining, find nothing to do (45%).
_NOT_NEEDED = typed_passes.NopythonRewrites, typed_passes.InlineOverloads


class _Whole(types.Type):
    """An argument that is passed as one value, not field by field (10%)."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        super().__init__(f"Whole{inner._code}")


@register_model(_Whole)
class _WholeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, whole: _Whole) -> None:
        super().__init__(manager, whole, manager.lookup(whole.inner).get_value_type())


class _Lower(lowering.Lower):
    """Translates to LLVM with fewer instructions for the optimiser to remove."""

    def init(self) -> None:
        super().init()
        if self.flags.no_cpython_wrapper:
            self.fndesc.argtypes = tuple(map(_Whole, self.fndesc.argtypes))
        # What is assigned only once, at the start, needs no slot on the stack (20%).
        for assignment in self.blocks[min(self.blocks)].find_insts(ir.Assign):
            if len(self.func_ir._definitions[assignment.target.name]) == 1:
                self._singly_assigned_vars.add(assignment.target.name)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "sksoftmargin_lowering"
    lowering_class = _Lower


@functools.cache
def _typing_context() -> Any:
    """Return a view of numba's that does not try every meaning of ``+`` at each use (15%)."""
    context = copy.copy(registry.cpu_target.typing_context)
    resolve = context.resolve_function_type
    remembered = functools.cache(lambda function, given: resolve(function, given, {}))

    def resolve_once(function: Any, given: Any, keywords: Any) -> Any:
        if keywords or not all(isinstance(each, types.Type) for each in given):
            return resolve(function, given, keywords)
        return remembered(function, tuple(given))

    context.resolve_function_type = resolve_once
    return context


class _Compiler(compiler.Compiler):
    def __init__(self, typing_context: Any, *arguments: Any) -> None:
        super().__init__(_typing_context(), *arguments)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in _NOT_NEEDED
        ]
        pipeline.finalize()
        return [pipeline]


class _Library(codegen.JITCodeLibrary):
    """Machine code for a function, with all the routines that it reaches inlined."""

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for callee in library._linking_libraries if isinstance(library, _Routine) else ():
                self.add_linking_library(callee)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # It only unpacks the arguments (15%).
                function.attributes.update(["noinline", "optnone"])
        super().add_ir_module(module)

    def finalize(self) -> None:
        # numba's own functions are only linked in if something before them calls them.
        self._linking_libraries.sort(key=lambda library: not isinstance(library, _Routine))
        self.enable_object_caching()
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        # Functions are optimised once they are inlined, and need not be before (20%).
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and b"alwaysinline" in b" ".join(function.attributes):
                function.linkage = binding.Linkage.internal
        # One run of the passes, where numba makes two (15%).
        passes = self._codegen._module_pass_manager()
        # From numba 0.62 on, the passes come with their builder.
        manager, *builder = passes if isinstance(passes, tuple) else [passes]
        manager.run(self._final_module, *builder)


class _Routine(_Library):
    def finalize(self) -> None:
        self._finalized, self._shared_module = True, self._final_module


class _Subroutine(_Library):
    def _get_module_for_linking(self) -> Any:
        return binding.parse_assembly("")  # Its callers find the machine code by its name.

    @functools.cached_property
    def machine_code(self) -> Any:
        return self.serialize_using_object_code()


def subroutines_of(library: Any) -> list[Any]:
    """Return the machine code that a kernel calls, each piece after those that it calls."""
    pieces = []
    for callee in library._linking_libraries:
        if isinstance(callee, _Subroutine):
            pieces += [*subroutines_of(callee), callee.machine_code]
    return list(dict.fromkeys(pieces))


@functools.cache
def load_subroutine(machine_code: Any) -> Any:
    return registry.cpu_target.target_context.codegen().unserialize_library(machine_code)


class KernelCompiler(_Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        was_collecting = gc.isenabled()
        gc.disable()  # Compiling makes millions of objects, and next to no garbage (10%).
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


@functools.cache
def compile_routine(body: Callable[..., Any], arguments: tuple[Any, ...], inlines: bool) -> Any:
    target, flags = registry.cpu_target, compiler.Flags()
    target.options.parse_as_flags(flags, OPTIONS | {"forceinline": inlines})
    flags.no_compile = flags.no_cpython_wrapper = True
    contexts = target.typing_context, target.target_context
    library = (_Routine if inlines else _Subroutine)(contexts[1].codegen(), body.__qualname__)
    return _Compiler(*contexts, library, arguments, None, flags, {}).compile_extra(body)


def call_routine(context: Any, builder: Any, compiled: Any, values: Any) -> Any:
    context.add_linking_libs([compiled.library])
    signature = compiled.signature.replace(args=compiled.fndesc.argtypes)
    return context.call_internal(builder, compiled.fndesc, signature, values)
