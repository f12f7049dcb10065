"""The elastic-net penalty, with floors under the pair weights."""

from dataclasses import dataclass, field

import numpy as np

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._inference.linear import Weights

# The ridge of the intercepts, as a multiple of 1 / C. Without any, a dual point would prove nothing
# unless it matched the counts of the labels exactly, and a label with no examples would have no
# optimum. With this one, probabilities are within about 1e-3 of those with free intercepts.
_INTERCEPT_RIDGE = 1e-3


def dot(left: Floats, right: Floats) -> float:
    # Not BLAS, whose threads would go on spinning on the cores that the kernels need.
    return float(np.einsum("i,i", left.reshape(-1), right.reshape(-1)))


@dataclass(frozen=True)
class Penalty:
    """R(w) = ((1 - l1_ratio) / 2 |w|^2 + l1_ratio |w|_1) / C, where w >= pair_floor.

    The rows of the intercepts have only a faint ridge of their own.
    """

    C: float
    l1_ratio: float
    pair_floor: Floats
    intercepts: slice = field(default_factory=lambda: slice(0))
    intercept_unit: float = 1.0  # It makes up for a constant feature that is so many times larger.

    @property
    def ridge(self) -> float:
        return (1 - self.l1_ratio) / self.C

    @property
    def lasso(self) -> float:
        return self.l1_ratio / self.C

    @property
    def intercept_ridge(self) -> float:
        return _INTERCEPT_RIDGE * self.intercept_unit**2 / self.C

    def ridges(self, n_rows: int, least: float = 0.0) -> Floats:
        """Return the ridge of each row, as a column; but for intercepts, at least ``least``."""
        ridges = np.full((n_rows, 1), max(self.ridge, least))
        ridges[self.intercepts] = self.intercept_ridge
        return ridges

    def ridge_gradient(self, weights: Floats) -> Floats:
        gradient = self.ridge * weights
        gradient[self.intercepts] = self.intercept_ridge * weights[self.intercepts]
        return gradient

    def signs(self, weights: Floats) -> Floats:
        """Return the gradient of the l1 norm, which leaves out the intercepts."""
        signs = np.sign(weights)
        signs[self.intercepts] = 0.0
        return np.asarray(signs)

    def at_zero(self, weights: Floats) -> Array:
        """Mark the weights that are zero, where the l1 norm or a floor may hold them."""
        is_zero = weights == 0
        is_zero[self.intercepts] = False
        return np.asarray(is_zero)

    def clip(self, table: Floats, threshold: float) -> Floats:
        """Return what shrinking by a threshold takes from a table."""
        taken = np.clip(table, -threshold, threshold)
        taken[self.intercepts] = 0.0
        return taken

    @property
    def is_smooth(self) -> bool:
        return not self.l1_ratio and bool(np.isneginf(self.pair_floor).all())

    def __call__(self, weights: Floats) -> float:
        intercepts, others = self._split(weights)
        value = self.intercept_ridge / 2 * dot(intercepts, intercepts)
        for rows in others:
            value += self.ridge / 2 * dot(rows, rows)
            value += self.lasso * float(np.abs(rows).sum()) if self.l1_ratio else 0.0
        return value

    def _split(self, table: Floats) -> tuple[Floats, list[Floats]]:
        """Return the rows of the intercepts, and those before and after them."""
        before, intercepts, after = np.split(table, self.intercepts.indices(len(table))[:2])
        return intercepts, [before, after]

    def project(self, weights: Floats) -> Floats:
        """Raise the pair weights to their floor, in place."""
        pair_weights = weights[len(weights) - len(self.pair_floor) :]
        np.maximum(pair_weights, self.pair_floor, out=pair_weights)
        return weights

    def form(self, weights: Weights) -> Floats:
        """Return lazily formed weights in full."""
        table, threshold, scale = weights
        shrunk = table - self.clip(table, threshold) if threshold else table
        return self.project(scale * shrunk)

    def dual_value(self, value: float, descent: Floats) -> float:
        """Return G, a lower bound on min F, from any distributions u over labellings.

        ``value`` is at most the sum of E_u[D] + H(u) / beta, and ``descent`` is the sum of
        phi(gold) - E_u[phi].
        """
        threshold = self.lasso if self.l1_ratio < 1 else 0.0
        excess = descent if self.is_smooth else self.form(Weights(descent, threshold))
        miscount, others = self._split(excess)
        of_intercepts = dot(miscount, miscount) / (2 * self.intercept_ridge)
        if self.l1_ratio < 1:
            return (
                value - of_intercepts - sum(dot(rows, rows) for rows in others) / (2 * self.ridge)
            )
        # The lasso needs |descent| <= 1 / C. Mixing u with gold shrinks value and descent alike.
        share = self.lasso / max(self.lasso, *(np.abs(rows).max(initial=0.0) for rows in others))
        return float(share * value - share**2 * of_intercepts)

    def slope(self, weights: Floats, loss_gradient: Floats) -> Floats:
        """Return the shortest subgradient of the loss plus the penalty."""
        slope = self.ridge_gradient(weights)
        slope += loss_gradient
        if self.is_smooth:
            return slope
        at_zero = -self.form(Weights(-slope, self.lasso))
        return np.where(weights == 0, at_zero, slope + self.lasso * self.signs(weights))

    def orthant(self, weights: Floats, slope: Floats) -> Floats:
        """Return the sign that each weight keeps during a step downhill; 0 if it has no kink."""
        if self.l1_ratio:
            return self.signs(np.where(weights == 0, -slope, weights))
        return np.asarray(self.project(-np.ones(weights.shape)) + 1)
