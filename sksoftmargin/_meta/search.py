"""A grid search that shares work among its candidates."""

import inspect
import numbers
import time
import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.parallel import Parallel, delayed

from sksoftmargin._estimators.learner import StructuredLearner
from sksoftmargin._estimators.multi_label import MultiLabelSoftmaxMarginClassifier
from sksoftmargin._estimators.settings import check_settings
from sksoftmargin._meta.folds import rereadable
from sksoftmargin._meta.search_path import Outcome, Parameters, Part, plan_paths, walk_path
from sksoftmargin._meta.wrapped import unwrap
from sksoftmargin._utils.saving import Versioned, public


@public()
class SoftmaxMarginSearchCV(Versioned, GridSearchCV):
    """A grid search that encodes each fold once and warm-starts along beta, C and cost.

    It has the results and methods of :class:`~sklearn.model_selection.GridSearchCV`, and the same
    scores to within the estimator's ``tol``. Fits that are not convex start afresh. A scorer is
    given the last step of a pipeline, with features already encoded. See :doc:`/searching`.

    Parameters
    ----------
    estimator : estimator
        An estimator of this package, or a pipeline that ends in one.
    param_grid : dict or list of dicts, default=None
        The candidates. The default runs from a CRF to a structured SVM: beta is 0.01, 1, 4, 10
        and inf, and C is 0.1, 1 and 10 times ``max(1 / beta, 0.1)``, since lowering beta alone
        also regularises harder.
    scoring : str, callable, list or dict, default=None
        One scorer or several. None is the estimator's ``score``.
    cv : int, cross-validation splitter or iterable, default=None
        The splits. None is five folds.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all data. With several scorers, the one that decides.
    n_jobs : int, default=None
        The number of folds to work on at a time.
    verbose : int, default=0
        If positive, report the folds as they finish.
    error_score : float or "raise", default=nan
        The score of a candidate that fails.
    return_train_score : bool, default=False
        Whether to score the training part of each fold too.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        One entry for each candidate, under the keys that GridSearchCV uses. The first fit of a
        fold includes the time of encoding it.
    best_estimator_, best_index_, best_params_, best_score_, refit_time_
        The winner, as in GridSearchCV.
    scorer_, multimetric_, n_splits_
        As in GridSearchCV.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksoftmargin import SoftmaxMarginClassifier, SoftmaxMarginSearchCV
    >>> search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), cv=3)
    >>> search.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"].shape
    (15,)
    >>> sorted(search.best_params_)
    ['C', 'beta']
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        cv: Any = None,
        refit: Any = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        error_score: Any = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            cv=cv,
            refit=refit,
            n_jobs=n_jobs,
            verbose=verbose,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Score every candidate on every fold, and refit the best.

        Parameters
        ----------
        X : examples
            Examples, in a form that the estimator takes.
        y : labels
            Their labels.
        **params : dict
            ``groups`` for the splitter, and arguments of the estimator's ``fit``.

        Returns
        -------
        self
            The fitted search.
        """
        model, _, prefix = unwrap(self.estimator)
        if isinstance(model, MultiLabelSoftmaxMarginClassifier):
            model = model._new_tagger()
        if not isinstance(model, StructuredLearner):
            raise TypeError(
                f"This search cannot warm-start a {type(model).__name__}; use GridSearchCV."
            )
        if self.error_score != "raise" and not isinstance(self.error_score, numbers.Real):
            raise ValueError(f"error_score must be 'raise' or a number, not {self.error_score!r}.")
        grid = list(_default_grid(model, prefix)) if self.param_grid is None else self.param_grid
        candidates = list(ParameterGrid(grid))
        for candidate in candidates:
            clone(self.estimator).set_params(**clone(candidate, safe=False))  # Refuses a typo.
        scorer = check_scoring(self.estimator, self.scoring)
        is_several = isinstance(self.scoring, list | tuple | set | dict)
        if is_several:
            self._deciding_metric(self.scoring)
        X, y = indexable(rereadable(X), rereadable(y))
        fit_params, score_params, split_params = self._route(params, scorer)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **split_params))
        if not candidates or not splits:
            raise ValueError("There is nothing to search: param_grid or cv is empty.")

        outcomes = self._walk(
            candidates, prefix, Part(X, y, fit_params, score_params), splits, scorer
        )
        scores = _check_failures(outcomes).scores["test"]
        metric = self._deciding_metric(scores) if isinstance(scores, dict) else "score"
        results = self._tabulate(candidates, outcomes, scores)
        winner = self._choose(results, metric, X, y, fit_params) if metric else {}

        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        for name, value in winner.items():
            setattr(self, name, value)
        self.cv_results_, self.n_splits_ = results, len(splits)
        self.multimetric_, self.scorer_ = isinstance(scores, dict), scorer
        if is_several:
            named = self.scoring if isinstance(self.scoring, dict) else {s: s for s in self.scoring}
            self.scorer_ = {name: check_scoring(self.estimator, s) for name, s in named.items()}
        return self

    def _route(self, params: Parameters, scorer: Any) -> tuple[Parameters, Parameters, Parameters]:
        """Return the keyword arguments of fit, of the scorer and of the splitter."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return routed.estimator.fit, routed.scorer.score, routed.splitter.split
        params = dict(params)
        groups = params.pop("groups", None)
        is_plain_function = inspect.isfunction(scorer)
        takes_weights = (
            not is_plain_function or "sample_weight" in inspect.signature(scorer).parameters
        )
        weighs = takes_weights and params.get("sample_weight") is not None
        return (
            params,
            {"sample_weight": params["sample_weight"]} if weighs else {},
            {"groups": groups},
        )

    def _deciding_metric(self, names: Any) -> str | None:
        """Return the metric that picks the winner among several, or None for no winner."""
        if self.refit is False:
            return None
        if not callable(self.refit) and self.refit not in names:
            raise ValueError(
                f"With several scorers, refit must be one of {list(names)}, a function or False, "
                f"not {self.refit!r}."
            )
        return str(self.refit)

    def _walk(
        self, candidates: list[Parameters], prefix: str, data: Part, splits: list[Any], scorer: Any
    ) -> list[list[Outcome]]:
        """Return the outcome of each candidate on each fold."""
        parts = ["test", "train"] if self.return_train_score else ["test"]
        jobs = [(path, split) for split in splits for path in plan_paths(candidates, prefix)]
        settings = scorer, parts, self.error_score == "raise"
        walks = Parallel(n_jobs=self.n_jobs, verbose=self.verbose)(
            delayed(walk_path)(
                self.estimator, [candidates[i] for i in path], data, split, *settings
            )
            for path, split in jobs
        )
        outcomes: list[list[Outcome]] = [[] for _ in candidates]
        for (path, _), walk in zip(jobs, walks):
            for index, outcome in zip(path, walk):
                outcomes[index].append(outcome)
        return outcomes

    def _tabulate(
        self, candidates: list[Parameters], outcomes: list[list[Outcome]], sample: Any
    ) -> dict[str, Any]:
        results: dict[str, Any] = {}

        def summarize(name: str, values: Any) -> None:
            results[f"mean_{name}"], results[f"std_{name}"] = (
                values.mean(axis=1),
                values.std(axis=1),
            )

        def score(outcome: Outcome, part: str, metric: str) -> Any:
            found = self.error_score if outcome.error else outcome.scores[part]
            return found[metric] if isinstance(found, dict) else found

        for name in "fit_time", "score_time":
            summarize(name, np.array([[getattr(each, name) for each in row] for row in outcomes]))
        for name in dict.fromkeys(name for candidate in candidates for name in candidate):
            results[f"param_{name}"] = _parameter_column(candidates, name)
        results["params"] = candidates
        for metric in sample if isinstance(sample, dict) else ["score"]:
            for part in ["test", "train"] if self.return_train_score else ["test"]:
                table = np.array(
                    [[score(each, part, metric) for each in row] for row in outcomes], float
                )
                results |= {f"split{i}_{part}_{metric}": column for i, column in enumerate(table.T)}
                summarize(f"{part}_{metric}", table)
                if part == "test":
                    means = np.nan_to_num(table.mean(axis=1), nan=-np.inf)
                    results[f"rank_test_{metric}"] = rankdata(-means, "min").astype(np.int32)
        return results

    def _choose(
        self, results: dict[str, Any], metric: str, X: Any, y: Any, fit_params: Parameters
    ) -> dict[str, Any]:
        """Return the attributes that describe the best candidate."""
        if callable(self.refit):
            winner = {"best_index_": self.refit(results)}
        else:
            index = results[f"rank_test_{metric}"].argmin()
            winner = {"best_index_": index, "best_score_": results[f"mean_test_{metric}"][index]}
        winner["best_params_"] = params = results["params"][winner["best_index_"]]
        if self.refit:
            started = time.perf_counter()
            best = clone(self.estimator).set_params(**clone(params, safe=False))
            winner["best_estimator_"] = best.fit(X, y, **fit_params)
            winner["refit_time_"] = time.perf_counter() - started
        return winner

    @property
    def feature_names_in_(self) -> Any:
        """The names of the features seen in ``fit``, if they had any."""
        return self.best_estimator_.feature_names_in_


def _default_grid(model: StructuredLearner, prefix: str) -> Iterator[dict[str, list[float]]]:
    settings = check_settings(clone(model).set_params(beta=1.0, C=1.0))
    betas = [0.01, 1.0, 4.0, 10.0] if settings.loss.uses_beta else []
    try:
        check_settings(clone(model).set_params(beta=np.inf, C=1.0))
        has_cost = model.cost is not None and not np.array_equal(model.cost, 0)
        betas += [np.inf] if has_cost or not betas else []
    except ValueError:
        pass  # This loss or decoder needs a finite beta.
    for beta in betas:
        unit = max(1 / beta, 0.1)
        yield {f"{prefix}beta": [beta], f"{prefix}C": [unit / 10, unit, unit * 10]}


def _check_failures(outcomes: list[list[Outcome]]) -> Outcome:
    """Report the fits that failed, and return one that did not."""
    every = [outcome for row in outcomes for outcome in row]
    errors = [outcome.error for outcome in every if outcome.error]
    details = "\n".join(dict.fromkeys(errors))
    if len(errors) == len(every):
        raise ValueError(f"All the {len(every)} fits failed:\n{details}")
    if errors:
        message = f"{len(errors)} of {len(every)} fits failed and get error_score:\n{details}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    return next(outcome for outcome in every if not outcome.error)


def _parameter_column(candidates: list[Parameters], name: str) -> Any:
    values = [candidate[name] for candidate in candidates if name in candidate]
    is_numeric = all(isinstance(value, numbers.Real) for value in values)
    empty = np.empty(len(candidates), np.array(values).dtype if is_numeric else object)
    column: Any = np.ma.MaskedArray(empty, mask=True)
    for index, candidate in enumerate(candidates):
        if name in candidate:
            column[index] = candidate[name]
    return column
