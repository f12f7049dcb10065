"""Choosing the inference for training on factor graphs, and what each can be trained with."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sksoftmargin._data.graph_batch import Layout
from sksoftmargin._data.labels import Observations
from sksoftmargin._data.tying import make_pattern, submodular_axes
from sksoftmargin._estimators.graph_model import GraphModel
from sksoftmargin._estimators.learner import StructuredLearner
from sksoftmargin._estimators.model import Inputs
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._inference.graph.elimination import eliminate_if_narrow
from sksoftmargin._inference.graph.graph_cut import GraphCut
from sksoftmargin._inference.graph.junction_tree import JunctionTree
from sksoftmargin._objective.losses import LOSSES
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._utils.parameters import check_count, check_number, check_option
from sksoftmargin._utils.typing import Floats

INFERENCES = "auto", "junction_tree", "graph_cut", "belief_propagation"
_UNSERVED_SOLVERS = {"graph_cut": ("newton", "lbfgs"), "belief_propagation": ("newton",)}
# From this beta * cost on, a maximum stands in for the soft maximum.
_CUT_SHARPNESS = 1e5
# Messages settle ever more slowly as beta grows. A lower beta only loosens the bound.
_PROPAGATION_SHARPNESS = 20.0


def _is_sharp(beta: float, largest_cost: float) -> bool:
    return beta == math.inf or beta * largest_cost >= _CUT_SHARPNESS


class GraphLearner(GraphModel, StructuredLearner):
    def _prepare_structure(self, inputs: Inputs, observations: Observations, reset: bool) -> None:
        check_option(self.inference, "inference", INFERENCES)
        check_count(self.inference_max_iter, "inference_max_iter")
        check_number(self.inference_tol, "inference_tol")
        if not reset:
            return
        layout: Layout = inputs.layout
        self._kinds = {name: tuple(kind) for name, kind in layout.kinds.items()}
        self._patterns = {
            name: make_pattern(kind.tying, kind.arity, kind.n_features, self._n_states, name)
            for name, kind in layout.kinds.items()
        }
        self.inference_ = self._choose_inference(layout)
        if self.solver in _UNSERVED_SOLVERS.get(self.inference_, ()):
            raise ValueError(
                f"solver={self.solver!r} cannot train with the inference that these graphs get, "
                f"{self.inference_!r}; use solver='auto'."
            )

    def _choose_inference(self, layout: Layout) -> str:
        if self.inference == "graph_cut" and (obstacle := self._obstacle_to_cut(layout)):
            raise ValueError(f"inference='graph_cut' needs {obstacle}.")
        if self.inference != "auto":
            return str(self.inference)
        if all(eliminate_if_narrow(each, self._n_states) for each in layout.topologies):
            return "junction_tree"
        return "belief_propagation" if self._obstacle_to_cut(layout) else "graph_cut"

    def _obstacle_to_cut(self, layout: Layout) -> str:
        if not _is_sharp(self._beta, self.cost_.max() * LOSSES[self._loss_name].uses_cost):
            return f"beta=inf or a loss that only maximises, not beta={self._beta:g}"
        if not self._has_binary_pairs():
            return "two labels without hidden states, and factors of one or two nodes"
        if layout.negative:
            return f"pairs without negative features, but {layout.negative} has one"
        for name, pattern in self._patterns.items():
            if submodular_axes(pattern) is None:
                return f"a tying of template {name!r} that keeps each feature's weights apart"
        return ""

    def _make_problem(
        self,
        settings: Settings,
        inputs: Inputs,
        observations: Observations,
        weight: Floats,
        cost: Floats,
    ) -> Problem:
        problem = super()._make_problem(settings, inputs, observations, weight, cost)
        structure: Any = problem.structure
        if isinstance(structure, JunctionTree):
            require_trees(structure)
            return problem
        if problem.loss.is_expectation:
            raise ValueError(
                f"loss={problem.loss.name!r} needs exact sums, and these graphs get the inference "
                f"{self.inference_!r}. Use inference='junction_tree' or loss='jensen_risk'."
            )
        if isinstance(structure, GraphCut):
            if _is_sharp(problem.beta, problem.largest_cost):
                if inputs.layout.negative:
                    raise ValueError(
                        f"A cut takes no negative feature, but {inputs.layout.negative} has one."
                    )
                return replace(problem, beta=math.inf)
            structure = self._propagation(structure.factors, structure.pair_floor)
        beta = problem.beta
        if problem.largest_cost and not problem.loss.is_online_rule:
            beta = min(beta, _PROPAGATION_SHARPNESS / problem.largest_cost)
        return replace(problem, structure=structure, beta=beta)

    def _warm_key(self, problem: Problem, inputs: Inputs) -> str:
        return super()._warm_key(problem, inputs) + self.inference_

    def _earlier_weights(self, problem: Problem, inputs: Inputs, previous: Self) -> Floats | None:
        weights = super()._earlier_weights(problem, inputs, previous)
        if weights is None or previous._patterns.keys() != self._patterns.keys():
            return None
        if not all(map(np.array_equal, previous._patterns.values(), self._patterns.values())):
            return None
        # The earlier fit may have had another inference, and so other axes.
        pair_weights = self._get_pair_weights()
        weights[len(weights) - len(pair_weights) :] = pair_weights
        return problem.penalty.project(weights)

    def _store_result(self, problem: Problem, monitor: Monitor) -> None:
        super()._store_result(problem, monitor)
        self.gap_is_proof_ = monitor.is_convex and self.inference_ != "belief_propagation"
        if problem.beta > self._beta:
            # The soft maximum that was asked for exceeds the maximum by log |Y| / beta at most.
            slack = float(problem.node_weight.sum()) * math.log(2) / self._beta
            self.objective_ += slack
            if monitor.is_convex:
                self.dual_gap_ += slack


def require_trees(tree: JunctionTree) -> None:
    for index in np.flatnonzero(np.logical_not(tree.serves)):
        raise ValueError(
            f"Graph {index} is wider than inference='auto' gives a junction tree, which this "
            "needs. Set inference='junction_tree', or fit on graphs like it."
        )
