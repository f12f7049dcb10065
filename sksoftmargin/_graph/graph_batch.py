"""Many factor graphs in a few arrays, with each distinct set of factors kept once."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph.graphs import FactorGraph, recheck
from sksoftmargin._input.indexing import safe_indexing


class Kind(NamedTuple):
    """What all graphs must agree on for a template."""

    arity: int
    n_features: int
    tying: Any

    def matches(self, other: "Kind") -> bool:
        return self[:2] == other[:2] and np.array_equal(self.tying, other.tying)

    def __str__(self) -> str:
        tying = np.asarray(self.tying).tolist()
        return f"arity {self.arity}, {self.n_features} features and tying {tying!r:.80}"


class Topology(NamedTuple):
    n_nodes: int
    factors: dict[str, Ints]  # for each template, (n_factors, arity)
    fixed: Mapping[str, Floats] = {}  # for those that have any, (1 or n_factors, K, ..., K)
    unlearnt: frozenset[str] = frozenset()  # those without weights, which have no Kind


class Layout(NamedTuple):
    kinds: dict[str, Kind]
    topologies: list[Topology]
    topology: Ints  # (n_graphs,)
    first_feature: Ints  # (n_graphs,)
    features: Floats  # by graph, template, factor and feature
    negative: str = ""  # the first template of pairs with a negative feature, which a cut refuses

    @property
    def has_fixed_scores(self) -> bool:
        return any(topology.fixed for topology in self.topologies)

    def check_kinds(self, trained: Mapping[str, tuple[Any, ...]]) -> None:
        """Refuse templates that training did not have, or had in another form."""
        for name, kind in self.kinds.items():
            if name in trained and kind.matches(Kind(*trained[name])):
                continue
            has_it = [name in each.factors.keys() - each.unlearnt for each in self.topologies]
            place = f"Template {name!r} of graph {np.take(has_it, self.topology).argmax()}"
            if name not in trained:
                raise ValueError(f"{place} was not seen in training, which had {[*trained]}.")
            raise ValueError(f"{place} has {kind}, but in training {Kind(*trained[name])}.")


@dataclass(frozen=True)
class GraphBatch:
    """Checked graphs, which scikit-learn can split."""

    node_features: Any  # as the chain tagger takes them
    layout: Layout

    @property
    def shape(self) -> tuple[int]:
        return (len(self.layout.topology),)

    def __getitem__(self, key: Any) -> "GraphBatch":
        indices = key[0] if isinstance(key, tuple) else key
        layout = self.layout._replace(
            topology=self.layout.topology[indices], first_feature=self.layout.first_feature[indices]
        )
        return GraphBatch(safe_indexing(self.node_features, indices), layout)


def as_batch(X: Any) -> GraphBatch:
    if isinstance(X, GraphBatch):
        return X
    if isinstance(X, str | Mapping) or not isinstance(X, Iterable):
        raise TypeError(f"X must be a list of FactorGraph, not {X!r:.60}. For one graph, pass [X].")
    node_features = []
    kinds: dict[str, Kind] = {}
    numbers: dict[bytes, int] = {}
    topologies: list[Topology] = []
    topology, features, sizes, negative = [], [np.empty(0)], [], ""
    for index, graph in enumerate(X):
        if not isinstance(graph, FactorGraph):
            raise TypeError(
                f"X[{index}] is of type {type(graph).__name__}, but expected a FactorGraph; "
                "grid_graph builds one from an image."
            )
        graph = recheck(graph, f"Graph {index}")
        templates = {
            name: each for name, each in sorted(graph.templates.items()) if len(each.nodes)
        }
        learnt = {name: each for name, each in templates.items() if each.tying is not None}
        for name, template in learnt.items():
            place = f"Template {name!r} of graph {index}"
            kind = Kind(template.nodes.shape[1], template.features.shape[1], template.tying)
            if not kind.matches(kinds.setdefault(name, kind)):
                raise ValueError(f"{place} has {kind}, but in the graphs before it {kinds[name]}.")
            if not negative and kind.arity == 2 and template.features.min() < 0:
                negative = f"template {name!r} of graph {index}"
            features.append(template.features.ravel())
        node_features.append(graph.features)
        own = Topology(
            graph.n_nodes,
            {name: each.nodes for name, each in templates.items()},
            {name: _by_factor(each) for name, each in templates.items() if each.fixed is not None},
            frozenset(templates.keys() - learnt.keys()),
        )
        topology.append(numbers.setdefault(_digest(own), len(numbers)))
        sizes.append(sum(template.features.size for template in learnt.values()))
        if len(numbers) > len(topologies):
            topologies.append(own)
    layout = Layout(
        dict(sorted(kinds.items())),
        topologies,
        np.array(topology, np.int64),
        offsets_of(sizes)[:-1],
        np.concatenate(features),
        negative,
    )
    return GraphBatch(node_features, layout)


def _by_factor(template: Any) -> Floats:
    return np.array(template.fixed, ndmin=template.nodes.shape[1] + 1)


def _digest(topology: Topology) -> bytes:
    digest = hashlib.sha256(repr((topology.n_nodes, sorted(topology.unlearnt))).encode())
    for name, array in [*topology.factors.items(), *topology.fixed.items()]:
        digest.update(repr((name, array.shape, array.dtype.kind)).encode() + array.tobytes())
    return digest.digest()
