"""Dual ascent as a row of the table: its steps, work and memory."""

import math
from collections.abc import Iterator

from sksoftmargin._core.memory import fits_in_memory, require_memory
from sksoftmargin._objective.base import Objective
from sksoftmargin._solvers.dual.ascent import DualAscent
from sksoftmargin._solvers.dual.lasso import LassoAscent
from sksoftmargin._solvers.dual.marginals import MarginalBlocks
from sksoftmargin._solvers.dual.proximal import PROXIMAL_TABLES
from sksoftmargin._solvers.dual.ridge import ridge_scale
from sksoftmargin._solvers.dual.state import DualState, is_nearly_hard, is_sharp
from sksoftmargin._solvers.run import Progress, Run


def steps(run: Run) -> Iterator[Progress]:
    require_memory(block_bytes(run), "The dual solver's marginals", 'solver="lbfgs" keeps none')
    state = DualState(run.problem, run.rng, run.monitor.tol, run.blocks)
    ascent = LassoAscent if run.problem.penalty.l1_ratio == 1 else DualAscent
    for progress in ascent(run.problem, state, run.monitor, ridge_scale(run.problem)).steps():
        run.blocks = state.blocks
        yield progress


def work(run: Run) -> float:
    return work_from_gold(run.problem) / (1 if run.blocks is None else 2)


def work_from_gold(problem: Objective) -> float:
    """A step treats a whole example at once, and is short if that is long or has large features."""
    statistics, penalty = problem.statistics, problem.penalty
    size = statistics.mean_square * statistics.n_nodes / statistics.n_examples
    beta = min(problem.beta, 10 * problem.initial_beta)
    difficulty = penalty.C * beta * size / 100 / (1.02 - penalty.l1_ratio)
    return 20 * problem.n_stages * math.sqrt(1 + difficulty) * statistics.pass_work


def n_tables(problem: Objective) -> float:
    if problem.penalty.l1_ratio:
        return PROXIMAL_TABLES
    # Asking whether it is sharp already takes memory for each feature.
    return 7.5 if fits_in_memory(4.3 * problem.table_bytes) and is_sharp(problem) else 4.3


def block_bytes(run: Run) -> int:
    is_hard = is_nearly_hard(run.problem, run.monitor.tol)
    return 0 if is_hard else MarginalBlocks.n_bytes(run.problem)
