"""Checked features in the one form that the kernels take."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.typing import Array, Floats, Ints, Matrix


class NodeFeatures(NamedTuple):
    """The features of all nodes: a CSR block, a dense block and a constant.

    The values of both blocks are float32 if they came so. All arithmetic on them is in float64.

    With several intercepts, nodes take turns: node t has the constant of intercept
    ``t % n_intercepts``, and features only in that one of as many equal ranges of columns.
    """

    indptr: Ints
    indices: Ints
    values: Array  # empty if all are 1
    n_sparse: int
    dense: Array
    bias: float  # the value of the constant; 0 if there are no intercepts
    n_intercepts: int = 1
    # For the dual solver: a factor on the weights of each sparse feature, or empty.
    factors: Floats = frozen([])

    @property
    def n_features(self) -> int:
        return self.n_sparse + int(self.dense.shape[1])

    @property
    def intercept_rows(self) -> slice:
        """The rows of the weights that hold intercepts, if the constant is not zero."""
        return slice(self.n_features, self.n_features + self.n_intercepts * bool(self.bias))

    def sparse_block(self) -> Matrix:
        values = np.asarray(self.values if len(self.values) else np.ones(len(self.indices)), float)
        shape = len(self.dense), self.n_sparse
        return sp.csr_array((values, self.indices, self.indptr), shape=shape)

    def select(self, columns: Ints) -> "NodeFeatures":
        """Keep some features, given in increasing order."""
        n_sparse = int(np.searchsorted(columns, self.n_sparse))
        dense = self.dense[:, columns[n_sparse:] - self.n_sparse]
        return pack_features(self.sparse_block()[:, columns[:n_sparse]], dense, self.bias)

    def keep_sparse(self, is_kept: Array) -> "NodeFeatures":
        """Keep the marked sparse features, and all else."""
        columns = np.where(is_kept, is_kept.cumsum() - 1, -1).astype(np.int32)[self.indices]
        entries = np.flatnonzero(columns >= 0)
        return self._replace(
            indptr=frozen(entries.searchsorted(self.indptr), np.int64),
            indices=frozen(columns[entries], np.int32),
            values=frozen(
                self.values[entries if len(self.values) else slice(0)], self.values.dtype
            ),
            n_sparse=int(is_kept.sum()),
        )

    def design_matrix(self) -> Matrix:
        """Return all columns, the constant last; sparse if any block is."""
        constants = self._by_turns(self.bias * sp.eye_array(self.n_intercepts))
        if not self.n_sparse:
            return np.hstack([self.dense, constants.toarray()])
        return sp.hstack([self.sparse_block(), sp.csr_array(self.dense), constants], format="csr")

    def subtract(self, means: Floats) -> "NodeFeatures":
        """Subtract from the nodes of each intercept its row of ``means``, in its columns."""
        sparse, dense = np.split(means.ravel(), [self.n_sparse])
        centred = self
        if dense.any():
            block = np.subtract(self.dense, dense, out=np.empty_like(self.dense))
            centred = centred._replace(dense=frozen(block, block.dtype))
        if len(columns := np.flatnonzero(sparse)):
            entries = sparse[columns], (columns // means.shape[1], columns)
            shifts = sp.csr_array(entries, shape=(self.n_intercepts, self.n_sparse))
            centred = pack_features(self.sparse_block() - self._by_turns(shifts), centred.dense)
        return centred._replace(bias=self.bias, n_intercepts=self.n_intercepts)

    def column_sums(self, token_weight: Floats) -> Floats:
        """Return the weighted sum and number of non-zeros of each column: (n_columns, 2).

        For a dense column that number is inf. The constants come last, and count as 1.
        """
        entries = np.repeat(token_weight, np.diff(self.indptr))
        sparse = [
            np.bincount(self.indices, entries * values if len(values) else entries, self.n_sparse)
            for values in (self.values, self.values != 0)
        ]
        dense = np.einsum("t,tf->f", token_weight, self.dense), np.full(self.dense.shape[1], np.inf)
        constants = np.full((2, self.n_intercepts), token_weight.sum() / self.n_intercepts)
        return np.hstack([sparse, dense, constants]).T

    def column_squares(self, token_weight: Floats) -> Floats:
        """Return sum_t token_weight[t] x[t, f]^2 for every column f, the constant last."""
        entries = np.repeat(token_weight, np.diff(self.indptr))
        if len(self.values):
            entries *= np.square(self.values, dtype=np.float64)
        sparse = np.bincount(self.indices, entries, self.n_sparse)
        dense = np.einsum("t,tf,tf->f", token_weight, self.dense, self.dense)
        constants = token_weight.reshape(-1, self.n_intercepts).sum(axis=0)
        return np.concatenate([sparse, dense, self.bias**2 * constants])

    def _by_turns(self, rows: Matrix) -> Matrix:
        """Return for each node the row of its intercept."""
        return sp.csr_array(rows)[np.arange(len(self.dense)) % self.n_intercepts]


def pack_features(matrix: Matrix, dense: Matrix | None = None, bias: float = 0.0) -> NodeFeatures:
    """Bring checked features, a CSR matrix or an array, into the kernels' one form."""
    n_tokens = matrix.shape[0]
    if sp.issparse(matrix):
        dense = np.empty((n_tokens, 0)) if dense is None else dense
        return pack_rows((matrix.data, matrix.indices, matrix.indptr), matrix.shape[1], dense, bias)
    dense = matrix if dense is None else np.hstack([matrix, dense])
    return pack_rows((np.empty(0), np.empty(0), np.zeros(n_tokens + 1, np.int64)), 0, dense, bias)


def pack_rows(
    csr: tuple[Array, Array, Ints], n_sparse: int, dense: Array, bias: float = 0.0
) -> NodeFeatures:
    """Pack the three arrays of a sound CSR matrix, and a dense block."""
    indptr = csr[2]
    values, indices = csr[0][: indptr[-1]], csr[1][: indptr[-1]]
    values = values[:0] if (values == 1).all() else values
    given = {block.dtype.type for block in (values, dense) if block.size}
    dtype = np.float32 if given == {np.float32} else np.float64
    return NodeFeatures(
        frozen(indptr, np.int64),
        frozen(indices, np.int32),
        frozen(values, dtype),
        int(n_sparse),
        frozen(dense, dtype),
        float(bias),
    )
