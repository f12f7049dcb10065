"""The multi-label classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from sksoftmargin._data.graph_batch import GraphBatch
from sksoftmargin._data.label_graphs import edge_names, label_batch, label_edges, read_indicators
from sksoftmargin._data.weights import check_weights
from sksoftmargin._estimators.classifier import read_rows
from sksoftmargin._estimators.graph_tagger import GraphSoftmaxMarginTagger
from sksoftmargin._estimators.model import has_probabilities
from sksoftmargin._estimators.settings import check_settings
from sksoftmargin._inference.graph.elimination import eliminate_if_narrow
from sksoftmargin._utils.parameters import check_option
from sksoftmargin._utils.saving import Versioned, public
from sksoftmargin._utils.typing import Array, Floats

# Labels often exclude each other, which a graph cut could not learn.
_INFERENCES = "auto", "junction_tree", "belief_propagation"
_REPORTED = "cost_", "objective_", "dual_gap_", "gap_is_proof_", "inference_", "n_iter_", "history_"


def _has_probabilities(classifier: Any) -> bool:
    return has_probabilities(getattr(classifier, "_tagger", classifier))


def _has_max_marginals(classifier: Any) -> bool:
    return hasattr(
        getattr(classifier, "_tagger", None) or classifier._new_tagger(), "decision_function"
    )


@public()
class MultiLabelSoftmaxMarginClassifier(
    Versioned, ClassifierMixin, MultiOutputMixin, BaseEstimator
):
    """A linear multi-label classifier that learns which labels go together.

    The score of a set of labels is the sum of their linear scores and of a weight for each pair
    among them that the graph joins. y is a matrix of 0 and 1, of shape (n_samples, n_labels).

    Parameters
    ----------
    beta : float, default=1.0
        The inverse temperature, any number > 0 or ``numpy.inf``.
    C : float, default=1.0
        The inverse strength of the penalty, which covers intercepts and interactions too.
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

    _tagger: GraphSoftmaxMarginTagger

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
        self.__dict__.update((name, value) for name, value in locals().items() if name != "self")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        tags.target_tags.single_output = tags.classifier_tags.multi_class = False
        return tags

    def _new_tagger(self) -> GraphSoftmaxMarginTagger:
        parameters = self.get_params(deep=False)
        del parameters["graph"]
        return GraphSoftmaxMarginTagger(**parameters)

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels)
            1 where a sample has a label, and 0 where it does not.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each sample counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        tagger = self._new_tagger()
        check_settings(tagger)
        check_option(self.inference, "inference", _INFERENCES)
        matrix, X = read_rows(clone(self), X, reset=True)
        y = read_indicators(y, matrix.shape[0])
        weight = check_weights(sample_weight, len(y), "sample")
        present, n_labels = y.astype(np.int64), y.shape[1]
        edges = label_edges(self.graph, present, weight)
        bias = float(self.fit_intercept)
        batch = label_batch(matrix, edges, n_labels, bias)

        if self.warm_start and hasattr(self, "_tagger"):
            tagger = self._tagger._shallow_copy().set_params(**tagger.get_params(deep=False))
        if self.inference == "auto" and not eliminate_if_narrow(batch.layout.topologies[0], 2):
            tagger.set_params(inference="belief_propagation")
        tagger.set_params(fit_intercept=False).fit(batch, present, weight)

        validate_data(self, X, skip_check_array=True)
        self._tagger, self._bias, self._no_labels = tagger, bias, y[:0].copy()
        self.classes_, self.edges_ = np.arange(n_labels), edges
        self._report()
        return self

    def _report(self) -> None:
        tagger, n_labels = self._tagger, len(self.classes_)
        weights = (tagger.coef_[1] - tagger.coef_[0]).reshape(n_labels, -1)
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]
        upper = np.zeros((n_labels, n_labels))
        names = edge_names(self.edges_)
        upper[tuple(self.edges_.T)] = [tagger.template_weights_[name][0] for name in names]
        self.interaction_ = upper + upper.T
        self.__dict__.pop("dual_gap_", None)
        self.__dict__.update(
            (key, getattr(tagger, key)) for key in _REPORTED if hasattr(tagger, key)
        )

    def _ask(self, method: str, X: Any) -> Array:
        """Call a method of the tagger, with the parameters that may change after fitting."""
        check_is_fitted(self)
        matrix = read_rows(self, X, reset=False)[0]
        batch: GraphBatch = label_batch(matrix, self.edges_, len(self.classes_), self._bias)
        tagger = self._tagger._shallow_copy()
        tagger.decoder, tagger.n_jobs = self.decoder, self.n_jobs
        return np.array(getattr(tagger, method)(batch).tolist())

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
        return self._ask("predict", X).astype(self._no_labels.dtype)

    @available_if(_has_probabilities)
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
        return np.minimum(self._ask("predict_proba", X)[..., 1], 1.0)

    @available_if(_has_max_marginals)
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
        return np.diff(self._ask("decision_function", X))[..., 0]
