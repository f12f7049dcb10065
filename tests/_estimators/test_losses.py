"""The seven losses, their gradients, and the identities and bounds among them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sksoftmargin._estimators.objective import fitted_problem
from tests._estimators.enumeration import (
    KINDS,
    distribution,
    enumerate_labellings,
    make_data,
    random_model,
    set_weights,
    smooth_gradient,
    weights_of,
)

SMOOTH = ["softmax_margin", "log_likelihood", "risk", "jensen_risk"]
HARD = ["max_margin", "perceptron", "mira"]
seeds = st.integers(0, 2**32)
every_kind = pytest.mark.parametrize("kind", KINDS)


def random_case(kind, seed, is_partial=False, **parameters):
    rng = np.random.default_rng(seed)
    cost = rng.uniform(0.1, 3, (3, 3)) * (1 - np.eye(3))
    model = random_model(kind, seed, cost=cost, **parameters)
    X, y = make_data(kind, seed, n=3)
    if is_partial and kind == "tagger":
        y = [[[k, None, {k, (k + 1) % 3}][rng.integers(3)] for k in labels] for labels in y]
    return model, X, y


def gradient_of(model, X, y):
    """Return the gradient that the solvers see, in the order of ``weights_of``."""
    problem, weights = fitted_problem(model, X, y, None)
    gradient = problem.evaluate(weights, problem.beta).gradient
    n_features = model.n_features_in_
    return np.concatenate([gradient[:n_features].T.ravel(), gradient[n_features:].ravel()])


@every_kind
@settings(max_examples=25)
@given(
    seed=seeds,
    beta=st.sampled_from([1, 1e-6, 0.1, 10, 1e6, np.inf]),
    n_hidden_states=st.sampled_from([1, 2]),
    is_partial=st.booleans(),
)
def test_losses_and_gradients_match_enumeration(kind, seed, beta, n_hidden_states, is_partial):
    model, X, y = random_case(kind, seed, is_partial, beta=beta, n_hidden_states=n_hidden_states)
    labellings = [enumerate_labellings(model, x) for x in X]
    for loss in HARD + (SMOOTH if beta < np.inf else ["softmax_margin"]):
        values, gradients = zip(*(of.loss(labels, loss, beta) for of, labels in zip(labellings, y)))
        assert_allclose(model.example_losses(X, y, loss), values, atol=1e-10 + 1e-14 / beta)
        model.set_params(loss=loss)
        assert_allclose(gradient_of(model, X, y), sum(gradients), atol=1e-8, err_msg=loss)


@every_kind
@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("is_hidden", [False, True])
def test_gradients_match_finite_differences(kind, loss, is_hidden):
    model, X, y = random_case(kind, 0, is_hidden, beta=2, loss=loss, n_hidden_states=1 + is_hidden)
    w, gradient = weights_of(model), gradient_of(model, X, y)
    for step in 1e-6 * np.random.default_rng(0).standard_normal((3, len(w))):
        up, down = (set_weights(model, at).example_losses(X, y) for at in (w + step, w - step))
        assert_allclose(np.sum(up - down) / 2, gradient @ step, rtol=1e-5)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@given(seed=seeds, beta=st.sampled_from([1, 1e-3, 0.1, 10, 1e4]))
def test_identities_and_bounds(kind, seed, beta):
    model, X, y = random_case(kind, seed, beta=beta)
    margin, likelihood, risk, jensen, hinge = (
        model.example_losses(X, y, loss) for loss in [*SMOOTH, "max_margin"]
    )
    labellings = [enumerate_labellings(model, x) for x in X]
    cost_of_best = [of.costs(labels)[of.scores.argmax()] for of, labels in zip(labellings, y)]
    assert_allclose(margin, likelihood + jensen, atol=1e-9)
    assert (jensen >= risk - 1e-9).all()
    assert (margin >= hinge - 1e-9).all()
    assert (hinge >= np.array(cost_of_best) - 1e-9).all()
    assert (margin - hinge <= np.log([len(of.scores) for of in labellings]) / beta + 1e-9).all()


@every_kind
@pytest.mark.parametrize("beta", [0.1, 5, np.inf])
@pytest.mark.parametrize("n_hidden_states", [1, 2])
def test_posterior_matches_enumeration(kind, beta, n_hidden_states):
    model, X, y = random_case(kind, 1, True, beta=beta, n_hidden_states=n_hidden_states)
    for x, labels, found in zip(X, y, model.posterior(X, y)):
        of = enumerate_labellings(model, x)
        expected = of.marginals(distribution(of.scores + of.costs(labels), beta))
        assert_allclose(np.atleast_2d(found), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@pytest.mark.parametrize("solver", ["dual", "newton"])
def test_weights_equal_their_dual_expression(kind, solver):
    X, y = make_data(kind)
    model = KINDS[kind](beta=2, C=0.5, solver=solver, tol=1e-12, random_state=0).fit(X, y)
    assert_allclose(model.C * smooth_gradient(model, X, y), 0, atol=1e-5)
    gold = np.eye(3)[np.hstack(y)]
    residuals = gold - np.vstack(list(model.posterior(X, y)))
    centred = np.vstack(X) - np.vstack(X).mean(axis=0)
    assert_allclose(model.coef_, model.C * residuals.T @ centred, atol=1e-5)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@pytest.mark.parametrize("beta", [0.05, 8])
def test_scaling_identity(kind, beta):
    X, y = make_data(kind)
    model = KINDS[kind](beta=beta, C=2, cost=1.5, tol=1e-12).fit(X, y)
    unit = KINDS[kind](beta=1, C=2 * beta, cost=1.5 * beta, tol=1e-12).fit(X, y)
    assert_allclose(beta * weights_of(model), weights_of(unit), atol=1e-4)
    assert_allclose(beta * model.objective_, unit.objective_, rtol=1e-9)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
def test_the_ends_of_beta_are_the_crf_and_the_svm(kind):
    X, y = make_data(kind)

    def fitted(**parameters):
        return weights_of(KINDS[kind](tol=1e-8, random_state=0, **parameters).fit(X, y))

    crf, svm = fitted(loss="log_likelihood", C=2), fitted(loss="max_margin")
    assert_allclose(fitted(cost=0, C=2), crf, atol=1e-3)
    assert_allclose(1e-6 * fitted(beta=1e-6, C=2e6), crf, atol=1e-3)
    assert_allclose(fitted(beta=np.inf), svm, atol=1e-3)
    assert_allclose(fitted(beta=1e6), svm, atol=1e-3)
