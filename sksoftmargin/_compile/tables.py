"""Arithmetic on tables with one column per label. Rows are counted by the first operand.

Where it can, a routine takes a table as one long row. A load that overlaps the masked end of the
store before it waits for that store, which makes work in place on short rows four times slower.
"""

import math

import numpy as np

from sksoftmargin._compile.jit import kernel, routine, subroutine
from sksoftmargin._compile.simd import (
    LANES,
    Lanes,
    exp,
    flat,
    largest,
    load,
    load_or,
    maximum,
    prefetch,
    splat,
    store,
    total,
)
from sksoftmargin._utils.typing import Array, Floats, Ints


def new_table(*shape: int) -> Floats:
    """Return zeros that start on a line of the cache. A vector across two lines costs double."""
    size = math.prod(shape)
    memory = np.zeros(size + 7)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)


# out = value
@routine
def fill(out: Floats, value: float) -> None:
    for k in range(0, out.size, LANES):
        store(flat(out), 0, k, splat(value))


# out = A
@routine
def copy(out: Floats, A: Floats) -> None:
    for k in range(0, out.size, LANES):
        store(flat(out), 0, k, load(flat(A), 0, k))


# A *= factor
@routine
def scale(A: Floats, factor: float) -> None:
    for k in range(0, A.size, LANES):
        store(flat(A), 0, k, factor * load(flat(A), 0, k))


# out = a A + b B
@routine
def combine(out: Floats, a: float, A: Floats, b: float, B: Floats) -> None:
    for k in range(0, out.size, LANES):
        store(flat(out), 0, k, a * load(flat(A), 0, k) + b * load(flat(B), 0, k))


# out = a out + b B, for Python: numpy would take three sweeps and a temporary table
@kernel
def blend(out: Floats, a: float, b: float, B: Floats) -> None:
    combine(out, a, out, b, B)


# out = A + table[rows]
@routine
def add_rows(out: Floats, A: Floats, table: Floats, rows: Ints) -> None:
    for i in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            store(out, i, k, load(A, i, k) + load(table, rows[i], k))


# sum_ik A[i, k] B[i, k]
@routine
def inner(A: Floats, B: Floats) -> float:
    sums = splat(0.0)
    for k in range(0, A.size, LANES):
        sums += load(flat(A), 0, k) * load(flat(B[: len(A)]), 0, k)
    return total(sums)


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
        sums += maximum(load(A, i, k), -1.0 * load(A, i, k))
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
    zero = splat(0.0)
    return maximum(z - threshold, zero) - maximum(-1.0 * z - threshold, zero)


# out (m, K) += A (m, n) @ shrink(B (n, K)); A may be a transposed view
@subroutine
@routine
def add_product(out: Floats, A: Floats, B: Floats, threshold: float) -> None:
    m, n = A.shape
    for k in range(0, out.shape[1], LANES):
        # Four rows at a time share each load of B and keep the multipliers busy.
        for i in range(0, m - 3, 4):
            sum0, sum1 = load(out, i, k), load(out, i + 1, k)
            sum2, sum3 = load(out, i + 2, k), load(out, i + 3, k)
            for j in range(n):
                row = shrink(load(B, j, k), threshold)
                sum0 += A[i, j] * row
                sum1 += A[i + 1, j] * row
                sum2 += A[i + 2, j] * row
                sum3 += A[i + 3, j] * row
            store(out, i, k, sum0)
            store(out, i + 1, k, sum1)
            store(out, i + 2, k, sum2)
            store(out, i + 3, k, sum3)
        for i in range(m - m % 4, m):
            sum0 = load(out, i, k)
            for j in range(n):
                sum0 += A[i, j] * shrink(load(B, j, k), threshold)
            store(out, i, k, sum0)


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
