"""The linear layer against numpy, on rows of any width."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sksoftmargin._compile.jit import kernel
from sksoftmargin._inference import linear
from sksoftmargin._inference.direction import add_direction, make_direction, set_direction
from sksoftmargin._input.node_features import pack_features


@kernel
def forwards_and_back(features, start, weights, scores, nodes, pairs, gradient, direction, moved):
    linear.score_nodes(features, start, weights, scores)
    linear.add_features(features, start, nodes, pairs, gradient)
    set_direction(direction, features, 0, scores, pairs)  # It must leave no trace.
    norm = set_direction(direction, features, start, nodes, pairs)
    add_direction(direction, -2.0, moved)
    return norm


@pytest.mark.parametrize("n_states", [1, 2, 9, 16, 17, 37])
@pytest.mark.parametrize(("n_sparse", "n_dense"), [(30, 0), (0, 7), (30, 5)])
@pytest.mark.parametrize(
    ("is_binary", "threshold", "dtype"),
    [(True, 0.0, float), (False, 0.5, float), (False, 0.0, np.float32)],
)
@pytest.mark.parametrize("unchanged", [[0, 3], [0, 1, 2, 4, 5, 6], slice(None)])
def test_scores_gradients_and_directions(
    n_states, n_sparse, n_dense, is_binary, threshold, dtype, unchanged
):
    rng = np.random.default_rng(n_states)
    sparse = (rng.random((14, n_sparse)) < 0.2) * (is_binary or rng.standard_normal((14, n_sparse)))
    sparse, dense = sparse.astype(dtype), rng.standard_normal((14, n_dense), dtype)
    features = pack_features(sp.csr_array(sparse), dense, bias=0.5)
    assert not n_dense or np.shares_memory(features.dense, dense)
    design = np.column_stack([sparse, dense, np.full(14, 0.5)])[7:]
    table = rng.standard_normal((design.shape[1] + 3, n_states))
    nodes, pairs = rng.standard_normal((7, n_states)), rng.standard_normal((3, n_states))
    nodes[unchanged] = pairs[1] = 0.0

    scores, gradient, moved = np.empty(nodes.shape), np.ones(table.shape), np.ones(table.shape)
    direction = make_direction(features, np.array([0, 7, 14]), table.shape)
    weights = linear.Weights(table, threshold, 3.0)
    norm = forwards_and_back(features, 7, weights, scores, nodes, pairs, gradient, direction, moved)

    shrunk = np.sign(table) * np.maximum(abs(table) - threshold, 0)
    shrunk[-4] = table[-4]  # the intercepts
    expected = np.vstack([design.T @ nodes, pairs])
    assert_allclose(scores, 3 * design @ shrunk[:-3], atol=1e-12)
    assert_allclose(gradient, 1 + expected, atol=1e-12)
    assert_allclose(moved, 1 - 2 * expected, atol=1e-12)
    assert_allclose(norm, np.sum(expected**2))


def test_a_feature_that_one_node_has_twice_counts_with_its_sum():
    matrix = sp.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    features, nodes, moved = pack_features(matrix), np.array([[1.0, -1.0]]), np.zeros((3, 2))
    direction, zeros = make_direction(features, np.array([0, 1]), (3, 2)), np.zeros((3, 2))
    tables = np.empty((1, 2)), nodes, np.empty((0, 2)), zeros.copy()
    norm = forwards_and_back(features, 0, linear.Weights(zeros), *tables, direction, moved)
    assert norm == 2 * (2**2 + 5**2)
    assert moved.tolist() == [[-4, 4], [-10, 10], [0, 0]]


def test_float32_features_are_squared_in_float64():
    X = np.full((2, 3), 1e30, np.float32)
    for features in pack_features(X), pack_features(sp.csr_array(X)):
        assert features.values.dtype == features.dense.dtype == np.float32
        assert_allclose(
            features.column_squares(np.ones(2))[:3], 2 * float(X[0, 0]) ** 2, rtol=1e-14
        )
