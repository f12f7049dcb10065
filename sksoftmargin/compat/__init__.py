"""sklearn-crfsuite's interface, so that its scripts run here with another import."""

from sksoftmargin.compat import metrics, scorers, utils
from sksoftmargin.compat._crf import CRF

__all__ = ["CRF", "metrics", "scorers", "utils"]
