"""Newton directions, by preconditioned conjugate gradients on exact Hessian products.

That is the truncated Newton method of Dembo and Steihaug (1983).
"""

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.penalty import dot
from sksoftmargin._objective.preconditioners import factorization_work, kind_for
from sksoftmargin._solvers.descent.line_search import Point
from sksoftmargin._solvers.descent.orthant import stay_in_orthant

_MAX_PRODUCTS = 200
_FORCING = 0.1
PRODUCT_PASSES = 3  # what a Hessian product costs


class Newton:
    name = "newton"

    def __init__(self, problem: Objective) -> None:
        self._problem, self.work = problem, 0.0

    def reset(self) -> bool:
        return False

    def direction(self, point: Point) -> Floats:
        problem, penalty = self._problem, self._problem.penalty
        # The lasso alone leaves flat directions.
        ridge = penalty.ridges(problem.shape[0], least=1e-4 / penalty.C)
        free = point.free(penalty)
        multiply, precondition = problem.hessian(point.weights, point.beta, ridge, free)
        self.work += problem.statistics.pass_work + factorization_work(problem.statistics)
        step, residual = np.zeros(problem.shape), -point.slope * free
        search = precondition(residual)
        size = first_size = dot(residual, search)
        for _ in range(_MAX_PRODUCTS):
            product = multiply(search)
            self.work += PRODUCT_PASSES * problem.statistics.pass_work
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
        step = step if step.any() else search
        if not penalty.is_smooth and kind_for(problem.statistics) == "full":
            signs = penalty.orthant(point.weights, point.slope * free)
            within = stay_in_orthant(point.weights, signs, step, lambda r: precondition(r) * free)
            if dot(within, point.slope) < 0:
                return within
        return point.downhill_at_kinks(step, penalty)
