"""Whatever it is given, the search ends as GridSearchCV does: in scores, warnings or an error."""

import warnings

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.metrics import accuracy_score, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from sksoftmargin import SoftmaxMarginClassifier, SoftmaxMarginSearchCV

X, Y = make_classification(48, 5, n_informative=3, n_classes=3, flip_y=0.2, random_state=0)
WEIGHTS, GROUPS = 1.0 + np.arange(48) % 5, np.arange(48) % 4


class NoisyInTraining(TransformerMixin, BaseEstimator):
    """Like a target encoder, it transforms its training data in another way than new data."""

    def fit(self, X, y):
        return self

    def fit_transform(self, X, y):
        return X + 0.3 * y[:, np.newaxis]

    def transform(self, X):
        return X


def margin(estimator, X, y):
    return estimator.decision_function(X)[np.arange(len(y)), y].mean() + X[0, 0]


def weighted_margin(estimator, X, y, sample_weight=None):
    return np.average(estimator.decision_function(X)[:, 0], weights=sample_weight)


def broken(y_true, y_pred):
    raise KeyError("broken")


def unweighted(y_true, y_pred):
    return np.mean(y_true == y_pred)


def make_scoring(name, routed):
    def scorer(metric, **options):
        made = make_scorer(metric, **options)
        return made.set_score_request(sample_weight=True) if routed else made

    loss = scorer(log_loss, greater_is_better=False, response_method="predict_proba")
    return {
        "own": None,
        "log loss": loss,
        "function": margin,
        "weighted function": weighted_margin,
        "takes no weights": make_scorer(unweighted),
        "two": {"main": loss, "other": scorer(accuracy_score)},
        "one raises": {"main": loss, "other": make_scorer(broken)},
        "one is a function": {"main": weighted_margin, "other": loss},
        "returns a dict": lambda *arguments: {"main": margin(*arguments), "other": 1},
        "all NaN": lambda *arguments: np.nan,
    }[name]


def make_estimator(shape, model, routed):
    """Return an estimator, the prefix of the model's parameters, and a grid of its other parts."""
    scaler = StandardScaler(copy=shape != "in place")
    if routed:
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        scaler.set_fit_request(sample_weight=True)
    if shape == "bare":
        return model, "", {}
    if shape == "nested":
        head = Pipeline([("scale", scaler), ("idle", None)])
        tail = Pipeline([("noise", NoisyInTraining()), ("model", model)])
        return Pipeline([("head", head), ("tail", tail)]), "tail__model__", {}
    others = {
        "steps searched": {"first": ["passthrough", PCA(2), PCA(99)]},
        "model searched": {"model": [LinearSVC(random_state=0), model]},
    }
    return Pipeline([("first", scaler), ("model", model)]), "model__", others.get(shape, {})


CASES = st.fixed_dictionaries(
    {
        "shape": st.sampled_from(
            ["bare", "scaled", "in place", "nested", "steps searched", "model searched"]
        ),
        "model": st.sampled_from(
            [{}, {"solver": "lbfgs", "max_iter": 2}, {"max_iter": 5}, {"early_stopping": True}]
        ),
        "Cs": st.lists(st.sampled_from([-1, 0.01, 1, 10]), min_size=1, max_size=3, unique=True),
        "grid": st.sampled_from([{}, {"beta": [3, 1]}, {"cost": [0, 1]}, {"max_iter": [1, None]}]),
        "scoring": st.sampled_from(
            [
                *("own", "log loss", "function", "weighted function", "takes no weights", "two"),
                *("one raises", "one is a function", "returns a dict", "all NaN"),
            ]
        ),
        "cv": st.sampled_from([2, GroupKFold(2), ShuffleSplit(1, test_size=0.3, random_state=0)]),
        "weighted": st.booleans(),
        "routed": st.booleans(),
        "error_score": st.sampled_from([np.nan, -7, "raise"]),
        "return_train_score": st.booleans(),
    }
)
USUAL = {
    **{"shape": "bare", "model": {}, "Cs": [0.01, 1, 10], "grid": {}, "scoring": "log loss"},
    **{"cv": 2, "weighted": False, "routed": False},
    **{"error_score": np.nan, "return_train_score": False},
}


def run(kind, case):
    """Return the fitted search or the type of its error, and the kinds of its warnings."""
    routed = case["routed"]
    with config_context(enable_metadata_routing=routed):
        model = SoftmaxMarginClassifier(tol=1e-10, random_state=0, **case["model"])
        estimator, prefix, grid = make_estimator(case["shape"], model, routed)
        grid |= {prefix + name: each for name, each in (case["grid"] | {"C": case["Cs"]}).items()}
        params = {"groups": GROUPS} if isinstance(case["cv"], GroupKFold) else {}
        if case["weighted"]:
            params["sample_weight" if routed else f"{prefix}sample_weight"] = WEIGHTS
        options = {name: case[name] for name in ("cv", "error_score", "return_train_score")}
        scoring = make_scoring(case["scoring"], routed)
        search = kind(estimator, grid, scoring=scoring, refit="main", **options)
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                search.fit(X.copy(), Y, **params)
            except Exception as error:
                return type(error), None
    return search, sorted((each.category.__name__, str(each.message)[:12]) for each in caught)


@pytest.mark.slow
@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
@given(CASES)
@example(USUAL | {"model": {"solver": "lbfgs", "max_iter": 2}})
@example(USUAL | {"scoring": "one raises"})
@example(USUAL | {"scoring": "takes no weights", "weighted": True})
@example(USUAL | {"scoring": "function", "shape": "model searched"})
@example(USUAL | {"scoring": "all NaN"})
@example(USUAL | {"shape": "in place", "return_train_score": True})
def test_the_search_is_grid_search(case):
    theirs, their_warnings = run(GridSearchCV, case)
    ours, our_warnings = run(SoftmaxMarginSearchCV, case)
    if isinstance(theirs, type):
        # GridSearchCV itself fails on a function among several scorers, given weights.
        assert ours is theirs or (theirs, case["scoring"]) == (AttributeError, "one is a function")
        return
    assert our_warnings == their_warnings
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith("split"):
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=1e-3, err_msg=key)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-3, nan_ok=True)
    if ours.best_index_ == theirs.best_index_:  # Only a tie may fall the other way.
        np.testing.assert_array_equal(ours.predict(X.copy()), theirs.predict(X.copy()))
