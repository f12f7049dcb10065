"""The concave-convex procedure for hidden variables at a large beta (Yu and Joachims, 2009).

F is a convex term less A[s + clamp]. Filling in the best labelling that the clamp allows bounds
that term from above by a line, which leaves an ordinary convex problem.
"""

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._solvers.run import Run
from sksoftmargin._solvers.table import run_solver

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
        run_solver(solver, run := Run(bound, inner, rng, blocks))
        weights, blocks = inner.weights, run.blocks
        monitor.offer(weights, problem(weights))
        gain = before - monitor.objective
        is_flat = gain <= monitor.tolerance(monitor.objective, monitor.objective)
        monitor.is_stationary = is_flat and tol == monitor.tol
        monitor.end_pass(monitor.weights)
