"""Newton directions, by preconditioned conjugate gradients on exact Hessian products."""

import numpy as np

from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.penalty import dot
from sksoftmargin._solvers.descent.line_search import Point
from sksoftmargin._utils.typing import Floats

_MAX_PRODUCTS = 200
_FORCING = 0.1


class Newton:
    name = "newton"

    def __init__(self, problem: Objective) -> None:
        self._problem = problem

    def reset(self) -> bool:
        return False

    def direction(self, point: Point) -> Floats:
        problem, penalty = self._problem, self._problem.penalty
        ridge = max(penalty.ridge, 1e-4 / penalty.C)  # The lasso alone leaves flat directions.
        free = (point.weights != 0) | (point.slope != 0) | penalty.is_smooth
        multiply, precondition = problem.hessian(point.weights, point.beta, ridge, free)
        step, residual = np.zeros(problem.shape), -point.slope
        search = precondition(residual)
        size = first_size = dot(residual, search)
        for _ in range(_MAX_PRODUCTS):
            product = multiply(search)
            curvature = dot(search, product)
            if not curvature > 0:
                break
            step += size / curvature * search
            residual -= size / curvature * product
            preconditioned = precondition(residual)
            size, previous = dot(residual, preconditioned), size
            if size <= _FORCING**2 * first_size:
                break
            search = preconditioned + size / previous * search
        return step if step.any() else search
