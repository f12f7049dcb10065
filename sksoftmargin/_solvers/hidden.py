"""The concave-convex procedure, for hidden variables at a large beta.

F is a convex term less A[s + clamp]. Filling in the best labelling that the clamp allows bounds
that term from above by a line, which leaves an ordinary convex problem.
"""

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.convex import ConvexSolvers
from sksoftmargin._solvers.monitor import Monitor

_MAX_INNER_PASSES = 10_000


def solve_concave_convex(
    problem: Problem, solver: str, monitor: Monitor, rng: np.random.Generator, weights: Floats
) -> None:
    monitor.solver = "cccp"
    monitor.offer(weights, problem(weights))
    blocks, gain = None, monitor.objective
    while not monitor.is_done:
        bound, before = problem.completed(weights), monitor.objective
        # Early bounds are soon replaced, so they need not be solved closely.
        tol = max(monitor.tol, min(0.05, 0.2 * gain / before))
        inner = Monitor(tol, _MAX_INNER_PASSES)
        inner.begin(bound, weights)
        solvers = ConvexSolvers(bound, inner, rng, blocks)
        solvers.run(solver)
        weights, blocks = inner.weights, solvers.blocks
        monitor.offer(weights, problem(weights))
        gain = before - monitor.objective
        is_flat = gain <= monitor.tolerance(monitor.objective, monitor.objective)
        monitor.is_stationary = is_flat and tol == monitor.tol
        monitor.end_pass(monitor.weights)
