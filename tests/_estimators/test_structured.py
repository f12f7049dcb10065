import itertools
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint, minimize
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.utils import estimator_checks

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier, SoftmaxMarginSearchCV
from sksoftmargin import StructuredSoftmaxMarginEstimator as Estimator
from sksoftmargin.inspection import explain_prediction, top_features
from sksoftmargin.structures import Candidates
from tests._estimators.enumeration import distribution, make_data, soft_maximum
from tests._estimators.user_structures import Chain, Subsets, SubsetsByArgmax, make_subsets

X, y = make_subsets()


def differences(structure, X, y):
    """Yield the features of each output less those of the true one, and the outputs' costs."""
    for x, output in zip(X, y):
        parts = structure.outputs(x)
        yield (parts - structure.encode(x, output)) @ x, parts @ structure.cost(x, output)


def least_objective(structure, X, y, beta):
    terms = list(differences(structure, X, y))
    if beta < np.inf:

        def objective(w):
            value = sum(soft_maximum(phi @ w + cost, beta) for phi, cost in terms)
            gradient = sum(distribution(phi @ w + cost, beta) @ phi for phi, cost in terms)
            return value + w @ w / 2, gradient + w

        return minimize(objective, np.zeros(3), jac=True, tol=1e-11).fun
    # The weights, and then a slack for each example.
    owner = np.repeat(np.eye(len(X)), [len(cost) for _, cost in terms], axis=0)
    phi, cost = map(np.concatenate, zip(*terms))
    return minimize(
        lambda v: v[:3] @ v[:3] / 2 + v[3:].sum(),
        np.zeros(3 + len(X)),
        constraints=LinearConstraint(np.hstack([-phi, owner]), cost),
        tol=1e-10,
    ).fun


@pytest.mark.parametrize("beta", [1e-3, 1, 50, 1e4, np.inf])
@pytest.mark.parametrize("solver", ["auto", "dual", "lbfgs"])
def test_the_gap_bounds_the_true_one(beta, solver):
    model = Estimator(Subsets(), beta=beta, solver=solver, random_state=0).fit(X, y)
    losses = [soft_maximum(phi @ model.coef_ + D, beta) for phi, D in differences(Subsets(), X, y)]
    assert_allclose(model.example_losses(X, y), losses, rtol=1e-12, atol=1e-12)
    assert_allclose(model.objective_, sum(losses) + model.coef_ @ model.coef_ / 2)
    least, history = least_objective(Subsets(), X, y, beta), model.history_
    assert -1e-6 <= model.objective_ - least <= model.dual_gap_ + 1e-6
    assert model.dual_gap_ <= model.tol * model.objective_
    assert np.all((history["objective"] - history["dual_gap"])[history["is_exact"]] <= least + 1e-6)


@pytest.mark.parametrize("beta", [0.1, 3, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_classes_as_candidates_reach_the_classifiers_optimum(beta, form):
    rows, labels = make_data("classifier", n=20)
    cost = np.array([[0, 1, 3], [2, 0, 0.5], [1, 4, 0]])
    options = {"beta": beta, "tol": 1e-6, "random_state": 0}
    peer = SoftmaxMarginClassifier(cost=cost, fit_intercept=False, **options).fit(rows, labels)
    lists = [form(np.kron(np.eye(3), row)) for row in rows]
    model = Estimator(Candidates(), **options).fit(lists, cost[labels] + 7)
    assert abs(model.objective_ - peer.objective_) <= max(model.dual_gap_, peer.dual_gap_) + 1e-12
    assert_allclose(model.coef_, peer.coef_.ravel(), atol=1e-2)
    assert_array_equal(model.predict(lists), peer.predict(rows))
    assert_allclose(model.score(lists, cost[labels]), -cost[labels, peer.predict(rows)].mean())
    assert model.score(lists, labels) == pytest.approx(peer.score(rows, labels) - 1)


@pytest.mark.parametrize("beta", [0.1, 3, np.inf])
def test_a_chain_of_ones_own_reaches_the_taggers_optimum(beta):
    X, y = make_data("tagger", n=8, max_length=3)
    options = {"beta": beta, "C": 0.3, "tol": 1e-4, "random_state": 0}
    peer = ChainSoftmaxMarginTagger(fit_intercept=False, **options).fit(X, y)
    model = Estimator(Chain(), **options).fit(X, y)
    assert abs(model.objective_ - peer.objective_) <= max(model.dual_gap_, peer.dual_gap_) + 1e-12
    model.coef_ = np.append(peer.coef_, peer.transition_)
    assert_allclose(model.example_losses(X, y), peer.example_losses(X, y), atol=1e-10)


@pytest.mark.parametrize("loss", ["max_margin", "perceptron", "mira"])
def test_argmax_alone_trains(loss):
    X, y = make_subsets(noise=0.0)
    model = Estimator(SubsetsByArgmax(), loss=loss, C=100, max_iter=500, random_state=0).fit(X, y)
    assert model.predict(X).tolist() == y
    assert not hasattr(model, "predict_proba")


def test_argmax_alone_refuses_a_finite_beta_and_is_searched_without_one():
    with pytest.raises(ValueError, match="needs the method marginals, which SubsetsByArgmax lacks"):
        Estimator(SubsetsByArgmax()).fit(X, y)
    search = SoftmaxMarginSearchCV(Estimator(SubsetsByArgmax()), extra_grid={"C": [1]}, cv=2)
    assert search.fit(X, y).cv_results_["params"] == [{"C": 1, "beta": np.inf}]


@pytest.mark.parametrize("loss", ["risk", "jensen_risk"])
def test_the_risks_of_candidates(loss):
    costs = [np.abs(x[:, 0] - x[:, 1]) - np.abs(x[:, 0] - x[:, 1]).min() for x in X]
    model = Estimator(Candidates(), loss=loss, random_state=0).fit(X, costs)
    masses = [distribution(x @ model.coef_, 1) for x in X]
    assert_allclose(np.hstack(model.predict_proba(X)), np.hstack(masses))
    expected = [p @ D if loss == "risk" else np.log(p @ np.exp(D)) for p, D in zip(masses, costs)]
    assert_allclose(model.example_losses(X, costs), expected, atol=1e-12)


def test_the_cost_is_a_factor_in_training_alone():
    model = Estimator(Subsets(), cost=3, random_state=0).fit(X, y)
    costs = [3 * Subsets().cost(x, output) for x, output in zip(X, y)]
    given = Estimator(Subsets(), random_state=0).fit(X, y, sample_cost=costs)
    assert_allclose(model.coef_, given.coef_)
    predicted = map(Subsets().encode, X, model.predict(X))
    paid = [cost @ parts / 3 for cost, parts in zip(costs, predicted)]
    assert_allclose(model.score(X, y, range(len(X))), -np.average(paid, weights=range(len(X))))


def test_a_warm_start_keeps_no_dual_variables_of_other_outputs():
    model = Estimator(Subsets(most=5), beta=np.inf, solver="dual", warm_start=True, random_state=0)
    cold = model.fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ < cold
    model.set_params(structure__most=2).fit(X, y)
    assert model.objective_ - model.dual_gap_ <= least_objective(Subsets(), X, y, np.inf) + 1e-6


def test_searches():
    grid = {"beta": [0.5, np.inf], "structure__most": [2, 3]}
    model = Estimator(Subsets(), tol=1e-3, random_state=0)
    options = {
        "cv": KFold(2),
        "scoring": lambda fitted, X, y: fitted.objective_,
        "error_score": "raise",
    }
    ours, theirs = (
        search(model, grid, **options).fit(X, y).cv_results_["mean_test_score"]
        for search in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert_allclose(ours, theirs, rtol=2e-3)
    assert len(set(ours)) == 4
    assert cross_val_predict(model, X, y, cv=2)[0] == model.fit(X[6:], y[6:]).predict(X)[0]


def test_a_plain_local_class_is_cloned_and_warm_started():
    class Plain(Subsets):
        def __init__(self, *sizes):
            self.most, self.lock = max(sizes), lambda: None

    model = clone(Estimator(Plain(1, 2), warm_start=True)).fit(X, y).fit(X, y)
    assert_allclose(model.objective_, least_objective(Subsets(), X, y, 1), rtol=1e-3)
    assert "Plain()" in repr(model)


def test_streaming_stopping_pruning_and_inspection():
    wide = [np.pad(x, [(0, 0), (1, 0)]) for x in X]
    streamed = Estimator(Subsets())
    for _ in range(3):
        streamed.partial_fit(wide, y)
    with pytest.raises(ValueError, match="no classes"):
        streamed.partial_fit(wide, y, classes=[0, 1])
    stopped = Estimator(Subsets()).fit(wide, y, X_val=wide, y_val=y)
    assert stopped.score(wide, y) == stopped.history_["validation_score"].max()
    predicted = streamed.predict(wide).tolist()
    assert streamed.prune().coef_.shape == (3,)
    assert streamed.predict(wide).tolist() == predicted
    n = np.argmax(list(map(len, predicted)))
    expected = streamed.decision_function(wide)[n][predicted[n]].sum()
    assert_allclose(explain_prediction(streamed, wide, n).score, expected)
    assert top_features(streamed, n=1)["part"][0][1] == streamed.coef_.max()


def test_saving():
    model = Estimator(Subsets(), warm_start=True).fit(X, y)
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    for copy in pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted):
        assert copy.predict(X).tolist() == model.predict(X).tolist()
        assert_allclose(copy.fit(X, y).objective_, model.objective_, rtol=1e-3)


def test_examples_without_parts_and_other_containers():
    model = Estimator(Subsets(), random_state=0)
    expected = model.fit(X, y).objective_
    model.fit(pd.Series([X[0][:0], *X]), iter([[], *y]))
    assert_allclose(model.objective_, expected)
    assert model.predict([X[0][:0]]).tolist() == [[]]
    assert model.predict([]).shape == (0,)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("solver", ["dual", "lbfgs", "online"])
@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_comes_through_as_itself(n_jobs, solver, kind, monkeypatch):
    monkeypatch.setattr("sksoftmargin._compile.threads._WORK_PER_THREAD", 1)
    error, calls = kind("mine"), itertools.count()

    class Failing(Subsets):
        def marginals(self, x, scores):
            if x is X[-1] and next(calls) == 2:
                raise error
            return super().marginals(x, scores)

    model = Estimator(Failing(), solver=solver, n_jobs=n_jobs, tol=1e-2, random_state=0)
    with pytest.raises(kind) as caught:
        model.fit(X, y)
    assert caught.value is error
    assert not hasattr(model, "n_features_in_")
    assert_allclose(model.fit(X, y).objective_, least_objective(Subsets(), X, y, 1), rtol=1e-2)


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_ends_a_fit():
    is_running = threading.Event()

    class Endless(Subsets):
        def marginals(self, x, scores):
            is_running.set()
            return super().marginals(x, scores)

    interrupter = threading.Thread(
        target=lambda: is_running.wait(300) and signal.raise_signal(signal.SIGINT), daemon=True
    )
    with pytest.raises(KeyboardInterrupt):
        interrupter.start()
        Estimator(Endless(), solver="online", tol=0, max_iter=10**5).fit(X, y)


@pytest.mark.parametrize(
    ("method", "spoil", "message"),
    [
        ("features", lambda rows: rows[0], r"the shape \(3,\)"),
        ("features", lambda rows: rows[:, :2], "2 columns; expected 3"),
        ("features", lambda rows: sp.coo_array(rows * np.nan), "nan"),
        ("features", lambda rows: None, "None"),
        ("encode", lambda parts: parts[1:], "the shape"),
        ("encode", lambda parts: parts + 2, "expected 0 or 1"),
        ("cost", lambda cost: cost * np.nan, "nan for part 0"),
        ("cost", lambda cost: cost - 9, "a finite cost >= 0"),
        ("cost", lambda cost: cost + 1, "0 on the parts of y"),
        ("argmax", lambda parts: parts[:, np.newaxis], "the shape"),
        ("argmax", lambda parts: parts * np.nan, "nan for part 0"),
        ("argmax", lambda parts: 0 * parts, "below the .* of the true output"),
        ("marginals", lambda result: result[0], r"expected \(log Z, marginals\)"),
        ("marginals", lambda result: (np.nan, result[1]), "nan for log Z"),
        ("marginals", lambda result: (result[0], result[1] * np.nan), "nan for part 0"),
        ("marginals", lambda result: (result[0], result[1][1:]), "the shape"),
        ("marginals", lambda result: (result[0] - 99, result[1]), "below the score of the true"),
    ],
)
def test_a_wrong_result_names_the_method_and_the_example(method, spoil, message):
    X, y = make_subsets(noise=0.0)
    n = next(n for n in range(3, len(X)) if len(y[n]) == 2)

    def spoilt(self, x, *arguments):
        result = getattr(Subsets(), method)(x, *arguments)
        return spoil(result) if x is X[n] else result

    structure = type("Spoilt", (Subsets,), {method: spoilt})()
    with pytest.raises(ValueError, match=f"Spoilt.{method} on example {n} returned.*{message}"):
        Estimator(structure, beta=np.inf if method == "argmax" else 1.0).fit(X, y)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (Estimator(Subsets), (X, y), "must be an instance"),
        (Estimator(Subsets(), cost="hamming"), (X, y), "cost must be a number"),
        (Estimator(Subsets(), loss="risk"), (X, y), "jensen_risk"),
        (Estimator(Subsets(), solver="newton"), (X, y), "which this inference cannot give"),
        (Estimator(Subsets()), (X, y[1:]), "X has 12 examples, but y has 11"),
        (Estimator(Subsets()), ([], []), "nothing to learn from"),
        (Estimator(Subsets()), (pd.DataFrame(X[0]), y), "not a DataFrame"),
        (Estimator(Candidates()), ([np.eye(2)], [[0, np.nan]]), "finite cost for each of the 2"),
        (Estimator(Candidates()), ([np.eye(2), np.eye(0, 2)], [0, []]), "at least one candidate"),
        (Estimator(Candidates()), ([np.eye(2)], [2]), "or the index"),
    ],
)
def test_bad_input(model, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(*data)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ],
)
def test_parameter_conventions(check):
    check("structured", Estimator(Candidates()))
