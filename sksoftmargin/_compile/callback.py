"""Calling Python from a kernel.

A kernel sees a `PythonFunction` as the address of an object, so one compiled version serves every
function and none enters the cache. The call goes through CPython's C API. An exception, Ctrl-C
included, ends the kernel and reaches its caller as itself, where a ctypes callback would lose it.
"""

from abc import ABC, abstractmethod
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload,
    register_model,
    typeof_impl,
    unbox,
)


class PythonFunction(ABC):
    """A function that can be a kernel's argument."""

    @abstractmethod
    def __call__(self, index: int, number: float, /) -> float: ...


def call_python(function: PythonFunction, index: int, number: float) -> float:
    """Call the function with the GIL held."""
    return function(int(index), float(number))


class _AddressType(numba.types.Opaque):
    pass


_ADDRESS = _AddressType("PythonFunction")
register_model(_AddressType)(models.OpaqueModel)
typeof_impl.register(PythonFunction)(lambda function, context: _ADDRESS)
# The kernel's caller keeps the object alive.
unbox(_AddressType)(lambda kind, address, context: NativeValue(address))


@intrinsic
def _call(typing_context: Any, function: Any, index: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        api = context.get_python_api(builder)
        gil = api.gil_ensure()
        boxed = [api.long_from_longlong(arguments[1]), api.float_from_double(arguments[2])]
        result = api.call_function_objargs(arguments[0], boxed)
        for each in boxed:
            api.decref(each)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            api.gil_release(gil)
            context.call_conv.return_exc(builder)
        value = api.float_as_double(result)
        api.decref(result)
        api.gil_release(gil)
        return value

    return numba.float64(_ADDRESS, numba.int64, numba.float64), emit


@overload(call_python, strict=False, jit_options={"_nrt": False})
def _compile_call(function: Any, index: Any, number: Any) -> Any:
    return lambda function, index, number: _call(function, index, number)
