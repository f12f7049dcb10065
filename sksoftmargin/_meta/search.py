"""A search that shares work among its candidates."""

import time
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable

from sksoftmargin._core.saving import Versioned, public, shallow_copy
from sksoftmargin._meta.folds import rereadable, search_folds
from sksoftmargin._meta.search_grid import DefaultGrid, Parameters
from sksoftmargin._meta.search_race import Race
from sksoftmargin._meta.search_scorers import named_scorers, on_known_labels
from sksoftmargin._meta.search_trials import Arguments, Trials, task, with_callbacks
from sksoftmargin._wrapped import pass_on_decoder


@public()
class SoftmaxMarginSearchCV(Versioned, GridSearchCV):
    """Choose beta and C for the price of a few fits, or search a grid with less work.

    Without a ``param_grid`` it fits all candidates roughly on one fold, and gives more folds and a
    tighter tolerance to the best. With one, it has the results of
    :class:`~sklearn.model_selection.GridSearchCV`, to within the estimator's ``tol``. Either way it
    prepares each fold once, and starts each fit from the solution of another. See :doc:`/tuning`.

    Parameters
    ----------
    estimator : estimator
        An estimator of this package, or a pipeline or wrapper that ends in one.
    param_grid : dict or list of dicts, default=None
        The candidates. The default runs from a CRF to a structured SVM: beta is 0.01, 1, 4, 10
        and inf, and C is 0.1, 1 and 10 times ``max(1 / beta, 0.1)``, since lowering beta alone
        also regularises harder. Further powers of ten are tried until the winner's C is inside, and
        only so does inf get its slow ``C=1``. Where scores are level, the lower beta wins, down to
        1, and then the lower C.
    extra_grid : dict, default=None
        Further parameters and their values, each tried with every candidate. Values of beta or C
        replace those of the default grid, in which C follows beta unless it is given.
    scoring : str, callable, list or dict, default=None
        One scorer or several. None is the estimator's ``score``. For a :class:`TableTagger`,
        scikit-learn's scorers are given the rows whose label is known.
    cv : int, cross-validation splitter or iterable, default=None
        The splits. None is five folds. Unless a splitter is given, the folds are stratified by
        label, and keep whole any ``groups`` and the sequences of a :class:`TableTagger`. A plain
        classifier without groups has the folds of GridSearchCV.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all data. With several scorers, the one that decides.
    n_jobs : int, default=None
        The number of processes. Each job is a series of warm starts on one fold. For a cluster,
        fit within ``joblib.parallel_config(backend="dask")``.
    verbose : int, default=0
        With 1 it prints the progress of the rounds, and with more each fit, as GridSearchCV does.
    pre_dispatch : int or str, default="2*n_jobs"
        The number of jobs handed to the workers ahead of time.
    error_score : float or "raise", default=nan
        The score of a candidate that fails.
    return_train_score : bool, default=False
        Whether to score the training part of each fold too.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        One entry for each candidate, under the keys that GridSearchCV uses. The first fit of a
        fold includes the time of preparing it. Without a ``param_grid``, ``n_folds`` and ``tol``
        say how far each candidate got. Its other folds are NaN, its mean is adjusted for how hard
        those were for the winner, and it ranks below all that got further.
    best_estimator_, best_index_, best_params_, best_score_, refit_time_
        The winner, as in GridSearchCV.
    scorer_, multimetric_, n_splits_
        As in GridSearchCV.

    Notes
    -----
    The default search has three rounds. All candidates get one fold at ``tol=0.05``, the best fifth
    two folds at 0.02, and the best tenth all folds. These fits stop after at most 1,000 passes,
    with no warning. The winner's refit has the estimator's own ``tol`` and ``max_iter``, and warns
    as usual. Scores are level within half a standard error, or a thousandth of their size. Betas
    that the loss, the decoder or the scorer cannot use are left out.

    Warm starts bridge ``beta``, ``C``, ``cost`` and its parameters, ``l1_ratio``, ``decoder`` and
    ``threshold``. A fit starts afresh if it is not convex, does not converge, stops early or has a
    ``max_iter`` below 10,000. So does every fit of a subclass of our estimators.

    A scoring function of your own gets the whole fitted estimator and the raw X, so it makes the
    held-out features again for every candidate. A scorer's name or
    :func:`~sklearn.metrics.make_scorer` is quicker.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksoftmargin import SoftmaxMarginClassifier, SoftmaxMarginSearchCV
    >>> search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), cv=3)
    >>> sorted(search.fit(*load_iris(return_X_y=True)).best_params_)
    ['C', 'beta']
    >>> sorted(set(search.cv_results_["n_folds"].tolist()))
    [1, 2, 3]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GridSearchCV._parameter_constraints,
        "param_grid": [dict, list, None],
        "extra_grid": [dict, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        extra_grid: Parameters | None = None,
        scoring: Any = None,
        cv: Any = None,
        refit: Any = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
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
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.extra_grid = extra_grid

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score the candidates, and refit the best. A failure changes nothing.

        Parameters
        ----------
        X : examples
            Examples, in a form that the estimator takes.
        y : labels
            Their labels.
        **params : dict
            ``groups`` that the folds keep whole, and arguments of the estimator's ``fit``.

        Returns
        -------
        self
            The fitted search.
        """
        self._validate_params()
        search = shallow_copy(self)  # with any callbacks and their context
        _forget_results(search)
        X, y = indexable(rereadable(X), rereadable(y))
        search.cv, params = search_folds(self.estimator, self.cv, X, y, params)
        search.scoring = on_known_labels(self.estimator, self.scoring, y)
        search._fit(X, y, params)

        _forget_results(self)
        self.__dict__.update(item for item in vars(search).items() if item[0].endswith("_"))
        return self

    @with_callbacks
    def _fit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        """Take the steps of ``BaseSearchCV.fit``, whose own evaluation cannot share work.

        The inherited private methods used here are the same from scikit-learn 1.6 to 1.10.
        """
        root = None
        if hasattr(self, "set_callbacks"):
            root = self._init_callback_context(max_subtasks=1 + (self.refit is not False))
        scorer, metric = self._get_scorers()
        routed = self._get_routed_params_for_fit(params)
        data = Arguments.of(X, y, routed, params.get("sample_weight"))
        with task(root, self, data):
            cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
            splits = list(cv.split(X, y, **routed.splitter.split))
            named = named_scorers(self.scoring).items()
            several = {name: check_scoring(self.estimator, each) for name, each in named}
            self.n_splits_, self.scorer_ = len(splits), several or scorer
            if not splits:
                raise ValueError("No fits were performed, for cv has no split.")
            trials = Trials(self, scorer, data, splits)
            run = self._race if self.param_grid is None else self._search_grid
            self.cv_results_ = run(trials, root)
            self.multimetric_ = bool(trials.scorer_names)
            if self.multimetric_:
                self._check_refit_for_multimetric(trials.scorer_names)
            if self.refit or not self.multimetric_:
                self._choose(self.refit if self.multimetric_ else metric)
            if self.refit:
                self._refit(data, root and root.subcontext(task_name="refit-with-best-params"))

    def _race(self, trials: Trials, root: Any) -> Any:
        race = Race(trials, DefaultGrid(self.estimator, self.extra_grid or {}, self.scoring))
        with self._search_task(root, None) as context:
            return race.run(context, self._format_results)

    def _search_grid(self, trials: Trials, root: Any) -> Any:
        grids = [
            each | (self.extra_grid or {}) for each in ParameterGrid(self.param_grid).param_grid
        ]
        candidates, n_splits = list(ParameterGrid(grids)), self.n_splits_
        if not (n_fits := len(candidates) * n_splits):
            raise ValueError("No fits were performed, for param_grid has no candidate.")
        if self.verbose > 0:
            print(
                f"Fitting {n_splits} folds for each of {len(candidates)} candidates, "
                f"totalling {n_fits} fits"
            )
        with self._search_task(root, n_fits) as context:
            rows = trials.run(candidates, [range(n_splits)] * len(candidates), context)
        outcomes = [outcome for row in trials.report(rows) for outcome in row]
        return self._format_results(candidates, n_splits, outcomes)

    def _search_task(self, root: Any, n_fits: int | None) -> Any:
        options = {"task_name": "search", "max_subtasks": n_fits, "sequential_subtasks": False}
        return task(root and root.subcontext(**options), self, None)

    def _choose(self, metric: str) -> None:
        self.best_index_ = self._select_best_index(self.refit, metric, self.cv_results_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, data: Arguments, context: Any) -> None:
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        with task(context, self, data, best):
            began = time.perf_counter()
            best.fit(data.X, *[] if data.y is None else [data.y], **data.fit)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - began

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. The best estimator follows a new ``decoder`` or ``threshold``.

        Parameters
        ----------
        **params : dict
            Its own, and those of the estimator as ``estimator__<name>``.

        Returns
        -------
        self
            The search.
        """
        super().set_params(**params)
        pass_on_decoder(self, params)
        return self

    @property
    def feature_names_in_(self) -> Any:
        """The names of the features seen in ``fit``, if they had any."""
        return self.best_estimator_.feature_names_in_

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        pass  # There may be millions, which the best estimator saves more compactly.


def _forget_results(search: GridSearchCV) -> None:
    for name in [name for name in vars(search) if name.endswith("_")]:
        delattr(search, name)
