"""Choosing among the batch solvers of a convex problem, and changing course if one crawls."""

import math

import numpy as np

from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.preconditioners import kind_for
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.descent.bundle import descend_on_hinge, suits_hinge_descent
from sksoftmargin._solvers.descent.lbfgs import LBFGS
from sksoftmargin._solvers.descent.line_search import descend, stage_for
from sksoftmargin._solvers.descent.newton import Newton
from sksoftmargin._solvers.dual.ascent import DualAscent
from sksoftmargin._solvers.dual.blocks import Blocks
from sksoftmargin._solvers.dual.marginals import MarginalBlocks
from sksoftmargin._solvers.dual.state import DualState, is_nearly_hard
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._utils.memory import require_memory

# Beyond this many bytes of marginals, "auto" prefers L-BFGS, which keeps nothing per example.
_MAX_BLOCK_BYTES = 1e9
# Up to this many multiplications, Newton's method is over before the dual could be judged.
_SMALL_WORK = 3e8
_FEW_WEIGHTS = 2000


def _block_bytes(problem: Problem, tol: float) -> int:
    return 0 if is_nearly_hard(problem, tol) else MarginalBlocks.n_bytes(problem)


def require_room_for_blocks(problem: Problem, tol: float) -> None:
    size = _block_bytes(problem, tol)
    require_memory(size, "The dual solver's marginals", 'solver="lbfgs" keeps none')


def solve_convex(
    problem: Problem,
    solver: str,
    monitor: Monitor,
    rng: np.random.Generator,
    blocks: Blocks | None = None,
) -> Blocks | None:
    """Go on from the monitor's weights or from ``blocks``; return the dual solver's blocks."""
    if solver == "auto" and suits_hinge_descent(problem):
        descend_on_hinge(problem, monitor)
        if monitor.is_done:
            return None
    block_bytes = _block_bytes(problem, monitor.tol)
    newton_passes = _newton_passes(problem)
    # A few weights against many nodes make each dual step short, and quasi-Newton steps cheap.
    is_tall = block_bytes and newton_passes == math.inf and np.prod(problem.shape) <= _FEW_WEIGHTS
    if solver == "auto" and (block_bytes > _MAX_BLOCK_BYTES or is_tall):
        solver = "lbfgs"
    is_small = solver == "auto" and newton_passes * problem.statistics.work <= _SMALL_WORK
    if solver in ("newton", "lbfgs") or is_small:
        _descend(problem, monitor, LBFGS if solver == "lbfgs" else Newton)
        if monitor.is_done or not is_small or _is_at_round_off(monitor):
            return None
    state = DualState(problem, rng, monitor.tol, blocks)
    ascent = DualAscent(problem, state)
    if solver == "auto" and not is_small:
        ascent.run(monitor, patience=newton_passes)
        if not monitor.is_done:
            _descend(problem, monitor, Newton)
            if _is_at_round_off(monitor):
                return state.blocks
    ascent.run(monitor)
    return state.blocks


def _descend(problem: Objective, monitor: Monitor, metric: type[Newton | LBFGS]) -> None:
    beta = problem.mild_beta
    if monitor.objective < monitor.objective_at_zero:
        beta = stage_for(problem, monitor.weights)
    descend(problem, metric(problem), monitor, monitor.weights, beta)


def _is_at_round_off(monitor: Monitor) -> bool:
    """Whether a gap that descent cannot close is no more than the rounding of the scores."""
    return monitor.gap <= 1e-11 * monitor.objective_at_zero


def _newton_passes(problem: Objective) -> float:
    """Estimate the work of a fit by Newton's method, in passes of the dual solver."""
    if "covariance" not in problem.statistics.abilities:
        return math.inf
    n_columns, n_states = len(problem.statistics.column_squares), problem.shape[1]
    n_nodes, kind = problem.statistics.n_nodes, kind_for(problem.statistics)
    sharpness = min(problem.beta / problem.mild_beta, 1e4)
    n_steps = 10 + 5 * math.log(sharpness)
    is_exact = kind == "full" and problem.shape[0] == n_columns
    n_products = 4 if is_exact else 20 * sharpness**0.3
    size, n_blocks = {"full": (n_columns * n_states, 1), "blocks": (n_columns, n_states)}.get(
        kind, (0, 0)
    )
    # Dense linear algebra runs many times faster than a pass.
    algebra = n_blocks * size**2 * (n_nodes / 8 + size / 6) / 8
    return float(n_steps * (n_products + algebra / problem.statistics.work))
