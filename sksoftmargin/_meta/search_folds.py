"""The folds of a search, and the rows that it scores."""

from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils.metadata_routing import get_routing_for_object

from sksoftmargin._core.text import without_spacy_dicts
from sksoftmargin._input.frames import to_array
from sksoftmargin._input.labels import is_label, spell_out
from sksoftmargin._input.long_table import read_labels
from sksoftmargin._input.splits import DEFAULT_FOLDS, is_default_cv, make_splits
from sksoftmargin._meta.table_tagger import row_number_params, takes_table, whole_sequences
from sksoftmargin._meta.text_tagger import TextTagger
from sksoftmargin._wrapped import unwrap
from sksoftmargin.metrics import make_token_scorer
from sksoftmargin.metrics._scorers import SegmentF1Scorer
from sksoftmargin.metrics._targets import is_partial


def choose_cv(
    estimator: Any, cv: Any, X: Any, y: Any, params: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return a ``cv`` for scikit-learn, and the parameters of ``fit`` that are still needed."""
    if y is not None and takes_table(estimator):
        params = row_number_params(estimator, np.arange(len(y))) | params
    if not is_default_cv(cv) or y is None:
        return cv, params
    groups, multilabel = params.get("groups"), False
    if takes_table(estimator):
        y, groups = read_labels(y), whole_sequences(estimator, X, y, groups)
    elif not is_classifier(estimator):
        y = spell_out(without_spacy_dicts(y) if unwrap(estimator).find(TextTagger) else y)
    else:
        y = y if sp.issparse(y) else to_array(y)
        multilabel = y.ndim == 2 and y.shape[1] > 1
        if groups is None and not multilabel and _can_stratify(y.ravel().tolist(), cv):
            return cv, params  # StratifiedKFold, as in GridSearchCV
    is_routed = get_config()["enable_metadata_routing"]
    if not (is_routed and get_routing_for_object(estimator).consumes("fit", ["groups"])):
        params = {name: value for name, value in params.items() if name != "groups"}
    return make_splits(cv, X, y, groups, multilabel=multilabel), params


def _can_stratify(labels: list[Any], cv: int | None) -> bool:
    if not all(map(is_label, labels)):
        return False
    return cv is not None or max(Counter(labels).values(), default=0) >= DEFAULT_FOLDS


def on_known_labels(estimator: Any, scoring: Any, y: Any) -> Any:
    """Return a ``scoring`` that leaves out the rows of a table that have no single label."""
    if y is None or not takes_table(estimator) or not any(map(is_partial, read_labels(y))):
        return scoring
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _by_token(scorer) for name, scorer in scoring.items()}
    return _by_token(scoring)


def _by_token(scorer: Any) -> Any:
    if isinstance(scorer, SegmentF1Scorer):  # It needs the rows in their places.
        return scorer
    is_scikit_learns = isinstance(scorer, str) or hasattr(scorer, "get_metadata_routing")
    return make_token_scorer(scorer) if is_scikit_learns else scorer
