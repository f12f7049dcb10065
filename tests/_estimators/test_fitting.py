"""How a fit behaves: repeats, warm starts, threads, progress and failure."""

import _thread
import multiprocessing
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

from sksoftmargin import ChainSoftmaxMarginTagger, Sequences
from tests._estimators.enumeration import ALL_KINDS, KINDS, make_data, objective, weights_of

every_kind = pytest.mark.parametrize("kind", [*KINDS, "graph"])
convex_kinds = pytest.mark.parametrize("kind", ["classifier", "tagger", "graph", "label sets"])


def assert_same_optimum(model, other):
    assert abs(model.objective_ - other.objective_) <= max(model.dual_gap_, other.dual_gap_)


@every_kind
@pytest.mark.parametrize(
    "parameters",
    [
        {"solver": "dual"},
        {"solver": "dual", "beta": np.inf},
        {"loss": "perceptron"},
        {"n_hidden_states": 2, "n_init": 2},
        {"early_stopping": True},
    ],
)
def test_a_seed_repeats_a_fit_bit_for_bit(kind, parameters):
    X, y = make_data(kind, n=30)
    model = ALL_KINDS[kind](**parameters)
    first, other, again = (
        weights_of(model.set_params(random_state=seed).fit(X, y)) for seed in (0, 1, 0)
    )
    assert_array_equal(first, again)
    # Soft bags go to L-BFGS, which draws nothing.
    assert np.array_equal(first, other) == (kind == "bags" and parameters == {"solver": "dual"})


@convex_kinds
@pytest.mark.parametrize("beta", [1, np.inf])
@pytest.mark.parametrize("solver", ["dual", "newton"])
def test_a_weight_is_a_number_of_copies(kind, beta, solver):
    X, y = make_data(kind)
    copies = np.arange(len(y)) // 3
    rows = np.repeat(np.arange(len(y)), copies)
    model = ALL_KINDS[kind](beta=beta, solver=solver, tol=1e-6, random_state=0)
    repeated = clone(model).fit([X[n] for n in rows], [y[n] for n in rows])
    assert_same_optimum(model.fit(X, y, copies), repeated)


@convex_kinds
@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_warm_starts_reach_the_optimum_after_any_change(kind, solver):
    X, y = make_data(kind)
    weight = np.ones(len(y))
    model = ALL_KINDS[kind](solver=solver, warm_start=True, random_state=0).fit(X, y)
    for change in [
        {"C": 5},
        {"beta": 0.1},
        {"cost": {0: {1: 4}}},
        {"beta": np.inf},
        {"C": 9, "cost": 0.5},
        {"beta": 1e6, "C": 0.1},
        {"beta": 2, "l1_ratio": 1, "C": 1},
        {"l1_ratio": 0, "fit_intercept": False},
        {"loss": "log_likelihood", "fit_intercept": True},
        {"loss": "max_margin"},
    ]:
        weight = weight[::-1] + np.linspace(0, 0.2, len(y))
        model.set_params(**change).fit(X, y, weight)
        assert_allclose(model.objective_, objective(model, X, y, weight), err_msg=str(change))
        assert_same_optimum(model, clone(model).fit(X, y, weight))


@convex_kinds
@pytest.mark.parametrize(
    "other",
    [{"seed": 1}, {"n": 20}, {"n_features": 5}, {"labels": (0, 1, 2, 3)}, {"labels": (5, 6, 7)}],
)
def test_warm_starts_reach_the_optimum_on_other_data(kind, other):
    model = ALL_KINDS[kind](solver="dual", warm_start=True, random_state=0).fit(*make_data(kind))
    X, y = make_data(kind, **other)
    assert_same_optimum(model.fit(X, y), clone(model).fit(X, y))


@convex_kinds
@pytest.mark.parametrize("solver", ["dual", "newton", "lbfgs"])
@pytest.mark.parametrize("beta", [1, np.inf])
def test_warm_starts_save_passes(kind, solver, beta):
    X, y = make_data(kind, n=60)
    model = ALL_KINDS[kind](beta=beta, solver=solver, warm_start=True, random_state=0)
    cold = model.fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ <= cold / 2


def test_a_warm_start_admits_new_dict_features():
    X, y = [[{"w": "a", "v": [1.0]}, {"w": "b"}], [{"w": "c"}, {"w": "a"}]], [[0, 1], [1, 0]]
    model = ChainSoftmaxMarginTagger(warm_start=True, solver="dual").fit(X[:1], y[:1]).fit(X, y)
    assert model.feature_names_in_.tolist() == ["w:a", "w:b", "w:c", "v:0"]
    assert_same_optimum(model, clone(model).fit(X, y))


@pytest.fixture(scope="module")
def corpus():
    """Enough sparse tokens for a second thread to be started."""
    rng = np.random.default_rng(0)
    words = rng.integers(500, size=(20_000, 3))
    matrix = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 3)))
    labels = np.where(rng.random(len(words)) < 0.9, words[:, 0], words[:, 1]) % 5
    return Sequences(matrix, [10] * 2000), labels.reshape(2000, 10)


@pytest.mark.parametrize(
    "parameters", [{"solver": "dual"}, {"solver": "dual", "beta": np.inf}, {"solver": "lbfgs"}]
)
def test_two_threads_fit_and_predict_as_one_does(corpus, parameters):
    X, y = corpus
    model = ChainSoftmaxMarginTagger(C=0.02, random_state=0, **parameters).fit(X, y)
    threaded = clone(model).set_params(n_jobs=2).fit(X, y)
    assert_same_optimum(model, threaded)
    labels, scores = model.predict(X), np.vstack(model.decision_function(X))
    assert model.set_params(n_jobs=2).predict(X).tolist() == labels.tolist()
    assert_array_equal(np.vstack(model.decision_function(X)), scores)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork(corpus):
    model = ChainSoftmaxMarginTagger(C=0.02, n_jobs=2).fit(*corpus)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_optimum(model, pool.apply_async(model.fit, corpus).get(timeout=120))


def test_threads_work_inside_a_parallel_search(corpus):
    model = ChainSoftmaxMarginTagger(C=0.02, solver="dual", n_jobs=2)
    expected = cross_val_score(model, *corpus, cv=2)
    assert_allclose(cross_val_score(model, *corpus, cv=2, n_jobs=2), expected, atol=0.01)


def test_threads_share_a_fitted_model():
    X, y = make_data("tagger", n=200, max_length=30)
    X = [[{"bin": str(round(a)), "b": b} for a, b, _ in x] for x in X]
    model = ChainSoftmaxMarginTagger().fit(X, y)

    def answers(x):
        return model.predict([x])[0], model.predict_proba([x])[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, X)) == list(map(answers, X))


def test_verbose_shows_a_bar_with_the_objective_and_the_gap(capsys):
    X, y = make_data("tagger")
    model = ChainSoftmaxMarginTagger().fit(X, y)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(X, y)
    out, err = capsys.readouterr()
    figures = re.fullmatch(r"\[#+\].* objective (\S+) +gap (\S+) *\n", err.split("\r")[-1])
    assert_allclose(list(map(float, figures.groups())), [model.objective_, model.dual_gap_], 1e-2)
    assert not out


def interrupt(*arguments):
    raise KeyboardInterrupt


@every_kind
@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize(
    ("parameters", "error"),
    [
        ({"cost": np.eye(7)}, ValueError),
        ({"scoring": interrupt, "early_stopping": True}, KeyboardInterrupt),
        ({"max_iter": 1, "tol": 0}, ConvergenceWarning),  # The tests make it an error.
    ],
)
def test_a_failed_fit_changes_nothing(kind, is_fitted, parameters, error):
    model = ALL_KINDS[kind](warm_start=True, solver="dual", random_state=0)
    if is_fitted:
        model.fit(*make_data(kind))
    model.set_params(**parameters)
    before = pickle.dumps(vars(model))
    for data in make_data(kind), make_data(kind, n_features=5, labels=list("ab")):
        with pytest.raises(error):
            model.fit(*data)
        assert pickle.dumps(vars(model)) == before


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_and_changes_nothing(corpus, n_jobs):
    model = ChainSoftmaxMarginTagger(solver="online", C=0.02, tol=0.5, n_jobs=n_jobs).fit(*corpus)
    model.set_params(tol=0, max_iter=10**4)  # It would take a minute.
    before = pickle.dumps(model)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        model.fit(*corpus)
    assert pickle.dumps(model) == before


def test_a_failed_partial_fit_changes_nothing():
    model = ChainSoftmaxMarginTagger().partial_fit([[{"w": "a"}, {"w": "b"}]], [[0, 1]])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="not one of the classes"):
        model.partial_fit([[{"w": "new"}]], [[2]])
    assert pickle.dumps(model) == before


def test_a_second_fit_forgets_the_first():
    model = ChainSoftmaxMarginTagger(l1_ratio=0.5, random_state=0)
    model.fit([[{"w": "a"}, {"w": "b"}]], [["a", "b"]]).prune()
    X, y = make_data("tagger")
    model.set_params(n_hidden_states=2).fit(X, y)
    fresh = clone(model).fit(X, y)
    assert vars(model).keys() == vars(fresh).keys()
    assert_array_equal(weights_of(model), weights_of(fresh))
