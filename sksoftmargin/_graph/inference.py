"""Choosing the inference for factor graphs, and building it for training or prediction."""

import math
from dataclasses import dataclass

import numpy as np

from sksoftmargin._core.parameters import check_count, check_number, check_option
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph import junction_tree
from sksoftmargin._graph.elimination import MAX_CLIQUE, eliminate_if_narrow, eliminate_within
from sksoftmargin._graph.factors import Factors, make_factors
from sksoftmargin._graph.fixed_scores import first_repelling, for_states
from sksoftmargin._graph.graph_batch import Layout
from sksoftmargin._graph.graph_cut import make_graph_cut
from sksoftmargin._graph.junction_tree import JunctionTree, make_junction_tree
from sksoftmargin._graph.propagation import Propagation, make_propagation
from sksoftmargin._graph.templates import TemplateLayout
from sksoftmargin._graph.tying import submodular_axes
from sksoftmargin._inference.base import CompiledStructure
from sksoftmargin._inference.prediction import ScoredExamples

INFERENCES = "auto", "junction_tree", "graph_cut", "belief_propagation"
# From this beta * cost on, a maximum stands in for the soft maximum.
_CUT_SHARPNESS = 1e5
# Messages settle ever more slowly as beta grows. A lower beta only loosens the bound.
_PROPAGATION_SHARPNESS = 20.0


@dataclass(frozen=True)
class GraphInference:
    """The templates of a model of factor graphs, and its settings for inference."""

    patterns: dict[str, Ints]
    n_states: int
    inference: str  # that of training; "auto" until it is chosen
    needs_tree: bool  # Wide graphs get a junction tree too, or an error.
    max_sweeps: int = 100
    tol: float = 1e-4
    n_hidden: int = 1

    def __post_init__(self) -> None:
        check_option(self.inference, "inference", INFERENCES)
        check_count(self.max_sweeps, "inference_max_iter", 10**9)
        check_number(self.tol, "inference_tol")
        if self.n_states < 2 or any(p.shape[-1] != self.n_states for p in self.patterns.values()):
            raise ValueError(f"The templates' tables are not those of {self.n_states} states.")

    @property
    def templates(self) -> TemplateLayout:
        return TemplateLayout(self.patterns, self.n_states, self.inference == "graph_cut")

    def choose_inference(self, layout: Layout, beta: float, largest_cost: float) -> str:
        """Return the first inference that applies, or check the one that was asked for."""
        if self.inference == "auto" and all(
            eliminate_if_narrow(each, self.n_states) for each in layout.topologies
        ):
            return "junction_tree"
        if self.inference not in ("auto", "graph_cut"):
            return self.inference
        obstacle = self._obstacle_to_cut(layout, beta, largest_cost)
        if obstacle and self.inference == "graph_cut":
            raise ValueError(f"inference='graph_cut' needs {obstacle}.")
        return "belief_propagation" if obstacle else "graph_cut"

    def for_training(
        self, layout: Layout, beta: float, largest_cost: float, may_soften: bool
    ) -> tuple[CompiledStructure, float]:
        """Return the structure, and the nearest beta at which it can be trained."""
        if self.inference == "junction_tree":
            return self._exact(layout), beta
        factors = self._factors(layout)
        if self.inference == "graph_cut" and _is_sharp(beta, largest_cost):
            self.choose_inference(layout, beta, largest_cost)  # These may be other graphs.
            return make_graph_cut(factors), math.inf
        most = _PROPAGATION_SHARPNESS / largest_cost if largest_cost and may_soften else math.inf
        return self._propagation(factors), min(beta, most)

    def for_prediction(self, layout: Layout) -> tuple[CompiledStructure, ...]:
        """Return the structures to try in turn, so that each graph gets the best it admits."""
        factors = self._factors(layout)
        tree = self._junction_tree(factors, layout) if self.inference == "junction_tree" else None
        if tree and tree.serves.all():
            return (tree,)
        cut = make_graph_cut(factors) if self._has_binary_pairs(layout) else None
        return tuple(each for each in (tree, cut, self._propagation(factors)) if each)

    def max_marginals(self, scored: ScoredExamples, layout: Layout) -> Floats:
        """Return the best score of a labelling through each state of each node."""
        nodes = np.empty(scored.scores.shape)
        scored._replace(structure=self._exact(layout)).run(junction_tree.max_marginals, nodes)
        return nodes

    def _factors(self, layout: Layout) -> Factors:
        layout = for_states(layout, self.n_states // self.n_hidden, self.n_hidden)
        return make_factors(layout, self.n_states)

    def _exact(self, layout: Layout) -> JunctionTree:
        """Return junction trees for all the graphs."""
        tree = self._junction_tree(self._factors(layout), layout)
        for index in np.flatnonzero(np.logical_not(tree.serves)):
            raise ValueError(
                f"This needs a junction tree, and graph {index} is too wide to get one with "
                "inference='auto'. Set inference='junction_tree', or fit on graphs like it."
            )
        return tree

    def _junction_tree(self, factors: Factors, layout: Layout) -> JunctionTree:
        K, eliminations = self.n_states, []
        for index, topology in enumerate(layout.topologies):
            if not self.needs_tree:
                eliminations.append(eliminate_if_narrow(topology, K))
                continue
            eliminations.append(eliminate_within(topology, K, MAX_CLIQUE))
            if eliminations[-1] is None:
                raise ValueError(
                    f"Graph {np.argmax(layout.topology == index)} is too wide for a junction tree: "
                    f"the table of one clique would have more than {MAX_CLIQUE:,} cells, over "
                    f"{8 * MAX_CLIQUE / 1e9:.0f} GB of memory. Use inference='auto'."
                )
        return make_junction_tree(factors, K, layout.topologies, eliminations)

    def _propagation(self, factors: Factors) -> Propagation:
        return make_propagation(factors, self.n_states, int(self.max_sweeps), float(self.tol))

    def _has_binary_pairs(self, layout: Layout) -> bool:
        groups = (nodes for topology in layout.topologies for nodes in topology.factors.values())
        return self.n_states == 2 and all(nodes.shape[1] <= 2 for nodes in groups)

    def _obstacle_to_cut(self, layout: Layout, beta: float, largest_cost: float) -> str:
        if not _is_sharp(beta, largest_cost):
            return f"beta=inf or a loss that only maximises, not beta={beta:g}"
        if not self._has_binary_pairs(layout):
            return "two labels without hidden states, and factors of one or two nodes"
        if layout.negative:
            return f"pairs without negative features, but {layout.negative} has one"
        if place := first_repelling(layout):
            return f"fixed scores that are submodular, but those of {place} are not"
        for name, pattern in self.patterns.items():
            if submodular_axes(pattern) is None:
                return f"a tying of template {name!r} that keeps each feature's weights apart"
        return ""


def _is_sharp(beta: float, largest_cost: float) -> bool:
    return beta == math.inf or beta * largest_cost >= _CUT_SHARPNESS
