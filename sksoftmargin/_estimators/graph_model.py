"""A fitted model of factor graphs: its templates' weights, and the inference that serves them."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sksoftmargin._data.graph_batch import GraphBatch, Kind, Layout, as_batch
from sksoftmargin._data.nouns import Nouns
from sksoftmargin._data.sequences import offsets_of
from sksoftmargin._data.tying import count_weights, submodular_axes, tying_matrix
from sksoftmargin._estimators.model import Inputs
from sksoftmargin._estimators.sequence_input import NodeInput
from sksoftmargin._inference.base import Structure
from sksoftmargin._inference.graph.elimination import (
    MAX_CLIQUE,
    eliminate_if_narrow,
    eliminate_within,
)
from sksoftmargin._inference.graph.factors import Factors, make_factors
from sksoftmargin._inference.graph.fallback import Fallback
from sksoftmargin._inference.graph.graph_cut import make_graph_cut
from sksoftmargin._inference.graph.junction_tree import JunctionTree, make_junction_tree
from sksoftmargin._inference.graph.propagation import Propagation, make_propagation
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._utils.parameters import check_count, check_number
from sksoftmargin._utils.typing import Floats, Ints, Matrix


class GraphModel(NodeInput):
    _nouns = Nouns("graph", "node")
    inference_: str
    template_weights_: dict[str, Floats]
    _kinds: dict[str, tuple[Any, ...]]
    _patterns: dict[str, Ints]

    @property
    def template_tables_(self) -> dict[str, Floats]:
        self._require_fitted()
        return {
            name: np.append(self.template_weights_[name], 0.0)[pattern]
            for name, pattern in self._patterns.items()
        }

    @property
    def _n_states(self) -> int:
        return len(self.classes_) * self._n_hidden

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        batch = as_batch(X)
        layout = batch.layout
        inputs = super()._read_X(batch.node_features, reset=reset, grow=grow)
        n_nodes = np.array([each.n_nodes for each in layout.topologies], int)[layout.topology]
        for index in np.flatnonzero(np.diff(inputs.offsets) != n_nodes):
            raise ValueError(f"Graph {index} does not have one row of features for each node.")
        for name, kind in {} if reset else layout.kinds.items():
            place = f"Template {name!r} of graph {layout.first_graph_with(name)}"
            if name not in self._kinds:
                raise ValueError(f"{place} was not seen in training, which had {[*self._kinds]}.")
            if not kind.matches(Kind(*self._kinds[name])):
                raise ValueError(f"{place} has {kind}, but in training {Kind(*self._kinds[name])}.")
        return inputs._replace(source=GraphBatch(inputs.source, layout), layout=layout)

    def _axes(self) -> tuple[Matrix, Floats]:
        """Return the solvers' axes among the templates' weights, and the (R, K) floor on each."""
        n_weights, K = sum(map(count_weights, self._patterns.values())), self._n_states
        floor = np.full(-(-n_weights // K) * K, -np.inf)
        axes = sp.eye_array(n_weights, len(floor), format="csr")
        if self.inference_ == "graph_cut" and n_weights:
            blocks, start = [], 0
            for block, n_bounded in filter(None, map(submodular_axes, self._patterns.values())):
                floor[start : start + n_bounded] = 0.0
                blocks.append(sp.csr_array(block))
                start += len(block)
            axes = sp.block_diag(blocks, format="csr") @ axes
        return axes, floor.reshape(-1, K)

    def _get_pair_weights(self) -> Floats:
        for name, pattern in self._patterns.items():
            weights = np.asarray(self.template_weights_[name])
            if weights.shape != (count_weights(pattern),) or not np.isfinite(weights).all():
                raise ValueError(
                    f"template_weights_[{name!r}] must be {count_weights(pattern)} finite numbers."
                )
        axes, floor = self._axes()
        weights = np.concatenate([[], *map(self.template_weights_.get, self._patterns)])
        return np.asarray(axes.T @ weights).reshape(floor.shape)

    def _set_pair_weights(self, pair_weights: Floats) -> None:
        weights = self._axes()[0] @ pair_weights.ravel()
        stops = offsets_of(list(map(count_weights, self._patterns.values())))[1:]
        self.template_weights_ = dict(zip(self._patterns, np.split(weights, stops)))

    def _structure(self, inputs: Inputs) -> Structure:
        axes, floor = self._axes()
        basis = tying_matrix(self._patterns.values()) @ axes
        factors = make_factors(inputs.layout, self._patterns, basis, self._n_states)
        if self.inference_ == "junction_tree":
            return self._junction_tree(factors, floor, inputs.layout)
        if self.inference_ == "graph_cut":
            return make_graph_cut(factors, floor)
        return self._propagation(factors, floor)

    def _junction_tree(self, factors: Factors, floor: Floats, layout: Layout) -> JunctionTree:
        """Leave out the graphs that are not narrow, unless the parameters insist."""
        K, eliminations = self._n_states, []
        for index, topology in enumerate(layout.topologies):
            if self.inference != "junction_tree":
                eliminations.append(eliminate_if_narrow(topology, K))
                continue
            eliminations.append(eliminate_within(topology, K, MAX_CLIQUE))
            if eliminations[-1] is None:
                raise ValueError(
                    f"Graph {np.argmax(layout.topology == index)} is too wide for a junction tree: "
                    f"the table of one clique would have more than {MAX_CLIQUE:,} cells, over "
                    f"{8 * MAX_CLIQUE / 1e9:.0f} GB of memory. Use inference='auto'."
                )
        return make_junction_tree(factors, floor, layout.topologies, eliminations)

    def _propagation(self, factors: Factors, floor: Floats) -> Propagation:
        max_sweeps = check_count(self.inference_max_iter, "inference_max_iter", 10**9)
        tol = check_number(self.inference_tol, "inference_tol")
        return make_propagation(factors, floor, max_sweeps, tol)

    def _has_binary_pairs(self) -> bool:
        return self._n_states == 2 and all(each.ndim <= 3 for each in self._patterns.values())

    def _scored(self, X: Any) -> ScoredExamples:
        """Give each graph the best inference that it admits, so that none is refused."""
        scored = super()._scored(X)
        fitted: Any = scored.structure
        if isinstance(fitted, JunctionTree) and fitted.serves.all():
            return scored
        factors, floor = fitted.factors, fitted.pair_floor
        structure: Structure = self._propagation(factors, floor)
        if self._has_binary_pairs():
            structure = Fallback(floor, make_graph_cut(factors, floor), structure)
        if isinstance(fitted, JunctionTree):
            structure = Fallback(floor, fitted, structure)
        return scored._replace(structure=structure)
