"""Descent on the hinge itself, for a structure that can maximise but not sum.

With few weights and very many nodes, the kinks of F are so fine that L-BFGS descends as on a smooth
function, where dual steps crawl. No one subgradient is short enough to prove that it has arrived.
The proof is a mixture of the labellings that are best at points all around, as in the bundle method
for regularised risks (Teo, Vishwanathan, Smola and Le, 2010).
"""

from collections import deque

import numpy as np
from scipy.optimize import nnls

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.base import Evaluation, Objective
from sksoftmargin._objective.penalty import dot
from sksoftmargin._solvers.descent.lbfgs import LBFGS
from sksoftmargin._solvers.descent.line_search import Point, descend
from sksoftmargin._solvers.monitor import Monitor

_MAX_WEIGHTS = 300
_WINDOW = 10


def suits(problem: Objective) -> bool:
    only_maximizes = "log_partition" not in problem.statistics.abilities
    return only_maximizes and problem.statistics.n_weights <= _MAX_WEIGHTS


def descend_on_hinge(problem: Objective, monitor: Monitor) -> None:
    """Go on until the monitor is done, or a full bundle of planes has not halved the gap."""
    size = 50 + 4 * int(np.prod(problem.shape))
    planes: deque[Evaluation] = deque(maxlen=size)
    descend(problem, _Collecting(problem, monitor, planes), monitor, monitor.weights, problem.beta)
    monitor.solver = "bundle"
    gaps: list[float] = []
    radius = 0.01 * float(np.linalg.norm(monitor.weights)) or 1e-3
    while not monitor.is_done and (len(gaps) < size or gaps[-1] < gaps[-size] / 2):
        center, objective = monitor.weights, monitor.objective
        step = _prove(problem, monitor, planes)
        gaps.append(monitor.gap)
        if not monitor.has_converged:
            length = float(np.linalg.norm(step))
            trial = problem.penalty.project(center + step * radius / max(length, radius))
            planes.append(plane := problem.evaluate(trial, problem.beta))
            monitor.offer(trial, plane.loss + problem.penalty(trial))
            # A plane is of most use if it passes just within the tolerance of F at the centre.
            height = plane.expected_cost + dot(plane.gradient, center) + problem.penalty(center)
            is_far = objective - height > max(monitor.target, 0.01 * monitor.gap)
            radius = min(radius, length) * (0.7 if is_far else 1.3) or radius
        monitor.end_pass(monitor.weights)


class _Collecting(LBFGS):
    """Keeps the planes that it meets, and stops once F is flat."""

    def __init__(self, problem: Objective, monitor: Monitor, planes: deque[Evaluation]) -> None:
        super().__init__(problem)
        self._monitor, self._planes = monitor, planes
        self._objectives: deque[float] = deque([np.inf], maxlen=_WINDOW)

    def direction(self, point: Point) -> Floats:
        self._planes.append(point.evaluation)
        self._objectives.append(point.objective)
        if self._objectives[0] - point.objective <= self._monitor.target:
            return np.zeros(point.weights.shape)
        return super().direction(point._replace(beta=self._problem.initial_beta))


# Each plane, E[D] + <gradient, w>, lies below the loss. At the best weights a mixture a has
#   gap = sum_i a[i] shortfall[i] + |sum_i a[i] slope[i]|^2 / (2 ridge),
# and a floor is a further plane whose share is free. Minimising that is close to Lawson and
# Hanson's least-distance problem. Returns the step to the lowest point of the mixture.
def _prove(problem: Objective, monitor: Monitor, planes: deque[Evaluation]) -> Floats:
    penalty, weights, unit = problem.penalty, monitor.weights, max(monitor.objective, 1e-300)
    costs = np.array([plane.expected_cost for plane in planes])
    gradients = np.array([plane.gradient for plane in planes])
    shortfalls = monitor.objective - penalty(weights) - costs - np.tensordot(gradients, weights, 2)
    free = ~penalty.at_zero(weights) | (penalty.l1_ratio == 0)
    slopes = gradients + penalty.ridge_gradient(weights) + penalty.lasso * penalty.signs(weights)
    floors = -np.eye(free.sum())[penalty.project(-np.ones(weights.shape))[free] == 0]
    ridge = np.broadcast_to(penalty.ridges(len(weights), least=1e-4 / penalty.C), weights.shape)
    rows = np.vstack(
        [
            (np.vstack([slopes[:, free], floors]) / np.sqrt(ridge[free] * unit)).T,
            np.concatenate([np.ones(len(planes)), np.zeros(len(floors))]),
            np.concatenate([1 - shortfalls / unit, floors @ weights[free] / unit]),
        ]
    )
    try:
        shares = nnls(rows, np.eye(len(rows))[-1], maxiter=20 * rows.shape[1])[0]
    except (RuntimeError, np.linalg.LinAlgError):
        shares = np.zeros(len(costs))
    mixture = shares[: len(costs)] + 1e-300  # Any mixture gives a bound.
    mixture /= mixture.sum()
    gradient = np.tensordot(mixture, gradients, 1)
    monitor.prove(penalty.dual_value(float(mixture @ costs), -gradient))
    return penalty.project(weights - penalty.slope(weights, gradient) / ridge) - weights
