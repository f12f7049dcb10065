"""Vectors of labels, for loops along the rows of a table.

A row is often 9 or 26 numbers long. The compiler's own vector loops spend more than that on their
set-up and remainder, so the kernels step along a row in explicit vectors::

    for k in range(0, table.shape[1], LANES):
        store(table, i, k, 2.0 * load(table, i, k))

The hottest loops step in *bands* instead, which fill several registers. Where a band sticks out of
its row, its registers slide back to the row's end and overlap. That takes neither a mask nor a
remainder, but a band cannot be summed, and only goes with bands of tables of the same width.

Each function's Python body says what it does, and is what runs with the JIT off.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core.typing import templates
from numba.extending import lower_builtin

from sksoftmargin._compile.instructions import BAND as BAND
from sksoftmargin._compile.instructions import LANES as LANES
from sksoftmargin._compile.instructions import Emitter, VectorType
from sksoftmargin._compile.jit import Function
from sksoftmargin._core.typing import Array, Floats

Lanes: TypeAlias = Any  # or a band

_lanes, _band = VectorType(LANES), VectorType(BAND)
_PLACE = types.Array, types.Integer, types.Integer


def _compiled_as(
    emit: Callable[..., Any], returns: Any, *accepted: Any
) -> Callable[[Function], Function]:
    """Have kernels run ``emit``'s instructions where they call a function with these types.

    ``returns`` is a type, or a function of the operands' types.
    """

    class Typing(templates.AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            if len(operands) != len(accepted) or not all(map(isinstance, operands, accepted)):
                return None
            result = returns if isinstance(returns, types.Type) else returns(*operands)
            return templates.signature(result, *operands)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature)
        return emit(emitter, *map(emitter.operand, arguments, signature.args))

    def register(function: Function) -> Function:
        template = type(function.__name__, (Typing,), {"key": function})
        templates.infer_global(function, types.Function(template))
        lower_builtin(function, *accepted)(generate)
        return function

    return register


def _the_vector(*operands: Any) -> Any:
    return next(each for each in operands if isinstance(each, VectorType))


def _define_operator(function: Any, instruction: str) -> None:
    def emit(emitter: Emitter, left: Any, right: Any) -> Any:
        return getattr(emitter.builder, instruction)(left, right, flags=["contract"])

    for operands in (VectorType, VectorType), (VectorType, types.Float), (types.Float, VectorType):
        _compiled_as(emit, _the_vector, *operands)(function)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


class _Interpreted(np.ndarray[Any, Any]):
    """Lanes with the JIT off. As in compiled code, ``+=`` makes a new value."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return self + other


def _filled(values: Floats, width: int, fill: float) -> Lanes:
    return np.concatenate([values, np.full(width - len(values), fill)]).view(_Interpreted)


@_compiled_as(lambda emitter, value: value, _lanes, types.Float)
def splat(value: float) -> Lanes:
    return np.full(LANES, value).view(_Interpreted)


@_compiled_as(Emitter.load, _lanes, *_PLACE, types.Float)
def load_or(table: Floats, i: int, k: int, fill: float) -> Lanes:
    """Return ``table[i, k : k + LANES]``, with ``fill`` past the end of the row."""
    return _filled(table[i, k : k + LANES], LANES, fill)


@_compiled_as(Emitter.load, _lanes, *_PLACE)
def load(table: Floats, i: int, k: int) -> Lanes:
    return load_or(table, i, k, 0.0)


@_compiled_as(Emitter.store, types.none, *_PLACE, VectorType)
def store(table: Floats, i: int, k: int, values: Lanes) -> None:
    """Write lanes or a band to ``table[i, k:]``, and nothing past the end of the row."""
    table[i, k : k + len(values)] = values[: table.shape[1] - k]


@_compiled_as(lambda emitter, value: value, _band, types.Float)
def splat_band(value: float) -> Lanes:
    return np.full(BAND, value).view(_Interpreted)


@_compiled_as(Emitter.load, _band, *_PLACE)
def load_band(table: Floats, i: int, k: int) -> Lanes:
    """Return ``table[i, k : k + BAND]``. What fills the rest of the band is not defined."""
    return _filled(table[i, k : k + BAND], BAND, np.nan)


@_compiled_as(Emitter.maximum, _the_vector, VectorType, VectorType)
@_compiled_as(Emitter.maximum, _the_vector, VectorType, types.Float)
def maximum(left: Lanes, right: Lanes) -> Lanes:
    return np.maximum(left, right)


@_compiled_as(Emitter.minimum, _the_vector, VectorType, VectorType)
@_compiled_as(Emitter.minimum, _the_vector, VectorType, types.Float)
def minimum(left: Lanes, right: Lanes) -> Lanes:
    return np.minimum(left, right)


@_compiled_as(Emitter.total, types.float64, VectorType)
def total(values: Lanes) -> float:
    return float(values.sum())


@_compiled_as(Emitter.largest, types.float64, VectorType)
def largest(values: Lanes) -> float:
    return float(values.max())


@_compiled_as(Emitter.exp, _the_vector, VectorType)
def exp(values: Lanes) -> Lanes:
    """Return exp of values up to 709; those below -708, and NaN, give 0."""
    return np.where(values > -708.0, np.exp(values), 0.0)


@_compiled_as(Emitter.prefetch, types.none, types.Array, types.Integer)
def prefetch(array: Array, index: int) -> None:
    """Ask for ``array.flat[index]`` to be brought into the cache. Any index is harmless."""


@_compiled_as(lambda emitter, table: emitter.flat(table, table), lambda table: table, types.Array)
def flat(table: Floats) -> Floats:
    """Return a contiguous table as one long row. (numba's own reshape calls into C.)"""
    return table.reshape(1, table.size)


@_compiled_as(Emitter.flat, lambda table, other: table, types.Array, types.Array)
def flat_like(table: Floats, other: Floats) -> Floats:
    """Return the start of a table as one row, as long as ``flat(other)``."""
    return flat(table)[:, : other.size]


@_compiled_as(Emitter.same, lambda array: array.copy(readonly=True), types.Array)
def read_only(array: Array) -> Array:
    """Forget whether an array is writable, so that one subroutine serves both kinds."""
    return array


@_compiled_as(Emitter.same, lambda array: array.copy(readonly=True, layout="A"), types.Array)
def strided(array: Array) -> Array:
    """Forget its layout as well."""
    return array
