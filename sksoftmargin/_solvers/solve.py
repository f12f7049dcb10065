"""Minimising any objective: convex, with hidden variables, or a risk."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.descent.bfgs import Curvature
from sksoftmargin._solvers.descent.lbfgs import LBFGS
from sksoftmargin._solvers.descent.line_search import descend
from sksoftmargin._solvers.dual.blocks import Blocks
from sksoftmargin._solvers.hidden import solve_concave_convex
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._solvers.run import Run
from sksoftmargin._solvers.table import SOLVERS, run_solver

# Beyond this beta * cost, hidden variables are filled in; below it they are summed over.
_MAX_SMOOTH_SHARPNESS = 300
_ROUGH_TOL = 1e-2
_ROUGH_PASSES = 1000


class Start(NamedTuple):
    weights: Floats | None = None
    blocks: Blocks | None = None
    is_warm: bool = False  # The weights come from an earlier fit, not from chance.
    curvature: Curvature | None = None


def solve(
    problem: Problem, solver: str, monitor: Monitor, rng: np.random.Generator, start: Start
) -> Run:
    """Minimise F. The monitor holds the result, and the run what a later fit can go on from."""
    weights = start.weights
    if not problem.loss.clamps and not start.is_warm:
        likelihood = Monitor(max(monitor.tol, _ROUGH_TOL / 100), _ROUGH_PASSES)
        solve(problem.as_likelihood(), "auto", likelihood, rng, start)
        weights = likelihood.weights
    monitor.begin(problem, weights)
    weights = monitor.weights if weights is None else weights
    run = Run(problem, monitor, rng, start.blocks, start.curvature)
    if problem.is_convex or not SOLVERS[solver].needs_convexity:
        run_solver(solver, run)
        return run
    can_soften = problem.sharpness > 1 and "log_partition" in problem.statistics.abilities
    if problem.loss.clamps and can_soften and not start.is_warm:
        # The soft problem has fewer poor minima to fall into.
        mild, rough = (
            replace(problem, beta=problem.initial_beta),
            Monitor(_ROUGH_TOL, _ROUGH_PASSES),
        )
        rough.begin(mild, weights)
        descend(mild, LBFGS(mild), rough, weights, mild.beta)
        weights = rough.weights
    if problem.loss.clamps and problem.sharpness > _MAX_SMOOTH_SHARPNESS:
        solve_concave_convex(problem, solver, monitor, rng, weights)
    else:
        descend(problem, LBFGS(problem), monitor, weights, problem.beta)
        monitor.is_stationary |= not monitor.is_done
    return run


def random_weights(problem: Problem, rng: np.random.Generator, of_pairs: float = 0.0) -> Floats:
    """Return weights that give each node scores of about 1 / beta, whatever the features' units.

    ``of_pairs`` is the relative spread of the pair weights.
    """
    mean_squares = problem.statistics.column_squares / problem.statistics.node_weight
    # Rare features count as common ones, or they would get huge weights.
    units = np.maximum(mean_squares, 1.0)
    spread = (mean_squares > 0) / np.sqrt(units * max(np.sum(mean_squares / units), 1e-300))
    spread = np.concatenate([spread, np.full(problem.shape[0] - len(spread), of_pairs)])
    spread /= max(problem.initial_beta, 1.0)
    return problem.penalty.project(rng.standard_normal(problem.shape) * spread[:, np.newaxis])
