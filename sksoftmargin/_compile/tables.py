"""Arithmetic on tables with one column per label. Rows are counted by the first operand.

Where it can, a routine takes a table as one long row. A load that overlaps the masked end of the
store before it waits for that store, which makes work in place on short rows four times slower.
"""

import math

import numpy as np

from sksoftmargin._compile.instructions import HAS_MASKS
from sksoftmargin._compile.jit import kernel, routine, subroutine
from sksoftmargin._compile.simd import (
    BAND,
    LANES,
    Lanes,
    exp,
    flat,
    flat_like,
    largest,
    load,
    load_band,
    load_or,
    maximum,
    minimum,
    prefetch,
    read_only,
    splat,
    splat_band,
    store,
    strided,
    total,
)
from sksoftmargin._core.typing import Array, Floats, Ints

# A product takes as many rows at a time as the registers hold, and as much of B as the cache does.
_HEIGHT, _DEPTH = 4 if HAS_MASKS else 2, 128


def new_table(*shape: int) -> Floats:
    """Return zeros that start on a line of the cache. A vector across two lines costs double."""
    size = math.prod(shape)
    memory = np.zeros(size + 7)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)


# out = value
@routine
def fill(out: Floats, value: float) -> None:
    for k in range(0, out.size, BAND):
        store(flat(out), 0, k, splat_band(value))


# out = A
@routine
def copy(out: Floats, A: Floats) -> None:
    A = flat_like(A, out)
    for k in range(0, out.size, BAND):
        store(flat(out), 0, k, load_band(A, 0, k))


# A *= factor
@routine
def scale(A: Floats, factor: float) -> None:
    for k in range(0, A.size, BAND):
        store(flat(A), 0, k, factor * load_band(flat(A), 0, k))


# out = a A + b B
@routine
def combine(out: Floats, a: float, A: Floats, b: float, B: Floats) -> None:
    A, B = flat_like(A, out), flat_like(B, out)
    for k in range(0, out.size, BAND):
        store(flat(out), 0, k, a * load_band(A, 0, k) + b * load_band(B, 0, k))


# out = a out + b B, for Python: numpy would take three sweeps and a temporary table
@kernel
def blend(out: Floats, a: float, b: float, B: Floats) -> None:
    combine(out, a, out, b, B)


# out = A + table[rows]
@routine
def add_rows(out: Floats, A: Floats, table: Floats, rows: Ints) -> None:
    for i in range(len(out)):
        row = rows[i]
        for k in range(0, out.shape[1], BAND):
            store(out, i, k, load_band(A, i, k) + load_band(table, row, k))


# sum_ik A[i, k] B[i, k]
@routine
def inner(A: Floats, B: Floats) -> float:
    A, B = flat(A), flat_like(B, A)
    bands, rest, n_whole = splat_band(0.0), splat(0.0), A.size - A.size % BAND
    for k in range(0, n_whole, BAND):  # Whole bands do not overlap.
        bands += load_band(A, 0, k) * load_band(B, 0, k)
    for k in range(n_whole, A.size, LANES):
        rest += load(A, 0, k) * load(B, 0, k)
    return total(bands) + total(rest)


# A -= B; returns the inner product of A with C, before and after
@routine
def subtract_with_inners(A: Floats, B: Floats, C: Floats) -> tuple[float, float]:
    A, B, C = flat(A), flat_like(B, A), flat_like(C, A)
    before = after = splat(0.0)
    for k in range(0, A.size, LANES):
        old, other = load(A, 0, k), load(C, 0, k)
        new = old - load(B, 0, k)
        store(A, 0, k, new)
        before, after = before + old * other, after + new * other
    return total(before), total(after)


# sum_ik A[i, k] table[rows[i], k]
@routine
def inner_rows(A: Floats, table: Floats, rows: Ints) -> float:
    sums = splat(0.0)
    for i in range(len(A)):
        for k in range(0, A.shape[1], LANES):
            sums += load(A, i, k) * load(table, rows[i], k)
    return total(sums)


# sum_k |A[i, k]|
@routine
def row_norm(A: Floats, i: int) -> float:
    sums = splat(0.0)
    for k in range(0, A.shape[1], LANES):
        values = load(A, i, k)
        sums += maximum(values, -1.0 * values)
    return total(sums)


# max_k A[i, k]
@routine
def row_max(A: Floats, i: int) -> float:
    best = splat(-np.inf)
    for k in range(0, A.shape[1], LANES):
        best = maximum(best, load_or(A, i, k, -np.inf))
    return largest(best)


# out[j] = exp(beta (A[i] - shift)); returns the sum of that row
@routine
def exp_row(out: Floats, j: int, A: Floats, i: int, shift: float, beta: float) -> float:
    sums = splat(0.0)
    for k in range(0, A.shape[1], LANES):
        values = exp(beta * (load_or(A, i, k, -np.inf) - shift))
        store(out, j, k, values)
        sums += values
    return total(sums)


# out = exp(beta (A - shift))
@routine
def exp_table(out: Floats, A: Floats, shift: float, beta: float) -> None:
    for k in range(0, out.size, LANES):
        store(flat(out), 0, k, exp(beta * (load(flat(A), 0, k) - shift)))


# A[i] *= factor
@routine
def scale_row(A: Floats, i: int, factor: float) -> None:
    for k in range(0, A.shape[1], LANES):
        store(A, i, k, factor * load(A, i, k))


# sign(z) max(|z| - threshold, 0)
@routine
def shrink(z: Lanes, threshold: float) -> Lanes:
    if threshold == 0.0:
        return z
    return z - maximum(minimum(z, threshold), -threshold)


# out (m, K) += A (m, n) @ shrink(B (n, K)); A may be a transposed view, and of float32
@routine
def add_product(out: Floats, A: Array, B: Floats, threshold: float) -> None:
    _add_product(out, strided(A), read_only(B), threshold)


@subroutine
@routine
def _add_product(out: Floats, A: Array, B: Floats, threshold: float) -> None:
    m, n = A.shape
    for start in range(0, n, _DEPTH):
        depth = range(start, min(start + _DEPTH, n))
        for k in range(0, out.shape[1], BAND):
            # Several rows share each load of B. Past the last row, they repeat it.
            for i in range(0, m, _HEIGHT):
                i1, i2, i3 = min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)
                sum0 = sum2 = load_band(out, i, k)
                sum1 = sum3 = load_band(out, i1, k)
                if _HEIGHT == 4:
                    sum2, sum3 = load_band(out, i2, k), load_band(out, i3, k)
                for j in depth:
                    row, column = shrink(load_band(B, j, k), threshold), np.uint64(j)
                    sum0 += A[i, column] * row
                    sum1 += A[i1, column] * row
                    sum2 += A[i2, column] * row
                    sum3 += A[i3, column] * row
                store(out, i, k, sum0)
                store(out, i1, k, sum1)
                if _HEIGHT == 4:
                    store(out, i2, k, sum2)
                    store(out, i3, k, sum3)


# out[j] = A[i] @ B[: A.shape[1]]
@routine
def multiply_row(out: Floats, j: int, A: Floats, i: int, B: Floats) -> None:
    n = A.shape[1]
    # A few rows of a wide B at a time, since the processor only sees ahead along so many.
    for start in range(0, n, 16):
        stop = min(start + 16, n)
        for k in range(0, out.shape[1], BAND):
            even = load_band(out, j, k) if start else splat_band(0.0)
            odd = A[i, stop - 1] * load_band(B, stop - 1, k) if stop % 2 else splat_band(0.0)
            for row in range(start, stop - 1, 2):
                even += A[i, np.uint64(row)] * load_band(B, row, k)
                odd += A[i, np.uint64(row + 1)] * load_band(B, row + 1, k)
            store(out, j, k, even + odd)


# out[:K] = A[:K].T, for K columns
@routine
def transpose(out: Floats, A: Floats) -> None:
    K = A.shape[1]
    for start in range(0, K, 8):
        for j in range(K):
            for i in range(start, min(start + 8, K)):
                out[j, np.uint64(i)] = A[np.uint64(i), j]


# out[0] = A[: out.shape[1]] @ B[t]
@routine
def multiply_vector(out: Floats, A: Floats, B: Floats, t: int) -> None:
    m = out.shape[1]
    # Four rows at a time share each load of B, and their sums do not wait for each other.
    for i in range(0, m, 4):
        i1, i2, i3 = min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)
        sum0 = sum1 = sum2 = sum3 = splat(0.0)
        for k in range(0, A.shape[1], LANES):
            vector = load(B, t, k)
            sum0 += load(A, i, k) * vector
            sum1 += load(A, i1, k) * vector
            sum2 += load(A, i2, k) * vector
            sum3 += load(A, i3, k) * vector
        out[0, i], out[0, i1] = total(sum0), total(sum1)
        out[0, i2], out[0, i3] = total(sum2), total(sum3)


# Ask for the first lines of array.flat[start:stop]; the processor goes on from there by itself.
@routine
def prefetch_range(array: Array, start: int, stop: int) -> None:
    step = 64 // array.itemsize
    for index in range(start, min(stop + step - 1, start + 32 * step), step):
        prefetch(array, index)
