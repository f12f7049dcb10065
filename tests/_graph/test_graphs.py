"""Building factor graphs."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from sksoftmargin import FactorGraph, Template, grid_graph
from sksoftmargin._graph.tying import make_pattern, spread_weights, submodular_axes, tying_matrix


@pytest.mark.parametrize("neighbors, reach", [(4, 1.0), (8, 1.5)])
@pytest.mark.parametrize("shape", [(3, 4), (1, 5), (4, 1), (1, 1)])
def test_a_grid_joins_the_pixels_that_are_near(shape, neighbors, reach):
    image = np.random.default_rng(0).random((*shape, 2))
    graph = grid_graph(image, neighbors=neighbors)
    places = enumerate(np.ndindex(shape))
    near = [
        [i, j]
        for (i, here), (j, there) in itertools.combinations(places, 2)
        if np.linalg.norm(np.subtract(here, there)) <= reach
    ]
    assert sorted(graph.templates["edges"].nodes.tolist()) == near
    assert_array_equal(graph.features, image.reshape(-1, 2))


def test_directions_and_contrast():
    colors = np.array([[0, 0], [0, 200]], np.uint8)
    templates = grid_graph(colors, neighbors=8, contrast=colors, per_direction=True).templates
    assert {name: each.nodes.tolist() for name, each in templates.items()} == {
        "right": [[0, 1], [2, 3]],
        "down": [[0, 2], [1, 3]],
        "down_right": [[0, 3]],
        "down_left": [[1, 2]],
    }
    assert_allclose(templates["right"].features, [[1, 1], [1, np.exp(-1)]])
    flat = grid_graph(colors, contrast=np.zeros((2, 2)))
    assert_array_equal(flat.templates["edges"].features, np.ones((4, 2)))


@pytest.mark.parametrize("container", [sp.csr_array, sp.coo_matrix, sp.csc_array])
def test_an_adjacency_matrix_gives_each_edge_once(container):
    directed = np.array([[0, 0, 2], [1, 0, 0], [0, 0, 0]])
    assert Template(container(directed)).nodes.tolist() == [[0, 2], [1, 0]]
    graph = FactorGraph(3, container(directed + directed.T))
    assert graph.templates["edges"].nodes.tolist() == [[0, 1], [0, 2]]


def test_named_tyings():
    assert make_pattern("full", 2, 2, 2, "").tolist() == [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]
    assert make_pattern("potts", 3, 1, 2, "").ravel().tolist() == [-1, 0, 0, 0, 0, 0, 0, -1]
    (symmetric,) = make_pattern("symmetric", 3, 1, 3, "")
    for left, right in itertools.combinations(np.ndindex(3, 3, 3), 2):
        assert (symmetric[left] == symmetric[right]) == (sorted(left) == sorted(right))


@pytest.mark.parametrize("arity, K, n_weights", [(2, 2, 1), (2, 4, 6), (3, 4, 4), (3, 2, 0)])
def test_an_antisymmetric_table_changes_sign_with_any_swap(arity, K, n_weights):
    pattern = make_pattern("antisymmetric", arity, 2, K, "")
    weights = 1.0 + np.arange(2 * n_weights)
    table = spread_weights(weights, pattern)
    assert_array_equal(tying_matrix([pattern]) @ weights, table.ravel())
    for axes in itertools.combinations(range(1, arity + 1), 2):
        assert_array_equal(table.swapaxes(*axes), -table)
    ascending = itertools.combinations(range(K), arity)
    assert [table[d, *labels] for d, labels in itertools.product(range(2), ascending)] == [*weights]


@pytest.mark.parametrize("tying", ["full", "symmetric", "potts", np.array([[0, -1], [1, 0]])])
def test_submodular_axes_bound_exactly_the_submodular_tables(tying):
    pattern = make_pattern(tying, 2, 2, 2, "")
    axes, n_bounded = submodular_axes(pattern)
    axes = axes.toarray()
    assert_allclose(axes.T @ axes, np.eye(pattern.max() + 1), atol=1e-12)
    for point in np.random.default_rng(0).standard_normal((50, len(axes))):
        tables = np.append(axes @ point, 0)[pattern]
        attracts = tables[:, 0, 0] + tables[:, 1, 1] >= tables[:, 0, 1] + tables[:, 1, 0]
        assert attracts.all() == (point[:n_bounded] >= 0).all()


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: FactorGraph(3, [(0, 1), (1, 3)]), "'edges' has node 3 in factor 1, out of range"),
        (lambda: FactorGraph(3, {"a": [(0, -1)]}), "'a'.* node -1 in factor 0, out of range"),
        (lambda: Template([(0, 1, 2), (1, 2, 1)]), "node 1 twice in factor 1"),
        (lambda: Template(sp.eye_array(2)), "node 0 twice in factor 0"),
        (lambda: Template(sp.eye_array(2, 3)), "must be square"),
        (lambda: Template([(0, 1), (0, 1, 2)]), "another arity"),
        (lambda: Template([(0.0, 1.5)]), "must be integers"),
        (lambda: Template([0, 1]), r"shape \(n_factors, arity\)"),
        (lambda: Template([(0, 1)], [1.0, 2.0]), "There are 1 factors"),
        (lambda: Template([(0, 1)], [[1.0, np.nan]]), "nan at factor 0, feature 1"),
        (lambda: Template([(0, 1)], tying="ising"), "tying must be one of"),
        (lambda: Template([(0,)], tying="potts"), "several nodes"),
        (lambda: Template([(0, 1)], tying=[0, 1]), "tying must have the shape"),
        (lambda: Template([(0, 1)], tying=[[0, 2], [2, 0]]), "without a gap"),
        (lambda: Template([(0,)], tying="antisymmetric"), "several nodes"),
        (lambda: Template([(0, 1)], tying=None), "needs fixed scores"),
        (lambda: Template([(0, 1)], fixed=[0, 1]), "fixed must have the shape"),
        (lambda: Template([(0, 1)], fixed=np.zeros((3, 2, 2))), "an axis for the 1 factors"),
        (lambda: Template([(0, 1)], fixed=[[0, np.inf], [0, 0]]), r"holds inf at \[0, 1\]"),
        (lambda: Template([(0,)], fixed=[0, np.nan]), r"holds nan at \[1\]"),
        (lambda: Template([(0,)], fixed=[True, False]), "table of numbers, with -inf to forbid"),
        (lambda: FactorGraph(np.zeros((2, 2, 3))), "grid_graph takes an image"),
        (lambda: FactorGraph([0.5, 1.5]), "expected the features of a node"),
        (lambda: grid_graph(np.zeros(4)), r"shape \(height, width\)"),
        (lambda: grid_graph(np.zeros((2, 2)), neighbors=6), "4 or 8"),
        (lambda: grid_graph([[0, 0], [np.inf, 0]]), "row 1, column 0"),
        (lambda: grid_graph(np.zeros((2, 2)), contrast=np.zeros((2, 3))), "but contrast has"),
    ],
)
def test_bad_graphs_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
