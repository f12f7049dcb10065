"""The counterpart of ``sklearn_crfsuite.metrics``: scikit-learn's metrics over all tokens."""

from typing import Any

from sklearn import metrics

from sksoftmargin import metrics as own_metrics
from sksoftmargin.compat._reading import read_y
from sksoftmargin.compat.utils import flatten

__all__ = [
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]


def flat_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the share of the tokens whose label is right."""
    y_true, y_pred = read_y(y_true, "y_true"), read_y(y_pred, "y_pred")
    return own_metrics.token_accuracy_score(y_true, y_pred, sample_weight=sample_weight)


def sequence_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the share of the sequences with no wrong label, or 0 if there is no sequence."""
    y_true, y_pred = read_y(y_true, "y_true"), read_y(y_pred, "y_pred")
    if not y_true and not y_pred:
        return 0.0
    # Our metric skips empty sequences, and the peer counts them as right. So fill in a right one.
    for i, pair in enumerate(zip(y_true, y_pred)):
        if not any(pair):
            y_true[i] = y_pred[i] = next(filter(None, y_pred), [0])
    return own_metrics.sequence_accuracy_score(y_true, y_pred, sample_weight=sample_weight)


def flat_precision_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
    """Apply :func:`sklearn.metrics.precision_score` to the tokens."""
    return metrics.precision_score(flatten(y_true), flatten(y_pred), **options)


def flat_recall_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
    """Apply :func:`sklearn.metrics.recall_score` to the tokens."""
    return metrics.recall_score(flatten(y_true), flatten(y_pred), **options)


def flat_f1_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
    """Apply :func:`sklearn.metrics.f1_score` to the tokens."""
    return metrics.f1_score(flatten(y_true), flatten(y_pred), **options)


def flat_fbeta_score(y_true: Any, y_pred: Any, beta: float, **options: Any) -> Any:
    """Apply :func:`sklearn.metrics.fbeta_score` to the tokens."""
    return metrics.fbeta_score(flatten(y_true), flatten(y_pred), beta=beta, **options)


def flat_classification_report(y_true: Any, y_pred: Any, labels: Any = None, **options: Any) -> Any:
    """Apply :func:`sklearn.metrics.classification_report` to the tokens."""
    return metrics.classification_report(flatten(y_true), flatten(y_pred), labels=labels, **options)
