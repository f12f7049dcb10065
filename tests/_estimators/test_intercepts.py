"""Intercepts are free: against LogisticRegression, and against shifts of the features."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.linear_model import LogisticRegression

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    FactorGraph,
    MultiLabelSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
)
from tests._estimators.enumeration import ALL_KINDS, make_data

SHIFT = np.array([37.0, 0.0, -2000.0])


def shifted(X):
    if isinstance(X[0], FactorGraph):
        return [FactorGraph(x.features + SHIFT, x.templates) for x in X]
    return [x + SHIFT for x in X] if isinstance(X, list) else X + SHIFT


def assert_same_but_for_the_shift(model, other):
    assert_allclose(other.coef_, model.coef_, atol=1e-3)
    assert_allclose(other.intercept_ + other.coef_ @ SHIFT, model.intercept_, atol=1e-3)


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("parameters", [{}, {"l1_ratio": 1}, {"solver": "dual"}])
def test_a_constant_added_to_a_column_changes_only_the_intercepts(kind, parameters):
    X, y = make_data(kind, n=20)
    model = ALL_KINDS[kind](tol=1e-8, random_state=0, **parameters)
    assert_same_but_for_the_shift(clone(model).fit(X, y), model.fit(shifted(X), y))


@pytest.mark.parametrize("loss", ["softmax_margin", "mira"])
@pytest.mark.parametrize("size", [1, 15])
def test_so_it_is_in_a_stream(loss, size):
    X, y = make_data("classifier", n=30)
    models = [
        SoftmaxMarginClassifier(loss=loss, cost=[[0, 1, 2], [3, 0, 4], [5, 6, 0]]) for _ in "ab"
    ]
    for model, rows in zip(models, (X, shifted(X))):
        for start in range(0, 30, size):
            model.partial_fit(rows[start : start + size], y[start : start + size], [0, 1, 2])
    assert_same_but_for_the_shift(*models)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x[:, np.newaxis],
        lambda x: sp.csr_array(x[:, np.newaxis]),
        lambda x: [{"degrees": each, "ward": "a"} for each in x],
        lambda x: [{"vitals": [each, 0.0], "ward": "a"} for each in x],
    ],
)
@pytest.mark.parametrize("beta", [1, np.inf])
def test_a_tagger_learns_a_fever(form, beta):
    degrees = np.random.default_rng(0).normal(37, 0.5, (60, 5))
    X, y = list(map(form, degrees)), degrees > 37.3
    assert ChainSoftmaxMarginTagger(beta=beta, random_state=0).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "dual"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_strong_penalty_keeps_the_share_of_a_rare_class(solver, l1_ratio):
    X, y = np.random.default_rng(0).normal(5, 1, (1000, 3)), np.arange(1000) < 30
    model = SoftmaxMarginClassifier(C=0.001, cost=None, solver=solver, l1_ratio=l1_ratio, tol=1e-5)
    probabilities = model.set_params(random_state=0).fit(X, y).predict_proba(X)
    assert probabilities[:, 1].mean() == pytest.approx(0.03, abs=1e-3)


def test_so_does_a_stream_and_each_of_several_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, 1, (20_000, 3)), rng.random((20_000, 2)) < [0.03, 0.8]
    stream = SoftmaxMarginClassifier(C=0.001, cost=None, l1_ratio=0.5).partial_fit(X, y[:, 0])
    assert stream.predict_proba(X)[:, 1].mean() == pytest.approx(0.03, abs=0.005)
    X, y = X[:300], y[:300]
    model = MultiLabelSoftmaxMarginClassifier(C=0.001, cost=None, l1_ratio=0.5, tol=1e-8).fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), y.mean(axis=0), atol=3e-4)


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
@pytest.mark.parametrize("C", [0.001, 1])
def test_probabilities_are_those_of_logistic_regression(load, C):
    X, y = load(return_X_y=True)
    model = SoftmaxMarginClassifier(C=C, cost=None, tol=1e-10).fit(X, y)
    peer = LogisticRegression(C=C * (2 if y.max() == 1 else 1), solver="newton-cholesky", tol=1e-10)
    assert_allclose(model.predict_proba(X), peer.fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "dual"])
def test_a_class_with_no_examples_keeps_a_finite_score(solver):
    X, y = make_data("classifier", n=30)
    model = SoftmaxMarginClassifier(solver=solver, class_weight={2: 0}, random_state=0).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.predict_proba(X)[:, 2].max() < 0.01
