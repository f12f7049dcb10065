"""Line-search descent on F, for Newton's method and L-BFGS alike.

The loss has near-kinks at a large beta, so the descent starts at a mild beta and raises it in
stages. The posteriors of any stage are a dual point of the problem that was asked for.
"""

from typing import NamedTuple, Protocol

import numpy as np

from sksoftmargin._objective.base import Evaluation, Objective
from sksoftmargin._objective.penalty import dot
from sksoftmargin._solvers.monitor import ROUND_OFF, Monitor
from sksoftmargin._utils.typing import Floats

_STAGE_FACTOR = 5
_MAX_BACKTRACKS = 40
# Without a duality gap, stop when this many steps together gain less than the tolerance.
_WINDOW = 10


class Point(NamedTuple):
    weights: Floats
    beta: float
    evaluation: Evaluation
    objective: float  # at this beta
    slope: Floats


class Metric(Protocol):
    name: str

    def direction(self, point: Point) -> Floats:
        """Return the step that minimises a quadratic model of F around the point."""

    def reset(self) -> bool:
        """Forget what earlier points taught, and return whether there was anything."""


def descend(
    problem: Objective, metric: Metric, monitor: Monitor, weights: Floats, beta: float
) -> None:
    """Descend from ``weights``, first at ``beta``, until done or stuck."""
    monitor.solver = metric.name
    point = _point_at(problem, weights, beta)
    _report(problem, monitor, point)
    objectives, n_idle = [point.objective], 0
    while not monitor.is_done and n_idle < _WINDOW:
        direction = metric.direction(point)
        if not problem.penalty.is_smooth:
            # A weight at a kink may leave it only downhill.
            direction[(point.weights == 0) & (direction * point.slope >= 0)] = 0
        decrement = -dot(direction, point.slope)
        following = _search_line(problem, point, direction)
        is_stuck = following is None and not metric.reset()
        point = following or point
        gap = monitor.gap
        smoothing = _report(problem, monitor, point)
        objectives.append(point.objective)
        has_gained = objectives[-2] - objectives[-1] > ROUND_OFF * point.objective
        n_idle = 0 if has_gained or monitor.gap < 0.9 * gap else n_idle + 1
        if problem.is_convex:
            target = monitor.target
            is_settled = is_stuck or n_idle > 2 or decrement < 0.01 * (smoothing + target)
            if is_settled and smoothing > 0.3 * target and not monitor.has_converged:
                beta = min(problem.beta, _STAGE_FACTOR * point.beta)
                point, is_stuck, n_idle = _point_at(problem, point.weights, beta), False, 0
                objectives = [point.objective]
        elif len(objectives) > _WINDOW or is_stuck:
            gain = objectives[-_WINDOW - 1 :][0] - point.objective
            is_flat = gain <= monitor.tolerance(point.objective, point.objective)
            monitor.is_stationary = is_stuck or is_flat
        monitor.end_pass(monitor.weights)
        if is_stuck:
            return


def stage_for(problem: Objective, weights: Floats) -> float:
    """Return the stage at which these weights prove the most, for a warm start to skip to."""
    beta, bound = problem.mild_beta, -np.inf
    while beta < min(problem.beta, 1e6 * problem.mild_beta):
        following = min(problem.beta, _STAGE_FACTOR * beta)
        evaluation = problem.evaluate(weights, following)
        bound, previous = _dual_value(problem, weights, following, evaluation)[0], bound
        if bound <= previous:
            break
        beta = following
    return beta


def _point_at(problem: Objective, weights: Floats, beta: float) -> Point:
    evaluation = problem.evaluate(weights, beta)
    objective = evaluation.loss + problem.penalty(weights)
    slope = problem.penalty.slope(weights, evaluation.gradient)
    return Point(weights, beta, evaluation, objective, slope)


def _search_line(problem: Objective, point: Point, direction: Floats) -> Point | None:
    """Backtrack until Armijo's condition holds; a weight that would cross a kink stops at it."""
    penalty, length = problem.penalty, 1.0
    derivative = dot(direction, point.slope)
    for _ in range(_MAX_BACKTRACKS if derivative < 0 else 0):
        weights = penalty.project(point.weights + length * direction)
        if penalty.l1_ratio:
            weights[weights * point.weights < 0] = 0
        trial = _point_at(problem, weights, point.beta)
        change = trial.objective - point.objective
        if change <= 1e-4 * length * derivative + ROUND_OFF * point.objective:
            return trial
        # The minimum of the parabola through what is known, kept within reason.
        parabola = -derivative * length / (2 * (change - derivative * length))
        length *= min(max(0.1, parabola), 0.5)
    return None


def _report(problem: Objective, monitor: Monitor, point: Point) -> float:
    """Tell the monitor F and G at the problem's own beta; return what smoothing adds to the gap."""
    weights, beta = point.weights, point.beta
    monitor.offer(weights, point.objective if beta == problem.beta else problem(weights))
    if not problem.is_convex:
        return 0.0
    bound, smoothing = _dual_value(problem, weights, beta, point.evaluation)
    monitor.prove(bound)
    return smoothing


def _dual_value(
    problem: Objective, weights: Floats, beta: float, evaluation: Evaluation
) -> tuple[float, float]:
    """Return G for the posteriors of a stage, and the entropy that they lose at the true beta."""
    entropy_term = evaluation.entropy_term(weights)
    smoothing = entropy_term * (1 - beta / problem.beta) if beta < problem.beta else 0.0
    value = evaluation.expected_cost + entropy_term - smoothing
    return problem.penalty.dual_value(value, np.negative(evaluation.gradient)), smoothing
