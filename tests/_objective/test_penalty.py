import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksoftmargin._inference.linear import Weights
from sksoftmargin._objective.penalty import Penalty

FLOOR = np.array([[0.0, -np.inf]])
GRID = np.linspace(-20, 20, 400_001)


def one_weight(penalty, w):
    return ((1 - penalty.l1_ratio) / 2 * w**2 + penalty.l1_ratio * abs(w)) / penalty.C


@pytest.fixture(params=[0, 0.4, 1])
def penalty(request):
    return Penalty(0.7, request.param, FLOOR)


@pytest.mark.parametrize("seed", range(5))
def test_the_dual_value_subtracts_the_conjugate(penalty, seed):
    descent = np.random.default_rng(seed).uniform(-4, 4, (3, 2))
    floors = np.vstack([np.full((2, 2), -np.inf), FLOOR]).ravel()

    def conjugate(share):
        gains = share * descent.reshape(-1, 1) * GRID - one_weight(penalty, GRID)
        return np.where(floors[:, np.newaxis] <= GRID, gains, -np.inf).max(axis=1).sum()

    found = penalty.dual_value(10.0, descent)
    if penalty.l1_ratio < 1:
        assert_allclose(found, 10 - conjugate(1), atol=1e-7)
    else:  # The largest share of the point that is feasible.
        assert conjugate(found / 10) < 1e-9 < conjugate(1.001 * found / 10)


def test_the_slope_is_the_shortest_subgradient(penalty):
    rng = np.random.default_rng(0)
    weights = penalty.project(rng.standard_normal((30, 2)) * (rng.random((30, 2)) < 0.5))
    weights[-1], gradient = 0.0, rng.uniform(-3, 3, weights.shape)
    up, down = (
        sign * gradient
        + (one_weight(penalty, weights + sign * 1e-7) - one_weight(penalty, weights)) / 1e-7
        for sign in (1, -1)
    )
    down[-1, 0] = np.inf
    expected = np.where(up < 0, up, np.where(down < 0, -down, 0.0))
    assert_allclose(penalty.slope(weights, gradient), expected, atol=1e-5)
    assert_allclose(penalty(weights), one_weight(penalty, weights).sum())


def test_lazy_weights_are_shrunk_scaled_and_floored(penalty):
    table = np.array([[3.0, -0.5], [-2.0, -2.0]])
    assert penalty.form(Weights(table, 1.0, 2.0)).tolist() == [[4, 0], [0, -2]]
