"""L-BFGS directions (Liu and Nocedal, 1989); with an l1 term, OWL-QN (Andrew and Gao, 2007).

scipy's L-BFGS-B takes no l1 penalty and no scaling of the features, and on a million weights its
own work is a third of the fit.
"""

from collections import deque

import numpy as np

from sksoftmargin._compile.tables import blend
from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.penalty import dot
from sksoftmargin._solvers.descent.line_search import Point

_HISTORY_BYTES = 5e8
# A label's variance at a typical node, once the model has learnt something.
TYPICAL_VARIANCE = 0.1


def history_length(problem: Objective) -> int:
    return int(np.clip(_HISTORY_BYTES / (16 * np.prod(problem.shape)), 3, 10))


class LBFGS:
    name = "lbfgs"

    def __init__(self, problem: Objective) -> None:
        self._problem, self.work = problem, 0.0
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=history_length(problem))
        self._previous: Point | None = None
        statistics, (n_rows, n_states) = problem.statistics, problem.shape
        self._squares = np.full((n_rows, 1), statistics.node_weight / n_states)
        self._squares[: len(statistics.column_squares), 0] = statistics.column_squares

    def reset(self) -> bool:
        had_history = bool(self._history)
        self._history.clear()
        self._previous = None
        return had_history

    def direction(self, point: Point) -> Floats:
        self._remember(point)
        self.work += 8 * len(self._history) * point.weights.size
        penalty = self._problem.penalty
        # The root of the estimated diagonal: taken in full, it overrates the rare features of text.
        inverse = (1 / penalty.C + TYPICAL_VARIANCE * point.beta * self._squares) ** -0.5
        inverse *= inverse.min()
        direction = np.negative(point.slope)
        coefficients = []
        for step, change, curvature in reversed(self._history):
            coefficients.append(dot(step, direction) / curvature)
            blend(direction, 1.0, -coefficients[-1], change)
        if self._history:
            _, change, curvature = self._history[-1]
            predicted = dot(np.einsum("fk,fk->f", change, change), inverse)
            inverse *= curvature / predicted if predicted > 0 else 1.0
        direction *= inverse
        for step, change, curvature in self._history:
            blend(direction, 1.0, coefficients.pop() - dot(change, direction) / curvature, step)
        return point.downhill_at_kinks(direction, penalty)

    def _remember(self, point: Point) -> None:
        previous, self._previous = self._previous, point
        if previous is None or previous.beta != point.beta:
            return
        penalty = self._problem.penalty
        step, change = point.secant(previous, penalty)
        if not penalty.is_smooth:
            change[step == 0] = 0  # Weights held at a kink are no part of the model.
        curvature = dot(step, change)
        if curvature > np.finfo(float).tiny:
            self._history.append((step, change, curvature))
