"""What a search can tell of its scorers before it calls them."""

import inspect
from typing import Any

from sklearn import get_config
from sklearn.metrics import get_scorer

from sksoftmargin._meta.text_tagger import TextTagger
from sksoftmargin._wrapped import unwrap
from sksoftmargin.metrics._scorers import TokenScorer

_OF_PROBABILITIES = "predict_proba", "predict_log_proba", "labelling_log_proba"


def _each_scorer(scoring: Any) -> list[Any]:
    if isinstance(scoring, dict | list | tuple | set):
        scorers = scoring.values() if isinstance(scoring, dict) else scoring
        return [scorer for each in scorers for scorer in _each_scorer(each)]
    if isinstance(scoring, TokenScorer):
        return _each_scorer(scoring.scoring)
    return [] if scoring is None else [get_scorer(scoring)]


def can_score(estimator: Any, scoring: Any) -> bool:
    """Tell whether an estimator has the methods that the scorers are known to call."""
    for scorer in _each_scorer(scoring):
        # scikit-learn's scorers name the methods that would do. A function can only mention one.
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
        # Other metrics may read the entities' probabilities, and other taggers find them their way.
        own = [getattr(each, "__module__", "") for each in (*metrics, type(nesting.core))]
        if not all(module.startswith("sksoftmargin") for module in own):
            return False
    is_routed = bool(score_params) and get_config()["enable_metadata_routing"]
    return None not in metrics and not is_routed  # A pipeline may route them to its transformers.
