"""Block dual ascent: passes over the examples, and when to check the gap.

With marginals it is stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013) as Le Priol,
Piche and Lacoste-Julien (2018) apply it to CRFs. With labellings it is block-coordinate pairwise
Frank-Wolfe (Lacoste-Julien and others, 2013; Osokin and others, 2016).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sksoftmargin._core.memory import fits_in_memory
from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.base import Objective
from sksoftmargin._solvers.dual.averaging import Mean
from sksoftmargin._solvers.dual.proximal import PROXIMAL_TABLES, Proximal
from sksoftmargin._solvers.dual.ridge import guess_ridge, ridge_bounds, ridge_change
from sksoftmargin._solvers.dual.state import State, is_sharp
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._solvers.race import work_left
from sksoftmargin._solvers.run import Progress

_MANY_PASSES = 20  # Add or tune a proximal term if more than so many seem to be left.
_FIRST_TUNING = 8  # pass; until then the gap is checked only if the fit may be over
_TUNING_PASSES = 6  # that a new ridge takes to show its effect
_FIRST_CHECK = 20  # pass, at the latest; stale gaps can overrate the gap by a fifth of the passes
_MOST_UNCHECKED = 3  # passes in a row, with a proximal term
_FIRST_STALL = 128  # pass after which a stall is looked for, and again whenever they have doubled
_MOST_PATIENCE = 1024  # passes, before a ridge that seems too high is lowered


class DualAscent:
    """``ridge_scale`` is a factor on the ridge of each row of the weights, or 1."""

    passes_per_centre = 2  # With 1, a weak penalty takes half as many passes again.

    def __init__(self, problem: Objective, state: State, monitor: Monitor, ridge_scale: Any):
        self.problem, self.state, self.monitor, self._scale = problem, state, monitor, ridge_scale
        self.ridge = problem.penalty.ridge  # that the steps see, but for its scale
        self.progress: list[Progress] = []  # with the best guess at the gap after each pass
        self._gaps: list[float] = []  # since the dual variables took their present form
        self.next_tuning, self._work = _FIRST_TUNING, 0.0
        self._mean: Mean | None = None
        self._last: Floats | None = None  # the weights after the last pass, if they are formed
        descent = state.descent()
        monitor.prove(problem.penalty.dual_value(state.value(), descent))
        self._proximal = Proximal(problem.penalty, descent, monitor.weights)
        if np.ndim(ridge_scale) or self.ridge < self.ridge_bounds()[0] / 2:
            self.set_ridge(self.guess_ridge(), monitor.weights)

    def steps(self) -> Iterator[Progress]:
        """Ascend until the monitor is done, and pause after each pass."""
        monitor, progress, next_check, optimism = self.monitor, self.progress, 0, 1.0
        while not monitor.is_done:
            monitor.solver, n_passes = "dual", len(progress) + 1
            bound, is_proximal = self._take_pass(), self._proximal.covers_all
            # Stale gaps only decide when to look. They say nothing of a proximal term's share.
            stale = self.state.stale_gap()
            gap = max(monitor.objective - bound, 0.0) if is_proximal else stale
            progress.append(Progress(self._work, gap))
            self._gaps.append(gap)
            target = monitor.tolerance(bound + gap, bound)
            is_slow = self._passes_left(target) > _MANY_PASSES
            may_tune = is_proximal and n_passes >= _FIRST_TUNING
            is_due = n_passes >= next_check and (may_tune or stale * optimism <= target)
            is_due |= n_passes >= _FIRST_CHECK + 1.25 * next_check or monitor.is_last_pass
            if is_due:
                self._certify()
                optimism = min(1.0, monitor.gap / gap) if gap else 1.0
                next_check = n_passes + 1 + n_passes // 20
                if is_proximal:
                    progress[-1] = Progress(self._work, monitor.gap)
                    left = self._passes_left(monitor.target) or _MOST_UNCHECKED
                    next_check += round(min(left, _MOST_UNCHECKED))
            estimate = None if is_due else (bound + gap, gap)
            monitor.end_pass(
                self._weights() if monitor.early_stopping else monitor.weights, estimate
            )
            if is_proximal:
                self.adapt(is_due, is_slow)
                if len(self._gaps) >= _FIRST_STALL and len(self._gaps).bit_count() == 1:
                    self._escape_stall()
            elif is_slow and fits_in_memory(PROXIMAL_TABLES * self.problem.table_bytes):
                self._accelerate(self._mean.weights if self._mean else self._weights())
            yield progress[-1]

    # The ridge. Shards have their own rules for it.

    def guess_ridge(self) -> float:
        return guess_ridge(self.problem, self._scale, self.state.has_entropy)

    def ridge_bounds(self) -> tuple[float, float]:
        return ridge_bounds(self.problem, self.state.has_entropy)

    def set_ridge(self, ridge: float, centre: Floats | None = None) -> None:
        """Make up the ridge with a proximal term: a new one, if there is a centre."""
        least, most = self.ridge_bounds()
        self.ridge = max(min(ridge, most), least)
        with self._proximal.descent():
            self._proximal.ridge = self.ridge * self._scale
            if centre is not None:
                self._proximal.restart(centre, covers_all=True)

    def calm(self) -> None:
        """Take momentum from the centre, for good."""
        self._proximal.calm()

    def adapt(self, is_checked: bool, is_slow: bool) -> None:
        """Tune the proximal term after a pass, which may have had its gap checked."""
        # At a large finite beta the gap includes entropy that we ignore, so do not tune from it.
        gap, can_tune = self.monitor.gap, self.problem.beta == np.inf or not is_sharp(self.problem)
        if is_checked and is_slow and can_tune and len(self.progress) >= self.next_tuning:
            self._tune(self.state.stale_gap() / gap if gap > 0.3 * self.monitor.target else 0)

    def _tune(self, share: float) -> None:
        """Change the ridge, given the share of the gap that lies with the examples."""
        if (change := ridge_change(share)) != 1:
            self.set_ridge(self.ridge * change)
            self._pause_tuning()

    def _pause_tuning(self) -> None:
        self.next_tuning = len(self.progress) + _TUNING_PASSES + len(self.progress) // 30

    def _accelerate(self, centre: Floats) -> None:
        if self.guess_ridge() > 2 * self.ridge:
            self.set_ridge(self.guess_ridge(), centre)

    def _escape_stall(self) -> None:
        """Act if the later half of the passes has not halved the gap."""
        gaps = self._gaps
        if min(gaps) < 0.5 * min(gaps[: len(gaps) // 2]):
            return
        # With momentum, the gap takes passes in proportion to this root to fall at all.
        patience = min(4 * (self.ridge * self.problem.penalty.C) ** 0.5, _MOST_PATIENCE)
        if self.state.stale_gap() >= 0.01 * min(gaps):
            self.passes_per_centre *= 2  # The passes lag behind the centre, and both go in circles.
        elif len(gaps) >= patience or not self.state.has_entropy:
            self.set_ridge(self.ridge / 8)  # The centre holds the weights back.

    # Passes and proofs

    def _weights(self) -> Floats:
        return self._proximal.weights() if self._last is None else self._last

    def _sweep(self, table: Floats, ridge: Any) -> None:
        self.state.sweep(table, ridge)
        self._work += self.problem.statistics.pass_work * (1.5 if self.state.has_entropy else 3)

    def _take_pass(self) -> float:
        """Sweep, move the mean and the centre, and return a dual value."""
        proximal, penalty, n_passes = self._proximal, self.problem.penalty, len(self.progress) + 1
        self._last = None
        self._sweep(proximal.table, proximal.ridge)
        covered = proximal.covered_weights()
        self._last = covered if proximal.covers_all else None
        # Without a mean, a large table of weights need not be formed.
        weights = self._weights() if proximal.covers_all or not self.state.has_entropy else None
        with proximal.descent() as descent:
            value = self.state.value()
            bound = max(penalty.dual_value(value, descent), 0.0)
            if weights is not None:
                self._mean = self._mean or Mean(weights.copy(), value, descent.copy())
                self._mean.add(weights, value, descent, n_passes)
                bound = max(bound, penalty.dual_value(self._mean.value, self._mean.descent))
            if not proximal.covers_all or n_passes % self.passes_per_centre == 0:
                proximal.follow(covered)
        self._last = weights
        return bound

    def _certify(self) -> None:
        """Compute F afresh, and G from the blocks alone."""
        problem, state, monitor, mean = self.problem, self.state, self.monitor, self._mean
        with self._proximal.descent() as descent:
            descent[:] = state.descent()
            bound = problem.penalty.dual_value(state.value(), descent)
        weights = self._weights()
        if mean:
            bound = max(bound, problem.penalty.dual_value(mean.value, mean.descent))
            state.offer(monitor, mean.sparse_weights(weights, problem.penalty))
        monitor.prove(bound)
        if not monitor.has_converged:
            if mean and problem.sharpness > 10:
                # Many margins fall short by a hair. Spend a little of the gap to stretch them all.
                weights = (1 + min(monitor.gap / (16 * monitor.objective), 0.05)) * mean.weights
            state.offer(monitor, weights)
        if mean and not (state.has_entropy or problem.beta == np.inf or monitor.has_converged):
            # Not the monitor's weights and bound, which may stem from a start that was softer.
            bound = self._settled_bound(mean, bound)
            hard_gap = problem(mean.weights, np.inf) - bound
            # On shards the monitor lags a round behind, so its word needs confirming.
            enough = bound + 4 * hard_gap
            if enough < monitor.objective and enough < problem(mean.weights):
                state.add_entropy()
                self._mean, self._gaps = None, []
                self._accelerate(monitor.weights)

    def _settled_bound(self, mean: Mean, bound: float) -> float:
        """Return what the bound is sure to come near. It need not be a proof."""
        return bound

    def _passes_left(self, target: float) -> float:
        # The gaps of active sets take longer to settle into their rate.
        if len(self.progress) < (4 if self.state.has_entropy else 8):
            return 0.0
        return work_left(self.progress, target) / self._work * len(self.progress)
