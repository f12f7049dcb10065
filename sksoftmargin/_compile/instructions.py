"""The LLVM instructions behind ``simd.py``, and the widths that suit this processor."""

import math
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import models, register_model


def _has(feature: str) -> bool:
    features = numba.config.CPU_FEATURES
    features = codegen.get_host_cpu_features() if features is None else features
    return f"+{feature}" in features.split(",")


# Only AVX-512 masks the end of a row for free. AVX stores through a mask slowly, and SSE and NEON
# have no masks, nor has Python. There the end of a row is taken number by number.
HAS_MASKS = _has("avx512f") and not numba.config.DISABLE_JIT
if HAS_MASKS:
    _REGISTER, LANES, BAND = 8, 16, 16
elif _has("avx"):
    _REGISTER, LANES, BAND = 4, 4, 16
else:
    _REGISTER, LANES, BAND = 2, 4, 10

_DOUBLE, _INDEX, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.width))


class Emitter:
    """Writes the instructions of one call, on vectors of the width in its signature."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder = context, builder
        involved = signature.return_type, *signature.args
        self.width = next((each.width for each in involved if isinstance(each, VectorType)), 1)
        self.doubles = ir.VectorType(_DOUBLE, self.width)
        self.integers = ir.VectorType(_INDEX, self.width)
        self.name = f"v{self.width}f64"

    def call(self, name: str, returns: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments, fastmath=flags)

    def shuffle(self, left: Any, right: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(_LANE, len(lanes))(lanes))

    def broadcast(self, scalar: Any) -> Any:
        vector = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _LANE(0))
        return self.shuffle(vector, vector, [0] * self.width)

    def operand(self, value: Any, numba_type: Any) -> Any:
        """Turn an array into (type, value), a float into a vector, and an index into int64."""
        if isinstance(numba_type, types.Array):
            return numba_type, value
        if isinstance(numba_type, types.Integer):
            return self.context.cast(self.builder, value, numba_type, types.int64)
        if isinstance(numba_type, types.Float):
            return self.broadcast(self.context.cast(self.builder, value, numba_type, types.float64))
        return value

    def field(self, array: Any, name: str, *index: int) -> Any:
        position = self.context.data_model_manager[array[0]].get_field_position(name)
        return self.builder.extract_value(array[1], [position, *index])

    def address(self, table: Any, i: Any, k: Any) -> tuple[Any, Any]:
        """Return a pointer to ``table[i, k]``, and how many numbers the row has from there."""
        if (table[0].ndim, table[0].layout, table[0].dtype) != (2, "C", types.float64):
            raise TypeError(f"Lanes need a contiguous table of float64, not {table[0]}.")
        builder, n_columns = self.builder, self.field(table, "shape", 1)
        if numba.config.BOUNDSCHECK:
            for axis, index in enumerate([i, k]):
                size = self.field(table, "shape", axis)
                cgutils.do_boundscheck(self.context, builder, index, size, axis)
        # LLVM does not unroll a loop with a convergent call, even one that does nothing. These
        # loops are short, so unrolling would only cost time, in compiling and in running.
        self.call("sideeffect", ir.VoidType()).attributes.add("convergent")
        row = builder.gep(self.field(table, "data"), [builder.mul(i, n_columns)])
        return builder.gep(row, [k]), builder.sub(n_columns, k)

    def load(self, table: Any, i: Any, k: Any, fill: Any = None) -> Any:
        return self.access("load", *self.address(table, i, k), fill or self.doubles(None))

    def store(self, table: Any, i: Any, k: Any, values: Any) -> Any:
        self.access("store", *self.address(table, i, k), values)
        return self.context.get_dummy_value()

    def access(self, how: str, pointer: Any, remaining: Any, vector: Any) -> Any:
        """Load into the vector or store from it, by a function that a module defines once."""
        module, name = self.builder.module, f"{how}.{self.name}"
        if name not in module.globals:
            signature = ir.FunctionType(self.doubles, [pointer.type, _INDEX, self.doubles])
            function = ir.Function(module, signature, name)
            function.linkage = "internal"
            function.attributes.add("alwaysinline")
            caller, self.builder = self.builder, ir.IRBuilder(function.append_basic_block())
            (self.masked if HAS_MASKS else self.unmasked)(how, *function.args)
            self.builder = caller
        return self.builder.call(module.globals[name], [pointer, remaining, vector])

    def masked(self, how: str, pointer: Any, remaining: Any, vector: Any) -> None:
        lanes = self.integers(list(range(self.width)))
        mask = self.builder.icmp_signed("<", lanes, self.broadcast(remaining))
        place = self.builder.bitcast(pointer, self.doubles.as_pointer()), _LANE(8), mask
        if how == "load":
            vector = self.call(f"masked.load.{self.name}.p0", self.doubles, *place, vector)
        else:
            self.call(f"masked.store.{self.name}.p0", ir.VoidType(), vector, *place)
        self.builder.ret(vector)

    def unmasked(self, how: str, pointer: Any, remaining: Any, vector: Any) -> None:
        builder, lanes = self.builder, range(self.width)
        size = LANES if self.width == LANES else _REGISTER

        def move(vector: Any, first: int, count: int, offset: Any) -> Any:
            kind = ir.VectorType(_DOUBLE, count)
            place = builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())
            own = range(first, first + count)
            if how == "store":
                builder.store(self.shuffle(vector, vector, list(own)), place, align=8)
                return vector
            piece = builder.load(place, align=8)
            piece = self.shuffle(piece, piece, [(lane - first) % count for lane in lanes])
            return self.shuffle(
                vector, piece, [lane + len(lanes) * (lane in own) for lane in lanes]
            )

        with builder.if_then(builder.icmp_signed(">=", remaining, _INDEX(size)), likely=True):
            whole, last = move(vector, 0, size, _INDEX(0)), builder.sub(remaining, _INDEX(size))
            for first in lanes[size::size]:
                whole = move(whole, first, size, self.call("smin.i64", _INDEX, _INDEX(first), last))
            builder.ret(whole)
        for lane in range(size - 1):
            with builder.if_then(builder.icmp_signed("<=", remaining, _INDEX(lane))):
                builder.ret(vector)
            vector = move(vector, lane, 1, _INDEX(lane))
        builder.ret(vector)

    def same(self, array: Any) -> Any:
        return array[1]

    def flat(self, table: Any, like: Any) -> Any:
        model, size = self.context.data_model_manager[table[0]], self.field(like, "nitems")
        shape = cgutils.pack_array(self.builder, [_INDEX(1), size])
        if numba.config.BOUNDSCHECK:
            room = self.builder.add(self.field(table, "nitems"), _INDEX(1))
            cgutils.do_boundscheck(self.context, self.builder, size, room)
        view = model.set(self.builder, table[1], shape, "shape")
        return model.set(self.builder, view, size, "nitems")

    def prefetch(self, array: Any, index: Any) -> Any:
        pointer = self.builder.gep(self.field(array, "data"), [index])
        pointer = self.builder.bitcast(pointer, cgutils.voidptr_t)
        read, keep, data = map(_LANE, (0, 3, 1))
        self.call("prefetch.p0", ir.VoidType(), pointer, read, keep, data)
        return self.context.get_dummy_value()

    def maximum(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", left, right), left, right)

    def minimum(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", left, right), left, right)

    def total(self, values: Any) -> Any:
        name = f"vector.reduce.fadd.{self.name}"
        return self.call(name, _DOUBLE, _DOUBLE(-0.0), values, flags=("reassoc",))

    def largest(self, values: Any) -> Any:
        return self.call(f"vector.reduce.fmax.{self.name}", _DOUBLE, values, flags=("nnan",))

    def exp(self, x: Any) -> Any:
        """exp(x) = 2^n exp(r), with n = round(x / ln 2) and a Taylor series in r = x - n ln 2."""

        def fma(*operands: Any) -> Any:
            vectors = [self.doubles(each) if isinstance(each, float) else each for each in operands]
            return self.call(f"fmuladd.{self.name}", self.doubles, *vectors)

        # Adding 1.5 * 2^52 rounds to an integer; the low bits then hold 2^n's exponent field.
        rounder = 1.5 * 2.0**52 + 1023
        shifted = fma(x, 1 / math.log(2), rounder)
        n = self.call(f"arithmetic.fence.{self.name}", self.doubles, shifted)
        n = self.call(f"arithmetic.fence.{self.name}", self.doubles, fma(n, 1.0, -rounder))
        ln2_high, ln2_low = 0.6931471803691238, 1.9082149292705877e-10
        r = self.call(f"arithmetic.fence.{self.name}", self.doubles, fma(n, -ln2_high, x))
        r = fma(n, -ln2_low, r)
        series = self.doubles(1 / math.factorial(12))
        for degree in range(11, -1, -1):
            series = fma(series, r, 1 / math.factorial(degree))
        bits = self.builder.shl(self.builder.bitcast(shifted, self.integers), self.integers(52))
        value = self.builder.fmul(series, self.builder.bitcast(bits, self.doubles))
        normal = self.builder.fcmp_ordered(">", x, self.doubles(-708.0))
        return self.builder.select(normal, value, self.doubles(0.0))
