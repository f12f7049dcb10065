"""The counterpart of ``sklearn_crfsuite.scorers``."""

from sksoftmargin.metrics import sequence_accuracy_scorer as sequence_accuracy
from sksoftmargin.metrics import token_accuracy_scorer as flat_accuracy

__all__ = ["flat_accuracy", "sequence_accuracy"]
