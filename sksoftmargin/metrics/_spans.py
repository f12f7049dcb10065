"""Precision, recall and F-scores of spans."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin.metrics._span_counts import average_fbeta, count_by_type
from sksoftmargin.metrics._targets import Targets


def span_precision_score(
    y_true: Targets,
    y_pred: Targets,
    *,
    average: str = "micro",
    types: Iterable[str] | None = None,
    scheme: str | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the share of predicted spans that are right in type and both ends.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences
        The true and the predicted tags, in any tag scheme and none of them unknown. Or the spans
        themselves, each an :class:`~sksoftmargin.Entity` or ``(start, stop, type)``. Predictions
        in a true ``(start, stop, None)``, an unknown stretch, do not count.
    average : {"micro", "macro", "weighted"}, default="micro"
        "micro" pools all spans. "macro" is the mean of the types' scores, and "weighted" their
        mean weighted by the number of true spans.
    types : iterable of str, default=None
        The types of span to count, such as ``["PER", "LOC"]``. By default all that occur.
    scheme : str, default=None
        With "runs", labels are plain and each run of one, other than "O", is a span. None, or
        the name of any tag scheme, reads tags.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.

    Returns
    -------
    float
        The precision, between 0 and 1; 0 if no span is predicted.

    Examples
    --------
    >>> from sksoftmargin.metrics import span_precision_score
    >>> y_true = [["B-PER", "I-PER", "O", "B-LOC"]]
    >>> y_pred = [["B-PER", "I-PER", "O", "O"]]
    >>> span_precision_score(y_true, y_pred)
    1.0
    """
    _, counts = count_by_type(y_true, y_pred, types, scheme, sample_weight)
    return average_fbeta(counts, 0, average)


def span_recall_score(
    y_true: Targets,
    y_pred: Targets,
    *,
    average: str = "micro",
    types: Iterable[str] | None = None,
    scheme: str | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the share of true spans that are predicted with their type and both ends.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences
        The true and the predicted tags, in any tag scheme and none of them unknown. Or the spans
        themselves, each an :class:`~sksoftmargin.Entity` or ``(start, stop, type)``. Predictions
        in a true ``(start, stop, None)``, an unknown stretch, do not count.
    average : {"micro", "macro", "weighted"}, default="micro"
        "micro" pools all spans. "macro" is the mean of the types' scores, and "weighted" their
        mean weighted by the number of true spans.
    types : iterable of str, default=None
        The types of span to count, such as ``["PER", "LOC"]``. By default all that occur.
    scheme : str, default=None
        With "runs", labels are plain and each run of one, other than "O", is a span. None, or
        the name of any tag scheme, reads tags.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.

    Returns
    -------
    float
        The recall, between 0 and 1; 0 if there is no true span.

    Examples
    --------
    >>> from sksoftmargin.metrics import span_recall_score
    >>> y_true = [["B-PER", "I-PER", "O", "B-LOC"]]
    >>> y_pred = [["B-PER", "I-PER", "O", "O"]]
    >>> span_recall_score(y_true, y_pred)
    0.5
    """
    _, counts = count_by_type(y_true, y_pred, types, scheme, sample_weight)
    return average_fbeta(counts, np.inf, average)


def span_f1_score(
    y_true: Targets,
    y_pred: Targets,
    *,
    average: str = "micro",
    types: Iterable[str] | None = None,
    scheme: str | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the F1 score of spans, as the CoNLL evaluation counts it.

    A predicted span is right if its type and both its ends are. One rule reads every tag scheme:
    an ``I`` or ``E`` continues a ``B`` or ``I`` of its own type, and any other tag but ``O`` starts
    a span. So the ill-formed ``O I-PER`` holds a span; there is no strict mode.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences
        The true and the predicted tags, in any tag scheme and none of them unknown. Or the spans
        themselves, each an :class:`~sksoftmargin.Entity` or ``(start, stop, type)``. Predictions
        in a true ``(start, stop, None)``, an unknown stretch, do not count.
    average : {"micro", "macro", "weighted"}, default="micro"
        "micro" pools all spans. "macro" is the mean of the types' scores, and "weighted" their
        mean weighted by the number of true spans.
    types : iterable of str, default=None
        The types of span to count, such as ``["PER", "LOC"]``. By default all that occur.
    scheme : str, default=None
        With "runs", labels are plain and each run of one, other than "O", is a span. None, or
        the name of any tag scheme, reads tags.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.

    Returns
    -------
    float
        The harmonic mean of precision and recall, between 0 and 1; 0 if there is no span.

    Examples
    --------
    >>> from sksoftmargin.metrics import span_f1_score
    >>> y_true = [["B-PER", "I-PER", "O", "B-LOC"]]
    >>> y_pred = [["B-PER", "I-PER", "O", "O"]]
    >>> round(span_f1_score(y_true, y_pred), 3)
    0.667
    """
    _, counts = count_by_type(y_true, y_pred, types, scheme, sample_weight)
    return average_fbeta(counts, 1, average)


def span_fbeta_score(
    y_true: Targets,
    y_pred: Targets,
    *,
    beta: float,
    average: str = "micro",
    types: Iterable[str] | None = None,
    scheme: str | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the F-beta score of spans, which weighs recall against precision.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences
        The true and the predicted tags, in any tag scheme and none of them unknown. Or the spans
        themselves, each an :class:`~sksoftmargin.Entity` or ``(start, stop, type)``. Predictions
        in a true ``(start, stop, None)``, an unknown stretch, do not count.
    beta : float
        How many times recall matters more than precision: 0 gives precision and ``numpy.inf``
        recall. It has nothing to do with an estimator's ``beta``.
    average : {"micro", "macro", "weighted"}, default="micro"
        "micro" pools all spans. "macro" is the mean of the types' scores, and "weighted" their
        mean weighted by the number of true spans.
    types : iterable of str, default=None
        The types of span to count, such as ``["PER", "LOC"]``. By default all that occur.
    scheme : str, default=None
        With "runs", labels are plain and each run of one, other than "O", is a span. None, or
        the name of any tag scheme, reads tags.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.

    Returns
    -------
    float
        The weighted harmonic mean of precision and recall, between 0 and 1.

    Examples
    --------
    >>> from sksoftmargin.metrics import span_fbeta_score
    >>> y_true = [["B-PER", "I-PER", "O", "B-LOC"]]
    >>> y_pred = [["B-PER", "I-PER", "O", "O"]]
    >>> round(span_fbeta_score(y_true, y_pred, beta=2), 3)
    0.556
    """
    _, counts = count_by_type(y_true, y_pred, types, scheme, sample_weight)
    return average_fbeta(counts, beta, average)
