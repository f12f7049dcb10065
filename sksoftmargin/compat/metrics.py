"""The counterpart of ``sklearn_crfsuite.metrics``: scikit-learn's metrics over all tokens."""

from typing import Any

from sklearn import metrics

from sksoftmargin.compat.utils import flatten
from sksoftmargin.metrics import sequence_accuracy_score
from sksoftmargin.metrics import token_accuracy_score as flat_accuracy_score

__all__ = [
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]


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
