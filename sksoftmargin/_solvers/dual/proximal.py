"""The weights that dual steps move, and a proximal term whose centre follows them.

Dual ascent needs passes in proportion to C |x|^2, and cannot work with no ridge at all. With the
term strength / 2 |w - centre|^2 it solves a run of well-conditioned problems instead, and momentum
on the centre cuts the passes to about their square root. That is accelerated proximal SDCA
(Shalev-Shwartz and Zhang, 2014), a case of Catalyst (Lin, Mairal and Harchaoui, 2015). The momentum
restarts by the gradient test of O'Donoghue and Candes (2015).
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from sksoftmargin._compile.tables import blend
from sksoftmargin._core.typing import Floats
from sksoftmargin._inference.linear import Weights
from sksoftmargin._objective.penalty import Penalty, dot

PROXIMAL_TABLES = 11.3  # the solver's peak memory, once the term covers all weights


class Proximal:
    """The weights are ``shrink(table, lasso) / ridge``, and the table is the descent plus a pull.

    The ridge is a number or a column, and includes the penalty's own. At first it is just that, and
    the term covers only the intercepts, whose own ridge is too faint to step with.
    """

    def __init__(self, penalty: Penalty, descent: Floats, centre: Floats) -> None:
        self.table, self._penalty = descent, penalty
        self.ridge: Any = penalty.ridge
        self._most_moves = sys.maxsize  # that count towards the momentum
        self.restart(centre, covers_all=False)
        self._add_pull()

    def restart(self, centre: Floats, covers_all: bool) -> None:
        self.covers_all, self._n_moves = covers_all, 0
        self._rows = slice(None) if covers_all else self._penalty.intercepts
        self._centre = self._previous = centre[self._rows].copy()
        self._pull = np.empty_like(self._centre)

    def weights(self) -> Floats:
        return self._penalty.form(Weights(self.table, self._penalty.lasso, 1 / self.ridge))

    def covered_weights(self) -> Floats:
        return self.weights() if self.covers_all else self.table[self._rows] / self.ridge

    @contextlib.contextmanager
    def descent(self) -> Iterator[Floats]:
        """Lend the table less the pull. Only meanwhile may the ridge or the centre change."""
        blend(self.table[self._rows], 1.0, -1.0, self._pull)
        yield self.table
        self._add_pull()

    def follow(self, weights: Floats) -> None:
        """Move the centre to the covered weights, and beyond while they keep their course."""
        course = weights - self._previous
        has_turned = dot(self._centre, course) > dot(weights, course)
        self._n_moves = 0 if has_turned else min(self._n_moves + 1, self._most_moves)
        own = self._penalty.ridge if self.covers_all else self._penalty.intercept_ridge
        root = np.sqrt(own / self.ridge)
        course *= np.minimum((1 - root) / (1 + root), self._n_moves / (self._n_moves + 3))
        course += weights
        self._centre, self._previous = course, weights

    def calm(self) -> None:
        """Restart the momentum, and keep it below what it has reached."""
        self._n_moves, self._most_moves = 0, max(self._n_moves, 4) // 2

    def _add_pull(self) -> None:
        penalty, centre = self._penalty, self._centre
        rows = penalty.intercepts if self.covers_all else slice(None)
        np.multiply(self.ridge - penalty.ridge, centre, out=self._pull)
        self._pull[rows] += (penalty.ridge - penalty.intercept_ridge) * centre[rows]
        blend(self.table[self._rows], 1.0, 1.0, self._pull)
