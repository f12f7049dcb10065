"""How functions are compiled: lazily, without the GIL, and cached on disk.

Compiled code allocates nothing. It writes into its caller's buffers, which spares it reference
counting and lets Ctrl-C through as soon as it returns. A routine can return views only inside a
tuple.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from sksoftmargin._compile.cache import KernelCache
from sksoftmargin._compile.inlining import InlineOnly

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that there is no -inf, which is how a label is forbidden.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
# A call would copy every field of every array in its arguments.
_INLINED = {**_OPTIONS, "forceinline": True, "pipeline_class": InlineOnly}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled: Any = numba.njit(function, nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError, OSError):  # No cache folder is writable.
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, register_jitable(**_INLINED)(function))


_bodies: dict[tuple[Callable[..., Any], type], Callable[..., Any]] = {}


def method(declaration: Function) -> Function:
    """Declare a routine with one body for each NamedTuple class of its first argument.

    The declaration's own body serves the classes that have none.

    Unlike a jitclass or a function passed as an argument, this leaves its callers cacheable.
    """

    @functools.wraps(declaration)
    def call(owner: Any, *arguments: Any) -> Any:
        return _bodies.get((call, type(owner)), declaration)(owner, *arguments)

    @overload(call, jit_options=_INLINED, strict=False)
    @functools.wraps(declaration)
    def choose_body(owner: Any, *arguments: Any) -> Callable[..., Any]:
        return _bodies.get((call, owner.instance_class), declaration)

    return cast(Function, call)


def implements(declared: Callable[..., Any], owner: type) -> Callable[[Function], Function]:
    """Make the decorated routine the body of a :func:`method` for one class."""

    def register(body: Function) -> Function:
        _bodies[declared, owner] = body
        return routine(body)

    return register
