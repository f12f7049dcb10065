"""A proximal term, strength / 2 |w - centre|^2, whose centre follows the weights.

The dual solver needs passes in proportion to C |x|^2, and cannot work with no ridge at all. With
this term it solves a run of well-conditioned problems instead, and momentum on the centre cuts the
passes to about their square root. The strength may differ from row to row of the weights.
"""

from typing import Any

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.penalty import Penalty, dot


class Proximal:
    """It covers all rows, or only the intercepts, whose own ridge is too faint to step with."""

    pull: Floats  # its part of those rows of the table

    def __init__(self, penalty: Penalty, weights: Floats, covers_all: bool) -> None:
        self.covers_all, self._penalty = covers_all, penalty
        self.rows = slice(None) if covers_all else penalty.intercepts
        self._centre = self._previous = weights[self.rows].copy()
        self._n_moves = 0

    def make_up(self, ridge: Any) -> None:
        """Add to the penalty's ridge what it lacks of this one: a number, or one for each row."""
        own = self._penalty.ridge if self.covers_all else self._penalty.intercept_ridge
        root = np.sqrt(own / ridge) if np.any(ridge) else 1.0
        self._ridge, self._most_momentum = ridge, (1 - root) / (1 + root)
        self._set_pull()

    def follow(self, weights: Floats) -> None:
        """Move the centre to its rows of the weights, and beyond while they keep their course."""
        course = weights - self._previous
        has_turned = dot(self._centre, course) > dot(weights, course)
        self._n_moves = 0 if has_turned else self._n_moves + 1
        course *= np.minimum(self._most_momentum, self._n_moves / (self._n_moves + 3))
        course += weights
        self._centre, self._previous = course, weights
        self._set_pull()

    def _set_pull(self) -> None:
        penalty, centre = self._penalty, self._centre
        rows = penalty.intercepts if self.covers_all else slice(None)
        self.pull = (self._ridge - penalty.ridge) * centre
        self.pull[rows] += (penalty.ridge - penalty.intercept_ridge) * centre[rows]
