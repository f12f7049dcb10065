"""How functions are compiled: lazily, without the GIL, and cached on disk.

Compiled code allocates nothing. It writes into its caller's buffers, which spares it reference
counting and lets Ctrl-C through as soon as it returns. A routine can return views only inside a
tuple.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core.typing import templates
from numba.extending import lower_builtin

from sksoftmargin._compile.cache import KernelCache
from sksoftmargin._compile.inlining import OPTIONS, KernelCompiler, call_routine, compile_routine

Function = TypeVar("Function", bound=Callable[..., Any])

_bodies: dict[tuple[Callable[..., Any], type], Callable[..., Any]] = {}
_subroutines: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled: Any = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **OPTIONS)
    with contextlib.suppress(RuntimeError, OSError):  # No cache folder is writable.
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def _register(function: Callable[..., Any], choose_body: Callable[..., Any]) -> None:
    """Where compiled code calls ``function``, run the body chosen for the arguments' types."""
    parameters = inspect.signature(function)

    def compile_for(given: tuple[Any, ...]) -> Any:
        return compile_routine(choose_body(given), given, function not in _subroutines)

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            bound = parameters.bind(*arguments, **keywords)
            bound.apply_defaults()
            given = tuple(
                types.unliteral(each) if isinstance(each, types.Type) else numba.typeof(each)
                for each in bound.args
            )
            return compile_for(given).signature.replace(pysig=parameters)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_routine(context, builder, compile_for(signature.args), values)

    templates.infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(generate)


def routine(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    _register(function, lambda given: function)
    return function


def subroutine(function: Function) -> Function:
    """Give a long :func:`routine` or :func:`method` machine code that all its callers share.

    That saves compiling it into each. A call copies every field of every array in its arguments,
    which takes some ten nanoseconds.
    """
    _subroutines.add(function)
    return function


def method(declaration: Function) -> Function:
    """Declare a routine with one body for each NamedTuple class of its first argument.

    The declaration's own body serves the classes that have none.

    Unlike a jitclass or a function passed as an argument, this leaves its callers cacheable.
    """

    @functools.wraps(declaration)
    def call(owner: Any, *arguments: Any) -> Any:
        return _bodies.get((call, type(owner)), declaration)(owner, *arguments)

    _register(call, lambda given: _bodies.get((call, given[0].instance_class), declaration))
    return cast(Function, call)


def implements(declared: Callable[..., Any], owner: type) -> Callable[[Function], Function]:
    """Make the decorated routine the body of a :func:`method` for one class."""

    def register(body: Function) -> Function:
        _bodies[declared, owner] = body
        return routine(body)

    return register
