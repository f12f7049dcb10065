"""The choice among solvers, and the cases in which one of them would crawl."""

import itertools
import pickle
import re
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin._solvers.descent.orthant import stay_in_orthant
from sksoftmargin._solvers.monitor import Monitor
from sksoftmargin._solvers.race import Entrant, race
from sksoftmargin._solvers.run import Progress
from sksoftmargin._solvers.table import SOLVERS, Solver
from tests._estimators.enumeration import make_data, objective


def solvers_shown(capsys):
    names = re.findall(r"\] (\w+) +pass", capsys.readouterr().err)
    return [name for name, _ in itertools.groupby(names)]


@pytest.mark.parametrize(("rate", "most_steps"), [(1.0, 70), (0.999, 70), (0.3, 10)])
def test_the_race_leaves_a_solver_that_crawls_and_keeps_one_that_does_not(rate, most_steps):
    monitor = Monitor(1e-3, 10_000)
    monitor.is_convex, monitor.objective, monitor.objective_at_zero = True, 1.0, 9.0

    def solver(rate):
        for step in itertools.count(1):
            monitor.prove(1 - rate**step)
            monitor.end_pass(monitor.weights)
            yield Progress(step, rate**step)

    race([Entrant(solver(rate), 10), Entrant(solver(0.8), 30)], monitor)
    assert monitor.has_converged and monitor.n_iter <= most_steps


def test_a_row_in_the_table_adds_a_solver(monkeypatch, capsys):
    def gradient_descent(run):
        problem, monitor, weights = run.problem, run.monitor, run.monitor.weights
        while not monitor.is_done:
            monitor.solver, point = "plain", problem.evaluate(weights, problem.beta)
            monitor.offer(weights, point.loss + problem.penalty(weights))
            value = point.expected_cost + point.entropy_term(weights)
            monitor.prove(problem.penalty.dual_value(value, -point.gradient))
            monitor.end_pass(weights)
            weights = weights - 0.05 * problem.penalty.slope(weights, point.gradient)
            yield Progress(0.0, monitor.gap)

    X, y = make_data("classifier")
    optimum = SoftmaxMarginClassifier(tol=1e-9).fit(X, y).objective_
    monkeypatch.setitem(SOLVERS, "plain", Solver(gradient_descent, lambda _: 4, lambda run: 1.0))
    monkeypatch.setattr("sksoftmargin._solvers.table._SMALL_WORK", 0)
    for solver in "plain", "auto":
        model = SoftmaxMarginClassifier(solver=solver, verbose=1).fit(X, y)
        assert solvers_shown(capsys) == ["plain"]
        assert model.objective_ - model.dual_gap_ <= optimum <= model.objective_


@pytest.mark.parametrize("seed", range(10))
def test_a_step_within_the_orthant_ends_at_the_minimum_of_its_face(seed):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((12, 8)) * rng.lognormal(size=8)
    hessian, slope = root.T @ root, 9 * rng.standard_normal(8)
    weights = rng.standard_normal(8) * (rng.random(8) < 0.7)
    signs = np.sign(np.where(weights == 0, -slope, weights))
    inverse = np.linalg.inv(hessian)
    step = stay_in_orthant(weights, signs, -inverse @ slope, inverse.dot)
    assert (signs * (weights + step) >= 0).all()
    on_face = [(d, d) if w + d == 0 else (None, None) for w, d in zip(weights, step)]
    best = minimize(lambda d: slope @ d + d @ hessian @ d / 2, 0 * step, bounds=on_face, tol=1e-14)
    assert_allclose(slope @ step + step @ hessian @ step / 2, best.fun, rtol=1e-6)
    assert best.fun < 0


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs"])
def test_the_lasso_on_unscaled_wine(solver):
    model = SoftmaxMarginClassifier(l1_ratio=1, solver=solver).fit(*load_wine(return_X_y=True))
    assert_allclose(model.objective_, 23.13, atol=0.03)  # as scipy's L-BFGS-B finds
    assert model.n_iter_ < 150


def test_a_sharp_risk_with_the_lasso():
    X, y = load_iris(return_X_y=True)
    model = SoftmaxMarginClassifier(loss="jensen_risk", beta=100, l1_ratio=1).fit(X, y)
    assert_allclose(model.objective_, objective(model, X, y))
    start = SoftmaxMarginClassifier(loss="log_likelihood", beta=100, l1_ratio=1).fit(X, y)
    assert model.objective_ < 0.9 * objective(start.set_params(loss="jensen_risk"), X, y)


@pytest.mark.parametrize("weight", [1e15, 1e100])
@pytest.mark.parametrize("row", [0, 70])
def test_one_huge_weight_converges_or_warns(weight, row):
    X, y = load_iris(return_X_y=True)
    model = SoftmaxMarginClassifier(beta=np.inf, max_iter=300, random_state=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, y, np.where(np.arange(150) == row, weight, 1))
    has_warned = any(each.category is ConvergenceWarning for each in caught)
    assert has_warned != (model.dual_gap_ <= model.tol * model.objective_)


@pytest.mark.parametrize("C", [1, 100, 3000])
def test_a_weak_penalty_on_sparse_features_stays_with_the_dual(C, capsys):
    rng = np.random.default_rng(0)
    words = (3000 ** rng.random((100, 20, 30))).astype(int)
    X = [[list(map(str, token)) for token in sentence] for sentence in words]
    y = words[:, :, 0] % 5
    ChainSoftmaxMarginTagger(cost=None, C=C, tol=1e-2, verbose=1, random_state=0).fit(X, y)
    assert solvers_shown(capsys) == ["dual"]


def test_dual_state_that_is_too_large_sends_auto_to_lbfgs(monkeypatch, capsys):
    rng = np.random.default_rng(0)
    X = [[{"word": str(word)} for word in words] for words in rng.integers(900, size=(600, 5))]
    y, model = rng.integers(8, size=(600, 5)), ChainSoftmaxMarginTagger(verbose=1)
    optimum = model.fit(X, y).objective_
    assert solvers_shown(capsys) == ["dual"]
    monkeypatch.setattr("sksoftmargin._solvers.table._MAX_BLOCK_BYTES", 1000)
    assert_allclose(model.fit(X, y).objective_, optimum, rtol=1e-3)
    assert solvers_shown(capsys) == ["lbfgs"]


def long_sequences():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=(6, 20)).repeat(100, axis=1)
    return 0.3 * rng.standard_normal((5, 10))[y] + rng.standard_normal((6, 2000, 10)), y


def test_long_sequences_with_few_weights_take_few_steps(capsys):
    assert ChainSoftmaxMarginTagger(verbose=1).fit(*long_sequences()).n_iter_ < 150
    assert solvers_shown(capsys) == ["lbfgs"]


def test_a_warm_start_keeps_the_curvature_that_a_pickle_drops():
    X, y = long_sequences()
    warm = ChainSoftmaxMarginTagger(warm_start=True, tol=1e-6).fit(X, y).set_params(beta=0.7)
    weights_alone = pickle.loads(pickle.dumps(warm)).fit(X, y)
    assert warm.fit(X, y).n_iter_ < 0.7 * weights_alone.n_iter_
    assert warm.objective_ == pytest.approx(weights_alone.objective_, rel=2e-6)


def test_a_warm_start_drops_the_curvature_when_features_are_added():
    X, y = make_data("tagger", n=60, max_length=12)
    two, three = ([[dict(zip(names, row)) for row in x] for x in X] for names in ("ab", "abc"))
    warm = ChainSoftmaxMarginTagger(solver="lbfgs", warm_start=True, tol=1e-8).fit(two, y)
    cold = ChainSoftmaxMarginTagger(tol=1e-8).fit(three, y)
    assert warm.fit(three, y).objective_ == pytest.approx(cold.objective_, rel=1e-7)


def test_one_unscaled_number_among_sparse_features_does_not_slow_the_dual():
    X, y = make_data("tagger", n=300, max_length=12)

    def n_passes(size):
        dicts = [[{"a": f"{a:.1f}", "b": f"{b:.1f}", "c": size * c} for a, b, c in x] for x in X]
        return ChainSoftmaxMarginTagger(solver="dual", random_state=0).fit(dicts, y).n_iter_

    assert n_passes(1000) < 3 * n_passes(1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"beta": np.inf},
        {"l1_ratio": 1, "C": 2},  # which keeps every feature
        {"l1_ratio": 1, "C": 0.5},  # and none
        {"solver": "lbfgs", "tol": 0},
        {"solver": "online"},
    ],
)
def test_the_memory_check_is_within_30_percent_of_the_peak(parameters, monkeypatch):
    rng = np.random.default_rng(0)
    columns = (
        rng.permutation(2**15) if "l1_ratio" in parameters else rng.integers(2**15, size=10_000)
    )
    indptr = np.linspace(0, len(columns), 501).astype(int)
    X = sp.csr_array((np.ones(len(columns)), columns, indptr), shape=(500, 2**15))
    y = rng.integers(10, size=500)
    model = SoftmaxMarginClassifier(max_iter=14, random_state=0, **parameters).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr("sksoftmargin._core.memory._memory_limit", lambda: 1.3 * peak)
    model.fit(X, y)
    monkeypatch.setattr("sksoftmargin._core.memory._memory_limit", lambda: 0.7 * peak)
    with pytest.raises(ValueError, match="32,769 x 10 weights would take"):
        model.fit(X, y)
