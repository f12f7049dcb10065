"""Fitting and scoring candidates on folds, with the failures, output and callbacks of GridSearchCV.

scikit-learn's ``evaluate_candidates`` fits a new clone in a job of its own, which leaves no way to
share work. Here a job is a *walk*: a series of warm starts on one prepared fold.
"""

import contextlib
import dataclasses
import itertools
import numbers
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import effective_n_jobs
from joblib.logger import short_format_time
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed

from sksoftmargin._estimators.training import Solution
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._meta.search_grid import Parameters, plan_paths
from sksoftmargin._meta.search_path import Fit, Path, Request, make_path, own_copy
from sksoftmargin._meta.search_scorers import takes_reader

try:
    from sklearn.callback import with_callbacks as with_callbacks
except ImportError:  # They are new in scikit-learn 1.9.

    def with_callbacks(method: Any) -> Any:
        return method


_MOST_BYTES_KEPT = 5e8  # of prepared folds, for the later rounds of a race


class Outcome(NamedTuple):
    """A candidate's result on one fold, under the names that ``BaseSearchCV`` formats."""

    fit_time: float
    score_time: float
    test_scores: Any  # a number, or a dict of them
    train_scores: Any
    fit_error: str | None = None


class Arguments(NamedTuple):
    """The data of a search or of a part of a fold, and the parameters for each recipient."""

    X: Any
    y: Any
    fit: dict[str, Any]
    score: dict[str, Any]
    on_begin: dict[str, Any]  # for callbacks
    on_end: dict[str, Any]

    @classmethod
    def of(cls, X: Any, y: Any, routed: Any, weight: Any) -> Self:
        # scikit-learn routes to callbacks from 1.10 on; before, they get the weights.
        hooks = "on_fit_task_begin", "on_fit_task_end"
        plain = dict.fromkeys(hooks, {} if weight is None else {"sample_weight": weight})
        metadata = (routed.get("callback", plain).get(hook, {}) for hook in hooks)
        return cls(X, y, routed.estimator.fit, routed.scorer.score, *metadata)

    def take(self, rows: Any, columns: Any = None) -> "Arguments":
        def part(value: Any) -> Any:
            is_split = _length(value) == _length(self.X)
            return safe_indexing(indexable(value)[0], rows) if is_split else value

        X = part(self.X) if columns is None else part(self.X)[:, columns]
        params = ({name: part(value) for name, value in each.items()} for each in self[2:])
        return Arguments(X, None if self.y is None else safe_indexing(self.y, rows), *params)


def _length(value: Any) -> int | None:
    if hasattr(value, "shape"):
        return value.shape[0] if len(value.shape) else None
    return len(value) if hasattr(value, "__len__") and not isinstance(value, str | dict) else None


@contextlib.contextmanager
def task(context: Any, search: Any, data: Arguments | None, estimator: Any = None) -> Iterator[Any]:
    """Tell any callbacks of a task, and pass them on to the estimator that it fits."""
    if context is None:
        yield None
        return
    X, y, _, _, on_begin, on_end = data or [None] * 6
    with contextlib.ExitStack() as stack:
        stack.callback(context.call_on_fit_task_end, estimator=search, X=X, y=y, metadata=on_end)
        if estimator is not None:
            stack.enter_context(context.propagate_callback_context(estimator))
        yield context.call_on_fit_task_begin(estimator=search, X=X, y=y, metadata=on_begin)


@dataclasses.dataclass
class _Parts:
    train: Arguments
    test: Arguments
    path: Path | None = None
    read: dict[str, Any] = dataclasses.field(default_factory=dict)  # each part's X, for a reader


@dataclasses.dataclass
class Fold:
    """One split, for candidates that share a path. It is prepared where it is first walked."""

    search: Any
    scorer: Any
    data: Arguments
    split: tuple[Any, Any]
    number: int
    _parts: _Parts | None = None

    @property
    def n_bytes(self) -> int:
        return self._parts.path.n_bytes if self._parts and self._parts.path else 0

    def walk(self, steps: list[tuple[Parameters, Any]]) -> list[Outcome]:
        """Score candidates, each with its context for callbacks, starting each from the last."""
        columns = self.split[0] if get_tags(self.search.estimator).input_tags.pairwise else None
        (train, test), take = self.split, self.data.take
        parts = self._parts or _Parts(take(train, columns), take(test, columns))
        outcomes, start = [], None
        for candidate, context in steps:
            estimator = clone(self.search.estimator).set_params(**clone(candidate, safe=False))
            outcome, start = self._try(estimator, parts, start, context)
            outcomes.append(outcome)
            if self.search.verbose > 1:
                print(self._describe(candidate, outcome))
        return outcomes

    def _try(
        self, estimator: Any, parts: _Parts, start: Solution | None, context: Any
    ) -> tuple[Outcome, Solution | None]:
        error_score, began = self.search.error_score, time.perf_counter()
        by_reader = takes_reader(self.search.scoring, estimator, self.data.score)
        is_rough, wants_train = self.search.param_grid is None, self.search.return_train_score
        with task(context, self.search, parts.train, estimator):
            try:
                parts.path = parts.path or make_path(estimator, *parts.train[:3])
                self._parts = parts  # Only now may other threads use them.
                fit = parts.path.fit(estimator, Request(start, by_reader, is_rough))
            except Exception:
                if error_score == "raise":
                    raise
                seconds, error = time.perf_counter() - began, traceback.format_exc()
                train = error_score if wants_train else None
                return Outcome(seconds, 0.0, error_score, train, error), start
        fitted = time.perf_counter()
        test = self._score(fit, parts, "test", by_reader)
        scored = time.perf_counter()
        train = self._score(fit, parts, "train", by_reader) if wants_train else None
        return Outcome(fitted - began, scored - fitted, test, train), fit.start

    def _score(self, fit: Fit, parts: _Parts, name: str, by_reader: bool) -> Any:
        part = getattr(parts, name)
        try:
            if by_reader and name not in parts.read:
                parts.read[name] = fit.read(own_copy(part.X))
            estimator, X = (fit.reader, parts.read[name]) if by_reader else (fit.estimator, part.X)
            labels = [] if part.y is None else [own_copy(part.y)]
            scores = self.scorer(estimator, own_copy(X), *labels, **part.score)
        except Exception:
            if self.search.error_score == "raise":
                raise
            return self._failed(traceback.format_exc())
        if not isinstance(scores, dict):
            return _as_number(scores)
        # One of several scorers that fails gives its traceback.
        is_several = not callable(self.search.scoring)
        return {
            name: self._failed(score) if is_several and type(score) is str else _as_number(score)
            for name, score in scores.items()
        }

    def _failed(self, details: str) -> Any:
        warnings.warn(
            f"Scoring failed. The score of this candidate on fold {self.number + 1} is set to "
            f"{self.search.error_score}. Details:\n{details}",
            stacklevel=2,
        )
        return self.search.error_score

    def _describe(self, candidate: Parameters, outcome: Outcome) -> str:
        text, place = ", ".join(f"{name}={candidate[name]}" for name in sorted(candidate)) + ";", ""
        if self.search.verbose > 2:
            place = f" {self.number + 1}/{self.search.n_splits_}"
            for name, test in by_name(outcome.test_scores, ["score"]).items():
                train = by_name(outcome.train_scores, [name])[name]
                both = f"{test:.3f}" if train is None else f"(train={train:.3f}, test={test:.3f})"
                text += f" {name}={both}"
        seconds = short_format_time(outcome.fit_time + outcome.score_time)
        return f"[CV{place}] END " + f"{text} total time={seconds}".rjust(71 - len(place), ".")


def _as_number(score: Any) -> Any:
    score = score.item() if getattr(score, "size", None) == 1 else score
    if not isinstance(score, numbers.Number):
        raise ValueError(f"scoring must return a number, got {score!r:.60} instead.")
    return score


def by_name(scores: Any, names: Any) -> dict[str, Any]:
    """Return several scores as they are, or one, such as ``error_score``, under all the names."""
    return scores if isinstance(scores, dict) else dict.fromkeys(names, scores)


class Trials:
    """Hands out the walks of a search to its workers."""

    def __init__(self, search: Any, scorer: Any, data: Arguments, splits: list[Any]) -> None:
        self.search, self.splits, self._scorer, self._data = search, splits, scorer, data
        self._folds: dict[Any, Fold] = {}
        self._task_ids = itertools.count()
        # Empty for one scorer. The names of a function's scores show only in its results.
        self.scorer_names = list(search.scorer_) if isinstance(search.scorer_, dict) else []

    def run(
        self, candidates: list[Parameters], folds: list[range], context: Any, *, races: bool = False
    ) -> list[list[Outcome]]:
        """Return the outcomes of each candidate on its folds.

        ``races`` means that the fits are rough, and that more will follow.
        """
        search, order = self.search, []
        steps = {
            (index, number): (candidate, self._subcontext(context))
            for index, candidate in enumerate(candidates)
            for number in folds[index]
        }
        paths = plan_paths(search.estimator, candidates, bridges_beta=not races)
        # Walks are cut to leave no worker idle, unless their fits depend on where they start.
        n_walks = sum(map(len, paths.values())) * len(self.splits)
        n_pieces = 1 if races else max(effective_n_jobs(search.n_jobs) // n_walks, 1)

        def jobs() -> Iterator[Any]:
            for key, number in itertools.product(paths, range(len(self.splits))):
                fold = self._fold(key, number, _MOST_BYTES_KEPT if races else 0)
                for piece in (x for walk in paths[key] for x in np.array_split(walk, n_pieces)):
                    if own := [(index, number) for index in piece if number in folds[index]]:
                        order.extend(own)
                        yield delayed(fold.walk)([steps[each] for each in own])

        walked = Parallel(n_jobs=search.n_jobs, pre_dispatch=search.pre_dispatch)(jobs())
        outcomes = dict(zip(order, itertools.chain(*walked)))
        several = (x.test_scores for x in outcomes.values() if isinstance(x.test_scores, dict))
        self.scorer_names = self.scorer_names or list(next(several, ()))
        return [[outcomes[index, number] for number in own] for index, own in enumerate(folds)]

    def _subcontext(self, context: Any) -> Any:
        name = "candidate-split-evaluation"
        return context and context.subcontext(task_name=name, task_id=next(self._task_ids))

    def _fold(self, key: Any, number: int, most_bytes: float) -> Fold:
        if (key, number) not in self._folds:
            if sum(fold.n_bytes for fold in self._folds.values()) >= most_bytes:
                self._folds.clear()
            split = self.splits[number]
            self._folds[key, number] = Fold(self.search, self._scorer, self._data, split, number)
        return self._folds[key, number]

    def report(self, rows: list[list[Outcome]]) -> list[list[dict[str, Any]]]:
        """Warn of fits that failed, or raise if all did. Give them a score for each scorer."""
        outcomes = list(itertools.chain(*rows))
        errors = Counter(each.fit_error for each in outcomes if each.fit_error)
        details = "To see where, set error_score='raise'.\n" + "".join(
            f"\n{count} fits failed with the following error:\n{error}"
            for error, count in errors.items()
        )
        if errors.total() == len(outcomes):
            raise ValueError(f"\nAll the {len(outcomes)} fits failed. {details}")
        if errors:
            summary = f"\n{errors.total()} fits failed out of a total of {len(outcomes)}"
            message = f"{summary}, and score {self.search.error_score}. {details}"
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        names = self.scorer_names
        keys = ("test_scores", "train_scores") if names else ()
        return [
            [x._asdict() | {key: by_name(getattr(x, key), names) for key in keys} for x in row]
            for row in rows
        ]
