"""Fits reach the optimum and prove it: against peers, other solvers and known values."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin.datasets import load_ocr_letters, make_digit_dates
from tests._estimators.enumeration import (
    ALL_KINDS,
    intercept_penalty,
    make_data,
    objective,
    smooth_gradient,
    weights_of,
)

BETAS = [0.01, 0.1, 1, 10, 100, 1e6, np.inf]
convex_kinds = pytest.mark.parametrize("kind", ["classifier", "tagger", "graph", "label sets"])


def assert_agree_within_gaps(*models):
    highest_bound = max(model.objective_ - model.dual_gap_ for model in models)
    assert highest_bound <= min(model.objective_ for model in models) * (1 + 1e-12)


@convex_kinds
@pytest.mark.parametrize("beta", [0.01, 1, 30, 1e6, np.inf])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_solvers_agree_and_report_their_objective(kind, beta, l1_ratio):
    X, y = make_data(kind)
    weight = np.linspace(0, 3, len(y))
    model = ALL_KINDS[kind](beta=beta, C=0.7, cost={0: {1: 3}}, l1_ratio=l1_ratio, random_state=0)
    solvers = ["auto", "dual", "newton", "lbfgs"]
    fits = [clone(model).set_params(solver=solver).fit(X, y, weight) for solver in solvers]
    for fit in fits:
        assert_allclose(fit.objective_, objective(fit, X, y, weight), rtol=1e-10)
        assert 0 <= fit.dual_gap_ <= fit.tol * fit.objective_
        assert {len(column) for column in fit.history_.values()} == {fit.n_iter_}
    assert_agree_within_gaps(*fits)


@convex_kinds
@pytest.mark.parametrize("solver", ["dual", "newton", "lbfgs", "online"])
@pytest.mark.parametrize("beta", [1, 1e4, np.inf])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_an_unfinished_fit_warns_with_a_true_gap(kind, solver, beta, l1_ratio):
    X, y = make_data(kind, n=30)
    model = ALL_KINDS[kind](beta=beta, l1_ratio=l1_ratio, random_state=0)
    best = clone(model).fit(X, y)
    for max_iter in 1, 3:
        model.set_params(solver=solver, max_iter=max_iter, tol=0)
        with pytest.warns(ConvergenceWarning) as caught:
            model.fit(X, y)
        assert f"duality gap of {model.dual_gap_:.3g}" in str(caught[0].message)
        assert caught[0].filename == __file__
        assert model.n_iter_ == max_iter
        assert_agree_within_gaps(model, best)


@pytest.mark.parametrize(("beta", "tol"), [(300, 1e-3), (1000, 1e-3), (1e4, 1e-4)])
@pytest.mark.parametrize("seed", [0, 6])
def test_the_dual_converges_where_the_entropy_is_just_above_the_tolerance(beta, tol, seed):
    X, y = make_digit_dates(30, random_state=0)
    model = ChainSoftmaxMarginTagger(beta=beta, tol=tol, solver="dual", random_state=seed)
    model.set_params(max_iter=2000).fit(X, y)
    assert model.dual_gap_ <= tol * model.objective_


def test_a_sharp_loss_converges_from_the_weights_of_another_solver():
    X, y = make_digit_dates(15, random_state=0)
    model = ChainSoftmaxMarginTagger(beta=5, C=0.01, cost=10, random_state=0, warm_start=True)
    rough = copy.deepcopy(model.set_params(solver="lbfgs").fit(X, y))
    assert_agree_within_gaps(rough, model.set_params(solver="dual", tol=1e-6).fit(X, y))


@convex_kinds
@pytest.mark.parametrize("beta", [1, np.inf])
def test_stochastic_gradient_converges(kind, beta):
    X, y = make_data(kind, n=40)
    model = ALL_KINDS[kind](beta=beta, C=0.1, tol=1e-2, random_state=0)
    assert_agree_within_gaps(clone(model).fit(X, y), model.set_params(solver="online").fit(X, y))


@convex_kinds
@pytest.mark.parametrize("loss", ["risk", "jensen_risk"])
def test_risks_descend_from_the_likelihood_to_a_stationary_point(kind, loss):
    X, y = make_data(kind)
    model = ALL_KINDS[kind](loss=loss, tol=1e-10, random_state=0).fit(X, y)
    assert_allclose(model.objective_, objective(model, X, y))
    assert_allclose(smooth_gradient(model, X, y), 0, atol=1e-4)
    start = ALL_KINDS[kind](loss="log_likelihood", tol=1e-10).fit(X, y).set_params(loss=loss)
    assert model.history_["objective"][0] < objective(start, X, y)
    assert not hasattr(model, "dual_gap_")
    # Free intercepts make flat valleys, in which two solvers end at different places.
    online = (
        clone(model.set_params(fit_intercept=False).fit(X, y))
        .set_params(solver="online", tol=1e-4)
        .fit(X, y)
    )
    assert_allclose(online.objective_, model.objective_, rtol=0.02)


@convex_kinds
@pytest.mark.parametrize("l1_ratio", [0.5, 0.99, 1])
def test_l1_meets_the_conditions_of_optimality(kind, l1_ratio):
    X, y = make_data(kind, n_features=8)
    model = ALL_KINDS[kind](C=0.5, l1_ratio=l1_ratio, tol=1e-7, random_state=0).fit(X, y)
    force, is_intercept = -model.C * smooth_gradient(model, X, y), intercept_penalty(model, X)[2]
    assert_allclose(force[is_intercept], 0, atol=2e-3)
    w, force = weights_of(model)[~is_intercept], force[~is_intercept]
    assert 0 < np.count_nonzero(w) < len(w)
    assert_allclose(force[w != 0], l1_ratio * np.sign(w[w != 0]), atol=2e-3)
    assert np.abs(force[w == 0]).max() <= l1_ratio + 2e-3


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_classifier_equals_logistic_regression(n_classes, container):
    X, y = load_iris(return_X_y=True)
    X, y = container(scale(X)[y >= 3 - n_classes]), y[y >= 3 - n_classes]
    model = SoftmaxMarginClassifier(cost=None, fit_intercept=False, tol=1e-12).fit(X, y)
    peer = LogisticRegression(C=2 if n_classes == 2 else 1, fit_intercept=False, tol=1e-10)
    assert_allclose(model.coef_, peer.fit(X, y).coef_, atol=1e-5)
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-4)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)


# Beyond two classes, the peer's count of iterations is unreliable, and its warning with it.
# Had it not converged, the weights would differ.
@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_equals_crammer_singer(n_classes):
    X, y = load_iris(return_X_y=True)
    X, y = scale(X)[y >= 3 - n_classes], y[y >= 3 - n_classes]
    shared = {"C": 0.3, "fit_intercept": False, "class_weight": {1: 2}, "tol": 1e-9}
    model = SoftmaxMarginClassifier(beta=np.inf, **shared).fit(X, y)
    peer = LinearSVC(multi_class="crammer_singer", max_iter=10**6, **shared).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-3)


def test_with_an_intercept_it_equals_the_support_vector_machine():
    X, y = load_iris(return_X_y=True)
    model = SoftmaxMarginClassifier(beta=np.inf, C=0.3, tol=1e-9).fit(X[y > 0], y[y > 0])
    peer = SVC(kernel="linear", C=0.6, tol=1e-9).fit(X[y > 0], y[y > 0])
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("c1", [0, 0.1])
def test_tagger_equals_crfsuite(c1):
    crfsuite = pytest.importorskip("sklearn_crfsuite")
    X, y = make_data("tagger", n=40, labels=["a", "b", "c"])
    X = [[{"size": a * a, "sign": str(b > 0), "bin": str(round(c))} for a, b, c in x] for x in X]
    peer = crfsuite.CRF(
        c1=c1,
        c2=0.1,
        all_possible_states=True,
        all_possible_transitions=True,
        delta=0,
        epsilon=1e-8,
    ).fit(X, y)
    C = 1 / (c1 + 2 * 0.1)
    model = ChainSoftmaxMarginTagger(C=C, l1_ratio=c1 * C, cost=0, fit_intercept=False, tol=1e-10)
    model.fit(X, y)
    assert_allclose(model.objective_, peer.training_log_.last_iteration["loss"], rtol=1e-6)
    assert model.predict(X).tolist() == list(map(list, peer.predict(X)))
    marginals = [[token[k] for k in "abc"] for x in peer.predict_marginals(X) for token in x]
    assert_allclose(np.vstack(model.predict_proba(X)), marginals, atol=1e-4)


def assert_predicts_as_a_tighter_fit(model, X, y, X_test):
    predicted = np.hstack(model.fit(X, y).predict(X_test))
    tight = clone(model).set_params(tol=model.tol / 30).fit(X, y)
    assert np.mean(predicted != np.hstack(tight.predict(X_test))) <= 0.02
    assert_agree_within_gaps(model, tight)


@pytest.mark.slow
@pytest.mark.parametrize("load", [load_digits, load_wine, load_breast_cancer])
@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_grid_on_unscaled_tables(load, beta, C):
    X, y = load(return_X_y=True)
    model = SoftmaxMarginClassifier(beta=beta, C=C, random_state=0)
    assert_predicts_as_a_tighter_fit(model, X, y, X)


@pytest.mark.parametrize("beta", [1e-6, *BETAS])
def test_separable_features_of_size_a_million(beta):
    X, y = 1e6 * np.array([[1, 0], [2, 1], [0, 1], [-1, 3], [-1, -1]]), [0, 0, 1, 1, 2]
    assert_array_equal(SoftmaxMarginClassifier(beta=beta).fit(X, y).predict(X), y)
    tagger = ChainSoftmaxMarginTagger(beta=beta, random_state=0).fit([X[:3], X[3:]], [y[:3], y[3:]])
    assert tagger.predict([X[:3], X[3:]]).tolist() == [y[:3], y[3:]]


@pytest.fixture(scope="module")
def ocr_folds(data_dir):
    X, y, folds = load_ocr_letters(data_dir / "ocr" / "letter.data.gz", return_folds=True)
    return [[[of[n] for n in np.flatnonzero(folds == k)] for of in (X, y)] for k in (0, 1)]


@pytest.mark.parametrize(("C", "cost", "optimum"), [(1, 0, 1666.86), (1 / 3, 1, 3945.51)])
def test_known_optima_on_ocr(ocr_folds, C, cost, optimum):
    """They penalise the intercepts, and the weights of the first and the last letter."""
    X, y = ocr_folds[0]
    X = [np.column_stack([x, np.ones(len(x)), np.eye(len(x))[:, [0, -1]]]) for x in X]
    model = ChainSoftmaxMarginTagger(C=C, cost=cost, fit_intercept=False, tol=1e-6, random_state=0)
    assert_allclose(model.fit(X, y).objective_, optimum, rtol=0, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize("C", [0.01, 1])
def test_grid_on_ocr(ocr_folds, beta, C):
    model = ChainSoftmaxMarginTagger(beta=beta, C=C, random_state=0)
    assert_predicts_as_a_tighter_fit(model, *ocr_folds[0], ocr_folds[1][0])
