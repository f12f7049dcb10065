import os
import pickle

import joblib
import numpy as np
import pytest
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier, SoftmaxMarginSearchCV
from sksoftmargin.costs import Balanced
from sksoftmargin.datasets import make_digit_dates
from sksoftmargin.features import Tokenwise

IRIS = load_iris(return_X_y=True)
DATES = make_digit_dates(30, random_state=0)


def minus_objective(estimator, X, y):
    """A score that sees any difference between two fits."""
    return -(estimator[-1] if hasattr(estimator, "steps") else estimator).objective_


def as_dicts(X):
    return [
        [{f"pixel{i}": x for i, x in enumerate(token) if x > 0.7} for token in date] for date in X
    ]


def assert_same_search(estimator, grid, X, y, fit_params=None, rtol=1e-4, **options):
    ours, theirs = (
        kind(estimator, grid, **{"cv": 2} | options).fit(X, y, **fit_params or {})
        for kind in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith(("split", "mean_t")):
            np.testing.assert_allclose(ours.cv_results_[key], expected, rtol=rtol, err_msg=key)
        elif key.startswith("param"):
            assert list(map(str, ours.cv_results_[key])) == list(map(str, expected))
    return ours, theirs


@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_warm_starts_reach_the_optima_of_cold_ones(solver):
    X, y = DATES
    tagger = ChainSoftmaxMarginTagger(cost=Balanced(), solver=solver, tol=1e-4, random_state=0)
    grid = {"beta": [np.inf, 0.5, 5], "C": [0.1, 0.01], "cost__scale": [1, 2]}
    ours, theirs = assert_same_search(tagger, grid, as_dicts(X), y, scoring=minus_objective)
    assert ours.best_params_ == theirs.best_params_
    assert list(ours.predict(as_dicts(X))) == list(theirs.predict(as_dicts(X)))
    assert not ours.best_estimator_.warm_start


def test_a_pipeline_is_encoded_once_for_each_fold_and_setting():
    calls = []

    class CountingScaler(StandardScaler):
        def fit(self, X, y=None):
            calls.append(self.with_std)
            return super().fit(X)

    pipeline = make_pipeline(CountingScaler(), SoftmaxMarginClassifier())
    grid = {"countingscaler__with_std": [True, False], "softmaxmarginclassifier__C": [0.1, 1, 10]}
    SoftmaxMarginSearchCV(pipeline, grid, cv=3, refit=False).fit(*IRIS)
    assert sorted(calls) == [False] * 3 + [True] * 3


def test_pipelines_weights_and_groups():
    X, y = DATES
    pipeline = make_pipeline(Tokenwise(StandardScaler()), ChainSoftmaxMarginTagger(tol=1e-5))
    grid = [
        {"chainsoftmaxmargintagger__C": [0.01, 0.1]},
        {"tokenwise": ["passthrough"], "chainsoftmaxmargintagger__fit_intercept": [False]},
    ]
    fit_params = {"chainsoftmaxmargintagger__sample_weight": np.arange(30) % 3}
    fit_params["groups"] = np.arange(30) % 4
    assert_same_search(pipeline, grid, X, y, fit_params, scoring=minus_objective, cv=GroupKFold(2))


def test_routed_weights_reach_the_fit_and_the_score():
    with config_context(enable_metadata_routing=True):
        model = SoftmaxMarginClassifier(tol=1e-8).set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(scaler, model.set_score_request(sample_weight=True))
        weights = {"sample_weight": 1 + np.arange(150) % 7}
        # scikit-learn 1.6 routes nothing to a pipeline's own score, in GridSearchCV either.
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        grid = {"softmaxmarginclassifier__C": [0.001, 1]}
        assert_same_search(pipeline, grid, *IRIS, weights, scoring=scorer)
        assert_same_search(model, {"C": [0.001, 1]}, *IRIS, weights)


def test_several_scorers_and_train_scores():
    options = {"scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss"}
    model, grid = SoftmaxMarginClassifier(tol=1e-12), {"C": [0.01, 1], "beta": [1, 2]}
    ours, theirs = assert_same_search(model, grid, *IRIS, return_train_score=True, **options)
    assert ours.best_index_ == theirs.best_index_
    assert ours.score(*IRIS) == pytest.approx(theirs.score(*IRIS))
    with pytest.raises(ValueError, match="refit must be one of"):
        SoftmaxMarginSearchCV(model, grid, scoring=options["scoring"]).fit(*IRIS)


@pytest.mark.parametrize("loss", ["mira", "risk"])
def test_fits_that_are_not_convex_start_afresh(loss):
    model = SoftmaxMarginClassifier(loss=loss, random_state=0)
    assert_same_search(model, {"C": [0.1, 1]}, *IRIS, rtol=0, scoring=minus_objective)


@pytest.mark.parametrize(
    ("parameters", "betas"),
    [
        ({}, [0.01, 1, 4, 10, np.inf]),
        ({"decoder": "min_cost"}, [0.01, 1, 4, 10]),
        ({"cost": 0}, [0.01, 1, 4, 10]),
        ({"loss": "max_margin"}, [np.inf]),
    ],
)
def test_the_default_grid_keeps_to_what_can_be_fitted(parameters, betas):
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(**parameters), cv=2).fit(*IRIS)
    assert sorted(set(search.cv_results_["param_beta"])) == betas
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def test_the_default_grid_starts_at_a_crf():
    candidate = (
        SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), cv=2).fit(*IRIS).cv_results_["params"][1]
    )
    model = SoftmaxMarginClassifier(fit_intercept=False, **candidate).fit(*IRIS)
    peer = LogisticRegression(fit_intercept=False, max_iter=1000).fit(*IRIS)
    np.testing.assert_allclose(model.predict_proba(IRIS[0]), peer.predict_proba(IRIS[0]), atol=0.01)


def test_failures():
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), {"C": [-1, 1]}, cv=2)
    with pytest.warns(FitFailedWarning, match="2 of 4 fits"):
        assert search.fit(*IRIS).best_params_ == {"C": 1}
    with pytest.raises(ValueError, match="C must be"):
        search.set_params(error_score="raise").fit(*IRIS)
    assert search.best_params_ == {"C": 1}
    with pytest.raises(ValueError, match="All the 2 fits failed"):
        search.set_params(error_score=0, param_grid={"C": [-1]}).fit(*IRIS)
    with pytest.raises(ValueError, match="Invalid parameter 'c'"):
        search.set_params(param_grid={"c": [1]}).fit(*IRIS)
    with pytest.raises(TypeError, match="use GridSearchCV"):
        SoftmaxMarginSearchCV(LogisticRegression()).fit(*IRIS)


def test_it_nests_and_pickles():
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), {"C": [1e-4, 1]}, cv=2)
    assert cross_val_score(search, *IRIS, cv=2).min() > 0.9
    restored = pickle.loads(pickle.dumps(search.fit(*IRIS)))
    np.testing.assert_array_equal(restored.predict_proba(IRIS[0]), search.predict_proba(IRIS[0]))


@pytest.mark.parametrize("kind", [SoftmaxMarginSearchCV, GridSearchCV])
def test_a_search_runs_on_the_worker_processes_of_a_cluster(kind, cluster):
    def score(estimator, X, y):
        return {"accuracy": estimator.score(X, y), "process": os.getpid()}

    tagger, grid = ChainSoftmaxMarginTagger(random_state=0), {"beta": [1, 3], "C": [0.1]}
    search = kind(tagger, grid, cv=2, scoring=score, refit="accuracy", n_jobs=2)
    with joblib.parallel_config(backend="sequential"):
        expected = search.fit(*DATES).cv_results_["mean_test_accuracy"]
    with joblib.parallel_config(backend="dask"):
        results = search.fit(*DATES).cv_results_
    np.testing.assert_array_equal(results["mean_test_accuracy"], expected)
    assert set(results["split0_test_process"]) <= set(cluster.run(os.getpid).values())


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(processes=True, dashboard_address=None, **options) as workers,
        distributed.Client(workers) as client,
    ):
        yield client
