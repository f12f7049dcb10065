"""A lock for kernels, which hold it for less time than the operating system takes to wake one."""

import os
import threading
import time
from typing import Any

import numba
from numba.extending import intrinsic, overload

from sksoftmargin._compile.jit import routine
from sksoftmargin._core.typing import Ints

_MAX_SPINS = 200
_interpreted = threading.Lock()


def _exchange(flag: Ints, value: int) -> int:
    """Set ``flag[0]`` and return what it was, in one indivisible step."""
    with _interpreted:
        before, flag[0] = int(flag[0]), value
    return before


@intrinsic
def _atomic_exchange(typing_context: Any, flag: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(flag)(context, builder, arguments[0])
        return builder.atomic_rmw("xchg", array.data, arguments[1], "acq_rel")

    return numba.int64(flag, numba.int64), generate


@overload(_exchange, strict=False)
def _compiled_exchange(flag: Any, value: Any) -> Any:
    return lambda flag, value: _atomic_exchange(flag, value)


def _yield_processor() -> None:
    time.sleep(0)


@overload(_yield_processor)
def _compiled_yield() -> Any:
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    system_call = numba.types.ExternalFunction(name, numba.int32())
    return lambda: system_call()


@routine
def acquire(lock: Ints) -> None:
    n_tries = 0
    while _exchange(lock, 1):
        n_tries += 1
        if n_tries > _MAX_SPINS:  # The holder may be waiting for this very processor.
            _yield_processor()


@routine
def release(lock: Ints) -> None:
    _exchange(lock, 0)
