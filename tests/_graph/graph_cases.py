"""Small random factor graphs, with the pair counts of all their labellings."""

import itertools

import numpy as np

from sksoftmargin import FactorGraph, Template
from sksoftmargin._graph.elimination import eliminate_within
from sksoftmargin._graph.factors import make_factors
from sksoftmargin._graph.graph_batch import as_batch
from sksoftmargin._graph.graph_cut import make_graph_cut
from sksoftmargin._graph.junction_tree import make_junction_tree
from sksoftmargin._graph.propagation import make_propagation
from sksoftmargin._graph.templates import TemplateLayout
from sksoftmargin._graph.tying import make_pattern, submodular_axes


def some_of(rng, n_nodes, arity, share):
    scopes = [rng.permutation(scope) for scope in itertools.combinations(range(n_nodes), arity)]
    return np.array([scope for scope in scopes if rng.random() < share], int).reshape(-1, arity)


def forest(rng, n_nodes):
    """Every node comes after its parent, and some have none."""
    edges = [rng.permutation([rng.integers(t), t]) for t in range(1, n_nodes) if rng.random() < 0.9]
    return {"edges": np.array(edges, int).reshape(-1, 2), "alone": some_of(rng, n_nodes, 1, 0.5)}


def loops(rng, n_nodes):
    return {
        "some": some_of(rng, n_nodes, 2, 0.5),
        "others": some_of(rng, n_nodes, 2, 0.3),
        "alone": some_of(rng, n_nodes, 1, 0.3),
    }


def triples(rng, n_nodes):
    return {"triples": some_of(rng, n_nodes, 3, 0.3), "edges": some_of(rng, n_nodes, 2, 0.2)}


def enumerate_graph(rng, K, n_nodes, shape, inference):
    """Return a structure whose example 1 has this shape, its labellings and their pair counts."""
    tyings = {}

    def random_graph(size):
        templates = {}
        for name, nodes in shape(rng, size).items():
            choices = ["full", "symmetric", "potts"][: nodes.shape[1] + 1 if K < 6 else 1]
            choices = ["potts"] if K > 5 and nodes.shape[1] > 1 else choices
            tying = tyings.setdefault(name, str(rng.choice(choices)))
            features = rng.uniform(0 if inference == "graph_cut" else -0.5, 0.5, (len(nodes), 2))
            templates[name] = Template(nodes, features, tying)
        return FactorGraph(size, templates)

    graphs = [random_graph(min(n_nodes, 3)), random_graph(n_nodes)]
    layout = as_batch(graphs).layout
    patterns = {
        name: make_pattern(kind.tying, kind.arity, 2, K, name)
        for name, kind in layout.kinds.items()
    }
    n_weights = sum(pattern.max() + 1 for pattern in patterns.values())
    size = -(-n_weights // K) * K
    labellings = np.array(list(itertools.product(range(K), repeat=n_nodes)))
    counts, axes = np.zeros((len(labellings), size)), np.eye(size)
    start = 0
    for name, pattern in patterns.items():
        template, stop = graphs[1].templates[name], start + pattern.max() + 1
        for nodes, features in zip(template.nodes, template.features):
            for table, value in zip(pattern, features):
                weight = table[tuple(labellings[:, nodes].T)]
                counts[weight >= 0, start + weight[weight >= 0]] += value
        if inference == "graph_cut":
            axes[start:stop, start:stop] = submodular_axes(pattern)[0].toarray()
        start = stop
    factors = make_factors(layout, K)
    scorer = TemplateLayout(patterns, K, inference == "graph_cut").scorer(layout)
    if inference == "junction_tree":
        eliminations = [eliminate_within(topology, 2, 2**99) for topology in layout.topologies]
        structure = make_junction_tree(factors, K, layout.topologies, eliminations)
    elif inference == "graph_cut":
        structure = make_graph_cut(factors)
    else:
        structure = make_propagation(factors, K, 20_000, 1e-12)
    return (
        structure,
        scorer,
        labellings,
        (counts @ axes).reshape(len(labellings), *scorer.floor.shape),
    )
