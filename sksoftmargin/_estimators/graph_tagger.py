"""The tagger of factor graphs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.offsets import split_rows
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.base import Term
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.factor_graphs import FactorGraphEstimator, has_max_marginals
from sksoftmargin._estimators.objective import Components, WeightBlocks
from sksoftmargin._estimators.scoring import checked_inputs, linear_scores
from sksoftmargin._estimators.sequence_input import NodeInput
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._graph.fixed_scores import check_allowed
from sksoftmargin._graph.graph_batch import GraphBatch, Layout, as_batch
from sksoftmargin._graph.inference import INFERENCES, GraphInference
from sksoftmargin._graph.model import GraphModel
from sksoftmargin._graph.tying import make_pattern, spread_weights
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._input.frames import is_frame, to_list


@public_estimator
class GraphSoftmaxMarginTagger(NodeInput, FactorGraphEstimator, BaseTagger):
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

    Notes
    -----
    "auto" takes a junction tree if no clique has more than 65,536 labellings, or more than its
    own factors have. Asked for by name, it takes up to 2**28 if they fit in memory. Only a junction
    tree gives ``loss="risk"``, ``solver="newton"`` and :meth:`decision_function`.

    A graph cut also needs any fixed scores to be submodular. It trains ``beta * cost >= 1e5`` as
    infinite, and adds the most that this can matter to ``objective_`` and ``dual_gap_``. With a
    full or symmetric table, ``l1_ratio`` acts on rotated weights, one of which is the attraction
    between neighbours.

    Belief propagation gives an upper bound however few sweeps it runs. The bound is tightest if
    each node has few neighbours before it, so number hubs first. Where ``beta * cost`` exceeds 20,
    as at ``beta=inf``, it trains at 20, which loosens the bound. With partial labels or
    ``loss="jensen_risk"`` the loss is a difference of two bounds, and bounds nothing. In prediction
    it anneals its messages, and raises an error if they find nothing that the fixed scores allow.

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
    _record, _inferences = GraphModel, INFERENCES
    _public_fields = (*BaseTagger._public_fields, "template_weights", "inference")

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
        weights, patterns = self.model_.template_weights, self.model_.patterns
        return {name: spread_weights(weights[name], patterns[name]) for name in patterns}

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        batch = as_batch(X)
        layout = batch.layout
        inputs = super()._read_X(batch.node_features, reset=reset, grow=grow)
        n_nodes = np.array([each.n_nodes for each in layout.topologies], int)[layout.topology]
        for index in np.flatnonzero(np.diff(inputs.offsets) != n_nodes):
            raise ValueError(f"Graph {index} does not have one row of features for each node.")
        if not reset:
            layout.check_kinds(self.model_.kinds)
        return inputs._replace(source=GraphBatch(inputs.source, layout), layout=layout)

    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None, sample_cost: Any) -> Data:
        data = super()._read_y(y, inputs, classes, sample_cost)
        check_allowed(inputs.layout, inputs.offsets, data.observations)
        return data

    def _new_model(self, settings: Settings, data: Data, previous: GraphModel | None) -> Any:
        plain = super()._new_model(settings, data, previous)
        if previous is not None:
            return replace(previous, **vars(plain))
        kinds = {name: tuple(kind) for name, kind in data.inputs.layout.kinds.items()}
        patterns = {
            name: make_pattern(tying, arity, n_features, plain.n_states, name)
            for name, (arity, n_features, tying) in kinds.items()
        }
        model = GraphModel(**vars(plain), kinds=kinds, patterns=patterns)
        return self._with_inference(settings, model, data)

    def _inference(self, model: GraphModel) -> GraphInference:
        options = self.inference == "junction_tree", self.inference_max_iter, self.inference_tol
        own = model.patterns, model.n_states, model.inference
        return GraphInference(*own, *options, model.n_hidden)

    def _layout(self, model: GraphModel, inputs: Inputs) -> Layout:
        return cast(Layout, inputs.layout)

    def _components(self, settings: Settings, model: GraphModel, data: Data) -> Components:
        components, observations = super()._components(settings, model, data), data.observations
        if data.inputs.layout.has_fixed_scores and observations.is_partial:
            # Partial labels may fit each factor, and yet no whole labelling.
            clamp = observations.clamp(model.n_hidden)[observations.codes]
            zeros = np.zeros(components.pairs.floor.shape)
            clamped = self._with_factors(model, data.inputs, clamp, zeros)
            for index in np.flatnonzero(np.isneginf(clamped.log_partitions(1.0))):
                raise ValueError(f"The fixed scores forbid all that y allows for graph {index}.")
        return components

    def _pack(self, model: GraphModel) -> WeightBlocks:
        pairs = self._inference(model).templates.pack(model.template_weights)
        return super()._pack(model)._replace(pairs=pairs)

    def _unpack(self, model: GraphModel, weights: WeightBlocks) -> Any:
        template_weights = self._inference(model).templates.unpack(weights.pairs)
        return replace(super()._unpack(model, weights), template_weights=template_weights)

    def _score(self, model: GraphModel, inputs: Inputs) -> ScoredExamples:
        scores = linear_scores(model, inputs, self.n_jobs)
        return self._with_factors(model, inputs, scores, self._pack(model).pairs)

    def _pair_terms(self, model: GraphModel, inputs: Inputs, states: Ints) -> Iterator[Term]:
        (graph,) = inputs.source
        tables = self.template_tables_
        for name, template in sorted(graph.templates.items()):
            if len(template.nodes) and template.tying is not None:
                weights = tables[name][:, *states[template.nodes].T]
                yield None, None, f"<template {name}>", float(np.vdot(weights.T, template.features))
            if template.fixed is not None:
                n_factors, arity = template.nodes.shape
                fixed = np.broadcast_to(template.fixed, (n_factors, *[len(model.classes)] * arity))
                scores = fixed[np.arange(n_factors), *states[template.nodes].T // model.n_hidden]
                yield None, None, f"<fixed scores of {name}>", float(scores.sum())

    def _flatten(self, y: Any, offsets: Ints, name: str) -> tuple[list[Any], list[Any]]:
        if isinstance(y, Iterable) and not isinstance(y, str | Mapping) and not is_frame(y):
            y = [row.ravel().tolist() if isinstance(row, np.ndarray) else row for row in to_list(y)]
        return super()._flatten(y, offsets, name)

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
        _, inputs = checked_inputs(self, X)
        model, scored = self._limited(inputs, allowed)
        nodes = self._inference(model).max_marginals(scored, inputs.layout)
        return split_rows(model.by_label(nodes).max(axis=-1), scored.offsets)
