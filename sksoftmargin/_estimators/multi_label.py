"""The multi-label classifier."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.parameters import check_option
from sksoftmargin._core.saving import public
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.base import BaseStructuredEstimator, Outline, Term, has_probabilities
from sksoftmargin._estimators.classifier import read_rows
from sksoftmargin._estimators.graph_tagger import has_max_marginals
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._graph.label_graphs import (
    BOTH_PRESENT,
    check_edges,
    check_label_classes,
    edge_names,
    label_edges,
    label_features,
    label_layout,
    read_indicators,
)
from sksoftmargin._graph.model import GraphModel
from sksoftmargin._inference.base import Structure
from sksoftmargin._inference.prediction import node_scores
from sksoftmargin._inference.scorer import PairScorer
from sksoftmargin._input.labels import Observations, check_class_count
from sksoftmargin._input.node_features import NodeFeatures, pack_features
from sksoftmargin._input.sample_costs import as_costs, read_cost_table
from sksoftmargin._input.weights import check_weights
from sksoftmargin._objective.target import Target

# Labels often exclude each other, which a graph cut could not learn.
_INFERENCES = "auto", "junction_tree", "belief_propagation"
# Of all weights for "absent" and "present" with a given difference, the penalty prefers these.
_HALVES = np.array([-0.5, 0.5])


@public()
class MultiLabelSoftmaxMarginClassifier(ClassifierMixin, MultiOutputMixin, BaseStructuredEstimator):
    """A linear multi-label classifier that learns which labels go together.

    The score of a set of labels is the sum of their linear scores and of a weight for each pair
    among them that the graph joins. y is a matrix of 0 and 1, of shape (n_samples, n_labels).
    ``partial_fit`` needs no ``classes``, but takes the numbers of the columns, ``[0, 1]``, or
    ``[0, 1]`` for each column. It chooses the graph from the first batch.

    Parameters
    ----------
    beta : float, default=1.0
        The inverse temperature, any number > 0 or ``numpy.inf``.
    C : float, default=1.0
        The inverse strength of the penalty, which covers interactions but not intercepts.
    cost : str, float, array, mapping, callable or Cost, default="hamming"
        What each wrong label costs. ``[[0, a], [b, 0]]`` charges a for a false positive and b for
        a false negative.
    loss : str, default="softmax_margin"
        Any loss of :class:`GraphSoftmaxMarginTagger`.
    l1_ratio : float, default=0.0
        The share of the l1 norm in the penalty, from 0 to 1.
    fit_intercept : bool, default=True
        Whether each label has an intercept.
    decoder : {"map", "min_cost"}, default="map"
        Predict the best set of labels, which suits exact-match accuracy; or each label by its
        probability and the cost, which suits the Hamming loss.
    solver : {"auto", "dual", "newton", "lbfgs", "online"}, default="auto"
        "auto" chooses by the problem.
    tol : float, default=1e-3
        The relative duality gap at which a convex fit stops.
    max_iter : int, default=None
        The most passes over the data, or outer steps. None chooses by the solver.
    warm_start : bool, default=False
        Go on from the last fit if it had the same features, labels and edges.
    n_jobs : int, default=None
        The number of threads; -1 means all cores.
    random_state : int, RandomState instance or None, default=None
        Seeds the order of the samples.
    verbose : int, default=0
        If positive, show a progress bar.
    graph : {"auto", "full", "chow_liu"} or array-like of shape (n_edges, 2), default="auto"
        The pairs of labels that interact: all, those of the tree with the most mutual information
        in y, or those given. "auto" is "full" up to 10 labels and "chow_liu" beyond.
    inference : {"auto", "junction_tree", "belief_propagation"}, default="auto"
        "auto" is exact where the graph is narrow, as a full one is up to 16 labels.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The numbers of the columns of y.
    coef_ : ndarray of shape (n_labels, n_features)
        The weights of the features, for a label being present rather than absent.
    intercept_ : ndarray of shape (n_labels,)
        The intercepts.
    edges_ : ndarray of shape (n_edges, 2)
        The pairs of labels that interact.
    interaction_ : ndarray of shape (n_labels, n_labels)
        The weight of two labels being present together. It is symmetric, and zero off the edges.
    inference_ : str
        The inference that training used.
    gap_is_proof_ : bool
        Whether there is a ``dual_gap_`` that bounds the distance to the exact optimum.
    cost_ : ndarray of shape (2, 2)
        The cost as a matrix, with the truth in rows.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.
    objective_ : float
        The weighted sum of the losses plus the penalty, at the fitted weights.
    dual_gap_ : float
        How far ``objective_`` may be above its minimum. Convex fits only.
    n_iter_ : int
        The number of passes or outer steps taken.
    history_ : dict of ndarray of shape (n_iter_,)
        The objective and the gap after each.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from sksoftmargin import MultiLabelSoftmaxMarginClassifier
    >>> X, y = make_multilabel_classification(n_classes=4, random_state=0)
    >>> model = MultiLabelSoftmaxMarginClassifier(C=0.1).fit(X, y)
    >>> model.predict(X[:2]).shape, model.interaction_.shape
    ((2, 4), (4, 4))
    """

    _nouns = Nouns("sample", "label")
    edges_: Ints
    inference_: str
    interaction_: Floats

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
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        graph: Any = "auto",
        inference: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        tags.target_tags.single_output = tags.classifier_tags.multi_class = False
        return tags

    # Each sample is a factor graph with a node for each label, which is absent or present.

    @property
    def _labels(self) -> Array:
        return np.arange(2)

    @_labels.setter
    def _labels(self, labels: Array) -> None:
        pass

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        return self._as_graphs(*read_rows(self, X, reset))

    def _as_graphs(self, matrix: Any, source: Any) -> Inputs:
        n_samples, n_labels = matrix.shape[0], len(self.classes_)
        layout = label_layout(check_edges(self.edges_, n_labels), n_labels, n_samples)
        return Inputs(pack_features(matrix), n_labels * np.arange(n_samples + 1), source, layout)

    def _read_y(self, y: Any, inputs: Inputs, classes: Array | None) -> tuple[Observations, Any]:
        y = read_indicators(y, len(inputs.offsets) - 1)
        if y.shape[1] != len(self.classes_):
            raise ValueError(f"y has {y.shape[1]} labels, but the model has {len(self.classes_)}.")
        return Observations(self._labels, y.astype(np.int32).ravel(), np.eye(2, dtype=bool)), y

    def _stream_classes(self, classes: Any) -> Any:
        return classes

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, *, reset: bool, grow: bool
    ) -> tuple[Inputs, Observations, Any, Floats]:
        matrix, source = read_rows(self, X, reset)
        y = read_indicators(y, matrix.shape[0])
        weight = check_weights(sample_weight, len(y), "sample")
        if classes is not None:
            check_label_classes(classes, y.shape[1])
        elif reset:
            check_class_count(np.unique(y.astype(np.int64)))
        if reset:
            self.classes_, self._no_labels = np.arange(y.shape[1]), y[:0].copy()
            self.edges_ = label_edges(self.graph, y.astype(np.int64), weight)
        inputs = self._as_graphs(matrix, source)
        return inputs, *self._read_y(y, inputs, None), weight

    def _read_sample_cost(
        self, sample_cost: Any, offsets: Ints, observations: Observations
    ) -> Floats:
        costs = as_costs(sample_cost)
        if costs.ndim == 3:  # As for a tagger, with columns for "absent" and "present".
            return super()._read_sample_cost(costs, offsets, observations)
        costs = read_cost_table(costs, len(offsets) - 1, self.classes_, "sample")
        return np.where(observations.allows[observations.codes], 0.0, costs.reshape(-1, 1))

    def _graphs(self, inference: str | None = None) -> GraphModel:
        patterns = dict.fromkeys(edge_names(self.edges_), BOTH_PRESENT.tying[np.newaxis])
        needs_tree = self.inference == "junction_tree"
        return GraphModel(patterns, 2, inference or self.inference_, needs_tree)

    def _learn_structure(self, inputs: Inputs, largest_cost: float, reset: bool) -> None:
        if reset:
            graphs = self._graphs(check_option(self.inference, "inference", _INFERENCES))
            chosen = graphs.choose_inference(inputs.layout, self._beta, largest_cost)
            self.inference_ = chosen if chosen in _INFERENCES else "belief_propagation"

    def _structures(self, inputs: Inputs) -> tuple[Structure, ...]:
        return self._graphs().for_prediction(inputs.layout)

    def _training_structure(
        self, inputs: Inputs, settings: Settings, target: Target
    ) -> tuple[Structure, float]:
        return self._graphs().for_training(
            inputs.layout, settings.beta, target.largest_cost, not settings.loss.is_online_rule
        )

    def _node_features(self, inputs: Inputs) -> NodeFeatures:
        rows, n_labels = inputs.features.design_matrix()[:, :-1], len(self.classes_)
        features = pack_features(label_features(rows, n_labels))
        return features._replace(bias=float(self.fit_intercept), n_intercepts=n_labels)

    def _pair_scorer(self, inputs: Inputs) -> PairScorer:
        return self._graphs().templates.scorer(inputs.layout)

    def _weights_key(self) -> Any:
        return len(self.classes_), np.asarray(self.edges_).tolist()

    def _get_pair_weights(self) -> Floats:
        n_labels = len(self.classes_)
        shapes = np.shape(self.coef_)[:-1], np.shape(self.intercept_), np.shape(self.interaction_)
        if shapes != ((n_labels,), (n_labels,), (n_labels, n_labels)):
            raise ValueError("The shapes of the fitted arrays do not agree in their labels.")
        weights = np.asarray(self.interaction_)[*np.transpose(self.edges_), np.newaxis]
        return self._graphs().templates.pack(dict(zip(edge_names(self.edges_), weights)))

    def _get_weights(self, bias: float) -> Floats:
        pair_weights = self._get_pair_weights()
        rows = np.append(self._unpruned(self.coef_), self.intercept_ * self.fit_intercept)
        return np.vstack([np.outer(rows, _HALVES), pair_weights])

    def _set_weights(self, table: Floats, features: NodeFeatures) -> None:
        self._forget("kept_features_")
        n_labels, n_rows = len(self.classes_), features.n_features + features.n_intercepts
        coef, self.intercept_ = np.split(np.diff(table[:n_rows]).ravel(), [features.n_features])
        self.coef_ = coef.reshape(n_labels, -1)
        upper = np.zeros((n_labels, n_labels))
        upper[*self.edges_.T] = table[n_rows:].ravel()[: len(self.edges_)]
        self.interaction_ = upper + upper.T

    def _finish_fit(self) -> None:
        self.gap_is_proof_ = hasattr(self, "dual_gap_") and self._graphs().is_exact

    def _node_scores(self, inputs: Inputs, n_threads: int) -> tuple[Floats, Floats]:
        pair_weights, rows = self._get_pair_weights(), np.arange(len(inputs.offsets))
        scores = node_scores(self._used_features(inputs), rows, self.coef_, n_threads)
        return np.outer(scores + self.intercept_, _HALVES), pair_weights

    def _explain(self, example: Any, labels: Any) -> Outline:
        if np.shape(labels) != self.classes_.shape:
            raise ValueError(
                f"y must have a 0 or 1 for each of the {len(self.classes_)} labels, but is "
                f"{labels!r:.60}."
            )
        (has,) = read_indicators([labels], 1)
        terms: list[Term] = [
            (k, k, f"<with {other}>", float(self.interaction_[other, k]))
            for other, k in self.edges_.tolist()
            if has[other] and has[k]
        ]
        return Outline(has.tolist(), {k: k for k in np.flatnonzero(has).tolist()}, terms)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if "_tagger" in state:  # Format 1 held a graph tagger.
            tagger = vars(state.pop("_tagger"))
            del state["_bias"]
            names = "_beta", "_loss_name", "_n_hidden", "_counts", "_n_examples_seen"
            state.update((name, tagger[name]) for name in names)

    def predict(self, X: Any) -> Array:
        """Predict the set of labels with the highest score, or the least expected cost.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            1 where a label is present, in the dtype of y if that is numeric or bool.
        """
        scored = self._scored(X)
        if self._minimizes_cost():
            scored = scored.with_costs(scored.marginals(self._beta)[0] @ self._decision_cost())
        return scored.best()[0].reshape(-1, len(self.classes_)).astype(self._no_labels.dtype)

    @available_if(has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Compute the marginal probability of each label under ``exp(beta * score)``.

        A cost in training biases them; ``cost=None`` does not.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            The probabilities that the labels are present.
        """
        marginals, _ = self._scored(X).marginals(self._beta)
        return np.minimum(marginals[:, 1], 1.0).reshape(-1, len(self.classes_))

    @available_if(has_max_marginals)
    def decision_function(self, X: Any) -> Floats:
        """Compute the best score of a set with each label, less the best without it.

        It exists where the inference is a junction tree.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            Positive for the labels of the best set.
        """
        self._require_fitted()
        inputs = self._read_X(X)
        nodes = self._graphs().max_marginals(self._score_inputs(inputs), inputs.layout)
        return np.diff(nodes).reshape(-1, len(self.classes_))
