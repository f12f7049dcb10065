"""The work that candidates share on one fold: transforming, reading, and the last solution.

Each candidate is a throw-away clone, which keeps its class and runs its own methods. What is shared
reaches it through a pipeline's ``memory``, and through attributes that shadow single methods.
"""

import collections
import contextlib
import functools
import operator
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_memory

from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._meta.wrapped import TaggerWrapper, innermost

# Under a lower limit, a warm start might converge where GridSearchCV's cold one would not.
_AMPLE_PASSES = 10_000


class Path:
    """Fits candidates that get the same data, and differ only in parameters of the model."""

    def __init__(self) -> None:
        self._memories: dict[int, _StepMemory] = {}  # of each pipeline, by its depth
        self._reading: tuple[Any, dict[str, Any]] | None = None  # with the attributes it set
        self._held_out = _Recent()
        self._solution: dict[str, Any] = {}

    def join(self, estimator: Any, depth: int = 0) -> Any:
        """Make the next ``fit`` of an estimator a step of this path."""
        if isinstance(estimator, BaseStructuredEstimator | Pipeline | TaggerWrapper):
            estimator.__dict__["fit"] = functools.partial(self._fit, estimator, depth)
        return estimator

    def _fit(self, estimator: Any, depth: int, /, *data: Any, **params: Any) -> Any:
        del estimator.fit
        if isinstance(estimator, BaseStructuredEstimator):
            return self._fit_model(estimator, *data, **params)
        shared: dict[str, Any] = {}
        if isinstance(estimator, TaggerWrapper):
            shared["_fit_inner"] = lambda inner, *a, **k: self.join(inner, depth + 1).fit(*a, **k)
        elif isinstance(innermost(estimator)[0], BaseStructuredEstimator):
            memory = self._memories.setdefault(depth, _StepMemory(estimator.memory))
            shared["memory"] = memory.rewound()
            self.join(estimator[-1], depth + 1)
        with _assigned(estimator, **shared):
            return estimator.fit(*data, **params)

    def _fit_model(self, model: Any, /, *data: Any, **params: Any) -> Any:
        def fit(start: dict[str, Any]) -> Any:
            twin = clone(model).set_params(warm_start=True)
            vars(twin).update(start)
            with _assigned(twin, _read_X=functools.partial(self._read_once, twin)):
                return twin.fit(*data, **params)

        fitted, start, self._solution = None, self._solution, {}
        if start and (model.max_iter is None or model.max_iter >= _AMPLE_PASSES):
            quietly = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
            with quietly, contextlib.suppress(Exception):  # The cold fit reports what is wrong.
                fitted = fit(start)
        if fitted is None or not _is_optimal(fitted):
            fitted = fit({})

        parameters = model.get_params(deep=False)
        state = {name: value for name, value in vars(fitted).items() if name not in parameters}
        self._solution = state if _is_optimal(fitted) else {}
        vars(model).update(state)
        if self._reading is not None:
            model._read_X = _Remembering(model, "_read_X", self._held_out, self._reading[1])
        return model

    def _read_once(self, model: Any, X: Any, **options: Any) -> Any:
        read = functools.partial(type(model)._read_X, model, X, **options)
        if not options.get("reset"):
            return read()
        if self._reading is None:
            before, inputs = dict(vars(model)), read()
            changed = (item for item in vars(model).items() if item[1] is not before.get(item[0]))
            self._reading = inputs, dict(changed)
        inputs, attributes = self._reading
        vars(model).update(attributes)
        return inputs


def _is_optimal(model: Any) -> bool:
    """Only a convex fit that ended on its duality gap is sure to have forgotten its start."""
    if not hasattr(model, "dual_gap_") or not getattr(model, "gap_is_proof_", True):
        return False
    return (
        "validation_score" not in model.history_
        and model.n_iter_ < (model.max_iter or _AMPLE_PASSES)
        and model.dual_gap_ <= model.tol * model.objective_
    )


@contextlib.contextmanager
def _assigned(owner: Any, **attributes: Any) -> Iterator[None]:
    """Set attributes of an object for the length of a block."""
    before = {name: value for name, value in vars(owner).items() if name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            vars(owner).pop(name, None)
        vars(owner).update(before)


class _StepMemory:
    """A ``memory`` for pipelines whose transformers and data are known to be the same."""

    def __init__(self, own_memory: Any) -> None:
        self._own_memory = own_memory
        self._results: list[Any] = []
        self._step = 0

    def rewound(self) -> "_StepMemory":
        self._step = 0
        return self

    def cache(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        fit_transform = check_memory(self._own_memory).cache(function, **options)

        def cached(*arguments: Any, **params: Any) -> Any:
            if self._step == len(self._results):
                *_, transformer = result = fit_transform(*arguments, **params)
                # A frozen transformer is its own clone, and so the user's.
                if hasattr(type(transformer), "transform") and _is_own(transformer):
                    transformer.transform = _Remembering(transformer, "transform", _Recent(), {})
                self._results.append(result)
            self._step += 1
            return self._results[self._step - 1]

        return cached


def _is_own(transformer: Any) -> bool:
    return isinstance(transformer, BaseEstimator) and clone(transformer) is not transformer


class _Recent:
    """The results for the last few inputs, which are told apart by identity."""

    def __init__(self) -> None:
        self._entries: collections.deque[tuple[list[Any], Any]] = collections.deque(maxlen=2)

    def get(self, X: Any, compute: Callable[[Any], Any]) -> Any:
        # Each candidate gets a new list of the same examples.
        is_list = isinstance(X, list) or (
            isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1
        )
        key = list(X) if is_list else [X, None]
        for known, result in self._entries:
            if len(known) == len(key) and all(map(operator.is_, known, key)):
                return result
        self._entries.append((key, compute(X)))
        return self._entries[-1][1]


class _Remembering:
    """A method of X that recalls its results, while the attributes that they rest on stand."""

    def __init__(self, owner: Any, name: str, recent: _Recent, rests_on: dict[str, Any]) -> None:
        self._owner = weakref.ref(owner)  # A cycle would keep each candidate's weights for long.
        self._name, self._recent, self._rests_on = name, recent, rests_on

    def __call__(self, X: Any, *arguments: Any, **options: Any) -> Any:
        owner = self._owner()
        method = functools.partial(getattr(type(owner), self._name), owner)
        now = map(vars(owner).get, self._rests_on)
        if arguments or options or not all(map(operator.is_, now, self._rests_on.values())):
            return method(X, *arguments, **options)
        return self._recent.get(X, method)

    def __reduce__(self) -> Any:
        return getattr, (self._owner(), self._name)  # A copy gets the plain method.
