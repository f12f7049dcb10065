"""Fitting and scoring many candidates on one fold, each from the solution of the one before."""

import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from sksoftmargin._data.dicts import Vocabulary, holds_named_features
from sksoftmargin._data.indexing import safe_indexing
from sksoftmargin._data.sequences import Sequences, as_sequences, list_sequences
from sksoftmargin._estimators.sequence_input import SequenceInput
from sksoftmargin._meta.wrapped import unwrap
from sksoftmargin._utils.typing import Ints

Parameters = dict[str, Any]


class Part(NamedTuple):
    """Examples, with the keyword arguments that go with them into ``fit`` and the scorer."""

    X: Any
    y: Any
    fit_params: Parameters
    score_params: Parameters

    def take(self, indices: Ints) -> "Part":
        n_examples = _length(self.y)

        def split(params: Parameters) -> Parameters:
            return {
                name: safe_indexing(value, indices)
                if _length(value) == n_examples and not name.endswith("_val")
                else value
                for name, value in params.items()
            }

        X, y = safe_indexing(self.X, indices), safe_indexing(self.y, indices)
        return Part(X, y, split(self.fit_params), split(self.score_params))


class Outcome(NamedTuple):
    """One candidate on one fold."""

    fit_time: float
    score_time: float = 0.0
    scores: Any = None  # {"test": ..., "train": ...}, each a number or a dict of them
    error: str = ""


def plan_paths(candidates: list[Parameters], prefix: str) -> list[list[int]]:
    """Group the candidates that differ only in what a warm start bridges, and order each group."""
    bridged = {f"{prefix}{name}" for name in ("beta", "C", "cost", "decoder", "l1_ratio")}
    groups: dict[frozenset[tuple[str, int]], list[int]] = {}
    for index, candidate in enumerate(candidates):
        others = [name for name in candidate if name not in bridged]
        others = [name for name in others if not name.startswith(f"{prefix}cost__")]
        # A grid repeats the same objects, which need be neither hashable nor comparable.
        key = frozenset((name, id(candidate[name])) for name in others)
        groups.setdefault(key, []).append(index)

    def position(index: int) -> list[float]:
        values = (candidates[index].get(f"{prefix}{name}") for name in ("beta", "C"))
        return [value if isinstance(value, int | float) else 0.0 for value in values]

    return [sorted(group, key=position) for group in groups.values()]


def walk_path(
    estimator: Any,
    candidates: list[Parameters],
    data: Part,
    split: tuple[Ints, Ints],
    scorer: Callable[..., Any],
    scored_parts: Iterable[str],
    raises: bool,
) -> list[Outcome]:
    """Encode a fold once, then fit and score each candidate."""
    outcomes: list[Outcome] = []
    parts: dict[str, Part] = {}
    solved: dict[str, Any] = {}
    for candidate in candidates:
        started = time.perf_counter()
        try:
            configured = clone(estimator).set_params(**clone(candidate, safe=False))
            parts = parts or _encode(configured, data.take(split[0]), data.take(split[1]))
            model, train = unwrap(configured).model, parts["train"]
            model.set_params(warm_start=True)
            vars(model).update(solved)
            model.fit(train.X, train.y, **train.fit_params)
            # Only a convex fit that ends on its gap is sure to forget where it started.
            if hasattr(model, "dual_gap_") and "validation_score" not in model.history_:
                parameters = model.get_params(deep=False)
                solved = {
                    name: each for name, each in vars(model).items() if name not in parameters
                }
            fitted = time.perf_counter()
            scores = {
                name: scorer(model, parts[name].X, parts[name].y, **parts[name].score_params)
                for name in scored_parts
            }
            outcomes.append(Outcome(fitted - started, time.perf_counter() - fitted, scores))
        except Exception:
            if raises:
                raise
            outcomes.append(Outcome(time.perf_counter() - started, error=traceback.format_exc()))
    return outcomes


def _encode(estimator: Any, train: Part, test: Part) -> dict[str, Part]:
    """Do all the work on X that comes before the solver."""
    X, X_test, params = train.X, test.X, train.fit_params
    while isinstance(estimator, Pipeline):
        by_step = _params_by_step(estimator, params)
        *earlier, (name, estimator) = estimator.steps
        for step_name, step in earlier:
            if step not in (None, "passthrough"):
                X = step.fit_transform(X, train.y, **by_step[step_name])
                X_test = step.transform(X_test)
        params = by_step[name]
    if isinstance(estimator, SequenceInput) and not isinstance(X, Sequences):
        X, X_test = list_sequences(X), list_sequences(X_test)
        if holds_named_features(X):
            vocabulary, X, _ = Vocabulary().extend(X)
            X_test = vocabulary.encode(X_test)
            if params.get("X_val") is not None:
                params = params | {"X_val": vocabulary.encode(list_sequences(params["X_val"]))}
        else:
            X, X_test = as_sequences(X), as_sequences(X_test)
    return {"train": train._replace(X=X, fit_params=params), "test": test._replace(X=X_test)}


def _params_by_step(pipeline: Pipeline, params: Parameters) -> dict[str, Parameters]:
    by_step: dict[str, Parameters] = {name: {} for name, _ in pipeline.steps}
    if get_config()["enable_metadata_routing"] and params:
        for name, routed in process_routing(pipeline, "fit", **params).items():
            by_step[name] = routed.get("fit_transform") or routed["fit"]
        return by_step
    for key, value in params.items():
        step, _, name = key.partition("__")
        if not name or step not in by_step:
            raise ValueError(f"A pipeline takes fit parameters as step__name, not {key!r}.")
        by_step[step][name] = value
    return by_step


def _length(value: Any) -> int | None:
    if getattr(value, "shape", ()):
        return int(value.shape[0])
    return len(value) if isinstance(value, list | tuple) else None
