"""The graph cut on graphs too large to enumerate, against scipy's maximum flow."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import maximum_flow

from sksoftmargin import FactorGraph, Template, grid_graph
from sksoftmargin._graph.factors import make_factors
from sksoftmargin._graph.graph_batch import as_batch
from sksoftmargin._graph.graph_cut import make_graph_cut
from sksoftmargin._graph.templates import TemplateLayout
from tests._inference.test_conformance import argmax


def cut(edges, capacities, gains, weight=-1.0):
    graph = FactorGraph(len(gains), Template(edges, capacities, "potts"))
    layout = as_batch([graph]).layout
    scorer = TemplateLayout({"edges": np.array([[[-1, 0], [0, -1]]])}, 2).scorer(layout)
    scores, weights = np.outer(gains, [0.0, 1.0]), np.array([[weight, 0.0]])
    structure, labels = make_graph_cut(make_factors(layout, 2)), np.zeros(len(gains), np.int32)
    return argmax(structure, scorer, 0, scores, weights, labels, 0 * scores, 0 * weights)


@pytest.mark.parametrize("seed", range(24))
def test_the_best_score_is_what_the_maximum_flow_leaves(seed):
    rng, n_nodes = np.random.default_rng(seed), 900
    if seed % 3:
        edges = grid_graph(np.zeros((30, 30)), neighbors=4 * (seed % 3)).templates["edges"].nodes
    else:
        edges = rng.integers(n_nodes, size=(2000, 2))
        edges = edges[edges[:, 0] != edges[:, 1]]
    capacities = rng.integers([3, 8, 20, 60][seed % 4], size=len(edges))
    gains = rng.integers(-30, 31, n_nodes) * (rng.random(n_nodes) < rng.choice([0.1, 1.0]))
    nodes, source, sink = np.arange(n_nodes), n_nodes, n_nodes + 1
    tails = np.r_[edges[:, 0], edges[:, 1], np.where(gains > 0, source, nodes)]
    heads = np.r_[edges[:, 1], edges[:, 0], np.where(gains > 0, nodes, sink)]
    values = np.r_[capacities, capacities, abs(gains)]
    network = sp.csr_array((values, (tails, heads)), shape=(sink + 1,) * 2, dtype=np.int32)
    network.indices, network.indptr = map(np.int32, (network.indices, network.indptr))
    flow = maximum_flow(network, source, sink).flow_value
    assert cut(edges, capacities, gains) == gains[gains > 0].sum() - flow


def test_it_declines_a_pair_that_repels():
    assert np.isnan(cut([(0, 1)], [1.0], np.zeros(2), weight=1.0))
