"""Dual ascent for the pure lasso, whose weights settle long before its bound does.

With the threshold t, weights w and a dual point with descent d, the gap has three parts:

    F(w) - G = the examples' gaps + sum |w| (t - d sign(w)) + (1 - t / max |d|) value

The last is the price of a descent beyond the threshold. Its one largest entry sets it, so the noisy
steps of ordinary passes take many times as long to remove it as the other two. Once those are
small, we hold the weights still and *polish* the dual point: the ridge falls with each pass, which
is a rising penalty on the excess, and the centre serves as the multipliers of that penalty.
"""

import numpy as np

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._inference.linear import Weights
from sksoftmargin._objective.penalty import dot
from sksoftmargin._solvers.dual.ascent import DualAscent
from sksoftmargin._solvers.dual.averaging import Mean
from sksoftmargin._solvers.dual.ridge import SWINGING_SHARE

# Chosen on the data of examples/benchmarks/breadth.py. Shares are of the target for the gap.
_RIPE_SHARE = 0.25  # Polish once the examples' gaps are this small.
_SLACK_LEFT = 1.5  # With entropy, polishing ends at about this multiple of the second part.
_RIDGE_DECAY, _SCALE_DECAY = 0.8, 0.7  # for each pass
_MEAN_SHARE = 0.25  # of the last pass, in a mean that evens out the largest entries
_FIRST_GAIN, _GAIN_GROWTH = 0.3, 1.25  # An entry is pushed harder each time that it is in excess.
_LEAST_EXCESS = 0.2  # A smaller share is not worth a push.
_BUDGET = 0.3  # of the share that is still free, for what one pass's pushes add to the second part
_NEAR, _PATIENCE = 5, 12  # Within this multiple of the target, give up after so many idle passes.


class LassoAscent(DualAscent):
    """Tunes the ridge by the examples' gaps alone, and polishes when they are small."""

    _next_polish = 0

    def adapt(self, is_checked: bool, is_slow: bool) -> None:
        monitor, mean, n_passes = self.monitor, self._mean, len(self.progress)
        if monitor.is_done or not (is_checked and is_slow and mean):
            return
        gap = self._examples_gap(mean.value, mean.descent)
        target = monitor.tolerance(monitor.objective, monitor.objective - gap)
        slack = _SLACK_LEFT * np.abs(self._slackness(mean.descent)).sum() * self.state.has_entropy
        if n_passes >= self._next_polish and gap <= min(_RIPE_SHARE * target, target - slack):
            with self._proximal.descent() as descent:
                self._polish(descent, mean)
            self._pause_tuning()
            self._next_polish = round(1.3 * n_passes) + 20
        elif n_passes >= self.next_tuning:
            if not self.state.has_entropy and self.problem.beta < np.inf:
                gap -= monitor.objective - self.problem(monitor.weights, np.inf)  # the entropy
            share = self.state.stale_gap() / max(gap, 1e-300)
            if share > SWINGING_SHARE and self.ridge >= self.ridge_bounds()[1]:
                self.calm()
                self._pause_tuning()
            self._tune(share)

    def _settled_bound(self, mean: Mean, bound: float) -> float:
        return self._lagrangian(mean.weights, mean.value, mean.descent)

    def _lagrangian(self, weights: Floats, value: float, descent: Floats) -> float:
        return value - dot(weights, descent) + self.problem.penalty(weights)

    def _examples_gap(self, value: float, descent: Floats) -> float:
        """Return the first part of the gap, for the monitor's weights."""
        return self.monitor.objective - self._lagrangian(self.monitor.weights, value, descent)

    def _slackness(self, descent: Floats) -> Floats:
        """Return the terms of the second part that are not zero."""
        used = np.flatnonzero(self.problem.penalty.signs(self.monitor.weights))
        weights = self.monitor.weights.take(used)
        return self.problem.penalty.lasso * np.abs(weights) - weights * descent.take(used)

    def _polish(self, descent: Floats, mean: Mean) -> None:
        """Make passes until the gap is closed, or until it is clear that the weights fall short."""
        penalty, state, monitor = self.problem.penalty, self.state, self.monitor
        centre, rows = monitor.weights.copy(), penalty.intercepts
        gains = np.full(centre.shape, _FIRST_GAIN, np.float32)
        level, scale, gaps = self.ridge, self._scale, [np.inf] * _PATIENCE
        target = monitor.tolerance(monitor.objective, monitor.objective)
        while level > penalty.intercept_ridge:  # Below that, the proximal term would be concave.
            scale = np.maximum(_SCALE_DECAY * scale, 1.0)
            ridges = np.broadcast_to(level * scale, (len(centre), 1))
            descent -= penalty.ridge_gradient(centre)
            descent += ridges * centre
            self._sweep(descent, level * scale)
            centre[rows] = descent[rows] / ridges[rows]

            descent[:], value = state.descent(), state.value()
            mean.add_dual(value, descent, _MEAN_SHARE)
            points = (value, descent), (mean.value, mean.descent)
            bound = max(penalty.dual_value(*point) for point in points)
            monitor.prove(bound)
            monitor.end_pass(monitor.weights)
            gaps.append(monitor.objective - bound)
            is_short = monitor.objective - value > max(target, gaps[-1] / 2)
            is_idle = min(gaps[-_PATIENCE:]) > 0.9 * min(gaps[:-_PATIENCE])
            if monitor.is_done or is_short or (is_idle and min(gaps) < _NEAR * target):
                return

            level *= _RIDGE_DECAY
            entries, pushes = self._pushes(value, descent, target, gains)
            centre.flat[entries] += pushes / (_RIDGE_DECAY * ridges[entries // centre.shape[1], 0])

    def _pushes(
        self, value: float, descent: Floats, target: float, gains: Array
    ) -> tuple[Array, Floats]:
        """Return the entries most in excess, and how far to push them back. Their gains grow."""
        penalty, monitor = self.problem.penalty, self.monitor
        margin = penalty.lasso * target / monitor.objective  # the excess that costs all the target
        excess = penalty.form(Weights(descent, penalty.lasso))
        excess[penalty.intercepts] = 0.0
        entries = np.flatnonzero(np.abs(excess) > _LEAST_EXCESS * margin)
        entries = entries[np.argsort(-np.abs(excess.take(entries)), kind="stable")]
        pushes = excess.take(entries) + np.copysign(margin, excess.take(entries))

        spent = self._examples_gap(value, descent) + self._slackness(descent).clip(0).sum()
        costs = np.abs(pushes * monitor.weights.take(entries)).cumsum()
        count = costs.searchsorted(_BUDGET * max(target - spent, 0.0), "right")
        entries, pushes = entries[:count], pushes[:count] * gains.take(entries[:count])
        gains.flat[entries] *= _GAIN_GROWTH
        return entries, pushes
