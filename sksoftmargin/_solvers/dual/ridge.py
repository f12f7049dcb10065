"""How much ridge the dual steps should see: the penalty's own, plus a proximal term."""

import math
from typing import Any

import numpy as np

from sksoftmargin._objective.base import Objective
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.dual.state import is_sharp

# Bounds as multiples of 1 / C. With hard margins on separable data C hardly matters, and more ridge
# would hold the weights back for several times as many passes.
_LEAST, _MOST_HARD = 0.05, 15
# A step goes most of its way at these multiples of beta |x|^2, or of |x|^2 / cost for hard margins.
_SOFT_GUESS, _HARD_GUESS = 0.1, 0.15
_SHARP_GUESS = 0.4  # With less, the noise of nearly hard steps lasts three times as long.
# The ridge is right while the examples' own gaps make up such a share of the whole. With more, the
# steps are too short; with less, the centre holds the weights back.
_LEAST_SHARE, _MOST_SHARE = 0.05, 0.9
# Those gaps are measured at the moving centre. If their sum is this multiple of the true gap, the
# centre swings about the optimum.
SWINGING_SHARE = 1.5
_LARGE_MEAN_SQUARE = 2  # of a sparse feature


def ridge_scale(problem: Problem) -> Any:
    """Return a factor on the ridge of each row of the weights, as a column; or 1 for all.

    It holds back the sparse features with large values, or they would shorten every step.
    """
    features, statistics = problem.examples.scorer.features, problem.statistics
    mean_squares = statistics.column_squares[: features.n_sparse] / statistics.node_weight
    if not mean_squares.max(initial=0) > _LARGE_MEAN_SQUARE:
        return 1.0
    scale = np.ones((problem.shape[0], 1))
    scale[: features.n_sparse, 0] = np.maximum(4 * mean_squares, 1.0)
    return scale


def guess_ridge(problem: Objective, scale: Any, has_entropy: bool) -> float:
    statistics, squares = problem.statistics, problem.statistics.column_squares
    scale = np.broadcast_to(scale, (problem.shape[0], 1))[: len(squares), 0]
    size = float(np.sum(squares / scale)) / statistics.node_weight
    if has_entropy:
        return (_SHARP_GUESS if is_sharp(problem) else _SOFT_GUESS) * problem.beta * size
    return _HARD_GUESS * size / max(statistics.largest_cost, 1e-300)


def ridge_bounds(problem: Objective, has_entropy: bool) -> tuple[float, float]:
    penalty = problem.penalty
    return max(
        penalty.ridge, _LEAST / penalty.C
    ), math.inf if has_entropy else _MOST_HARD / penalty.C


def ridge_change(share: float) -> float:
    """Return a factor on the ridge, given the share of the gap that lies with the examples."""
    return 2.0 if share > _MOST_SHARE else 0.5 if share < _LEAST_SHARE else 1.0
