"""The estimators inside scikit-learn, whose own checks skip those that take no table."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    ParameterGrid,
    cross_val_predict,
    cross_validate,
    learning_curve,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    Sequences,
    SoftmaxMarginClassifier,
)
from sksoftmargin.features import Tokenwise
from tests._estimators.enumeration import ALL_KINDS, KINDS, make_data, weights_of


@estimator_checks.parametrize_with_checks([SoftmaxMarginClassifier()])
def test_the_classifier_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_classifier_checks_column_names():
    estimator_checks.check_dataframe_column_names_consistency("", SoftmaxMarginClassifier())


@pytest.mark.parametrize("kind", ["tagger", "bags", "graph"])
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ],
)
def test_parameter_conventions(kind, check):
    check(kind, ALL_KINDS[kind]())


@pytest.fixture(params=["ragged", "equal lengths", "3-D array", "Sequences", "dicts"])
def data(request):
    X, y = make_data("tagger", n=36)
    if request.param in ("equal lengths", "3-D array"):
        X, y = np.vstack(X)[:72].reshape(36, 2, 3), np.hstack(y)[:72].reshape(36, 2)
        return (X, y) if request.param == "3-D array" else (list(X), y.tolist())
    if request.param == "Sequences":
        return Sequences(np.vstack(X), list(map(len, X))), y
    if request.param == "dicts":
        return [[dict(zip("abc", token)) for token in x] for x in X], y
    return X, y


def folds(X, y):
    """Yield the training and test data of three folds, split without scikit-learn's indexing."""
    for rows in KFold(3).split(range(len(y))):
        yield [([X[n] for n in part.tolist()], [y[n] for n in part]) for part in rows]


def test_cross_validation_and_learning_curve(data):
    model = ChainSoftmaxMarginTagger(random_state=0)
    assert not is_classifier(model)
    fits = [(clone(model).fit(*train), test) for train, test in folds(*data)]
    predicted = [labels for fit, test in fits for labels in fit.predict(test[0])]
    assert cross_val_predict(model, *data, cv=3).tolist() == predicted
    _, _, scores = learning_curve(model, *data, cv=3, train_sizes=[0.5, 1.0], error_score="raise")
    assert_allclose(scores[-1], [fit.score(*test) for fit, test in fits])


def test_parallel_searches(data):
    model = ChainSoftmaxMarginTagger(n_jobs=2, random_state=0)
    grid = {"beta": [0.1, np.inf], "C": [0.01, 1]}
    # In this process first, so that the workers find the kernels compiled.
    candidates = [clone(model).set_params(**parameters) for parameters in ParameterGrid(grid)]
    scores = [
        [each.fit(*train).score(*test) for train, test in folds(*data)] for each in candidates
    ]
    search = GridSearchCV(model, grid, cv=3, n_jobs=2, error_score="raise").fit(*data)
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(scores, axis=1))
    halving = HalvingGridSearchCV(
        model, grid, cv=3, min_resources=18, factor=2, n_jobs=2, error_score="raise", random_state=0
    ).fit(*data)
    assert halving.n_resources_ == [18, 36]
    best = model.set_params(**halving.best_params_).fit(*data)
    assert halving.predict(data[0]).tolist() == best.predict(data[0]).tolist()


def test_routed_sample_weight(data):
    weight = np.linspace(0.1, 5, 36)
    with sklearn.config_context(enable_metadata_routing=True):
        model = ChainSoftmaxMarginTagger(random_state=0).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        results = cross_validate(model, *data, cv=3, params={"sample_weight": weight})
    train, test = next(folds(*data))
    expected = model.fit(*train, weight[12:]).score(*test, weight[:12])
    assert_allclose(results["test_score"][0], expected)


@pytest.mark.parametrize("kind", ["tagger", "bags"])
def test_pipeline(kind):
    X, y = make_data(kind)
    pipeline = make_pipeline(Tokenwise(StandardScaler()), KINDS[kind](random_state=0)).fit(X, y)
    scaled = list(map(StandardScaler().fit(np.vstack(X)).transform, X))
    model = KINDS[kind](random_state=0).fit(scaled, y)
    assert_allclose(weights_of(pipeline[-1]), weights_of(model), atol=1e-6)
    assert pipeline.predict(X).tolist() == model.predict(scaled).tolist()


@pytest.mark.parametrize("kind", ["graph", "label sets"])
def test_graphs_and_label_sets_go_through_cross_validation(kind):
    X, y = make_data(kind, n=36)
    model = ALL_KINDS[kind](random_state=0)
    expected = [model.fit(*train).score(*test) for train, test in folds(X, y)]
    assert_allclose(cross_validate(model, X, y, cv=KFold(3))["test_score"], expected)


def test_bags_go_through_cross_validation():
    X, y = make_data("bags", n=36)
    model = MultiInstanceSoftmaxMarginClassifier(random_state=0)
    found = cross_val_predict(model, X, y, cv=KFold(3), method="predict_proba")
    expected = [model.fit(*train).predict_proba(test[0]) for train, test in folds(X, y)]
    assert_array_equal(found, np.vstack(expected))


def test_calibration_gives_the_svm_probabilities():
    X, y = make_data("classifier", n=90)
    model = CalibratedClassifierCV(SoftmaxMarginClassifier(beta=np.inf), cv=3).fit(X, y)
    assert model.predict_proba(X)[np.arange(90), y].mean() > 0.4
