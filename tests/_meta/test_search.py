import os
import pickle
import re
import warnings

import joblib
import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    MultiLabelSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
    SoftmaxMarginSearchCV,
    TableTagger,
    TextTagger,
    metrics,
)
from sksoftmargin._meta import text_tagger
from sksoftmargin._wrapped import unwrap
from sksoftmargin.costs import Balanced
from sksoftmargin.datasets import make_digit_dates
from sksoftmargin.features import TokenFeatures, Tokenwise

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
    folds = 2 if isinstance(unwrap(estimator).core, SoftmaxMarginClassifier) else KFold(2)
    ours, theirs = (
        kind(estimator, grid, **{"cv": folds} | options).fit(X, y, **fit_params or {})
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


def other_estimators():
    rng = np.random.RandomState(0)
    X = list(rng.normal(size=(12, 3, 2)))
    y = [(x[:, 0] + rng.normal(size=3) > 0).astype(int).tolist() for x in X]
    graphs = [FactorGraph(x, [(0, 1), (1, 2), (0, 2)]) for x in X]
    words = [" ".join("Oslo" if label else "in" for label in labels) + " Lima" for labels in y]
    spans = [[(len(text) - 4, len(text), "LOC")] for text in words]
    return {
        "graphs": (GraphSoftmaxMarginTagger(), graphs, y),
        "label sets": (MultiLabelSoftmaxMarginClassifier(), np.reshape(X, (12, 6)), np.array(y)),
        "bags": (MultiInstanceSoftmaxMarginClassifier(), X, [0, 1] * 6),
        "partial labels": (ChainSoftmaxMarginTagger(), X, [[None, *labels[1:]] for labels in y]),
        "texts": (TextTagger(), words, spans),
    }


@pytest.mark.parametrize("name", other_estimators())
def test_every_kind_of_estimator_is_searched_alike(name):
    def score(model, X, y):
        fitted = unwrap(model).core
        return {"objective": fitted.objective_, "own": model.score(X, y)}

    model, X, y = other_estimators()[name]
    prefix = "estimator__" if name == "texts" else ""
    grid = {"beta": [1, 2], "C": [0.1, 1], "tol": [1e-6], "random_state": [0]}
    grid = {prefix + key: values for key, values in grid.items()}
    assert_same_search(model, grid, X, y, scoring=score, refit="own", error_score="raise")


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


def test_warm_starts_save_passes():
    def passes(estimator, X, y):
        return estimator.n_iter_

    tagger = ChainSoftmaxMarginTagger(solver="dual", random_state=0)
    grid = {"C": [0.1, 0.11, 0.12], "decoder": ["map", "min_cost"]}
    warm, cold = (
        kind(tagger, grid, scoring=passes, cv=KFold(2), refit=False).fit(*DATES).cv_results_
        for kind in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert warm["mean_test_score"][0] == cold["mean_test_score"][0]
    assert warm["mean_test_score"].sum() < 0.7 * cold["mean_test_score"].sum()


@pytest.mark.parametrize("name", other_estimators())
@pytest.mark.parametrize("several", [False, True])
def test_every_kind_of_estimator_is_scored_alike_on_encoded_examples(name, several):
    model, X, y = other_estimators()[name]
    prefix = "estimator__" if name == "texts" else ""
    grid = {prefix + "C": [0.1, 1], prefix + "tol": [1e-6], prefix + "random_state": [0]}
    scorers = {
        "texts": metrics.span_recall_scorer,
        "label sets": "f1_micro",
        "bags": "roc_auc",
    }
    other = scorers.get(name, metrics.make_token_scorer("neg_log_loss"))
    options = {"refit": False, "error_score": "raise", "return_train_score": True}
    assert_same_search(
        model, grid, X, y, rtol=0.01, scoring={"a": other} if several else None, **options
    )


def counting(kind, calls):
    """Return a transformer that notes each call."""

    class Counting(kind):
        def fit_transform(self, X, y=None):
            calls.append("fit")
            return kind.transform(self.fit(X, y), X)

        def transform(self, X):
            calls.append("transform")
            return super().transform(X)

    return Counting


class Dicts(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return [[{"word": str(token)} for token in np.asarray(x).tolist()] for x in X]


@pytest.mark.parametrize("wrapper", ["pipeline", "table", "texts"])
def test_each_part_of_a_fold_is_transformed_once(wrapper):
    calls, (_, X, y) = [], other_estimators()["texts" if wrapper == "texts" else "partial labels"]
    model = Pipeline([("dicts", counting(Dicts, calls)()), ("tagger", ChainSoftmaxMarginTagger())])
    if wrapper == "table":
        pd = pytest.importorskip("pandas")
        X = pd.DataFrame({"x": np.vstack(X)[:, 0] > 0, "day": np.arange(12).repeat(3)})
        model, y = TableTagger(model, group="day"), X["x"].astype(int)
    model = TextTagger(model) if wrapper == "texts" else model
    prefix = unwrap(model).prefixes[-1]
    grid = {prefix + "C": [0.01, 0.1, 1], prefix + "fit_intercept": [True, False]}
    SoftmaxMarginSearchCV(model, grid, cv=2, refit=False, error_score="raise").fit(X, y)
    assert calls == ["fit", "transform"] * 2


def test_texts_get_a_temperature_only_where_the_score_depends_on_it(monkeypatch):
    def confidence(y_true, y_pred):
        return np.mean([entity.probability for of_text in y_pred for entity in of_text])

    (model, X, y), calls, find = other_estimators()["texts"], [], text_tagger.entity_temperature
    monkeypatch.setattr(text_tagger, "entity_temperature", lambda *a: calls.append(a) or find(*a))
    grid = {"estimator__constraints": ["bio", "bioes"], "estimator__tol": [1e-6]}
    for extra, scoring, n_ours in [
        ({}, metrics.span_f1_scorer, 0),
        ({"estimator__decoder": ["entities"], "estimator__threshold": [0.99]}, None, 4),
        ({}, make_scorer(confidence), 4),
    ]:
        calls.clear()
        assert_same_search(model, grid | extra, X, y, scoring=scoring, refit=False)
        assert len(calls) == n_ours + 4


@pytest.mark.parametrize("scoring", [None, metrics.span_f1_scorer])
def test_spans_may_come_as_spacys_dicts(scoring):
    model, X, y = other_estimators()["texts"]
    search = SoftmaxMarginSearchCV(model, {}, scoring=scoring, cv=2, error_score="raise")
    expected = search.fit(X, y).best_score_
    assert search.fit(X, [{"entities": spans} for spans in y]).best_score_ == expected > 0


@pytest.mark.parametrize("scoring", ["neg_log_loss", lambda model, X, y: model.score(X, y)])
def test_a_transformer_may_work_in_place(scoring):
    pipeline = make_pipeline(StandardScaler(copy=False), SoftmaxMarginClassifier(tol=1e-10))
    grid, options = {"softmaxmarginclassifier__C": [0.01, 0.1, 1]}, {"return_train_score": True}
    assert_same_search(pipeline, grid, *IRIS, rtol=1e-3, scoring=scoring, refit=False, **options)


def test_a_subclass_runs_its_own_methods_on_its_own_data():
    class Doubling(SoftmaxMarginClassifier):
        def fit(self, X, y):
            X *= 2
            return super().fit(X, y)

        def predict(self, X):
            X *= 2
            return np.where(X[:, 0] > 1, 0, super().predict(X))

    assert_same_search(Doubling(), {"C": [0.01, 0.1, 1]}, *IRIS, rtol=0, refit=False)
    pipeline = make_pipeline(StandardScaler(), Doubling())
    assert_same_search(pipeline, {"doubling__C": [0.01, 0.1, 1]}, *IRIS, rtol=0)


def test_it_prints_what_grid_search_prints(capsys):
    printed, model = [], SoftmaxMarginClassifier(tol=1e-8)
    for kind in SoftmaxMarginSearchCV, GridSearchCV:
        kind(model, {"C": [0.1, 1]}, cv=2, verbose=3, return_train_score=True).fit(*IRIS)
        lines = capsys.readouterr().out.splitlines()
        printed.append(sorted(re.sub(r"[., ]|time=.*", "", line) for line in lines))
    assert printed[0] == printed[1]
    assert len(printed[0]) == 5


def test_fits_that_do_not_converge_score_and_warn_as_cold_ones():
    model, grid = SoftmaxMarginClassifier(max_iter=2, solver="lbfgs"), {"C": [0.01, 0.1, 1, 10]}
    with pytest.warns(ConvergenceWarning) as caught:
        assert_same_search(model, grid, *IRIS, rtol=0, scoring="neg_log_loss", refit=False)
    assert len(caught) == 2 * 8


def test_a_scoring_function_gets_the_whole_pipeline_and_the_raw_input():
    def of_pipeline(pipeline, X, y):
        return pickle.loads(pickle.dumps(pipeline)).score(X, y) + X.mean() + len(pipeline)

    pipeline = make_pipeline(StandardScaler(), SoftmaxMarginClassifier(tol=1e-8))
    grid = {"softmaxmarginclassifier__C": [0.01, 1]}
    assert_same_search(pipeline, grid, *IRIS, scoring=of_pipeline)
    scoring = {"own": of_pipeline, "usual": "accuracy"}
    search, _ = assert_same_search(pipeline, grid, *IRIS, scoring=scoring, refit="own")
    assert search.scorer_["own"] is of_pipeline


def test_a_scorer_may_prune_the_model():
    def pruned(model, X, y):
        return model.score(X, y) - model.prune().score(X, y)

    tagger, X = ChainSoftmaxMarginTagger(l1_ratio=0.5, tol=0.01), as_dicts(DATES[0])
    search = SoftmaxMarginSearchCV(tagger, {"C": [0.1, 0.2]}, scoring=pruned, cv=2)
    assert not search.fit(X, DATES[1]).cv_results_["mean_test_score"].any()


def test_frozen_steps_are_left_alone():
    frozen = FrozenEstimator(StandardScaler().fit(IRIS[0]))
    pipeline = make_pipeline(frozen, SoftmaxMarginClassifier(tol=1e-8))
    assert_same_search(pipeline, {"softmaxmarginclassifier__C": [0.01, 1]}, *IRIS)
    assert list(vars(frozen)) == ["estimator"]


def test_a_calibrated_tagger_is_scored_with_its_temperature():
    calibrated = CalibratedTagger(ChainSoftmaxMarginTagger(random_state=0), cv=2)
    scoring = lambda estimator, X, y: estimator.temperature_  # noqa: E731
    assert_same_search(calibrated, {"estimator__C": [0.01, 0.1]}, *DATES, rtol=0, scoring=scoring)


def test_routed_weights_and_validation_data_pass_token_features():
    X = [["a", "b"], ["b", "c", "a"], ["c"], ["b", "b"], ["c", "b"], ["a"]] * 2
    y = [[word.upper() for word in words] for words in X]
    with config_context(enable_metadata_routing=True):
        tagger = ChainSoftmaxMarginTagger(tol=1e-6, random_state=0)
        tagger.set_fit_request(sample_weight=True, X_val=True, y_val=True)
        pipeline = make_pipeline(TokenFeatures(), tagger, transform_input=["X_val"])
        grid, weights = {"chainsoftmaxmargintagger__C": [0.1, 1]}, {"sample_weight": [1, 3] * 6}
        for params in weights, weights | {"X_val": X[:3], "y_val": y[:3]}:
            assert_same_search(pipeline, grid, X, y, params, scoring=minus_objective)


@pytest.mark.parametrize("as_array", [False, True])
def test_parameters_of_each_example_are_split_with_it(as_array):
    class Checking(ChainSoftmaxMarginTagger):
        def fit(self, X, y, tables):
            assert all(np.array_equal(table, x) for table, x in zip(tables, X, strict=True))
            return super().fit(X, y)

    X, y = DATES
    search = SoftmaxMarginSearchCV(Checking(), {"C": [0.01, 0.1]}, cv=2, error_score="raise")
    assert search.fit(X, y, tables=np.fromiter(X, object) if as_array else list(X)).best_score_ > 0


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
    with pytest.raises(ValueError, match="refit must be set to"):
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


def test_extra_parameters_multiply_the_default_grid():
    extra = {"fit_intercept": [True, False], "beta": [2, np.inf]}
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), extra_grid=extra, cv=2).fit(*IRIS)
    found = {
        (p["beta"], round(p["C"], 9), p["fit_intercept"]) for p in search.cv_results_["params"][:10]
    }
    Cs = {2: [0.05, 0.5, 5], np.inf: [0.01, 0.1]}
    assert found == {(beta, C, on) for beta in Cs for C in Cs[beta] for on in (True, False)}


def test_options_are_checked_as_in_grid_search():
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), {"C": [1]}, cv=2, pre_dispatch=1)
    for bad in {"refit": 3.5}, {"pre_dispatch": 0.5}, {"extra_grid": [1]}:
        with pytest.raises(ValueError, match=f"'{next(iter(bad))}' parameter"):
            clone(search).set_params(**bad).fit(*IRIS)
    with pytest.warns(UserWarning, match="non-finite"):
        search.set_params(scoring=lambda *_: np.nan).fit(*IRIS)


@pytest.mark.skipif(not hasattr(GridSearchCV, "set_callbacks"), reason="new in scikit-learn 1.9")
def test_callbacks_hear_of_the_same_tasks():
    from sklearn.callback import FitCallback

    class Recorder(FitCallback):
        def __init__(self):
            self.tasks = []

        def setup(self, estimator, context):
            self.tasks.append(("setup", 0))

        def teardown(self, estimator, context):
            self.tasks.append(("teardown", 0))

        def on_fit_task_begin(self, estimator, context):
            self.tasks.append((context.task_name, context.task_id))

        on_fit_task_end = on_fit_task_begin

    ours, theirs = Recorder(), Recorder()
    for kind, recorder in (SoftmaxMarginSearchCV, ours), (GridSearchCV, theirs):
        kind(SoftmaxMarginClassifier(), {"C": [1, 0.1]}, cv=2).set_callbacks(recorder).fit(*IRIS)
    assert sorted(ours.tasks) == sorted(theirs.tasks)
    assert len(ours.tasks) > 8
    racing = Recorder()
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), extra_grid={"beta": [1]}, cv=2)
    search.set_callbacks(racing).fit(*IRIS)
    assert {name for name, _ in racing.tasks} == {name for name, _ in theirs.tasks}


@pytest.mark.parametrize("backend", ["threading", "sequential"])
def test_fits_and_the_refit_run_under_the_users_backend(backend):
    seen = []

    class Noting(SoftmaxMarginClassifier):
        def fit(self, X, y):
            seen.append(type(joblib.parallel.get_active_backend()[0]).__module__)
            return super().fit(X, y)

    with joblib.parallel_config(backend), warnings.catch_warnings():
        SoftmaxMarginSearchCV(Noting(), {"C": [0.1, 1, 2]}, cv=2, n_jobs=4).fit(*IRIS)
    assert len(seen) == 7
    assert all(module.startswith("joblib") for module in seen)


def test_skops_saves_a_search_with_our_scorers():
    io = pytest.importorskip("skops.io")
    scoring = {"tokens": metrics.token_accuracy_scorer, "whole": metrics.sequence_accuracy_scorer}
    search = SoftmaxMarginSearchCV(ChainSoftmaxMarginTagger(), {"C": [0.01, 0.1]}, cv=2)
    saved = io.dumps(search.set_params(scoring=scoring, refit="tokens").fit(*DATES))
    restored = io.loads(saved, trusted=io.get_untrusted_types(data=saved))
    assert restored.score(*DATES) == search.score(*DATES)
    assert restored.scoring["whole"].get_metadata_routing().score.requests["sample_weight"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@parametrize_with_checks([SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), {"C": [0.1, 1]}, cv=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_failures():
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), {"C": [-1, 1]}, cv=2)
    with pytest.warns(FitFailedWarning, match="2 fits failed out of a total of 4"):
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


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "dask", "threading"])
def test_the_default_search_is_the_same_on_any_workers(backend, request):
    if backend == "dask":
        request.getfixturevalue("cluster")
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(random_state=0), cv=3)
    expected = search.set_params(scoring="neg_log_loss").fit(*IRIS).cv_results_
    with joblib.parallel_config(backend=backend):
        results = search.set_params(n_jobs=2).fit(*IRIS).cv_results_
    for key in "mean_test_score", "rank_test_score", "n_folds":
        np.testing.assert_allclose(results[key], expected[key])


@pytest.mark.slow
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


def _by_hand(model, X, y):
    return model.predict_proba(X).max()


@pytest.mark.parametrize(
    ("scoring", "has_inf"),
    [
        ("neg_log_loss", False),
        (["accuracy", "neg_brier_score"], False),
        ({"loss": metrics.make_token_scorer("neg_log_loss")}, False),
        (_by_hand, False),
        ("roc_auc", True),
        (None, True),
    ],
)
def test_the_default_candidates_can_be_scored(scoring, has_inf):
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), scoring=scoring, cv=2, refit=False)
    results = search.set_params(error_score="raise").fit(IRIS[0], IRIS[1] == 1).cv_results_
    assert (np.inf in list(results["param_beta"])) == has_inf


def test_a_loss_without_probabilities_cannot_be_searched_by_them():
    search = SoftmaxMarginSearchCV(
        SoftmaxMarginClassifier(loss="max_margin"), scoring="neg_log_loss"
    )
    with pytest.raises(ValueError, match="needs probabilities"):
        search.fit(*IRIS)


@pytest.mark.parametrize("routed", [False, True])
def test_groups_need_no_splitter(routed):
    groups = np.tile(np.arange(20), 3)
    search = SoftmaxMarginSearchCV(SoftmaxMarginClassifier(), {"C": [1]})
    with config_context(enable_metadata_routing=routed):
        assert search.fit(np.eye(20)[groups], groups % 2).best_score_ == 1
        assert search.fit(np.eye(20)[groups], groups % 2, groups=groups).best_score_ < 0.6


def test_sorted_data_is_searched_as_well_as_any():
    X = np.eye(3).repeat(6, axis=0)
    sequences, tags = X[:, np.newaxis].repeat(2, axis=1), X.argmax(axis=1)[:, np.newaxis] * [1, 1]
    for model, data in [
        (ChainSoftmaxMarginTagger(), (sequences, tags)),
        (MultiLabelSoftmaxMarginClassifier(), (X, X.astype(int))),
    ]:
        assert SoftmaxMarginSearchCV(model, {"C": [10]}, cv=3).fit(*data).best_score_ == 1
