"""A running mean of the passes, which at a large beta is far better than any one of them.

Later passes count for more, as in the polynomial-decay averaging of Shamir and Zhang (2013).
"""

from dataclasses import dataclass

import numpy as np

from sksoftmargin._compile.tables import blend
from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.penalty import Penalty

_DECAY = 8  # The mean is mostly of the last 1 / _DECAY of the passes.
# A weight counts as removed for good if its descent is below this share of the l1 threshold.
_WELL_WITHIN = 0.9


@dataclass
class Mean:
    """A primal point, and the two terms of a dual point."""

    weights: Floats
    value: float
    descent: Floats

    def add(self, weights: Floats, value: float, descent: Floats, n_passes: int) -> None:
        share = min(1.0, _DECAY / n_passes)
        blend(self.weights, 1 - share, share, weights)
        self.add_dual(value, descent, share)

    def add_dual(self, value: float, descent: Floats, share: float) -> None:
        blend(self.descent, 1 - share, share, descent)
        self.value += share * (value - self.value)

    def sparse_weights(self, last: Floats, penalty: Penalty) -> Floats:
        """Return the weights, less those that the l1 term has removed and a mean only shrinks."""
        if penalty.lasso:
            self.weights[(last == 0) & (np.abs(self.descent) < _WELL_WITHIN * penalty.lasso)] = 0.0
        return self.weights.copy()
