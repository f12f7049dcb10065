"""Newton's method and L-BFGS as rows of the table: their steps, work and memory."""

import math
from collections.abc import Iterator

from sksoftmargin._core.memory import fits_in_memory
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.preconditioners import factorization_work, kind_for
from sksoftmargin._solvers.descent.bfgs import BFGS
from sksoftmargin._solvers.descent.lbfgs import LBFGS, history_length
from sksoftmargin._solvers.descent.line_search import Metric, descent_steps, first_stage
from sksoftmargin._solvers.descent.newton import PRODUCT_PASSES, Newton
from sksoftmargin._solvers.dual.solver import work_from_gold
from sksoftmargin._solvers.monitor import ROUND_OFF
from sksoftmargin._solvers.run import Progress, Run

_MAX_BFGS_WEIGHTS = 2500


def newton(run: Run) -> Iterator[Progress]:
    yield from _descend(run, Newton(run.problem), first_stage(run.problem, run.monitor))


def newton_work(run: Run) -> float:
    problem, statistics = run.problem, run.problem.statistics
    is_exact = kind_for(statistics) == "full" and len(statistics.column_squares) == problem.shape[0]
    n_products = 1 if is_exact else 20 * min(problem.sharpness, 1e4) ** 0.3
    if kind_for(statistics) == "diagonal":
        # Conjugate gradients then suffer from a weak penalty as much as the dual steps do.
        n_products *= max(1, math.sqrt(problem.penalty.C * problem.initial_beta / 25))
    step = (2 + PRODUCT_PASSES * n_products) * statistics.pass_work + factorization_work(statistics)
    return float(12 * problem.n_stages * (1 + problem.penalty.l1_ratio) * step)


def lbfgs(run: Run) -> Iterator[Progress]:
    beta = first_stage(run.problem, run.monitor)
    if not _affords_bfgs(run.problem):
        yield from _descend(run, LBFGS(run.problem), beta)
        return
    metric = BFGS(run.problem)
    if run.curvature is not None:
        metric.resume(run.curvature, beta)
    for progress in _descend(run, metric, beta):
        run.curvature = metric.curvature()
        yield progress


def lbfgs_work(run: Run) -> float:
    problem, n_weights = run.problem, run.problem.statistics.n_weights
    if not _affords_bfgs(problem):
        return 5 * work_from_gold(problem)
    n_steps = problem.n_stages * (20 + n_weights / 4) / (1 if run.curvature is None else 2)
    return float(n_steps * (problem.statistics.pass_work + 10 * n_weights**2))


def lbfgs_tables(problem: Objective) -> float:
    return 11 + 2 * history_length(problem)


def _affords_bfgs(problem: Objective) -> bool:
    n_weights = problem.statistics.n_weights
    is_quick = n_weights <= _MAX_BFGS_WEIGHTS and n_weights**2 <= 3 * problem.statistics.pass_work
    return is_quick and fits_in_memory(48 * n_weights**2)


def _descend(run: Run, metric: Metric, beta: float) -> Iterator[Progress]:
    problem, monitor = run.problem, run.monitor
    yield from descent_steps(problem, metric, monitor, monitor.weights, beta)
    # On separable data F can be less than the rounding of the scores, which no solver mends.
    rounding = 10 * ROUND_OFF * monitor.objective_at_zero * min(problem.statistics.evenness, 1)
    monitor.is_stationary = not monitor.is_done and monitor.gap <= rounding
