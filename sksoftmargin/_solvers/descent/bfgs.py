"""BFGS with self-scaling (Oren and Luenberger, 1974), for few weights.

Along long sequences the Hessian is far from anything that the nodes alone suggest. Remembering all
steps takes a seventh of the passes that remembering ten does. The inverse Hessian is kept whole, as
``scale * prior + learnt``, so that what is left of the first guess can be rescaled at each step.
"""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dsymv, dsyr2
from threadpoolctl import ThreadpoolController

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.penalty import dot
from sksoftmargin._solvers.descent.lbfgs import TYPICAL_VARIANCE
from sksoftmargin._solvers.descent.line_search import Point
from sksoftmargin._solvers.descent.orthant import stay_in_orthant


class Curvature(NamedTuple):
    """What a descent has learnt, for a fit with other parameters to start from."""

    prior: Floats
    learnt: Floats
    scale: float
    beta: float


class BFGS:
    name = "lbfgs"

    def __init__(self, problem: Objective) -> None:
        # Idle threads of BLAS go on spinning, on the cores that those of the next pass need.
        self._blas = ThreadpoolController() if problem.n_threads > 1 else None
        self._problem, self.work = problem, 0.0
        squares = np.eye(problem.shape[0]) * problem.statistics.node_weight / problem.shape[1]
        gram = problem.feature_gram()
        squares[: len(gram), : len(gram)] = gram
        # The first guess is the same for each label.
        self._guess = TYPICAL_VARIANCE * problem.initial_beta * squares
        self._guess += np.diag(1e-10 * self._guess.diagonal() + 1 / problem.penalty.C)
        self._inverse_guess = cho_solve(cho_factor(self._guess), np.eye(len(squares)))
        self._n_updates = 0
        self.reset()

    def reset(self) -> bool:
        had_updates = self._n_updates > 0
        # Only the upper triangles are kept up to date.
        self._prior = np.kron(self._inverse_guess, np.eye(self._problem.shape[1])).T
        self._learnt = np.zeros_like(self._prior)
        self._previous: Point | None = None
        self._scale, self._n_updates = 1.0, 0
        return had_updates

    def curvature(self) -> Curvature | None:
        if self._previous is None:
            return None
        return Curvature(self._prior, self._learnt, self._scale, self._previous.beta)

    def resume(self, curvature: Curvature, beta: float) -> None:
        """Start from an earlier descent's matrix. The loss's Hessian grows with beta."""
        self._prior = curvature.prior.copy("F")
        self._learnt = curvature.beta / beta * curvature.learnt
        self._scale, self._n_updates = curvature.scale, 4

    def direction(self, point: Point) -> Floats:
        with self._blas.limit(limits=1, user_api="blas") if self._blas else nullcontext():
            self._update(point)
            return self._direction(point)

    def _direction(self, point: Point) -> Floats:
        penalty, size = self._problem.penalty, point.weights.size
        inverse = self._scale * self._prior
        inverse += self._learnt
        self.work += 10 * size**2
        if penalty.is_smooth:
            return _multiply(inverse, -point.slope)
        fixed = np.flatnonzero(~point.free(penalty))
        self.work += len(fixed) ** 3 / 16
        try:
            factor = cho_factor(inverse.T[fixed][:, fixed].T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            return np.zeros(point.weights.shape)

        def solve(residual: Floats) -> Floats:
            """Apply the inverse of the free weights' part of the Hessian."""
            self.work += 3 * size**2
            solution, forces = _multiply(inverse, residual), np.zeros(residual.shape)
            if len(fixed):
                forces.flat[fixed] = cho_solve(factor, solution.flat[fixed], check_finite=False)
                solution -= _multiply(inverse, forces)
                solution.flat[fixed] = 0.0
            return solution

        signs = penalty.orthant(point.weights, point.slope)
        return stay_in_orthant(point.weights, signs, solve(-point.slope), solve)

    # H = V'HV + ss' / s'y, with V = I - ys' / s'y, for the step s and the gradient's change y
    def _update(self, point: Point) -> None:
        previous, self._previous = self._previous, point
        if previous is None or previous.beta != point.beta:
            return
        step, change = point.secant(previous, self._problem.penalty)
        curvature, predicted = dot(step, change), dot(change, self._inverse_guess @ change)
        if not min(curvature, predicted) > np.finfo(float).tiny:
            return
        for matrix, new in (self._prior, 0), (self._learnt, 1):
            image = _multiply(matrix, change)
            other = (new + dot(image, change) / curvature) / 2 * step - image
            dsyr2(1 / curvature, step.ravel(), other.ravel(), a=matrix, overwrite_a=True)
        # Between the two usual estimates, and smoothed over a few steps.
        scale = (dot(step, self._guess @ step) / predicted) ** 0.5
        self._n_updates += 1
        self._scale *= (scale / self._scale) ** max(0.3, 1 / self._n_updates)


def _multiply(matrix: Floats, table: Floats) -> Floats:
    return np.asarray(dsymv(1.0, matrix, table.ravel())).reshape(table.shape)
