"""The coordinates in which a model is trained.

Solvers see centred features, whose intercepts are the scores of an average node. Those have next
to no penalty (see `Penalty`), so a constant added to a column changes nothing but the intercepts
that the user sees. Nor do solvers see the features that an l1 penalty is sure to keep at zero.
"""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._input.node_features import NodeFeatures

# The share of non-zeros in those sparse columns that have any. Centring fills them, so a pass
# then takes up to its inverse times as long.
FULL_ENOUGH = 1 / 3


class Centring(NamedTuple):
    """Features become ``[x - means, bias]``. The default changes nothing."""

    means: Floats = np.empty((0, 0))  # (n_intercepts, the features that go with each)
    bias: float = 1.0
    is_kept: Array | None = None  # for each row of the model's table, if the solvers' has fewer

    @classmethod
    def of(cls, sums: Floats, n_intercepts: int, bias: float) -> Self:
        """Find the means from `NodeFeatures.column_sums`.

        Sparse columns stay as they are if they are mostly zeros, or all zeros and ones. Centring
        would slow every pass, and their means are no larger than their spread, or than 1. A matrix
        that is full enough to be stored either way is centred as if it were dense.
        """
        (totals, counts), weight = sums[:-n_intercepts].T, sums[-1, 0] or 1.0
        is_centred = (counts > weight / 2) & (totals != counts)
        sparse = counts[(counts > 0) & (counts < np.inf)]
        is_centred |= sparse.sum() >= FULL_ENOUGH * weight * len(sparse)
        return cls(np.where(is_centred, totals / weight, 0.0).reshape(n_intercepts, -1), bias)

    def apply(self, features: NodeFeatures) -> NodeFeatures:
        if not len(self.means):
            return features
        return features.subtract(self.means)._replace(bias=self.bias)

    def to_model(self, weights: Floats) -> Floats:
        """Return the table that gives the original features the same scores."""
        if self.is_kept is None and not len(self.means):
            return weights
        if self.is_kept is None:
            table = weights.copy()
        else:
            table = np.zeros((len(self.is_kept), weights.shape[1]))
            table[self.is_kept] = weights
        rows = self._intercept_rows
        table[rows] = self.bias * table[rows] - self._mean_scores(table)
        return table

    def from_model(self, table: Floats) -> Floats:
        """Undo `to_model`."""
        weights, rows = table.copy(), self._intercept_rows
        weights[rows] = (table[rows] + self._mean_scores(table)) / self.bias
        return weights if self.is_kept is None else weights[self.is_kept]

    @property
    def _intercept_rows(self) -> slice:
        return slice(self.means.size, self.means.size + len(self.means))

    def _mean_scores(self, table: Floats) -> Floats:
        coef = table[: self.means.size].reshape(*self.means.shape, table.shape[1])
        return np.asarray(np.einsum("if,ifk->ik", self.means, coef))
