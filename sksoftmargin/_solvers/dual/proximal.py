"""A proximal term, strength / 2 |w - centre|^2, whose centre follows the weights.

The dual solver needs passes in proportion to C |x|^2, and cannot work with no ridge at all. With
this term it solves a run of well-conditioned problems instead, and momentum on the centre cuts the
passes to about their square root. The strength may differ from row to row of the weights.
"""

from typing import Any

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.penalty import dot


class Proximal:
    pull: Floats  # its part of the table

    def __init__(self, ridge: float, centre: Floats) -> None:
        self._ridge, self._centre, self._previous, self._n_moves = ridge, centre, centre, 0

    def set_strength(self, strength: Any) -> None:
        root = np.sqrt(self._ridge / (self._ridge + strength))
        self._strength, self._most_momentum = strength, (1 - root) / (1 + root)
        self.pull = strength * self._centre

    def follow(self, weights: Floats) -> None:
        """Move the centre to the weights, and beyond for as long as they keep their course."""
        course = weights - self._previous
        has_turned = dot(self._centre, course) > dot(weights, course)
        self._n_moves = 0 if has_turned else self._n_moves + 1
        course *= np.minimum(self._most_momentum, self._n_moves / (self._n_moves + 3))
        course += weights
        self._centre, self._previous = course, weights
        np.multiply(self._strength, course, out=self.pull)
