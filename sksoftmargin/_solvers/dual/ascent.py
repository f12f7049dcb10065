"""Block dual ascent: the proximal term, averaging, and when to check the gap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sksoftmargin._compile.tables import blend
from sksoftmargin._core.memory import fits_in_memory
from sksoftmargin._core.typing import Floats
from sksoftmargin._inference.linear import Weights
from sksoftmargin._objective.base import Objective
from sksoftmargin._solvers.dual.proximal import Proximal
from sksoftmargin._solvers.dual.state import State, is_sharp
from sksoftmargin._solvers.memory import PROXIMAL_TABLES
from sksoftmargin._solvers.monitor import Monitor, Progress
from sksoftmargin._solvers.race import work_left

_PASSES_PER_CENTRE = 2
# Bounds on the ridge of the problem that the steps see, as multiples of 1 / C. With hard margins
# on separable data C hardly matters, and more would only hold the weights back.
_LEAST_RIDGE, _MOST_HARD_RIDGE = 0.05, 15
# Accelerate if more than so many passes seem to be left.
_MANY_PASSES = 20
# The ridge is right while the examples' own gaps make up such a share of the whole. With more, the
# steps are too short; with less, the centre holds the weights back.
_LEAST_SHARE, _MOST_SHARE = 0.05, 0.9
# Shards judge their examples at the moving centre, so their share can exceed 1. It does so when the
# ridge is too high, and the centre swings about the optimum.
_MOST_SHARDED_SHARE = 1.5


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

    def drop_remnants(self, last: Floats, lasso: float) -> None:
        """Zero the weights that the l1 term has removed for good, which a mean only shrinks."""
        if lasso:
            self.weights[(last == 0) & (np.abs(self.descent) < 0.9 * lasso)] = 0.0


class DualAscent:
    def __init__(self, problem: Objective, state: State) -> None:
        self.problem, self.state, self._table = problem, state, state.descent()
        self._ridge = problem.penalty.ridge  # that the steps see, with the proximal term
        self._mean: _Point | None = None  # of the passes, and often better than any of them
        self._last: Floats | None = None
        self._progress: list[Progress] = []  # with the best guess at the gap after each pass
        self._work = self._best_value = 0.0
        self._next_tuning, self._next_polish = 8, 0
        self._per_centre = _PASSES_PER_CENTRE

    def run(self, monitor: Monitor) -> None:
        for _ in self.steps(monitor):
            pass

    def steps(self, monitor: Monitor) -> Iterator[Progress]:
        """Ascend until the monitor is done, and pause after each pass."""
        state, progress = self.state, self._progress
        monitor.prove(self.problem.penalty.dual_value(state.value(), self._table))
        self._proximal = Proximal(self.problem.penalty, monitor.weights, covers_all=False)
        self._proximal.make_up(self._ridge)
        self._add_pull(1.0)
        if np.ndim(state.stiffness) or self._ridge < self._least_ridge / 2:
            self._set_ridge(self._easy_ridge, monitor.weights)
        next_check, optimism = 0, 1.0
        while not monitor.is_done:
            monitor.solver, n_passes = "dual", len(progress) + 1
            self._sweep()
            bound = self._update_dual_bound()
            # Stale gaps only decide when to look. They say nothing of a proximal term's share.
            gap = (
                max(monitor.objective - bound, 0.0)
                if self._proximal.covers_all
                else state.stale_gap()
            )
            progress.append(Progress(self._work, gap))
            target = monitor.tolerance(bound + gap, bound)
            is_slow = self._passes_left(target) > _MANY_PASSES
            is_due = n_passes >= next_check and (
                self._proximal.covers_all or gap * optimism <= target
            )
            is_overdue = n_passes >= 20 + 1.25 * next_check
            estimate: tuple[float, float] | None = bound + gap, gap
            if is_due or is_overdue or monitor.n_iter + 1 >= monitor.max_iter:
                self._certify(monitor)
                optimism = min(1.0, monitor.gap / gap) if gap else 1.0
                next_check, estimate = n_passes + 1 + n_passes // 20, None
                if self._proximal.covers_all:
                    progress[-1] = Progress(self._work, monitor.gap)
                    next_check += round(min(self._passes_left(monitor.target), 3))
            monitor.end_pass(
                self._formed() if monitor.early_stopping else monitor.weights, estimate
            )
            if not self._proximal.covers_all:
                has_room = fits_in_memory(PROXIMAL_TABLES * self._table.nbytes)
                if is_slow and has_room and self._easy_ridge > 2 * self._ridge:
                    self._set_ridge(self._easy_ridge, self._centre())
            elif estimate is None and state.coupling == 1:
                self._polish_lasso(monitor)
                # The missing entropy of a sharp loss would pass for a centre that holds back.
                is_plain = self.problem.beta == np.inf or not is_sharp(self.problem)
                if is_slow and is_plain and n_passes >= self._next_tuning:
                    self._tune_ridge(monitor)
            elif estimate is None and not state.has_entropy and n_passes >= self._next_tuning:
                self._loosen_coupling(monitor)
            if self._proximal.covers_all and n_passes >= 128 and n_passes.bit_count() == 1:
                self._escape_stall()
            yield progress[-1]

    def _escape_stall(self) -> None:
        """Act if the later half of the passes has not halved the gap."""
        gaps = [each.gap for each in self._progress]
        if min(gaps) < 0.5 * min(gaps[: len(gaps) // 2]):
            return
        if self.state.stale_gap() < 0.01 * min(gaps):
            self._set_ridge(self._ridge / 8)  # The centre holds the weights back.
        else:
            self._per_centre *= 2  # The passes lag behind it, and its momentum goes in circles.

    def _sweep(self) -> None:
        self.state.sweep(Weights(self._table, self.problem.penalty.lasso, 1 / self._ridge))
        self._last = None
        self._work += self.problem.statistics.pass_work * (1.5 if self.state.has_entropy else 3)

    def _formed(self) -> Floats:
        """Return the weights after the last pass; a large table is formed only on demand."""
        if self._last is None:
            penalty, scale = self.problem.penalty, 1 / (self._ridge * self.state.stiffness)
            self._last = penalty.form(Weights(self._table, penalty.lasso, scale))
        return self._last

    def _centre(self) -> Floats:
        return self._mean.weights if self._mean else self._formed()

    @property
    def _least_ridge(self) -> float:
        return max(self.problem.penalty.ridge, _LEAST_RIDGE / self.problem.penalty.C)

    @property
    def _most_ridge(self) -> float:
        hard = self.state.coupling * _MOST_HARD_RIDGE / self.problem.penalty.C
        return math.inf if self.state.has_entropy else hard

    @property
    def _easy_ridge(self) -> float:
        """A first guess at the ridge at which a step goes most of its way."""
        statistics, squares = self.problem.statistics, self.problem.statistics.column_squares
        stiffness = np.broadcast_to(self.state.stiffness, (statistics.shape[0], 1))
        size = np.sum(squares / stiffness[: len(squares), 0]) / statistics.node_weight
        if not self.state.has_entropy:
            factor = 0.15 / max(statistics.largest_cost, 1e-300)
        else:
            # Examples share more of their features where those are dense.
            factor = (0.1 if statistics.is_sparse else 0.2) * self.problem.beta
            if is_sharp(self.problem):
                factor *= 4  # Or the momentum keeps up the noise of the nearly hard steps.
        return float(self.state.coupling * factor * size)

    def _set_ridge(self, ridge: float, centre: Floats | None = None) -> None:
        """Make up the ridge with a proximal term: a new one, if there is a centre."""
        self._last = None
        self._add_pull(-1.0)
        self._ridge = max(min(ridge, self._most_ridge), self._least_ridge)
        if centre is not None:
            self._proximal = Proximal(self.problem.penalty, centre, covers_all=True)
        self._proximal.make_up(self._ridge * self.state.stiffness)
        self._add_pull(1.0)

    def _tune_ridge(self, monitor: Monitor) -> None:
        gap, least = monitor.gap, 0.0
        if self.problem.penalty.l1_ratio == 1:
            # Once only the dual point's feasibility is lacking, a lower ridge is what mends that.
            self._best_value = max(self._best_value, self.state.value())
            gap, least = monitor.objective - self._best_value, self._easy_ridge
        share = self.state.stale_gap() / gap if gap > 0.3 * monitor.target else 0.0
        if not _LEAST_SHARE <= share <= _MOST_SHARE:
            self._set_ridge(max(self._ridge * (2.0 if share > _MOST_SHARE else 0.5), least))
            self._next_tuning = len(self._progress) + 6 + len(self._progress) // 30

    def _loosen_coupling(self, monitor: Monitor) -> None:
        """Lower the ridge that holds shards together, since its first guess is on the safe side."""
        if self.state.stale_gap() > _MOST_SHARDED_SHARE * monitor.gap:
            self._set_ridge(self._ridge / 2)
            self._next_tuning = len(self._progress) + 12

    def _polish_lasso(self, monitor: Monitor) -> None:
        """Make the dual point feasible, by passes around fixed weights with ever shorter steps.

        The lasso's bound loses as much as the largest entry of the descent exceeds 1 / C, and the
        noise of ordinary steps keeps that up long after all else has converged.
        """
        penalty, state, ridge = self.problem.penalty, self.state, self._ridge
        if penalty.l1_ratio < 1 or state.has_entropy or len(self._progress) < self._next_polish:
            return
        if monitor.is_done or monitor.objective - state.value() > 0.6 * monitor.target:
            return
        self._add_pull(-1.0)
        gaps: list[float] = []
        while len(gaps) < 14 or gaps[-1] < 0.7 * gaps[-7]:
            self._ridge *= 0.7
            pull = self._ridge * state.stiffness * monitor.weights
            self._table += pull - penalty.ridge_gradient(monitor.weights)
            self._sweep()
            self._table = state.descent()
            bound = penalty.dual_value(state.value(), self._table)
            gaps.append(monitor.objective - bound)
            monitor.prove(bound)
            monitor.end_pass(monitor.weights)
            if monitor.is_done or monitor.objective - state.value() > monitor.target:
                break
        self._next_tuning = len(self._progress) + 6
        self._ridge, self._next_polish = ridge, round(1.3 * len(self._progress)) + 20
        self._add_pull(1.0)

    def _add_pull(self, sign: float) -> None:
        """Add the proximal term's part of the table, or take it out."""
        blend(self._table[self._proximal.rows], 1.0, sign, self._proximal.pull)

    def _update_dual_bound(self) -> float:
        """Return a dual value after a pass; move the mean and the centre."""
        penalty, n_passes = self.problem.penalty, len(self._progress) + 1
        if not self._proximal.covers_all and self.state.has_entropy:
            intercepts = self._table[penalty.intercepts] / self._ridge
            self._add_pull(-1.0)
            bound = penalty.dual_value(self.state.value(), self._table)
            self._proximal.follow(intercepts)
            self._add_pull(1.0)
            return max(bound, 0.0)
        weights = self._formed()
        self._add_pull(-1.0)
        now = _Point(weights, self.state.value(), self._table)
        self._mean = self._mean or _Point(weights.copy(), now.value, self._table.copy())
        self._mean.approach(now, min(1.0, 8 / n_passes))
        bounds = [penalty.dual_value(point.value, point.descent) for point in (now, self._mean)]
        if (
            not self._proximal.covers_all
            or self.state.coupling > 1
            or n_passes % self._per_centre == 0
        ):
            self._proximal.follow(weights[self._proximal.rows])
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
            self._mean.drop_remnants(weights, problem.penalty.lasso)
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
                if self._easy_ridge > 2 * self._ridge:
                    self._set_ridge(self._easy_ridge, monitor.weights)

    def _passes_left(self, target: float) -> float:
        # The gaps of active sets take longer to settle into their rate.
        if len(self._progress) < (4 if self.state.has_entropy else 8):
            return 0.0
        return work_left(self._progress, target) / self._work * len(self._progress)
