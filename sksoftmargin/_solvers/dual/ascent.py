"""Block dual ascent: one example at a time, most often those with the largest share of the gap."""

import math
from dataclasses import dataclass

import numpy as np

from sksoftmargin._compile.tables import blend
from sksoftmargin._inference.linear import Weights
from sksoftmargin._objective.base import Objective
from sksoftmargin._solvers.dual.proximal import Proximal
from sksoftmargin._solvers.dual.state import State, is_sharp
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._utils.typing import Floats

_PASSES_PER_CENTRE = 2
# Bounds on the ridge of the problem that the steps see, as multiples of 1 / C. With hard margins
# on separable data C hardly matters, and more would only hold the weights back.
_LEAST_RIDGE, _MOST_HARD_RIDGE = 0.05, 15
# Accelerate if more than so many passes seem to be left.
_MANY_PASSES = 20


@dataclass
class _Point:
    """A primal point and a dual point."""

    weights: Floats
    value: float
    descent: Floats

    def approach(self, other: "_Point", share: float) -> None:
        blend(self.weights, 1 - share, share, other.weights)
        blend(self.descent, 1 - share, share, other.descent)
        self.value += share * (other.value - self.value)


class DualAscent:
    """The state of the dual solver, which can be left and taken up again."""

    def __init__(self, problem: Objective, state: State) -> None:
        self.problem, self.state, self._table = problem, state, state.descent()
        self._proximal: Proximal | None = None
        self._raise_ridge(_LEAST_RIDGE / problem.penalty.C, np.zeros(problem.shape))
        if state.coupling > 1:
            self._raise_ridge(self._easy_ridge, np.zeros(problem.shape))
        self._mean: _Point | None = None  # of the passes, and often better than any of them
        self._last: Floats | None = None
        self._gaps: list[float] = []  # The best guess after each pass.

    def run(self, monitor: Monitor, patience: float = math.inf) -> None:
        """Ascend until the monitor is done, or ``patience`` more passes would not do."""
        monitor.solver = "dual"
        next_check, optimism = 0, 1.0
        while not monitor.is_done:
            self.state.sweep(self._weights)
            self._last = None
            bound = self._update_dual_bound()
            # Stale gaps only decide when to look. They say nothing of a proximal term's share.
            gap = max(monitor.objective - bound, 0.0) if self._proximal else self.state.stale_gap()
            self._gaps.append(gap)
            n_passes, target = len(self._gaps), monitor.tolerance(bound + gap, bound)
            passes_left = self._passes_left(target)
            gives_up = passes_left > patience and n_passes > patience / 10
            is_due = n_passes >= next_check and (self._proximal or gap * optimism <= target)
            is_overdue = (
                n_passes >= 20 + 1.25 * next_check or monitor.n_iter + 1 >= monitor.max_iter
            )
            estimate: tuple[float, float] | None = bound + gap, gap
            if is_due or is_overdue or gives_up:
                self._certify(monitor)
                optimism = min(1.0, monitor.gap / gap) if gap else 1.0
                next_check = n_passes + 1 + n_passes // 20
                if self._proximal:
                    self._gaps[-1] = monitor.gap
                    next_check += round(min(self._passes_left(monitor.target), 3))
                estimate = None
            weights = self._formed() if monitor.early_stopping else monitor.weights
            monitor.end_pass(weights, estimate)
            if gives_up:
                return
            if passes_left > _MANY_PASSES:
                self._raise_ridge(
                    self._easy_ridge, self._mean.weights if self._mean else self._formed()
                )

    @property
    def _weights(self) -> Weights:
        penalty = self.problem.penalty
        ridge = penalty.ridge + (self._proximal.strength if self._proximal else 0.0)
        return Weights(self._table, penalty.lasso, 1 / ridge)

    def _formed(self) -> Floats:
        """Return the weights after the last pass; a large table is formed only on demand."""
        if self._last is None:
            self._last = self.problem.penalty.form(self._weights)
        return self._last

    @property
    def _easy_ridge(self) -> float:
        """The ridge at which a step goes most of its way; the factors are measured."""
        problem, statistics = self.problem, self.problem.statistics
        if not self.state.has_entropy:
            cost = max(statistics.largest_cost, 1e-300)
            ridge = min(0.15 / cost * statistics.mean_square, _MOST_HARD_RIDGE / problem.penalty.C)
            return self.state.coupling * ridge
        # Examples share more of their features where those are dense.
        coupling = 0.1 if statistics.is_sparse else 0.2
        if is_sharp(problem):
            coupling *= 4  # Or the momentum keeps up the noise of the nearly hard steps.
        return self.state.coupling * coupling * problem.beta * statistics.mean_square

    def _raise_ridge(self, ridge: float, centre: Floats) -> None:
        """Make up the ridge with a proximal term, if that at least doubles it."""
        own = self.problem.penalty.ridge
        if ridge > 2 * (own + (self._proximal.strength if self._proximal else 0.0)):
            self._add_pull(-1.0)
            self._proximal = Proximal(ridge - own, own, centre.copy())
            self._add_pull(1.0)

    def _add_pull(self, sign: float) -> None:
        """Add the proximal term's part of the table, or take it out."""
        if self._proximal:
            blend(self._table, 1.0, sign * self._proximal.strength, self._proximal.centre)

    def _update_dual_bound(self) -> float:
        """Return a dual value after a pass; move the mean and the centre."""
        penalty, n_passes = self.problem.penalty, len(self._gaps) + 1
        if not self._proximal and self.state.has_entropy:
            return max(penalty.dual_value(self.state.value(), self._table), 0.0)
        weights = self._formed()
        self._add_pull(-1.0)
        now = _Point(weights, self.state.value(), self._table)
        self._mean = self._mean or _Point(weights.copy(), now.value, self._table.copy())
        self._mean.approach(now, min(1.0, 8 / n_passes))
        bounds = [penalty.dual_value(point.value, point.descent) for point in (now, self._mean)]
        if self._proximal and (self.state.coupling > 1 or n_passes % _PASSES_PER_CENTRE == 0):
            self._proximal.follow(weights)
        self._add_pull(1.0)
        return max(*bounds, 0.0)

    def _certify(self, monitor: Monitor) -> None:
        """Compute F afresh, and G from the blocks alone."""
        problem, weights = self.problem, self._formed()
        self._table = self.state.descent()
        bound = problem.penalty.dual_value(self.state.value(), self._table)
        self._add_pull(1.0)
        if self._mean:
            bound = max(bound, problem.penalty.dual_value(self._mean.value, self._mean.descent))
            self.state.offer(monitor, self._mean.weights.copy())
        monitor.prove(bound)
        if not monitor.has_converged:
            if self._mean and problem.beta > 10 * problem.mild_beta:
                # Many margins fall short by a hair. Spend a little of the gap to stretch them all.
                stretch = min(monitor.gap / (16 * monitor.objective), 0.05)
                weights = (1 + stretch) * self._mean.weights
            self.state.offer(monitor, weights)
        lacks_entropy = not self.state.has_entropy and problem.beta < np.inf
        if lacks_entropy and self._mean and not monitor.has_converged:
            # Not the monitor's weights and bound, which may stem from a start that was softer.
            hard_gap = problem(self._mean.weights, np.inf) - bound
            if hard_gap < (monitor.objective - bound) / 4:
                self.state.add_entropy()
                self._mean = None
                self._raise_ridge(self._easy_ridge, monitor.weights)

    def _passes_left(self, target: float) -> float:
        """Extrapolate the later half of the passes."""
        n_passes = len(self._gaps)
        # The gaps of active sets take longer to settle into their rate.
        least = 4 if self.state.has_entropy else 8
        if n_passes < least or self._gaps[-1] <= target:
            return 0.0
        before, now = min(self._gaps[: n_passes // 2]), min(self._gaps)
        if now >= before or now <= 0 or target <= 0:
            return 1e9
        return n_passes / 2 * math.log(now / target) / math.log(before / now)
