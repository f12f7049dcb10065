"""Approximate inverses of the Hessian, from the marginals of the nodes alone.

Taken as independent, the nodes give H = ridge I + beta sum_t x_t x_t' (x) (diag(p_t) - p_t p_t').
For the classifier that is the Hessian itself. As much of it is used as is cheap to factorise: all,
one block per label, or the diagonal.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve

from sksoftmargin._core.typing import Array, Floats, Matrix
from sksoftmargin._input.node_features import NodeFeatures
from sksoftmargin._objective.base import Statistics

_MAX_FULL_WEIGHTS = 3500
_MAX_BLOCK_ENTRIES = 2e7
# Keeps a factorisation positive definite where the ridge is lost to rounding.
_JITTER = 1e-11


def kind_for(statistics: Statistics) -> str:
    n_columns, n_states = len(statistics.column_squares), statistics.shape[1]
    if n_columns * n_states <= _MAX_FULL_WEIGHTS:
        return "full"
    is_dense = not statistics.is_sparse
    return "blocks" if is_dense and n_columns**2 * n_states <= _MAX_BLOCK_ENTRIES else "diagonal"


def factorization_work(statistics: Statistics) -> float:
    """Return what it takes to form and factorise, in the multiplications of a pass."""
    n_columns, n_states = len(statistics.column_squares), statistics.shape[1]
    size, n_blocks = {"full": (n_columns * n_states, 1), "blocks": (n_columns, n_states)}.get(
        kind_for(statistics), (0, 0)
    )
    # Dense linear algebra runs many times faster than a pass.
    return n_blocks * size**2 * (statistics.n_nodes / 8 + size / 6) / 8


class NodeHessian:
    def __init__(self, features: NodeFeatures, node_weight: Floats, statistics: Statistics) -> None:
        self._features, self._node_weight, self._kind = features, node_weight, kind_for(statistics)
        if self._kind != "diagonal":
            self._design = features.design_matrix()
            self._norms = np.asarray((self._design * self._design).sum(axis=1)).ravel()

    def inverse(
        self, marginals: Floats, beta: float, ridge: Floats, free: Array
    ) -> Callable[[Floats], Floats]:
        """Return r -> H^-1 r over the ``free`` weights of the nodes, all of shape (F, K)."""
        n_states = marginals.shape[1]
        variances = beta * marginals * np.maximum(1 - marginals, 0)
        if self._kind == "diagonal":
            squares = self._features.column_squares
            weighted = variances.T * self._node_weight
            diagonal = ridge + np.column_stack([squares(column) for column in weighted])
            return lambda residual: residual / diagonal
        if self._kind == "blocks":
            solvers = [
                _factorize(self._gram(variances[:, k], ridge), ridge.ravel(), free[:, k])
                for k in range(n_states)
            ]
            return lambda residual: np.column_stack(
                [solve(column) for solve, column in zip(solvers, residual.T)]
            )
        hessian = np.zeros((n_states, len(free), n_states, len(free)))
        by_label = np.ascontiguousarray(marginals.T)
        for k in range(n_states):
            for other in range(k):
                block = self._gram(beta * by_label[k] * by_label[other], ridge)
                hessian[k, :, other] = hessian[other, :, k] = -block
                # Summed from the others, which stays exact where a marginal rounds to 1.
                hessian[k, :, k] += block
                hessian[other, :, other] += block
        ridges = np.tile(ridge.ravel(), n_states)
        solve = _factorize(hessian.reshape(free.size, free.size), ridges, free.T.ravel())
        return lambda residual: solve(residual.T.ravel()).reshape(n_states, -1).T

    def _gram(self, curvature: Floats, ridge: Floats) -> Floats:
        """Return sum_t weight[t] curvature[t] x_t x_t', over the nodes where it matters."""
        rows = np.flatnonzero(curvature * self._norms > 1e-3 * ridge.max())
        return weighted_gram(self._design[rows], curvature[rows] * self._node_weight[rows])


def weighted_gram(design: Matrix, weight: Floats) -> Floats:
    scaled = design * np.sqrt(weight)[:, np.newaxis]
    gram = scaled.T @ scaled
    return np.asarray(gram.toarray() if sp.issparse(gram) else gram)


def _factorize(hessian: Floats, ridge: Floats, free: Array) -> Callable[[Floats], Floats]:
    hessian[np.diag_indices_from(hessian)] = (1 + _JITTER) * hessian.diagonal() + ridge
    if not free.all():
        hessian = hessian[np.ix_(free, free)]
    factor = cho_factor(hessian.T, overwrite_a=True, check_finite=False)

    def solve(residual: Floats) -> Floats:
        solution = np.zeros(len(residual))
        if free.any():
            solution[free] = cho_solve(factor, residual[free], check_finite=False)
        return solution

    return solve
