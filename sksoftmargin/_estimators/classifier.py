"""The classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, validate_data

from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.classifying import BaseClassifier
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._input.frames import column_names, is_frame, is_pandas, standard_form, to_array
from sksoftmargin._input.matrices import check_finite, check_sparse_indices
from sksoftmargin._input.node_features import pack_features
from sksoftmargin._input.sequences import check_n_features, check_same_names


def read_rows(model: BaseStructuredEstimator, X: Any, reset: bool) -> tuple[Any, Any]:
    """Check a table with a row per sample. Return it as an array or CSR matrix, and to index."""
    X = list(X) if isinstance(X, Iterator) else X
    if sp.issparse(X):
        check_sparse_indices(X, "X")
    X = standard_form(X)
    if (names := column_names(X)) and not is_pandas(X):
        # Whether scikit-learn sees the names of other frames depends on its release, and theirs.
        matrix = check_array(to_array(X), ensure_all_finite=False)
        if reset:
            model.n_features_in_, model.feature_names_in_ = len(names), object_array(names)
        check_n_features(len(names), model)
        check_same_names(names, getattr(model, "feature_names_in_", ()), "X", "the training data")
    else:
        matrix = validate_data(model, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    check_finite(matrix, "sample {}".format)
    return matrix, X if is_frame(X) else matrix


@public_estimator
class SoftmaxMarginClassifier(BaseClassifier):
    """A linear classifier that runs from logistic regression to the Crammer-Singer SVM.

    X is an array, a sparse matrix or a DataFrame of shape (n_samples, n_features), and y has one
    class per sample.

    Parameters
    ----------
    %(parameters)s
    class_weight : mapping or "balanced", default=None
        A factor on the weight of each class's samples.
    intercept_scaling : float, default=1.0
        It has no effect, since intercepts are not penalised.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes * n_hidden_states, n_features)
        The weights of the features. With two classes and no hidden states it has one row, the
        second class's less the first's.
    intercept_ : ndarray of shape (len(coef_),)
        The intercepts.
    %(attributes)s

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sksoftmargin import SoftmaxMarginClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = SoftmaxMarginClassifier(beta=10).fit(X, y)
    >>> model.predict(X[[0, 100]]).tolist()
    [0, 1]
    >>> model.dual_gap_ <= model.tol * model.objective_
    True
    """

    _nouns = Nouns("sample", "sample")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        matrix, source = read_rows(self, X, reset)
        return Inputs(pack_features(matrix), np.arange(matrix.shape[0] + 1, dtype=np.int64), source)

    def _get_node_weights(self) -> tuple[Floats, Floats]:
        if len(self.coef_) > 1:
            return self.coef_, self.intercept_
        # Of all pairs of rows with this difference, the penalty prefers these.
        halves = np.array([-0.5, 0.5])
        return (self.coef_.T * halves).T, halves * self.intercept_

    def _set_node_weights(self, coef: Floats, intercept: Floats) -> None:
        if len(coef) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self.coef_, self.intercept_ = coef, intercept

    def _state_weights(self) -> tuple[Floats, Floats]:
        coef, intercept = self._get_node_weights()
        factor = len(coef) // len(self.coef_)  # Each of two classes stands against the other.
        return factor * coef, factor * intercept

    def predict_states(self, X: Any) -> Ints:
        """Find the best hidden state of each sample's predicted class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            State ``k * n_hidden_states + h`` is hidden state h of ``classes_[k]``.
        """
        X = list(X) if isinstance(X, Iterator) else X
        predicted = self.predict(X)
        classes = np.searchsorted(self.classes_, predicted)
        by_state = self._by_label(self._scored(X).scores)[np.arange(len(classes)), classes]
        return np.asarray(classes * self._n_hidden + by_state.argmax(axis=1))
