"""Scores for labelled sequences: by span, by token and by whole sequence."""

from sksoftmargin.metrics._bootstrap import paired_bootstrap_test
from sksoftmargin.metrics._report import span_classification_report
from sksoftmargin.metrics._scorers import (
    SegmentF1Scorer,  # noqa: F401 (saved scorers are found here)
    TokenScorer,  # noqa: F401
    make_token_scorer,
    segment_f1_scorer,
    sequence_accuracy_scorer,
    span_f1_scorer,
    span_precision_scorer,
    span_recall_scorer,
    token_accuracy_scorer,
)
from sksoftmargin.metrics._segments import edit_score, segment_f1_score
from sksoftmargin.metrics._span_errors import span_errors
from sksoftmargin.metrics._spans import (
    span_f1_score,
    span_fbeta_score,
    span_precision_score,
    span_recall_score,
)
from sksoftmargin.metrics._tokens import (
    sequence_accuracy_score,
    token_accuracy_score,
    token_confusion_matrix,
)

__all__ = [
    "edit_score",
    "make_token_scorer",
    "paired_bootstrap_test",
    "segment_f1_score",
    "segment_f1_scorer",
    "sequence_accuracy_score",
    "sequence_accuracy_scorer",
    "span_classification_report",
    "span_errors",
    "span_f1_score",
    "span_f1_scorer",
    "span_fbeta_score",
    "span_precision_score",
    "span_precision_scorer",
    "span_recall_score",
    "span_recall_scorer",
    "token_accuracy_score",
    "token_accuracy_scorer",
    "token_confusion_matrix",
]
