"""Fitting many candidates to data that is prepared once.

A path mirrors the nesting of an estimator. Each layer does its part of ``fit`` when the path is
made, and leaves the rest to the path inside it.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from sksoftmargin._core.schemes import Entity, find_all_spans
from sksoftmargin._core.text import in_characters, tokenize
from sksoftmargin._estimators.base import BaseStructuredEstimator, adopt
from sksoftmargin._estimators.objective import read_data
from sksoftmargin._estimators.settings import check_settings
from sksoftmargin._estimators.tools import encode
from sksoftmargin._estimators.training import Solution, train
from sksoftmargin._meta.folds import rereadable
from sksoftmargin._meta.table_tagger import TableTagger
from sksoftmargin._meta.text_tagger import TextTagger
from sksoftmargin._wrapped import ending_in, sample_params, transform_through, unwrap

# Under a lower limit, a warm start might converge where GridSearchCV's cold one would not.
_AMPLE_PASSES = 10_000
_ROUGH_PASSES = 1000  # lest one candidate that cannot converge take most of a search


class Request(NamedTuple):
    """How to fit a candidate."""

    start: Solution | None
    only_reader: bool  # Skip the work that its reader does not need.
    is_rough: bool  # It may stop short, with no warning.


class Fit(NamedTuple):
    """A fitted candidate. ``reader`` predicts from ``read(X)`` what ``estimator`` would from X."""

    estimator: Any
    reader: Any
    read: Callable[[Any], Any]  # Its results serve every fit of the same path.
    start: Solution | None = None  # for the next fit


def make_path(estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> "Path":
    """Prepare the arguments of ``fit``, for candidates that differ only in how they train."""
    kind, is_ours = type(estimator), isinstance(unwrap(estimator).core, BaseStructuredEstimator)
    # A subclass may override any method, and callbacks expect to hear of every step.
    if y is None or not is_ours or getattr(estimator, "_skl_callbacks", None):
        return Path(estimator, X, y, params)
    if isinstance(estimator, BaseStructuredEstimator) and kind.__module__ == "sksoftmargin":
        return _ModelPath(estimator, X, y, params)
    return _PATHS.get(kind, Path)(estimator, X, y, params)


def own_copy(X: Any) -> Any:
    """Copy an array, frame or list, for code that may work in place."""
    return X.copy() if hasattr(X, "copy") else X


def _n_bytes(arrays: Any) -> int:
    return sum(getattr(each, "nbytes", 0) for each in arrays)


class Path:
    """The path of any estimator, on which nothing is shared."""

    def __init__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        self._data, self._params = [rereadable(X)] + [y] * (y is not None), params
        self.n_bytes = _n_bytes([X])  # roughly, of what it holds

    def fit(self, estimator: Any, request: Request) -> Fit:
        """Fit a new candidate."""
        estimator.fit(*map(own_copy, self._data), **self._params)
        return Fit(estimator, estimator, rereadable)


class _ModelPath(Path):
    def __init__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        given = inspect.signature(estimator.fit).bind(X, y, **params).arguments.get
        if (given("X_val") is None) != (given("y_val") is None):
            raise ValueError("X_val and y_val must be given together.")
        self._validation = None if given("X_val") is None else (given("X_val"), given("y_val"))
        self._encoded = read_data(estimator, X, y, given("sample_weight"), given("sample_cost"))
        self.n_bytes = _n_bytes(self._encoded.inputs.features)

    def fit(self, estimator: Any, request: Request) -> Fit:
        settings, start = check_settings(estimator)._replace(keeps_state=True), request.start
        if estimator.max_iter is not None and estimator.max_iter < _AMPLE_PASSES:
            start = None
        if request.is_rough:
            settings = settings._replace(max_iter=min(settings.max_iter, _ROUGH_PASSES))
        solution = train(estimator, settings, self._encoded, start, self._validation)
        if start is not None and not (solution.is_optimal or request.is_rough):
            # An unfinished fit depends on its start, so fit as GridSearchCV would.
            solution = train(estimator, settings, self._encoded, None, self._validation)
        warning = "" if request.is_rough else solution.warning
        adopt(estimator, solution._replace(solver_state=None, warning=warning))
        start = solution if solution.is_optimal else None
        return Fit(estimator, estimator, lambda X: encode(estimator, X), start)


class _LastStep(BaseEstimator):
    """Takes the place of a pipeline's last step, and keeps what the pipeline hands to it."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.arguments_ = X, y, params
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.estimator)


class _PipelinePath(Path):
    def __init__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        self._pipeline = ending_in(estimator, _LastStep(estimator[-1])).fit(X, y, **params)
        self._inner = make_path(estimator[-1], *vars(self._pipeline[-1]).pop("arguments_"))
        self.n_bytes = self._inner.n_bytes

    def fit(self, estimator: Any, request: Request) -> Fit:
        inner = self._inner.fit(estimator[-1], request)
        whole = ending_in(self._pipeline, inner.estimator)
        return inner._replace(
            estimator=whole, read=lambda X: inner.read(transform_through(whole, X))
        )


class _WrapperPath(Path):
    def __init__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        inspect.signature(estimator.fit).bind(X, y, **params)
        self._prepared, trainee = estimator._prepare(X, y, **params), estimator._trainee()
        X, y, params, _ = self._prepared
        self._inner = make_path(trainee, X, y, sample_params(trainee, **params))
        self.n_bytes = self._inner.n_bytes


class _PreparedTableTagger(TableTagger):
    """Its X is the input of its tagger, with the rows that this came from."""

    def _as_sequences(self, X: Any) -> Any:
        return own_copy(X[0]), X[1]


class _TablePath(_WrapperPath):
    def fit(self, estimator: Any, request: Request) -> Fit:
        def read(X: Any) -> Any:
            sequences, groups = whole._as_sequences(X)
            return inner.read(sequences), groups

        inner = self._inner.fit(estimator._trainee(), request)
        whole = estimator._finish(self._prepared, inner.estimator)
        reader = _PreparedTableTagger(group=whole.group)
        reader.estimator_, reader.classes_ = inner.reader, whole.classes_
        return Fit(whole, reader, read, inner.start)


class _PreparedTextTagger(TextTagger):
    """Its X is the input of its tagger, with the tokens' offsets. It gives no probabilities."""

    def _entities(self, X: Any, **options: Any) -> list[list[Entity]]:
        spans = find_all_spans(self.estimator_.predict(own_copy(X[0])), "the prediction")
        entities = ([Entity(*span, math.nan) for span in of_text] for of_text in spans)
        return list(map(in_characters, entities, X[1]))


class _TextPath(_WrapperPath):
    def fit(self, estimator: Any, request: Request) -> Fit:
        def read(X: Any) -> Any:
            (_, offsets, X), step = tokenize(X, whole.tokenizer), whole.estimator_
            while isinstance(step, Pipeline):
                X, step = transform_through(step, X), step[-1]
            return inner.read(X), offsets

        inner = self._inner.fit(estimator._trainee(), request)
        # The best labelling is the same at any temperature, and a frozen tagger gets none.
        skips = request.only_reader and getattr(unwrap(estimator).core, "decoder", None) == "map"
        trained = FrozenEstimator(inner.estimator) if skips else inner.estimator
        whole, reader = estimator._finish(self._prepared, trained), _PreparedTextTagger()
        reader.estimator_ = inner.reader
        return Fit(whole, reader, read, inner.start)


_PATHS = {Pipeline: _PipelinePath, TableTagger: _TablePath, TextTagger: _TextPath}
