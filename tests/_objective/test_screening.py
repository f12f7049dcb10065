"""Leaving out rare sparse features changes no optimum."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin._estimators import training
from sksoftmargin._objective.screening import screened
from tests._estimators.enumeration import ALL_KINDS, make_data, penalty, total_loss, weights_of


def rare_data(kind, dtype=np.float64):
    """Return the same examples dense and sparse, with columns from common to empty, and y."""
    X, y = make_data(kind, n=40, n_features=24)
    rng, shares = np.random.default_rng(0), np.linspace(0.5, 0, 24) ** 2
    dense = [(x * (rng.random(x.shape) < shares)).astype(dtype) for x in X]
    if kind == "tagger":
        return dense, [sp.csr_array(x) for x in dense], y
    return np.array(dense), sp.csr_array(np.array(dense)), y


def fit_whole(model, *arguments):
    with mock.patch.object(training, "screened", lambda problem: problem):
        return clone(model).fit(*arguments)


@pytest.fixture
def n_dropped(monkeypatch):
    """For each fit, the rows of weights that its solver does not see."""
    counts = []

    def count(problem):
        smaller = screened(problem)
        counts.append(problem.shape[0] - smaller.shape[0])
        return smaller

    monkeypatch.setattr(training, "screened", count)
    return counts


@pytest.mark.parametrize("kind", ["classifier", "tagger", "label sets"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"l1_ratio": 1},
        {"l1_ratio": 0.6, "solver": "dual", "fit_intercept": False},
        {"l1_ratio": 0.6, "solver": "newton"},
        {"l1_ratio": 0.9, "beta": np.inf},
    ],
    ids=str,
)
def test_the_gap_holds_for_the_whole_problem(kind, parameters, n_dropped):
    dense, sparse, y = rare_data(kind)
    weight = np.linspace(0, 2, len(y))
    model = ALL_KINDS[kind](C=0.5, tol=1e-4, random_state=0, **parameters)
    whole, model = fit_whole(model, sparse, y, weight), model.fit(sparse, y, weight)
    assert n_dropped[0] > 3 and model.coef_.any()
    uncentred = penalty(model, [0 * x for x in dense], weight)
    assert_allclose(
        model.objective_, total_loss(model, dense, y, weight)[0] + uncentred, rtol=1e-10
    )
    assert model.objective_ - model.dual_gap_ <= whole.objective_
    assert whole.objective_ - whole.dual_gap_ <= model.objective_


@pytest.mark.parametrize(("value", "weight"), [(1.0, 1.2), (-1.2, 1.0)])
def test_a_feature_just_beyond_the_threshold_gets_its_weight(value, weight, n_dropped):
    """Its one row is of a rare class, so the slope is nearly all that the rule allows."""
    X, y = sp.csr_array(([value], ([0], [0])), shape=(100, 1)), [1] + [0] * 99
    model = SoftmaxMarginClassifier(l1_ratio=1, cost=None, tol=1e-8)
    assert model.fit(X, y, [weight] + [1] * 99).coef_.any()
    assert not model.set_params(C=0.8).fit(X, y, [weight] + [1] * 99).coef_.any()
    assert n_dropped == [0, 1]


def test_transition_features_keep_their_rows(n_dropped):
    _, sparse, y = rare_data("tagger")
    model = ChainSoftmaxMarginTagger(l1_ratio=0.7, transition_features=[0, 1, 20], tol=1e-9)
    whole, model = fit_whole(model, sparse, y), model.fit(sparse, y)
    assert n_dropped[0] > 0 and model.transition_coef_.any()
    assert_allclose(weights_of(model), weights_of(whole), atol=2e-3)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@pytest.mark.parametrize("beta", [1, np.inf])
def test_a_warm_start_loses_and_regains_features(kind, beta, n_dropped):
    _, sparse, y = rare_data(kind)
    model = ALL_KINDS[kind](beta=beta, l1_ratio=0.8, solver="dual", warm_start=True, random_state=0)
    for C in 2, 1e-3, 0.3, 2:
        model.set_params(C=C).fit(sparse, y)
        assert_allclose(model.objective_, fit_whole(model, sparse, y).objective_, rtol=1e-3)
    first, least, more, last = n_dropped
    assert least > more > first == last


def test_float32_early_stopping_and_more_batches(n_dropped):
    dense, sparse, y = rare_data("tagger", np.float32)
    model = ChainSoftmaxMarginTagger(C=0.5, l1_ratio=0.9, random_state=0)
    model.fit(sparse, y, X_val=sparse, y_val=y)
    assert n_dropped[0] > 3
    assert model.score(dense, y) == model.history_["validation_score"].max()
    assert_array_equal(model.partial_fit(sparse, y).coef_.shape, (3, 24))
