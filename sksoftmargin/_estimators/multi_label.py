"""The multi-label classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.decoders import best_states, label_marginals
from sksoftmargin._core.model import HALVES
from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.saving import public
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._estimators.base import ScoreBreakdown, Term
from sksoftmargin._estimators.classifier import read_rows
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.decoding import has_probabilities, recheck_decoder
from sksoftmargin._estimators.factor_graphs import FactorGraphEstimator, has_max_marginals
from sksoftmargin._estimators.objective import Components, WeightBlocks
from sksoftmargin._estimators.scoring import checked_inputs, linear_scores
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._graph.graph_batch import Layout
from sksoftmargin._graph.inference import GraphInference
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
from sksoftmargin._graph.model import MultiLabelModel
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._input.labels import Observations, check_class_count
from sksoftmargin._input.node_features import pack_features
from sksoftmargin._input.sample_costs import as_costs, read_cost_table, stack_cost_tables


@public()
class MultiLabelSoftmaxMarginClassifier(ClassifierMixin, MultiOutputMixin, FactorGraphEstimator):
    """A linear multi-label classifier that learns which labels go together.

    The score of a set of labels is the sum of their linear scores and of a weight for each pair
    among them that the graph joins. y is a matrix of 0 and 1, of shape (n_samples, n_labels).
    ``partial_fit`` needs no ``classes``, but takes the numbers of the columns, ``[0, 1]``, or
    ``[0, 1]`` for each column. It chooses the graph from the first batch.

    Training holds a copy of X's non-zero entries for each label. ``predict_proba`` sums over all
    sets and ``decision_function`` looks at the best, so they may rank the samples differently.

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
        The numbers of the columns of y. For a y of one column it is ``[[0, 1]]``, by which
        scikit-learn's scorers tell that from a binary target.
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
    _record = MultiLabelModel
    _public_fields = (*FactorGraphEstimator._public_fields, "interaction", "edges", "inference")
    # Labels often exclude each other, which a graph cut could not learn.
    _inferences = "auto", "junction_tree", "belief_propagation"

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

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        return read_rows(self, X, reset)

    def _known_classes(self, classes: Any) -> Any:
        """Add the number of labels, which is what the batches must agree on."""
        return classes, len(getattr(self, "classes_", ()))

    def _read_y(self, y: Any, inputs: Inputs, classes: Any, sample_cost: Any) -> Data:
        y, (given, n_known) = read_indicators(y, len(inputs.offsets) - 1), classes or (None, 0)
        (n_samples, n_labels), codes = y.shape, y.astype(np.int32).ravel()
        if n_known and n_labels != n_known:
            raise ValueError(f"y has {n_labels} labels, but the model has {n_known}.")
        if given is not None:
            check_label_classes(given, n_labels)
        elif not n_known:
            check_class_count(np.unique(codes))
        inputs, states, costs = _as_graphs(inputs, n_labels), np.arange(2), None
        if sample_cost is not None and (costs := as_costs(sample_cost)).ndim == 3:
            # As for a tagger, with columns for "absent" and "present".
            costs = stack_cost_tables(costs, inputs.offsets, states, self._nouns)
        elif costs is not None:
            costs = read_cost_table(costs, n_samples, np.arange(n_labels), "sample")
            costs = np.where(codes[:, np.newaxis] == states, 0.0, costs.reshape(-1, 1))
        observations = Observations(states, codes, np.eye(2, dtype=bool), node_costs=costs)
        return Data(inputs, observations, y, np.ones(n_samples))

    def _new_model(self, settings: Settings, data: Data, previous: MultiLabelModel | None) -> Any:
        n_labels = data.y.shape[1]
        classes = np.arange(n_labels) if n_labels > 1 else np.array([[0, 1]])
        plain = vars(super()._new_model(settings, data, previous)) | {"classes": classes}
        if previous is not None:
            return replace(previous, **plain)
        edges = label_edges(self.graph, data.y.astype(np.int64), data.weight)
        model = MultiLabelModel(**plain, edges=edges, no_labels=data.y[:0].copy())
        return self._with_inference(settings, model, data)

    def _inference(self, model: MultiLabelModel) -> GraphInference:
        edges = check_edges(model.edges, len(model.classes))
        patterns = dict.fromkeys(edge_names(edges), BOTH_PRESENT.tying[np.newaxis])
        return GraphInference(patterns, 2, model.inference, self.inference == "junction_tree")

    def _layout(self, model: MultiLabelModel, inputs: Inputs) -> Layout:
        n_labels = len(model.classes)
        return label_layout(check_edges(model.edges, n_labels), n_labels, len(inputs.offsets) - 1)

    def _components(self, settings: Settings, model: MultiLabelModel, data: Data) -> Components:
        rows, n_labels = data.inputs.features.design_matrix()[:, :-1], len(model.classes)
        features = pack_features(label_features(rows, n_labels))
        return super()._components(settings, model, data)._replace(features=features)

    def _pack(self, model: MultiLabelModel) -> WeightBlocks:
        coef, intercept = np.outer(HALVES, model.coef), np.outer(model.intercept, HALVES)
        return WeightBlocks(coef, intercept, self._pair_weights(model))

    def _pair_weights(self, model: MultiLabelModel) -> Floats:
        templates = self._inference(model).templates
        weights = np.asarray(model.interaction)[*np.transpose(model.edges), np.newaxis]
        return templates.pack(dict(zip(templates.patterns, weights)))

    def _unpack(self, model: MultiLabelModel, weights: WeightBlocks) -> MultiLabelModel:
        upper = np.zeros((len(model.classes),) * 2)
        upper[*model.edges.T] = weights.pairs.ravel()[: len(model.edges)]
        coef = np.diff(weights.coef, axis=0).reshape(len(upper), -1)
        intercept = np.diff(weights.intercept).ravel()
        return replace(model, coef=coef, intercept=intercept, interaction=upper + upper.T)

    def _score(self, model: MultiLabelModel, inputs: Inputs) -> ScoredExamples:
        scores = np.outer(linear_scores(model, inputs, self.n_jobs), HALVES)
        graphs = _as_graphs(inputs, len(model.classes))
        return self._with_factors(model, graphs, scores, self._pair_weights(model))

    def _explain(self, model: MultiLabelModel, inputs: Inputs, labels: Any) -> ScoreBreakdown:
        if np.shape(labels) != (len(model.classes),):
            raise ValueError(
                f"y must have a 0 or 1 for each of the {len(model.classes)} labels, but is "
                f"{labels!r:.60}."
            )
        (has,) = read_indicators([labels], 1)
        terms: list[Term] = [
            (k, k, f"<with {other}>", float(model.interaction[other, k]))
            for other, k in model.edges.tolist()
            if has[other] and has[k]
        ]
        return ScoreBreakdown(has.tolist(), {k: k for k in np.flatnonzero(has).tolist()}, terms)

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
        model, scored = self._scored(X)
        recheck_decoder(self, model)
        is_present = best_states(model, scored).reshape(-1, len(model.classes))
        return np.asarray(is_present, model.no_labels.dtype)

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
        model, scored = self._scored(X)
        return label_marginals(model, scored)[:, 1].reshape(-1, len(model.classes))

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
        model, inputs = checked_inputs(self, X)
        scored, layout = self._score(model, inputs), self._layout(model, inputs)
        nodes = self._inference(model).max_marginals(scored, layout)
        return np.diff(nodes).reshape(-1, len(model.classes))


def _as_graphs(rows: Inputs, n_labels: int) -> Inputs:
    return rows._replace(offsets=n_labels * rows.offsets)
