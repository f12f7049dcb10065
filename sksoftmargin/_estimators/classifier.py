"""The classifier."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, validate_data

from sksoftmargin._core.model import Model
from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.saving import shallow_copy
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.typing import Ints
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.classifying import BaseClassifier
from sksoftmargin._estimators.data import Columns, Inputs
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.objective import WeightBlocks
from sksoftmargin._estimators.scoring import checked_inputs
from sksoftmargin._input.frames import column_names, is_frame, is_pandas, standard_form, to_array
from sksoftmargin._input.matrices import check_finite, check_sparse_indices
from sksoftmargin._input.node_features import pack_features
from sksoftmargin._input.sequences import check_n_features, check_same_names


def read_rows(estimator: BaseStructuredEstimator, X: Any, reset: bool) -> Inputs:
    """Check a table with a row per sample, each of which is one node."""
    X = list(as_yielded(X)) if isinstance(X, Iterator) else X
    if sp.issparse(X):
        check_sparse_indices(X, "X")
    X = standard_form(X)
    fitted = shallow_copy(estimator) if reset else estimator  # validate_data writes to it.
    if (names := column_names(X)) and not is_pandas(X):
        # Whether scikit-learn sees the names of other frames depends on its release, and theirs.
        matrix = check_array(to_array(X), ensure_all_finite=False)
        if reset:
            fitted.n_features_in_, fitted.feature_names_in_ = len(names), object_array(names)
        check_n_features(len(names), fitted)
        check_same_names(names, getattr(fitted, "feature_names_in_", ()), "X", "the training data")
    else:
        matrix = validate_data(fitted, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    check_finite(matrix, "sample {}".format)
    columns = Columns(matrix.shape[1], getattr(fitted, "feature_names_in_", None))
    offsets = np.arange(matrix.shape[0] + 1, dtype=np.int64)
    return Inputs(pack_features(matrix), offsets, X if is_frame(X) else matrix, columns)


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
        return read_rows(self, X, reset)

    def _unpack(self, model: Model, weights: WeightBlocks) -> Model:
        coef, (intercept,), _ = weights
        if len(coef) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        return replace(model, coef=coef, intercept=intercept)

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
        model, inputs = checked_inputs(self, X)
        is_predicted = self.predict(inputs)[:, np.newaxis] == model.classes.repeat(model.n_hidden)
        scores = np.where(is_predicted, self._score(model, inputs).scores, -np.inf)
        return np.asarray(scores.argmax(axis=1))
