"""A compiler pipeline for routines, which only ever run inlined in a kernel.

numba would optimise each routine and make machine code for it, and then do so again in each of its
callers. Leaving both to the kernel saves a fifth of the time of compiling.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _InlineOnlyLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and b"alwaysinline" in b" ".join(function.attributes):
                function.linkage = binding.Linkage.available_externally


class InlineOnly(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        generator = self.state.targetctx.codegen()
        self.state.library = _InlineOnlyLibrary(generator, function.__qualname__)
        return super().compile_extra(function)
