"""The counterpart of ``sklearn_crfsuite.estimator``."""

from sksoftmargin.compat._crf import CRF

__all__ = ["CRF"]
