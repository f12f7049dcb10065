"""Vectors of ``LANES`` labels, for loops along the rows of a table.

A row is often 9 or 26 numbers long. The compiler's own vector loops spend more than that on their
set-up and remainder, so the kernels step along a row in explicit, masked vectors::

    for k in range(0, table.shape[1], LANES):
        store(table, i, k, 2.0 * load(table, i, k))

Each function's Python body says what it does, and is what runs with the JIT off.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from sksoftmargin._compile.jit import Function
from sksoftmargin._utils.typing import Array, Floats

LANES = 16
Lanes: TypeAlias = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_NAME = f"v{LANES}f64"
_ALIGNMENT = ir.IntType(32)(8)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
_AS_FIRST = object()  # A result of the type of the first operand.


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


class _Emitter:
    """The few LLVM instructions that the functions below are made of."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def call(self, name: str, returns: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments, fastmath=flags)

    def broadcast(self, scalar: Any) -> Any:
        vector = ir.VectorType(scalar.type, LANES)(None)
        first = self.builder.insert_element(vector, scalar, ir.IntType(32)(0))
        lane_zero = ir.VectorType(ir.IntType(32), LANES)(None)
        return self.builder.shuffle_vector(first, vector, lane_zero)

    def operand(self, value: Any, numba_type: Any) -> Any:
        """Turn a table into (type, array), a float into a vector, and an index into int64."""
        if isinstance(numba_type, types.Array):
            return numba_type, self.context.make_array(numba_type)(
                self.context, self.builder, value
            )
        if isinstance(numba_type, types.Integer):
            return self.context.cast(self.builder, value, numba_type, types.int64)
        return self.broadcast(value) if numba_type == types.float64 else value

    def address(self, table: Any, i: Any, k: Any) -> tuple[Any, Any]:
        """Return a pointer to ``table[i, k]`` and the mask of the lanes within the row."""
        table_type, array = table
        if (table_type.ndim, table_type.layout, table_type.dtype) != (2, "C", types.float64):
            raise TypeError(f"Lanes need a contiguous table of float64, not {table_type}.")
        pointer = cgutils.get_item_pointer(
            self.context,
            self.builder,
            table_type,
            array,
            [i, k],
            boundscheck=bool(numba.config.BOUNDSCHECK),
        )
        # LLVM does not unroll a loop with a convergent call, even one that does nothing. These
        # loops are short, so unrolling would only cost time, in compiling and in running.
        self.call("sideeffect", ir.VoidType()).attributes.add("convergent")
        remaining = self.builder.sub(self.builder.extract_value(array.shape, 1), k)
        mask = self.builder.icmp_signed(
            "<", _INTEGERS(list(range(LANES))), self.broadcast(remaining)
        )
        return self.builder.bitcast(pointer, _DOUBLES.as_pointer()), mask

    def load(self, table: Any, i: Any, k: Any, fill: Any) -> Any:
        pointer, mask = self.address(table, i, k)
        return self.call(f"masked.load.{_NAME}.p0", _DOUBLES, pointer, _ALIGNMENT, mask, fill)

    def store(self, table: Any, i: Any, k: Any, values: Any) -> Any:
        pointer, mask = self.address(table, i, k)
        self.call(f"masked.store.{_NAME}.p0", ir.VoidType(), values, pointer, _ALIGNMENT, mask)
        return self.context.get_dummy_value()

    def flat(self, table: Any) -> Any:
        view = table[1]
        view.shape = cgutils.pack_array(self.builder, [view.nitems.type(1), view.nitems])
        return view._getvalue()

    def prefetch(self, array: Any, index: Any) -> Any:
        pointer = self.builder.bitcast(self.builder.gep(array[1].data, [index]), cgutils.voidptr_t)
        read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        self.call("prefetch.p0", ir.VoidType(), pointer, read, keep, data)
        return self.context.get_dummy_value()

    def maximum(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", left, right), left, right)

    def total(self, values: Any) -> Any:
        zero = ir.DoubleType()(-0.0)
        return self.call(f"vector.reduce.fadd.{_NAME}", zero.type, zero, values, flags=("reassoc",))

    def largest(self, values: Any) -> Any:
        return self.call(f"vector.reduce.fmax.{_NAME}", ir.DoubleType(), values, flags=("nnan",))

    def exp(self, x: Any) -> Any:
        """exp(x) = 2^n exp(r), with n = round(x / ln 2) and a Taylor series in r = x - n ln 2."""

        def fma(*operands: Any) -> Any:
            vectors = [_DOUBLES(each) if isinstance(each, float) else each for each in operands]
            return self.call(f"fmuladd.{_NAME}", _DOUBLES, *vectors)

        # Adding 1.5 * 2^52 rounds to an integer; the low bits then hold 2^n's exponent field.
        rounder = 1.5 * 2.0**52 + 1023
        shifted = fma(x, 1 / math.log(2), rounder)
        n = self.call(f"arithmetic.fence.{_NAME}", _DOUBLES, shifted)
        n = self.call(f"arithmetic.fence.{_NAME}", _DOUBLES, fma(n, 1.0, -rounder))
        ln2_high, ln2_low = 0.6931471803691238, 1.9082149292705877e-10
        r = self.call(f"arithmetic.fence.{_NAME}", _DOUBLES, fma(n, -ln2_high, x))
        r = fma(n, -ln2_low, r)
        series = _DOUBLES(1 / math.factorial(12))
        for degree in range(11, -1, -1):
            series = fma(series, r, 1 / math.factorial(degree))
        bits = self.builder.shl(self.builder.bitcast(shifted, _INTEGERS), _INTEGERS(52))
        value = self.builder.fmul(series, self.builder.bitcast(bits, _DOUBLES))
        normal = self.builder.fcmp_ordered(">", x, _DOUBLES(-708.0))
        return self.builder.select(normal, value, _DOUBLES(0.0))


def _compiled_as(
    emit: Callable[..., Any], returns: Any, *accepted: Any
) -> Callable[[Function], Function]:
    """Have kernels run ``emit``'s instructions where they call a function with these types."""

    class Typing(templates.AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            matches = len(operands) == len(accepted) and all(map(isinstance, operands, accepted))
            result = operands[0] if returns is _AS_FIRST else returns
            return templates.signature(result, *operands) if matches else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(context, builder)
        return emit(emitter, *map(emitter.operand, arguments, signature.args))

    def register(function: Function) -> Function:
        template = type(function.__name__, (Typing,), {"key": function})
        templates.infer_global(function, types.Function(template))
        lower_builtin(function, *accepted)(generate)
        return function

    return register


def _define_operator(function: Any, instruction: str) -> None:
    def emit(emitter: _Emitter, left: Any, right: Any) -> Any:
        return getattr(emitter.builder, instruction)(left, right, flags=["contract"])

    for operands in (_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType):
        _compiled_as(emit, _lanes, *operands)(function)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


class _Interpreted(np.ndarray[Any, Any]):
    """Lanes with the JIT off. As in compiled code, ``+=`` makes a new value."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return self + other


_PLACE = types.Array, types.Integer, types.Integer


@_compiled_as(lambda emitter, value: value, _lanes, types.Float)
def splat(value: float) -> Lanes:
    return np.full(LANES, value).view(_Interpreted)


@_compiled_as(_Emitter.load, _lanes, *_PLACE, types.Float)
def load_or(table: Floats, i: int, k: int, fill: float) -> Lanes:
    """Return ``table[i, k : k + LANES]``, with ``fill`` past the end of the row."""
    values = table[i, k : k + LANES]
    return np.concatenate([values, np.full(LANES - len(values), fill)]).view(_Interpreted)


@_compiled_as(lambda emitter, *place: emitter.load(*place, _DOUBLES(0.0)), _lanes, *_PLACE)
def load(table: Floats, i: int, k: int) -> Lanes:
    return load_or(table, i, k, 0.0)


@_compiled_as(_Emitter.store, types.none, *_PLACE, _LanesType)
def store(table: Floats, i: int, k: int, values: Lanes) -> None:
    table[i, k : k + LANES] = values[: table.shape[1] - k]


@_compiled_as(_Emitter.maximum, _lanes, _LanesType, _LanesType)
def maximum(left: Lanes, right: Lanes) -> Lanes:
    return np.maximum(left, right)


@_compiled_as(_Emitter.total, types.float64, _LanesType)
def total(values: Lanes) -> float:
    return float(values.sum())


@_compiled_as(_Emitter.largest, types.float64, _LanesType)
def largest(values: Lanes) -> float:
    return float(values.max())


@_compiled_as(_Emitter.exp, _lanes, _LanesType)
def exp(values: Lanes) -> Lanes:
    """Return exp of values up to 709; those below -708, and NaN, give 0."""
    return np.where(values > -708.0, np.exp(values), 0.0)


@_compiled_as(_Emitter.prefetch, types.none, types.Array, types.Integer)
def prefetch(array: Array, index: int) -> None:
    """Ask for ``array.flat[index]`` to be brought into the cache. Any index is harmless."""


@_compiled_as(_Emitter.flat, _AS_FIRST, types.Array)
def flat(table: Floats) -> Floats:
    """Return a contiguous table as one long row. (numba's own reshape calls into C.)"""
    return table.reshape(1, table.size)
