"""The batch solvers of a convex problem, and what ``solver="auto"`` expects of each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sksoftmargin._core.memory import fits_in_memory
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.preconditioners import factorization_work, kind_for
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.descent.bfgs import BFGS, Curvature
from sksoftmargin._solvers.descent.bundle import descend_on_hinge, suits_hinge_descent
from sksoftmargin._solvers.descent.lbfgs import LBFGS
from sksoftmargin._solvers.descent.line_search import Metric, descent_steps, stage_for
from sksoftmargin._solvers.descent.newton import PRODUCT_PASSES, Newton
from sksoftmargin._solvers.dual.ascent import DualAscent
from sksoftmargin._solvers.dual.blocks import Blocks
from sksoftmargin._solvers.dual.marginals import MarginalBlocks
from sksoftmargin._solvers.dual.state import DualState, is_nearly_hard, stiffness_of
from sksoftmargin._solvers.memory import peak_bytes, require_room_for_weights
from sksoftmargin._solvers.monitor import ROUND_OFF, Monitor, Progress
from sksoftmargin._solvers.race import Entrant, race
from sksoftmargin._solvers.table import SOLVERS

# Beyond this many bytes of marginals, "auto" prefers solvers that keep nothing per example.
_MAX_BLOCK_BYTES = 1e9
# Up to this many multiplications, Newton's method is over before another could be judged. It also
# gives weighted examples the very result of repeated ones.
_SMALL_WORK = 1e9
_MAX_FULL_MEMORY = 2500  # weights


def block_bytes(problem: Problem, tol: float) -> int:
    return 0 if is_nearly_hard(problem, tol) else MarginalBlocks.n_bytes(problem)


def has_full_memory(problem: Objective) -> bool:
    """Whether L-BFGS can afford to forget nothing."""
    n_weights = problem.statistics.n_weights
    is_quick = n_weights <= _MAX_FULL_MEMORY and n_weights**2 <= 3 * problem.statistics.pass_work
    return is_quick and fits_in_memory(48 * n_weights**2)


@dataclass
class ConvexSolvers:
    """Each solver as a generator of its steps, which starts from the monitor's best weights."""

    problem: Problem
    monitor: Monitor
    rng: np.random.Generator
    blocks: Blocks | None = None  # to start from, and then as the dual solver has left them
    curvature: Curvature | None = None  # likewise, of L-BFGS with a full memory

    def run(self, solver: str) -> None:
        if solver == "auto" and suits_hinge_descent(self.problem):
            descend_on_hinge(self.problem, self.monitor)
        guesses = guess_work(self.problem, self.monitor.tol) if solver == "auto" else {solver: 0.0}
        if self.blocks is not None and "dual" in guesses:
            guesses["dual"] /= 2  # It need not start from gold.
        if self.curvature is not None and "lbfgs" in guesses:
            guesses["lbfgs"] /= 2
        race([Entrant(getattr(self, name)(), guesses[name]) for name in guesses], self.monitor)

    def dual(self) -> Iterator[Progress]:
        state = DualState(
            self.problem, self.rng, self.monitor.tol, self.blocks, stiffness_of(self.problem)
        )
        for progress in DualAscent(self.problem, state).steps(self.monitor):
            self.blocks = state.blocks
            yield progress

    def newton(self) -> Iterator[Progress]:
        yield from self._descend(Newton(self.problem), self._first_stage())

    def lbfgs(self) -> Iterator[Progress]:
        beta = self._first_stage()
        if not has_full_memory(self.problem):
            yield from self._descend(LBFGS(self.problem), beta)
            return
        metric = BFGS(self.problem, has_threads=len(self.problem.threads) > 1)
        if self.curvature is not None:
            metric.resume(self.curvature, beta)
        for progress in self._descend(metric, beta):
            self.curvature = metric.curvature()
            yield progress

    def _first_stage(self) -> float:
        if self.monitor.objective < self.monitor.objective_at_zero:
            return stage_for(self.problem, self.monitor.weights)
        return self.problem.mild_beta

    def _descend(self, metric: Metric, beta: float) -> Iterator[Progress]:
        problem, monitor = self.problem, self.monitor
        yield from descent_steps(problem, metric, monitor, monitor.weights, beta)
        # On separable data F can be less than the rounding of the scores, which no solver mends.
        rounding = 10 * ROUND_OFF * monitor.objective_at_zero * min(problem.statistics.evenness, 1)
        monitor.is_stationary = not monitor.is_done and monitor.gap <= rounding


def guess_work(problem: Problem, tol: float) -> dict[str, float]:
    """Guess the work of each solver that applies. A poor guess costs only a short trial."""
    statistics = problem.statistics
    one_pass, n_weights = statistics.pass_work, statistics.n_weights
    sharpness = min(problem.beta / problem.mild_beta, 1e4)
    n_stages = 1 + math.log(sharpness) / 2

    # A dual step treats a whole example at once, and is short if its features are large.
    difficulty = (
        problem.penalty.C * min(problem.beta, 10 * problem.mild_beta) * statistics.mean_square
    )
    difficulty *= (
        statistics.n_nodes / statistics.n_examples / 100 / (1.02 - problem.penalty.l1_ratio)
    )
    guesses = {"dual": 20 * n_stages * math.sqrt(1 + difficulty) * one_pass}

    n_steps = 12 * n_stages * (1 + problem.penalty.l1_ratio)
    is_exact = kind_for(statistics) == "full" and len(statistics.column_squares) == problem.shape[0]
    n_products = 1 if is_exact else 20 * sharpness**0.3
    if kind_for(statistics) == "diagonal":
        # Conjugate gradients then suffer from a weak penalty as much as the dual steps do.
        n_products *= max(1, math.sqrt(problem.penalty.C * problem.mild_beta / 25))
    n_passes = 2 + PRODUCT_PASSES * n_products
    guesses["newton"] = n_steps * (n_passes * one_pass + factorization_work(statistics))

    if has_full_memory(problem):
        guesses["lbfgs"] = n_stages * (20 + n_weights / 4) * (one_pass + 10 * n_weights**2)
    else:
        guesses["lbfgs"] = 5 * guesses["dual"]
    if guesses["newton"] <= _SMALL_WORK:
        guesses = dict.fromkeys(guesses, 10 * _SMALL_WORK) | {"newton": guesses["newton"]}
    blocks = block_bytes(problem, tol)
    if blocks > _MAX_BLOCK_BYTES or not fits_in_memory(blocks + peak_bytes(problem, "dual")):
        require_room_for_weights(problem, "lbfgs")
        return {"lbfgs": guesses["lbfgs"]}
    return {
        name: guess
        for name, guess in guesses.items()
        if SOLVERS[name].needs <= statistics.abilities and fits_in_memory(peak_bytes(problem, name))
    }
