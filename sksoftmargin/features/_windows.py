"""Features of the recent past, for sequences of numbers."""

import functools
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.offsets import describe_token, object_array
from sksoftmargin._core.parameters import check_count
from sksoftmargin._core.saving import Versioned, public
from sksoftmargin._core.typing import Array
from sksoftmargin._core.windows import STATISTICS, windows
from sksoftmargin._input.matrices import check_finite
from sksoftmargin._input.sequences import (
    Sequences,
    as_sequences,
    check_n_features,
    check_same_names,
)


@public("sksoftmargin.features")
class Windows(Versioned, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Add to each row the means, deviations and changes of the last few rows of its sequence.

    A window ends with the row itself, and never reaches into another sequence. Near the start it
    holds the rows that there are. The deviation is the standard deviation, and the change is the
    window's last row less its first. Read more in :doc:`/tables`.

    Parameters
    ----------
    sizes : int or list of int
        The number of rows in each window.
    center : bool, default=False
        Whether a window has the row in its middle. It then looks ``(size - 1) // 2`` rows ahead,
        and a stream needs a lag of at least that.

    Attributes
    ----------
    sizes_ : list of int
        The sizes.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.

    Examples
    --------
    >>> from sksoftmargin.features import Windows
    >>> X = Windows(2).fit_transform([[[1.0], [5.0]], [[7.0]]])
    >>> X.feature_names.tolist()
    ['x0', 'x0_mean2', 'x0_std2', 'x0_change2']
    >>> X[0].tolist(), X[1].tolist()
    ([[1.0, 1.0, 0.0, 0.0], [5.0, 3.0, 2.0, 4.0]], [[7.0, 7.0, 0.0, 0.0]])
    """

    def __init__(self, sizes: Any, *, center: bool = False) -> None:
        self.sizes = sizes
        self.center = center

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns.

        Parameters
        ----------
        X : list, 3-D array or Sequences
            An array or a frame of numbers for each sequence.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        given = self.sizes if isinstance(self.sizes, Iterable) else [self.sizes]
        if not (sizes := list(dict.fromkeys(check_count(size, "A size") for size in given))):
            raise ValueError("sizes is empty; give at least one.")
        if not isinstance(self.center, bool | np.bool_):
            raise TypeError(f"center must be True or False, not {self.center!r}.")
        sequences = as_sequences(X)
        if not sequences.offsets[-1]:
            raise ValueError("X holds no tokens.")
        self.sizes_, self.n_features_in_ = sizes, sequences.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if sequences.feature_names is not None:
            self.feature_names_in_ = sequences.feature_names
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Sequences:
        """Note the columns, and add the windows.

        Parameters
        ----------
        X : list, 3-D array or Sequences
            An array or a frame of numbers for each sequence.
        y : None
            Ignored.

        Returns
        -------
        Sequences of shape (n_sequences, n_features_out)
            As from :meth:`transform`.
        """
        sequences = as_sequences(X)  # A generator can be read only once.
        return self.fit(sequences).transform(sequences)

    def transform(self, X: Any) -> Sequences:
        """Add the windows.

        Parameters
        ----------
        X : list, 3-D array or Sequences
            An array or a frame of numbers for each sequence.

        Returns
        -------
        Sequences of shape (n_sequences, n_features_out)
            The columns, and for each size their means, their deviations and their changes.
        """
        numbers, names = read_numbers(self, X), self.get_feature_names_out()
        add, matrix = windows(self.sizes_, self.center), np.empty((numbers.offsets[-1], len(names)))
        for start, stop in pairwise(np.unique(numbers.offsets).tolist()):
            matrix[start:stop] = add(numbers.matrix[start:stop])
        return Sequences(matrix, numbers.lengths, feature_names=names)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the features, as ``speed``, ``speed_mean5``, ``speed_std5`` and ``speed_change5``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names.
        """
        check_is_fitted(self)
        if input_features is None:
            unnamed = map("x{}".format, range(self.n_features_in_))
            input_features = list(getattr(self, "feature_names_in_", unnamed))
        check_n_features(len(input_features), self)
        suffixes = ["", *(f"_{each}{size}" for size in self.sizes_ for each in STATISTICS)]
        return object_array(f"{name}{suffix}" for suffix in suffixes for name in input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def read_numbers(fitted: Windows, X: Any) -> Sequences:
    """Check X against the columns of ``fit``, and return it in one array of floats."""
    check_is_fitted(fitted)
    sequences = as_sequences(X)
    if sequences.offsets[-1]:
        check_n_features(sequences.shape[1], fitted)
    if sequences.feature_names is not None:
        seen = getattr(fitted, "feature_names_in_", ())
        check_same_names(sequences.feature_names, seen, "X", "the training data")
    matrix = sequences.stacked()
    matrix = np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)
    check_finite(matrix, functools.partial(describe_token, sequences.offsets))
    return Sequences(matrix, sequences.lengths)
