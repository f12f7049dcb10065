"""The metrics as values for ``scoring=``."""

from collections.abc import Callable
from typing import Any

from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from sksoftmargin.metrics._spans import span_f1_score, span_precision_score, span_recall_score
from sksoftmargin.metrics._tokens import sequence_accuracy_score, token_accuracy_score


def _make_weighted_scorer(metric: Callable[..., float]) -> Any:
    # These objects are shared, so a user's set_score_request would reach every other search.
    # They ask for routed weights from the start.
    scorer = make_scorer(metric)
    scorer._metadata_request = _request_weights(metric.__name__)
    return scorer


def _request_weights(owner: str) -> MetadataRequest:
    # set_score_request makes the scorer itself the owner: a cycle, which skops cannot save.
    request = MetadataRequest(owner=owner)
    request.score.add_request(param="sample_weight", alias=True)
    return request


span_precision_scorer = _make_weighted_scorer(span_precision_score)
span_recall_scorer = _make_weighted_scorer(span_recall_score)
span_f1_scorer = _make_weighted_scorer(span_f1_score)
token_accuracy_scorer = _make_weighted_scorer(token_accuracy_score)
sequence_accuracy_scorer = _make_weighted_scorer(sequence_accuracy_score)
