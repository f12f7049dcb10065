"""A tagger with a fitted temperature."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.parameters import check_number, check_option
from sksoftmargin._core.saving import public, shallow_copy
from sksoftmargin._core.stream import Stream
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger as Chain
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._estimators.tools import decoders_of
from sksoftmargin._meta.folds import map_folds, read_labelled, split_for
from sksoftmargin._meta.streams import stream_through
from sksoftmargin._meta.temperature import at_temperature, best_temperature, score_held_out
from sksoftmargin._wrapped import Nesting, TaggerWrapper, Wrapper, unwrap

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _offered(name: str) -> Any:
    return available_if(lambda self: hasattr(self._calibrated()[1], name))


def _delegate(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Result]:
    """Offer a tagger's method, with its signature and docstring, at the fitted temperature."""

    @functools.wraps(method)
    def call(self: "CalibratedTagger", *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(method).bind(self, *arguments, **options).arguments
        return self._call(method.__name__, **{name: given[name] for name in list(given)[1:]})

    return _offered(method.__name__)(call)  # type: ignore[no-any-return]


@public()
class CalibratedTagger(Wrapper):
    """Give a tagger of any loss probabilities that match how often it is right.

    A labelling's probability becomes proportional to ``exp(score / temperature_)``, with the one
    temperature that minimises the log-loss of held-out tokens. The labelling with the highest
    score stays the same. Unknown labels, and labels that a fold never saw, do not count; a set of
    labels counts with its total probability. As in Platt scaling, each of n held-out labels is
    doubted by ``1 / (n + 2)``, so that little data cannot give certainty. Read more in
    :doc:`/tagging`.

    Parameters
    ----------
    estimator : estimator
        A tagger, or a pipeline, search or wrapper that ends in one. Wrap one that is already fitted
        in :class:`~sklearn.frozen.FrozenEstimator`; all data then goes to the temperature, and must
        be new to the tagger.
    cv : int, cross-validation splitter, iterable or "prefit", default=None
        The splits whose held-out parts decide the temperature; None is five folds. Unless a
        splitter is given, they are stratified by label, and keep groups and sequences whole.
        The tagger that predicts is fitted on all data. "prefit" freezes the estimator.
    decoder : {"map", "min_cost", "entities"}, default="map"
        Predict the highest score or, by the calibrated probabilities, the least expected cost or a
        chain's entities. It takes the place of the tagger's own ``decoder``.
    threshold : float, default=0.5
        The probability above which ``decoder="entities"`` gains by an entity.
    n_jobs : int, default=None
        The number of folds to fit at a time.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator, uncalibrated.
    temperature_ : float
        The temperature, which takes the place of ``1 / beta``.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of features seen in ``fit``, if the estimator counts them.

    Examples
    --------
    >>> from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger
    >>> from sksoftmargin.datasets import make_digit_dates
    >>> X, y = make_digit_dates(60, random_state=0)
    >>> perceptron = ChainSoftmaxMarginTagger(loss="perceptron", random_state=0)
    >>> hasattr(perceptron, "predict_proba")
    False
    >>> CalibratedTagger(perceptron, cv=3).fit(X, y).predict_proba(X)[0].shape
    (6, 10)
    """

    __metadata_request__fit: ClassVar = {"row_numbers": True}  # which a search gives

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = None,
        decoder: str = "map",
        threshold: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.decoder = decoder
        self.threshold = threshold
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.estimator_type, tags.classifier_tags = inner.estimator_type, inner.classifier_tags
        tags.target_tags.required = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        sample_cost: Any = None,
        row_numbers: ArrayLike | None = None,
    ) -> Self:
        """Fit the tagger, unless it is frozen, and the temperature.

        Parameters
        ----------
        X : examples
            Examples, in a form that the estimator takes.
        y : list of lists
            Their labels, in which None is an unknown label and a set means one of its members.
        sample_weight : array-like of shape (n_examples,), default=None
            How many times each example counts, for the tagger and for the temperature.
        groups : array-like of shape (n_examples,), default=None
            The group of each example, such as its document.
        sample_cost : list of arrays of shape (n_tokens, n_classes), default=None
            Each token's own costs, for training the tagger in place of its ``cost``.
        row_numbers : array-like of shape (n_rows,), default=None
            For a :class:`TableTagger` of one recording, where each row stands in it.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not isinstance(model := unwrap(self.estimator).core, BaseTagger):
            raise TypeError(
                "estimator must be a tagger of sksoftmargin or end in one, not "
                f"{type(model).__name__}. For a classifier, use CalibratedClassifierCV."
            )
        check_option(self.decoder, "decoder", decoders_of(model))
        check_number(self.threshold, "threshold", most=1)
        data = read_labelled(self.estimator, X, y, sample_weight, sample_cost)
        data = data._replace(rows=None if row_numbers is None else np.asarray(row_numbers))
        is_prefit = isinstance(self.cv, str) and self.cv == "prefit"
        if is_prefit or isinstance(self.estimator, FrozenEstimator):
            estimator, folds = self.estimator, [score_held_out(self.estimator, data)]
        else:
            splits = split_for(self.estimator, data.X, data.y, self.cv, groups)
            # All data first, so that an error names its place in the caller's X and y.
            estimator = data.fit(clone(self.estimator))
            folds = map_folds(score_held_out, self.estimator, data, splits, self.n_jobs)
        self.temperature_ = best_temperature(folds)
        self.estimator_, self.classes_ = estimator, unwrap(estimator).core.classes_
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of features seen in ``fit``."""
        return int(self.estimator_.n_features_in_)

    def _view(self, tagger: Any) -> Any:
        if hasattr(tagger, "model_"):
            tagger = at_temperature(tagger, getattr(self, "temperature_", 1.0))
        else:  # It only says which methods there will be.
            tagger = shallow_copy(tagger)
            tagger.beta, tagger.loss = 1.0, "log_likelihood"
        tagger.decoder, tagger.threshold = self.decoder, self.threshold
        return tagger

    def _calibrated(self) -> tuple[Nesting, Any]:
        """Return the layers that only transform X, and the calibrated estimator after them."""
        nesting = unwrap(self)
        if (wrapper := nesting.find(TaggerWrapper)) is None:
            return nesting, self._view(nesting.core)
        return nesting.outside(wrapper), unwrap(wrapper).around(self._view(nesting.core))

    def _call(self, method: str, X: Any, **options: Any) -> Any:
        check_is_fitted(self)
        layers, estimator = self._calibrated()
        options = {name: value for name, value in options.items() if value is not None}
        return getattr(estimator, method)(layers.translate(X).X, **options)

    def predict_proba(self, X: Any, allowed: Any = None) -> Array:
        """Compute each token's calibrated marginals.

        Parameters
        ----------
        X : examples
            Examples, in a form that the estimator takes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_examples,)
            An array of shape (n_tokens, n_classes) for each example.
        """
        marginals: Array = self._call("predict_proba", X, allowed=allowed)
        return marginals

    predict = _delegate(Chain.predict)
    predict_states = _delegate(Chain.predict_states)
    decision_function = _delegate(Chain.decision_function)
    predict_nbest = _delegate(Chain.predict_nbest)
    predict_pairwise_proba = _delegate(Chain.predict_pairwise_proba)
    predict_spans = _delegate(Chain.predict_spans)
    labelling_log_proba = _delegate(Chain.labelling_log_proba)
    score = _delegate(Chain.score)

    @_offered("stream")
    @functools.wraps(Chain.stream, ["__doc__"])
    def stream(self, lag: int = 0, *, return_proba: bool = False) -> Stream:
        return stream_through(self, lag, return_proba)
