"""A grid search that shares work among its candidates."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid

from sksoftmargin._core.saving import Versioned, public
from sksoftmargin._meta.folds import rereadable
from sksoftmargin._meta.search_folds import choose_cv, on_known_labels
from sksoftmargin._meta.search_grid import Parameters, default_grid, warn_if_on_edge
from sksoftmargin._meta.wrapped import pass_on_decoder


@public()
class SoftmaxMarginSearchCV(Versioned, GridSearchCV):
    """A grid search that encodes each fold once and warm-starts along beta, C and cost.

    It is :class:`~sklearn.model_selection.GridSearchCV` with the fits in a better order, and has
    the same scores on the same folds, to within the estimator's ``tol``. A fit starts afresh if it
    is not convex, does not converge, stops early or has ``max_iter`` below 10,000. See
    :doc:`/tuning`.

    Parameters
    ----------
    estimator : estimator
        An estimator of this package, or a pipeline or wrapper that ends in one.
    param_grid : dict or list of dicts, default=None
        The candidates. The default runs from a CRF to a structured SVM: beta is 0.01, 1, 4, 10
        and inf, and C is 0.1, 1 and 10 times ``max(1 / beta, 0.1)``, since lowering beta alone
        also regularises harder. A winner whose C is the least or greatest brings a warning.
    extra_grid : dict, default=None
        Further parameters and their values, each tried with every candidate. Values of beta or C
        replace those of the default grid, in which C still follows beta.
    scoring : str, callable, list or dict, default=None
        One scorer or several. None is the estimator's ``score``. For a :class:`TableTagger`,
        scikit-learn's scorers are given the rows whose label is known.
    cv : int, cross-validation splitter or iterable, default=None
        The splits. None is five folds. Unless a splitter is given, the folds are stratified by
        label, and keep whole any ``groups`` and the sequences of a :class:`TableTagger`.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all data. With several scorers, the one that decides.
    n_jobs : int, default=None
        The number of paths to work on at a time. A path is the fits that share work on one fold.
    verbose : int, default=0
        How much to print, as in GridSearchCV.
    pre_dispatch : int or str, default="2*n_jobs"
        The number of paths handed to the workers ahead of time.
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
        """Score every candidate on every fold, and refit the best. A failure changes nothing.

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
        grid = self._full_grid()

        search = object.__new__(type(self))  # A copy, with any callbacks and their context.
        search.__dict__.update(vars(self))
        _forget_results(search)
        search.param_grid = grid
        X, y = rereadable(X), rereadable(y)
        search.cv, params = choose_cv(self.estimator, self.cv, X, y, params)
        search.scoring = on_known_labels(self.estimator, self.scoring, y)
        GridSearchCV.fit(search, X, y, **params)
        if self.param_grid is None:
            warn_if_on_edge(search)

        _forget_results(self)
        self.__dict__.update(item for item in vars(search).items() if item[0].endswith("_"))
        return self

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

    def _full_grid(self) -> list[Parameters]:
        extra = self.extra_grid or {}
        if self.param_grid is None:
            return default_grid(self.estimator, extra, self.scoring)
        return [grid | extra for grid in ParameterGrid(self.param_grid).param_grid]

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
