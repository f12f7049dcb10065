"""The vector code against numpy. No row may be read or written past its end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sksoftmargin._compile import tables
from sksoftmargin._compile.jit import kernel

widths = pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 9, 11, 15, 16, 17, 19, 33, 50])


@kernel
def reduce_rows(A, B, out):
    mass = tables.exp_row(out, 1, A, 1, 0.5, 2.0)
    return tables.row_max(A, 1), tables.row_norm(A, 1), tables.inner(A[:2], B), mass


@kernel
def multiply(out, A, B, vector):
    tables.add_product(out, A, B, 0.0)
    tables.multiply_vector(vector, B, out, 0)


@widths
def test_reductions_keep_to_their_row(width):
    A, B = np.random.default_rng(width).standard_normal((2, 3, width))
    A[1] -= 5
    A[2] = B[2] = np.nan
    out = np.ones(A.shape)
    odds = np.exp(2 * (A[1] - 0.5))
    expected = A[1].max(), abs(A[1]).sum(), np.vdot(A[:2], B[:2]), odds.sum()
    assert_allclose(reduce_rows(A, B, out), expected, rtol=1e-12)
    assert_allclose(out[1], odds, rtol=1e-14)
    assert_array_equal(out[[0, 2]], 1)


def test_exp_is_exact_over_its_whole_range():
    A = np.tile(np.r_[np.linspace(-350, 350, 5001), -400, -np.inf], (2, 1))
    out = np.empty(A.shape)
    reduce_rows(A, A, out)
    assert_allclose(out[1], np.exp(2 * (A[1] - 0.5)), rtol=1e-15, atol=1e-307)


@widths
@pytest.mark.parametrize("n_rows", [1, 4, 7])
def test_products(width, n_rows):
    rng = np.random.default_rng(width)
    A, B = rng.standard_normal((n_rows, 5)), rng.standard_normal((5, width))
    out, vector = np.ones((n_rows + 1, width)), np.empty((1, 5))
    multiply(out[:-1], A, B, vector)
    assert_allclose(out, np.vstack([1 + A @ B, np.ones(width)]), atol=1e-13)
    assert_allclose(vector[0], B @ out[0], atol=1e-12)


@kernel
def work_in_place(A, B, rows, row, square):
    tables.combine(A[1:3], 2.0, A[1:], -1.0, B)
    tables.scale(A[1:3], 0.5)
    tables.add_rows(A[1:3], A[1:3], B, rows)
    tables.multiply_row(row, 1, B, 0, square)
    tables.transpose(square, B[3:])


@widths
def test_overlapping_bands_change_each_number_once(width):
    rng = np.random.default_rng(width)
    A, B, row, square = (rng.standard_normal((n, width)) for n in (4, width + 3, 3, width))
    expected, expected_row = A.copy(), row.copy()
    expected[1:3] += B[[2, 0]] - B[:2] / 2
    expected_row[1] = B[0] @ square
    work_in_place(A, B, np.array([2, 0]), row, square)
    assert_allclose(A, expected, atol=1e-14)
    assert_allclose(row, expected_row, atol=1e-13)
    assert_array_equal(square, B[3:].T)


def test_a_product_deeper_than_one_block():
    A, B = np.random.default_rng(0).standard_normal((2, 300, 7))
    out = np.zeros((7, 7))
    multiply(out, A.T.copy(), B, np.empty((1, 300)))
    assert_allclose(out, A.T @ B, atol=1e-12)
