"""The metrics as values for ``scoring=``. Under metadata routing they request ``sample_weight``."""

import inspect
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.metaestimators import available_if

from sksoftmargin._core.saving import Versioned, public
from sksoftmargin._core.typing import Array
from sksoftmargin._input.labels import spell_out
from sksoftmargin._input.long_table import read_labels
from sksoftmargin._input.sequences import list_sequences
from sksoftmargin._input.weights import check_weights
from sksoftmargin._wrapped import unwrap
from sksoftmargin.metrics._segments import segment_f1_score
from sksoftmargin.metrics._spans import span_f1_score, span_precision_score, span_recall_score
from sksoftmargin.metrics._targets import is_partial
from sksoftmargin.metrics._tokens import (
    NOTHING_TO_SCORE,
    sequence_accuracy_score,
    token_accuracy_score,
)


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


def make_token_scorer(scoring: Any) -> "TokenScorer":
    """Make a scorer for taggers from one for classifiers, which then sees all tokens at once.

    Tokens whose true label is unknown or a set are left out. So are such rows, for a
    :class:`~sksoftmargin.TableTagger`. A sequence's weight counts for each of its tokens, and is
    requested under metadata routing.

    Parameters
    ----------
    scoring : str or scorer
        The name of one of scikit-learn's scorers for classification, such as "f1_macro" or
        "neg_log_loss", or what :func:`~sklearn.metrics.make_scorer` returns.

    Returns
    -------
    callable
        A value for ``scoring=``, called as ``scorer(estimator, X, y, sample_weight=None)``.

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.metrics import make_token_scorer
    >>> X = [[{"word": "a"}, {"word": "b"}], [{"word": "b"}]]
    >>> tagger = ChainSoftmaxMarginTagger().fit(X, [["A", "B"], ["B"]])
    >>> make_token_scorer("balanced_accuracy")(tagger, X, [["A", "A"], ["B"]])
    0.75
    """
    if isinstance(scoring, TokenScorer):
        return scoring
    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be the name of a scorer, or a scorer, not {scoring!r:.60}.")
    if callable(scoring) and "y_true" in list(inspect.signature(scoring).parameters)[:1]:
        raise TypeError(f"{scoring!r:.60} is a metric; pass make_scorer(metric), or its name.")
    get_scorer(scoring)  # It refuses an unknown name.
    return TokenScorer(scoring)


@public("sksoftmargin.metrics")
class TokenScorer(Versioned, BaseEstimator):
    """What ``make_token_scorer`` returns."""

    def __init__(self, scoring: Any) -> None:
        self.scoring = scoring

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> Any:
        if is_classifier(estimator):
            labels, lengths = read_labels(y), None
        else:
            labellings = list_sequences(spell_out(y), "y")
            labels, lengths = list(chain.from_iterable(labellings)), list(map(len, labellings))
        known = [index for index, label in enumerate(labels) if not is_partial(label)]
        if not known:
            raise ValueError(NOTHING_TO_SCORE)
        params = {}
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(lengths or labels))
            params["sample_weight"] = weights.repeat(lengths or 1)[known]
        tokens = _TokenClassifier(estimator, lengths or len(labels), known)
        return get_scorer(self.scoring)(tokens, X, np.array([labels[i] for i in known]), **params)

    def get_metadata_routing(self) -> MetadataRequest:
        return _request_weights(repr(self))

    def _accept_sample_weight(self) -> bool:
        """Answer scikit-learn's searches as the scorer inside would."""
        scorer = get_scorer(self.scoring)
        if hasattr(scorer, "_accept_sample_weight"):
            return bool(scorer._accept_sample_weight())
        return "sample_weight" in inspect.signature(scorer).parameters

    def __repr__(self) -> str:
        return f"make_token_scorer({self.scoring!r})"


class _TokenClassifier(ClassifierMixin, BaseEstimator):
    """Shows a tagger as a classifier of some of its tokens."""

    def __init__(self, tagger: Any, lengths: list[int] | int, known: list[int]) -> None:
        self.tagger = tagger
        self.lengths = lengths  # of the sequences in y; or the number of rows, if y is flat
        self.known = known

    @property
    def classes_(self) -> Any:
        return self.tagger.classes_

    def _select(self, results: Any) -> Array:
        lengths = len(results) if isinstance(self.lengths, int) else list(map(len, results))
        if lengths != self.lengths:
            raise ValueError(f"X and y differ in length: {lengths!r:.80} and {self.lengths!r:.80}.")
        if not isinstance(lengths, int):
            results = np.concatenate([each for each in results if len(each)])
        return np.asarray(results)[self.known]

    def predict(self, X: Any) -> Array:
        return self._select(self.tagger.predict(X))

    @available_if(lambda self: hasattr(self.tagger, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        return self._select(self.tagger.predict_proba(X))

    @available_if(lambda self: hasattr(self.tagger, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        scores = self._select(self.tagger.decision_function(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores


@public("sksoftmargin.metrics")
class SegmentF1Scorer(Versioned, BaseEstimator):
    """The class of ``segment_f1_scorer``, which scores a table by its tagger's own groups."""

    def __init__(self, overlap: float = 0.5) -> None:
        self.overlap = overlap

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> float:
        options = {"groups": unwrap(estimator).sequence_of_rows(X), "sample_weight": sample_weight}
        return segment_f1_score(y, estimator.predict(X), overlap=self.overlap, **options)

    def get_metadata_routing(self) -> MetadataRequest:
        return _request_weights(repr(self))

    def _accept_sample_weight(self) -> bool:
        return True


segment_f1_scorer = SegmentF1Scorer()
