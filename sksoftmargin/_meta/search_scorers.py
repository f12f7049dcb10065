"""The scorers of a search: what they need of an estimator, and which rows they get."""

import inspect
from typing import Any

from sklearn import get_config
from sklearn.metrics import get_scorer

from sksoftmargin._input.long_table import read_labels
from sksoftmargin._meta.table_tagger import takes_table
from sksoftmargin._meta.text_tagger import TextTagger
from sksoftmargin._wrapped import unwrap
from sksoftmargin.metrics import make_token_scorer
from sksoftmargin.metrics._scorers import SegmentF1Scorer, TokenScorer
from sksoftmargin.metrics._targets import is_partial

_OF_PROBABILITIES = "predict_proba", "predict_log_proba", "labelling_log_proba"


def named_scorers(scoring: Any) -> dict[str, Any]:
    """Return several scorers by their names. For a single one, the result is empty."""
    if isinstance(scoring, list | tuple | set):
        return {name: name for name in scoring}
    return scoring if isinstance(scoring, dict) else {}


def on_known_labels(estimator: Any, scoring: Any, y: Any) -> Any:
    """Return a ``scoring`` that leaves out the rows of a table that have no single label."""
    if y is None or not takes_table(estimator) or not any(map(is_partial, read_labels(y))):
        return scoring
    several = {name: _by_token(each) for name, each in named_scorers(scoring).items()}
    return several or _by_token(scoring)


def _by_token(scorer: Any) -> Any:
    if isinstance(scorer, SegmentF1Scorer):  # It needs the rows in their places.
        return scorer
    is_scikit_learns = isinstance(scorer, str) or hasattr(scorer, "get_metadata_routing")
    return make_token_scorer(scorer) if is_scikit_learns else scorer


def _each_scorer(scoring: Any) -> list[Any]:
    given = named_scorers(scoring).values() or [scoring]
    inner = (each.scoring if isinstance(each, TokenScorer) else each for each in given)
    return [get_scorer(each) for each in inner if each is not None]


def can_score(estimator: Any, scoring: Any) -> bool:
    """Tell whether an estimator has the methods that the scorers are known to call."""
    for scorer in _each_scorer(scoring):
        # scikit-learn's scorers list the methods they can use. For a function, read its code.
        mentioned = scorer.__code__.co_names if inspect.isfunction(scorer) else ()
        methods = getattr(scorer, "_response_method", None) or [
            name for name in mentioned if name in _OF_PROBABILITIES
        ]
        methods = [methods] if isinstance(methods, str) else methods
        if methods and not any(hasattr(estimator, method) for method in methods):
            return False
    return True


def takes_reader(scoring: Any, estimator: Any, score_params: dict[str, Any]) -> bool:
    """Tell whether the scorers see only predictions, and not the estimator or its X."""
    metrics = [
        getattr(each, "_score_func", None) if type(each).__module__.startswith("sklearn.") else None
        for each in _each_scorer(scoring)
    ]
    if (nesting := unwrap(estimator)).find(TextTagger):
        # A reader's entities have no probabilities, which a user's metric or tagger might need.
        own = [getattr(each, "__module__", "") for each in (*metrics, type(nesting.core))]
        if not all(module.startswith("sksoftmargin") for module in own):
            return False
    is_routed = bool(score_params) and get_config()["enable_metadata_routing"]
    return None not in metrics and not is_routed  # A pipeline may route them to its transformers.
