"""sklearn-crfsuite's interface, so that its scripts run here with another import."""

import contextlib

from sksoftmargin.compat import estimator, metrics, scorers, utils
from sksoftmargin.compat._crf import CRF

__all__ = ["CRF", "estimator", "metrics", "scorers", "utils"]

# eli5 chooses an explanation by the estimator's class, so it must be told of ours.
with contextlib.suppress(ImportError):
    import eli5

    if hasattr(eli5, "explain_weights_sklearn_crfsuite"):
        eli5.explain_weights.register(CRF)(eli5.explain_weights_sklearn_crfsuite)
