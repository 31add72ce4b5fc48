"""Optimise code once. Numba would do so for every function, and again in each caller, and in each caller of that."""

from typing import Any

from numba.core import codegen, compiler


class Library(codegen.JITCodeLibrary):
    """A kernel with its helpers. The passes that we skip prepare to prune reference counts, and it has none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class HelperLibrary(Library):
    """Holds a helper as it was lowered, for its callers to optimise."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Compiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = self.state.flags.forceinline
        kind = HelperLibrary if self.state.flags.forceinline else Library
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
