"""A proximal term, strength / 2 |w - centre|^2, whose centre follows the weights.

The dual solver needs passes in proportion to C |x|^2, and cannot work with no ridge at all. With
this term it solves a run of well-conditioned problems instead, and momentum on the centre cuts the
passes to about their square root.
"""

import math

import numpy as np

from sksoftmargin._objective.penalty import dot
from sksoftmargin._utils.typing import Floats


class Proximal:
    def __init__(self, strength: float, ridge: float, centre: Floats) -> None:
        self.strength, self.centre = strength, centre
        root = math.sqrt(ridge / (ridge + strength))
        self._most_momentum = (1 - root) / (1 + root)
        self._previous, self._n_moves = centre, 0

    def follow(self, weights: Floats) -> None:
        """Move the centre to the weights, and beyond for as long as they keep their course."""
        course = weights - self._previous
        self._n_moves = 0 if dot(self.centre - weights, course) > 0 else self._n_moves + 1
        momentum = min(self._most_momentum, self._n_moves / (self._n_moves + 3))
        self.centre, self._previous = np.asarray(weights + momentum * course), weights
