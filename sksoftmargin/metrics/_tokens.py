"""Metrics that compare labels token by token."""

from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix

from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._input.weights import check_weights
from sksoftmargin.metrics._targets import (
    Labellings,
    Targets,
    check_targets,
    is_partial,
)

NOTHING_TO_SCORE = "y_true has no known label, in an example with weight, to score."


def count_tokens(y_true: Labellings, y_pred: Labellings) -> Floats:
    """Return each sequence's numbers of right and of known labels, of shape (2, n_sequences)."""
    right = [
        len(truth) if truth == prediction else sum(map(_is_right, truth, prediction))
        for truth, prediction in zip(y_true, y_pred)
    ]
    known = [len(truth) - truth.count(None) for truth in y_true]
    return np.array([right, known], dtype=np.float64)


def count_sequences(y_true: Labellings, y_pred: Labellings) -> Floats:
    """Return whether each sequence is all right and whether it counts, as ``count_tokens``."""
    right, known = count_tokens(y_true, y_pred)
    return np.array([(right == known) & (known > 0), known > 0], dtype=np.float64)


def _is_right(true: Any, predicted: Any) -> bool:
    return bool(true == predicted) or (isinstance(true, Set) and predicted in true)


def _accuracy(counts: Floats, sample_weight: ArrayLike | None) -> float:
    right, known = counts @ check_weights(sample_weight, counts.shape[1])
    if known == 0:
        raise ValueError(NOTHING_TO_SCORE)
    return float(right / known)


def token_accuracy_score(
    y_true: Targets, y_pred: Targets, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the share of tokens whose label is right.

    Tokens whose true label is unknown do not count.

    Parameters
    ----------
    y_true : iterable of sequences
        The true labels. None is an unknown label, and a set means any of its members.
    y_pred : iterable of sequences
        The predicted labels, with the lengths of ``y_true``.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.

    Returns
    -------
    float
        The accuracy, between 0 and 1.

    Examples
    --------
    >>> from sksoftmargin.metrics import token_accuracy_score
    >>> token_accuracy_score([["a", "b", "c"], ["a"]], [["a", "b", "b"], ["a"]])
    0.75
    >>> token_accuracy_score([[None, {"a", "b"}, "c"]], [["a", "b", "b"]])
    0.5
    """
    return _accuracy(count_tokens(*check_targets(y_true, y_pred)), sample_weight)


def sequence_accuracy_score(
    y_true: Targets, y_pred: Targets, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the share of sequences in which every known label is right.

    A sequence with no known label, such as an empty one, does not count.

    Parameters
    ----------
    y_true : iterable of sequences
        The true labels. None is an unknown label, and a set means any of its members.
    y_pred : iterable of sequences
        The predicted labels, with the lengths of ``y_true``.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.

    Returns
    -------
    float
        The accuracy, between 0 and 1.

    Examples
    --------
    >>> from sksoftmargin.metrics import sequence_accuracy_score
    >>> sequence_accuracy_score([["a", "b", "c"], ["a"]], [["a", "b", "b"], ["a"]])
    0.5
    """
    return _accuracy(count_sequences(*check_targets(y_true, y_pred)), sample_weight)


def token_confusion_matrix(
    y_true: Targets,
    y_pred: Targets,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
) -> Array:
    """Count the tokens by true label (rows) and predicted label (columns).

    Tokens whose true label is unknown or a set have no row, and are left out.

    Parameters
    ----------
    y_true : iterable of sequences
        The true labels. None is an unknown label, and a set means any of its members.
    y_pred : iterable of sequences
        The predicted labels, with the lengths of ``y_true``.
    labels : array-like of shape (n_labels,), default=None
        The labels to show, in order; a tagger's ``classes_``, for example. By default those of
        the counted tokens, sorted.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.
    normalize : {"true", "pred", "all"}, default=None
        Whether to divide by the sum of each row, of each column or of the whole.

    Returns
    -------
    ndarray of shape (n_labels, n_labels)
        The counts, as :class:`~sklearn.metrics.ConfusionMatrixDisplay` takes them.

    Examples
    --------
    >>> from sksoftmargin.metrics import token_confusion_matrix
    >>> token_confusion_matrix([["a", "b"], ["a"]], [["a", "a"], ["a"]])
    array([[2, 0],
           [1, 0]])
    """
    true, predicted = check_targets(y_true, y_pred)
    tokens = [
        (label, guess, weight)
        for truth, prediction, weight in zip(
            true, predicted, check_weights(sample_weight, len(true))
        )
        for label, guess in zip(truth, prediction)
        if not is_partial(label)
    ]
    if not tokens:
        raise ValueError(NOTHING_TO_SCORE)
    rows, columns, weights = map(list, zip(*tokens))
    matrix: Array = confusion_matrix(
        rows,
        columns,
        labels=labels,
        sample_weight=None if sample_weight is None else weights,
        normalize=normalize,
    )
    return matrix
