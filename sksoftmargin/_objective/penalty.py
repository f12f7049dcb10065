"""The elastic-net penalty, with floors under the pair weights."""

from dataclasses import dataclass

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._inference.linear import Weights


def dot(left: Floats, right: Floats) -> float:
    # Not BLAS, whose threads would go on spinning on the cores that the kernels need.
    return float(np.einsum("i,i", left.reshape(-1), right.reshape(-1)))


@dataclass(frozen=True)
class Penalty:
    """R(w) = ((1 - l1_ratio) / 2 |w|^2 + l1_ratio |w|_1) / C, where w >= pair_floor."""

    C: float
    l1_ratio: float
    pair_floor: Floats

    @property
    def ridge(self) -> float:
        return (1 - self.l1_ratio) / self.C

    @property
    def lasso(self) -> float:
        return self.l1_ratio / self.C

    @property
    def is_smooth(self) -> bool:
        return not self.l1_ratio and bool(np.isneginf(self.pair_floor).all())

    def __call__(self, weights: Floats) -> float:
        value = self.ridge / 2 * dot(weights, weights)
        return value + self.lasso * float(np.abs(weights).sum()) if self.l1_ratio else value

    def project(self, weights: Floats) -> Floats:
        """Raise the pair weights to their floor, in place."""
        pair_weights = weights[len(weights) - len(self.pair_floor) :]
        np.maximum(pair_weights, self.pair_floor, out=pair_weights)
        return weights

    def form(self, weights: Weights) -> Floats:
        """Return lazily formed weights in full."""
        table, threshold, scale = weights
        shrunk = table - np.clip(table, -threshold, threshold) if threshold else table
        return self.project(scale * shrunk)

    def dual_value(self, value: float, descent: Floats) -> float:
        """Return G, a lower bound on min F, from any distributions u over labellings.

        ``value`` is at most the sum of E_u[D] + H(u) / beta, and ``descent`` is the sum of
        phi(gold) - E_u[phi].
        """
        if self.l1_ratio < 1:
            excess = descent if self.is_smooth else self.form(Weights(descent, self.lasso))
            return value - dot(excess, excess) / (2 * self.ridge)
        # The lasso needs |descent| <= 1 / C. Mixing u with gold shrinks both terms alike.
        largest = float(np.abs(self.project(descent.copy())).max())
        return value * self.lasso / max(largest, self.lasso)

    def slope(self, weights: Floats, loss_gradient: Floats) -> Floats:
        """Return the shortest subgradient of the loss plus the penalty."""
        slope = self.ridge * weights
        slope += loss_gradient
        if self.is_smooth:
            return slope
        at_zero = -self.form(Weights(-slope, self.lasso))
        return np.where(weights == 0, at_zero, slope + self.lasso * np.sign(weights))

    def orthant(self, weights: Floats, slope: Floats) -> Floats:
        """Return the sign that each weight keeps during a step downhill; 0 if it has no kink."""
        if self.l1_ratio:
            return np.asarray(np.sign(np.where(weights == 0, -slope, weights)))
        return np.asarray(self.project(-np.ones(weights.shape)) + 1)
