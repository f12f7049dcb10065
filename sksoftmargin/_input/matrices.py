"""Checks on feature matrices, whose indices the kernels follow without looking."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.typing import Matrix
from sksoftmargin._input.frames import to_array


def as_matrix(matrix: Any, name: str) -> Matrix:
    """Return a 2-D array of real numbers, or a CSR matrix with sound indices."""
    if sp.issparse(matrix):
        check_sparse_indices(matrix, name)
    else:
        try:
            matrix = to_array(matrix)
            if matrix.dtype == object:
                matrix = matrix.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} is not a matrix of numbers: {error}") from None
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but has dtype {matrix.dtype}.")
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D, but has shape {matrix.shape}.")
    return matrix.tocsr() if sp.issparse(matrix) else matrix


def check_sparse_indices(matrix: Matrix, name: str) -> None:
    """Refuse indices out of range, which scipy itself follows when it converts a matrix."""
    if matrix.ndim != 2:
        return
    if matrix.format == "coo":
        axes = [(matrix.row, matrix.shape[0]), (matrix.col, matrix.shape[1])]
    elif matrix.format in ("csr", "csc"):
        major, minor = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
        starts = matrix.indptr
        if (
            len(starts) != major + 1
            or starts[0] != 0
            or starts[-1] > min(len(matrix.indices), len(matrix.data))
            or (starts[1:] < starts[:-1]).any()
        ):
            raise ValueError(f"{name} is a corrupt sparse matrix: its indptr is out of range.")
        axes = [(matrix.indices[: starts[-1]], minor)]
    else:
        return
    for indices, size in axes:
        if len(indices) and not 0 <= indices.min() <= indices.max() < size:
            wrong = indices[(indices < 0) | (indices >= size)][0]
            raise ValueError(
                f"{name} is a sparse matrix of shape {matrix.shape} with the index {wrong}, "
                "which is out of range."
            )


def check_finite(matrix: Matrix, describe_row: Callable[[int], str]) -> None:
    """Refuse NaN, infinity and values too large to square, naming the first one's place."""
    values = matrix.data[: matrix.nnz] if sp.issparse(matrix) else matrix
    if values.dtype.kind != "f" or not values.size:
        return
    if -MAX_FEATURE_VALUE <= float(values.min()) <= float(values.max()) <= MAX_FEATURE_VALUE:
        return
    first = int(np.argmin(np.abs(values, dtype=np.float64) <= MAX_FEATURE_VALUE))
    if sp.issparse(matrix):
        row, column = int(np.searchsorted(matrix.indptr, first, "right")) - 1, matrix.indices[first]
    else:
        row, column = divmod(first, matrix.shape[1])
    raise ValueError(
        f"X holds {values.flat[first]} at {describe_row(row)}, feature {column}. Features must "
        f"not be NaN, infinity or larger than {MAX_FEATURE_VALUE:g}."
    )
