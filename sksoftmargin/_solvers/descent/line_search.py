"""Line-search descent on F, for Newton's method and L-BFGS alike.

The loss has near-kinks at a large beta, so the descent starts at a small beta and raises it in
stages, as in Nesterov's smoothing (2005) with continuation. The posteriors of any stage are a dual
point of the problem that was asked for.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._objective.base import Evaluation, Objective
from sksoftmargin._objective.penalty import Penalty, dot
from sksoftmargin._solvers.monitor import ROUND_OFF, Monitor
from sksoftmargin._solvers.run import Progress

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

    def free(self, penalty: Penalty) -> Array:
        """Mark the weights to move. Of those at a kink, most would only come back to it.

        Leaving those out keeps the matrices to factorise small, which saves a third of the time.
        """
        if penalty.is_smooth:
            return np.ones(self.weights.shape, bool)
        is_off = ~penalty.at_zero(self.weights)
        pull = np.where(is_off, 0.0, np.abs(self.slope))
        n_new = min(max(is_off.sum() // 4, 30), pull.size)
        least = np.partition(pull, -n_new, axis=None)[-n_new] if self.weights.any() else 0.0
        return np.asarray(is_off | ((pull > 0) & (pull >= least)))

    def downhill_at_kinks(self, direction: Floats, penalty: Penalty) -> Floats:
        """Let a weight at a kink leave it only downhill, in place."""
        if not penalty.is_smooth:
            direction[penalty.at_zero(self.weights) & (direction * self.slope >= 0)] = 0
        return direction

    def secant(self, previous: "Point", penalty: Penalty) -> tuple[Floats, Floats]:
        """Return the step to here, and the change that it made in the smooth part's gradient."""
        step = self.weights - previous.weights
        change = self.evaluation.gradient - previous.evaluation.gradient
        change += penalty.ridge_gradient(step)
        return step, change


class Metric(Protocol):
    name: str
    work: float  # the multiplications so far

    def direction(self, point: Point) -> Floats:
        """Return the step that minimises a quadratic model of F around the point."""

    def reset(self) -> bool:
        """Forget what earlier points taught, and return whether there was anything."""


def descend(
    problem: Objective, metric: Metric, monitor: Monitor, weights: Floats, beta: float
) -> None:
    """Descend from ``weights``, first at ``beta``, until done or stuck."""
    for _ in descent_steps(problem, metric, monitor, weights, beta):
        pass


def descent_steps(
    problem: Objective, metric: Metric, monitor: Monitor, weights: Floats, beta: float
) -> Iterator[Progress]:
    """Like ``descend``, but pause after each step."""
    point = _point_at(problem, weights, beta)
    objectives, n_idle, n_passes = [point.objective], 0, 1
    upper, lower = _offer(problem, monitor, point), _prove(problem, monitor, point)[0]
    while not monitor.is_done and n_idle < _WINDOW:
        monitor.solver = metric.name
        direction = metric.direction(point)
        decrement = -dot(direction, point.slope)
        following, n_trials = _search_line(problem, point, direction)
        is_stuck = following is None and not metric.reset()
        point, n_passes, gap = following or point, n_passes + n_trials, upper - lower
        bound, smoothing = _prove(problem, monitor, point)
        lower = max(lower, bound)
        objectives.append(point.objective)
        # F at another beta takes a pass, so wait until it might close the gap.
        is_close = point.objective - smoothing - monitor.bound <= monitor.target
        if point.beta == problem.beta or is_close or monitor.early_stopping or monitor.is_last_pass:
            upper = min(upper, _offer(problem, monitor, point))
            n_passes += point.beta != problem.beta
        has_gained = objectives[-2] - objectives[-1] > ROUND_OFF * point.objective
        n_idle = 0 if has_gained or upper - lower < 0.9 * gap else n_idle + 1
        if problem.is_convex:
            target = monitor.target
            is_settled = is_stuck or n_idle > 2 or decrement < 0.01 * (smoothing + target)
            if is_settled and point.beta < problem.beta:
                upper = min(upper, _offer(problem, monitor, point))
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
        yield Progress(n_passes * problem.statistics.pass_work + metric.work, upper - lower)


def first_stage(problem: Objective, monitor: Monitor) -> float:
    """Return the stage at which the monitor's weights prove the most, for a start to skip to."""
    beta, bound, weights = problem.initial_beta, -np.inf, monitor.weights
    # With their own faint ridge, the least error in the intercepts would drown all else.
    penalty = replace(problem.penalty, intercepts=slice(0))
    while weights.any() and beta < min(problem.beta, 1e6 * problem.initial_beta):
        following = min(problem.beta, _STAGE_FACTOR * beta)
        evaluation = problem.evaluate(weights, following)
        value = _dual_terms(problem, weights, following, evaluation)[0]
        bound, previous = penalty.dual_value(value, -evaluation.gradient), bound
        if bound <= previous:
            break
        beta = following
    return beta


def _point_at(problem: Objective, weights: Floats, beta: float) -> Point:
    evaluation = problem.evaluate(weights, beta)
    objective = evaluation.loss + problem.penalty(weights)
    slope = problem.penalty.slope(weights, evaluation.gradient)
    return Point(weights, beta, evaluation, objective, slope)


def _search_line(problem: Objective, point: Point, direction: Floats) -> tuple[Point | None, int]:
    """Backtrack until Armijo's condition holds; a weight that would cross a kink stops at it.

    Return the point, if there is one, and the number of passes.
    """
    penalty, length = problem.penalty, 1.0
    derivative = dot(direction, point.slope)
    for n_trials in range(1, _MAX_BACKTRACKS if derivative < 0 else 0):
        weights = penalty.project(point.weights + length * direction)
        if penalty.l1_ratio:
            weights[weights * penalty.signs(point.weights) < 0] = 0
        trial = _point_at(problem, weights, point.beta)
        change = trial.objective - point.objective
        if change <= 1e-4 * length * derivative + ROUND_OFF * point.objective:
            return trial, n_trials
        # The minimum of the parabola through what is known, kept within reason.
        parabola = -derivative * length / (2 * (change - derivative * length))
        length *= min(max(0.1, parabola), 0.5)
    return None, _MAX_BACKTRACKS * (derivative < 0)


def _offer(problem: Objective, monitor: Monitor, point: Point) -> float:
    """Tell the monitor F at the problem's own beta, and return it."""
    objective = point.objective if point.beta == problem.beta else problem(point.weights)
    monitor.offer(point.weights, objective)
    return objective


def _prove(problem: Objective, monitor: Monitor, point: Point) -> tuple[float, float]:
    """Tell the monitor G; return it, and what smoothing adds to the gap."""
    if not problem.is_convex:
        return 0.0, 0.0
    value, smoothing = _dual_terms(problem, point.weights, point.beta, point.evaluation)
    bound = problem.penalty.dual_value(value, -point.evaluation.gradient)
    monitor.prove(bound)
    return max(bound, 0.0), smoothing


def _dual_terms(
    problem: Objective, weights: Floats, beta: float, evaluation: Evaluation
) -> tuple[float, float]:
    """Return E[D] + H / beta for a stage's posteriors, and what it loses at the true beta."""
    entropy_term = evaluation.entropy_term(weights)
    smoothing = entropy_term * (1 - beta / problem.beta) if beta < problem.beta else 0.0
    return evaluation.expected_cost + entropy_term - smoothing, smoothing
