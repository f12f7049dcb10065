"""The tagger of factor graphs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from sksoftmargin._data.labels import Observations
from sksoftmargin._data.sequences import split_rows
from sksoftmargin._estimators.base_tagger import BaseTagger
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.graph_learner import GraphLearner, require_trees
from sksoftmargin._inference.graph.fallback import Fallback
from sksoftmargin._inference.graph.junction_tree import max_marginals
from sksoftmargin._utils.typing import Array, Ints


def _has_max_marginals(tagger: Any) -> bool:
    if getattr(tagger, "inference_", tagger.inference) not in ("auto", "junction_tree"):
        raise AttributeError("Max-marginals need inference by a junction tree.")
    return True


@public_estimator
class GraphSoftmaxMarginTagger(GraphLearner, BaseTagger):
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
        units of log-probability.

    Attributes
    ----------
    coef_ : ndarray of shape (n_states, n_features)
        The weights of the nodes' features. There are ``n_hidden_states`` states for each label.
    intercept_ : ndarray of shape (n_states,)
        The weight of a state at any node. Zero with ``fit_intercept=False``.
    template_weights_ : dict of ndarray of shape (n_weights,)
        The weights of each template, as its tying numbers them, feature by feature.
    template_tables_ : dict of ndarray of shape (n_template_features, n_states, ..., n_states)
        The same weights spread over each template's table. Read-only.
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

    @available_if(_has_max_marginals)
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
        scored = self._limited(X, allowed)
        if isinstance(scored.structure, Fallback):
            require_trees(scored.structure.first)
        nodes = np.empty(scored.scores.shape)
        scored.run(max_marginals, nodes)
        return split_rows(self._by_label(nodes).max(axis=-1), scored.offsets)


def _row_by_row(y: Any) -> Any:
    if isinstance(y, str | Mapping) or not isinstance(y, Iterable) or hasattr(y, "columns"):
        return y
    return [each.ravel().tolist() if isinstance(each, np.ndarray) else each for each in y]
