"""The one place that knows how far a fit has come, and whether it may stop."""

import math
import sys
from collections.abc import Callable

import numpy as np

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._objective.base import Objective

# The relative error of F, a sum of many losses.
ROUND_OFF = 16 * float(np.finfo(np.float64).eps)


class EarlyStopping:
    """Scores the weights of each pass on held-out data, and keeps the best."""

    def __init__(self, score: Callable[[Floats], float], patience: int) -> None:
        self._score, self._patience = score, patience
        self.scores: list[float] = []
        self.weights: Floats | None = None
        self._best = 0

    def observe(self, weights: Floats) -> None:
        self.scores.append(float(self._score(weights)))
        if math.isnan(self.scores[-1]):
            raise ValueError("scoring returned NaN on the validation data.")
        # A little held-out data is often all right after one pass, so a tie goes to the later pass.
        if self.scores[-1] >= self.scores[self._best]:
            self.weights = weights.copy()
        if self.scores[-1] > self.scores[self._best]:
            self._best = len(self.scores) - 1

    @property
    def is_exhausted(self) -> bool:
        return len(self.scores) - 1 - self._best >= self._patience


class Monitor:
    """Keeps the lowest F seen with its weights, and the highest proven bound G below it."""

    def __init__(
        self,
        tol: float,
        max_iter: int,
        verbose: bool = False,
        early_stopping: EarlyStopping | None = None,
    ) -> None:
        self.tol, self.max_iter, self.verbose = tol, max_iter, verbose
        self.early_stopping = early_stopping
        self.weights = np.empty((0, 0))
        self.objective = self.objective_at_zero = math.inf
        self.bound = 0.0  # No loss is negative.
        self.is_convex = False
        self.is_stationary = False  # A solver's word that it is done, where no gap can say so.
        self.solver = ""
        self._rows: list[tuple[float, float, bool]] = []

    def begin(self, problem: Objective, start: Floats | None = None) -> None:
        """Take the problem's scale from zero weights, and note the weights to start from."""
        self.is_convex = problem.is_convex
        zero = np.zeros(problem.shape)
        self.objective_at_zero = problem(zero)
        if not math.isfinite(self.objective_at_zero):
            raise ValueError("The objective overflows: lower the cost or weights, or raise beta.")
        if start is None or self.is_convex:
            self.offer(zero, self.objective_at_zero)
        if start is not None:
            self.offer(start, problem(start))

    def offer(self, weights: Floats, objective: float) -> None:
        """Keep these weights, which must not change afterwards, if they are the best so far."""
        # Within round-off, later weights are the better ones.
        if objective <= self.objective + self.is_convex * ROUND_OFF * abs(objective):
            self.weights, self.objective = weights, objective

    def prove(self, bound: float) -> None:
        self.bound = max(self.bound, bound)

    def gap_of(self, objective: float) -> float:
        return max(objective - self.bound, 0.0) + ROUND_OFF * abs(objective)

    @property
    def gap(self) -> float:
        return self.gap_of(self.objective)

    def tolerance(self, objective: float, bound: float) -> float:
        """Return the gap at which to stop."""
        scale = min(objective, self.objective_at_zero - bound)
        return max(self.tol * scale, 4 * ROUND_OFF * abs(objective))

    @property
    def target(self) -> float:
        return self.tolerance(self.objective, self.bound)

    @property
    def n_iter(self) -> int:
        return len(self._rows)

    @property
    def has_converged(self) -> bool:
        return self.is_stationary or (self.is_convex and self.gap <= self.target)

    @property
    def has_stopped_early(self) -> bool:
        return self.early_stopping is not None and self.early_stopping.is_exhausted

    @property
    def is_last_pass(self) -> bool:
        return self.n_iter + 1 >= self.max_iter

    @property
    def is_done(self) -> bool:
        if self.n_iter >= self.max_iter or self.has_stopped_early:
            return True
        return self.has_converged and self.n_iter > 0

    def end_pass(self, weights: Floats, estimate: tuple[float, float] | None = None) -> None:
        """Record a pass; ``estimate`` is its (objective, gap) if they were not computed afresh."""
        objective, gap = estimate or (self.objective, self.gap)
        self._rows.append((objective, gap, estimate is None))
        if self.early_stopping is not None:
            self.early_stopping.observe(weights)
        if self.verbose:
            self._show(objective, gap)

    def history(self) -> dict[str, Array]:
        objective, gap, is_exact = (np.array(column) for column in zip(*self._rows))
        history = {"objective": objective, "is_exact": is_exact}
        if self.is_convex:
            history["dual_gap"] = gap
        if self.early_stopping is not None:
            history["validation_score"] = np.array(self.early_stopping.scores)
        return history

    def _show(self, objective: float, gap: float) -> None:
        done = self.n_iter / self.max_iter
        figures = f"objective {objective:<12.8g}"
        if self.is_convex:
            # The gap shrinks geometrically, so its logarithm tells the way that is left.
            first, target = self._rows[0][1], self.tolerance(objective, objective - gap)
            if 0 < target < min(first, gap):
                done = max(done, math.log(first / gap) / math.log(first / target))
            figures += f" gap {gap:<9.3g}"
        bar = "#" * round(20 * (1.0 if self.is_done else done))
        line = f"\r[{bar:<20}] {self.solver:<6} pass {self.n_iter:<5} {figures}"
        print(line, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self.verbose:
            print(file=sys.stderr)
