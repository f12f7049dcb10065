"""The tagger of factor graphs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.offsets import split_rows
from sksoftmargin._core.parameters import check_option
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.base import Term
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._estimators.sequence_input import NodeInput
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._graph.fixed_scores import check_allowed
from sksoftmargin._graph.graph_batch import GraphBatch, Kind, as_batch
from sksoftmargin._graph.model import INFERENCES, GraphModel
from sksoftmargin._graph.tying import make_pattern, spread_weights
from sksoftmargin._inference.base import Structure
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import PairScorer
from sksoftmargin._input.frames import is_frame, to_list
from sksoftmargin._input.labels import Observations
from sksoftmargin._objective.target import Target


def has_max_marginals(tagger: Any) -> bool:
    if getattr(tagger, "inference_", tagger.inference) not in ("auto", "junction_tree"):
        raise AttributeError("Max-marginals need inference by a junction tree.")
    return True


@public_estimator
class GraphSoftmaxMarginTagger(NodeInput, BaseTagger):
    """A tagger of the nodes of factor graphs, from a conditional random field to a structured SVM.

    X is a list of :class:`FactorGraph`. y has one list of labels per graph, in which None is an
    unknown label and a set means one of its members. An array of several axes, such as the mask of
    an image, is read row by row.

    Parameters
    ----------
    %(parameters)s
    inference : {"auto", "junction_tree", "graph_cut", "belief_propagation"}, default="auto"
        The inference for training. "auto" takes the first that applies. A junction tree is exact,
        for narrow graphs. A graph cut is exact, for two labels, factors of at most two nodes with
        no negative features, and ``beta=inf``; it keeps the weights submodular. Tree-reweighted
        belief propagation serves any graph, and minimises an upper bound on a convex objective.
    inference_max_iter : int, default=100
        The most sweeps of belief propagation, each time it runs on a graph.
    inference_tol : float, default=1e-4
        Belief propagation stops when a sweep changes the mean message by no more than this, in
        units of log-probability. Where only its bound is needed, the same change in that will do.

    Attributes
    ----------
    coef_ : ndarray of shape (n_states, n_features)
        The weights of the nodes' features. There are ``n_hidden_states`` states for each label.
    intercept_ : ndarray of shape (n_states,)
        The weight of a state at any node. Zero with ``fit_intercept=False``.
    template_weights_ : dict of ndarray of shape (n_weights,)
        The weights of each template, as its tying numbers them, feature by feature.
    template_tables_ : dict of ndarray of shape (n_template_features, n_states, ..., n_states)
        The same weights spread over each template's table, without any fixed scores. Read-only.
    inference_ : str
        The inference that training used.
    gap_is_proof_ : bool
        Whether there is a ``dual_gap_`` that bounds the distance to the exact optimum. After belief
        propagation ``objective_`` is an upper bound, and the gap estimates how far it could fall.
    vocabulary_ : Vocabulary
        The columns of named features, if the nodes had feature dicts.
    %(attributes)s

    Examples
    --------
    >>> from sksoftmargin import FactorGraph, GraphSoftmaxMarginTagger, Template
    >>> ring = Template([(0, 1), (1, 2), (2, 0)], tying="potts")
    >>> X = [FactorGraph([[x], [0.0], [0.0]], ring) for x in (-1.0, 1.0)]
    >>> tagger = GraphSoftmaxMarginTagger().fit(X, [["no"] * 3, ["yes"] * 3])
    >>> tagger.predict([FactorGraph([[0.0], [2.0], [0.0]], ring)])[0]
    ['yes', 'yes', 'yes']
    >>> tagger.inference_, tagger.gap_is_proof_
    ('junction_tree', True)
    """

    _nouns = Nouns("graph", "node")
    inference_: str
    template_weights_: dict[str, Floats]
    _kinds: dict[str, tuple[Any, ...]]
    _patterns: dict[str, Ints]

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        cost: Any = "hamming",
        loss: str = "softmax_margin",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        decoder: str = "map",
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        scoring: Any = None,
        n_hidden_states: int = 1,
        n_init: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        inference: str = "auto",
        inference_max_iter: int = 100,
        inference_tol: float = 1e-4,
    ) -> None:
        self._store_parameters(locals())

    @property
    def template_tables_(self) -> dict[str, Floats]:
        self._require_fitted()
        return {
            name: spread_weights(self.template_weights_[name], pattern)
            for name, pattern in self._patterns.items()
        }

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

    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None) -> tuple[Observations, Any]:
        observations, y = super()._read_y(y, inputs, classes)
        check_allowed(inputs.layout, inputs.offsets, observations)
        return observations, y

    def _graphs(self, inference: str | None = None) -> GraphModel:
        options = self.inference == "junction_tree", self.inference_max_iter, self.inference_tol
        inference = inference or self.inference_
        return GraphModel(self._patterns, self._n_states, inference, *options, self._n_hidden)

    def _learn_structure(self, inputs: Inputs, largest_cost: float, reset: bool) -> None:
        if reset:
            self._kinds = {name: tuple(kind) for name, kind in inputs.layout.kinds.items()}
            self._patterns = {
                name: make_pattern(tying, arity, n_features, self._n_states, name)
                for name, (arity, n_features, tying) in self._kinds.items()
            }
            graphs = self._graphs(check_option(self.inference, "inference", INFERENCES))
            self.inference_ = graphs.choose_inference(inputs.layout, self._beta, largest_cost)

    def _structures(self, inputs: Inputs) -> tuple[Structure, ...]:
        return self._graphs().for_prediction(inputs.layout)

    def _training_structure(
        self, inputs: Inputs, settings: Settings, target: Target
    ) -> tuple[Structure, float]:
        largest_cost, may_soften = target.largest_cost, not settings.loss.is_online_rule
        graphs = self._graphs()
        structure, beta = graphs.for_training(
            inputs.layout, settings.beta, largest_cost, may_soften
        )
        if inputs.layout.has_fixed_scores:
            self._require_completions(inputs, target)
        return structure, beta

    def _require_completions(self, inputs: Inputs, target: Target) -> None:
        """Partial labels may fit each factor, and yet no whole labelling."""
        is_open = np.isfinite(target.clamp).sum(axis=1) > self._n_hidden
        if is_open[target.observed].any():
            scorer, (first, *rest) = self._pair_scorer(inputs), self._structures(inputs)
            tables = inputs.offsets, target.clamp[target.observed], np.zeros(scorer.floor.shape)
            clamped = ScoredExamples(first, scorer, *tables, fallbacks=tuple(rest))
            for index in np.flatnonzero(np.isneginf(clamped.log_partitions(1.0))):
                raise ValueError(f"The fixed scores forbid all that y allows for graph {index}.")

    def _pair_scorer(self, inputs: Inputs) -> PairScorer:
        return self._graphs().templates.scorer(inputs.layout)

    def _weights_key(self) -> Any:
        return super()._weights_key(), joblib.hash(self._patterns)

    def _get_pair_weights(self) -> Floats:
        return self._graphs().templates.pack(self.template_weights_)

    def _set_pair_weights(self, pair_weights: Floats) -> None:
        self.template_weights_ = self._graphs().templates.unpack(pair_weights)

    def _finish_fit(self) -> None:
        self.gap_is_proof_ = hasattr(self, "dual_gap_") and self._graphs().is_exact

    def _pair_terms(self, example: Any, states: Ints) -> Iterator[Term]:
        (graph,) = example
        tables = self.template_tables_
        for name, template in sorted(graph.templates.items()):
            if len(template.nodes) and template.tying is not None:
                weights = tables[name][:, *states[template.nodes].T]
                yield None, None, f"<template {name}>", float(np.vdot(weights.T, template.features))
            if template.fixed is not None:
                n_factors, arity = template.nodes.shape
                fixed = np.broadcast_to(template.fixed, (n_factors, *[len(self.classes_)] * arity))
                scores = fixed[np.arange(n_factors), *states[template.nodes].T // self._n_hidden]
                yield None, None, f"<fixed scores of {name}>", float(scores.sum())

    def _observe(
        self, y: Any, offsets: Ints, classes: Array | None, name: str
    ) -> tuple[Observations, Any]:
        return super()._observe(_row_by_row(y), offsets, classes, name)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the share of the known labels that are predicted right.

        Parameters
        ----------
        X : list of FactorGraph
            The graphs.
        y : list of lists
            Their true labels.
        sample_weight : array-like of shape (n_graphs,), default=None
            How many times each graph counts.

        Returns
        -------
        float
            The accuracy over all nodes.
        """
        return super().score(X, _row_by_row(y), sample_weight)

    @available_if(has_max_marginals)
    def decision_function(self, X: Any, allowed: Any = None) -> Array:
        """Compute max-marginals: the score of the best labelling that gives a node a label.

        They exist where the inference is a junction tree.

        Parameters
        ----------
        X : list of FactorGraph
            The graphs.
        allowed : list of lists, default=None
            For each node, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_graphs,)
            An array of shape (n_nodes, n_classes) for each graph.
        """
        self._require_fitted()
        inputs = self._read_X(X)
        scored = self._limit(self._score_inputs(inputs), allowed)
        nodes = self._graphs().max_marginals(scored, inputs.layout)
        return split_rows(self._by_label(nodes).max(axis=-1), scored.offsets)


def _row_by_row(y: Any) -> Any:
    if isinstance(y, str | Mapping) or not isinstance(y, Iterable) or is_frame(y):
        return y
    return [each.ravel().tolist() if isinstance(each, np.ndarray) else each for each in to_list(y)]
