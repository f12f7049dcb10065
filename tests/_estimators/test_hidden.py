"""Partial labels, hidden states and bags."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
    SoftmaxMarginSearchCV,
)
from tests._estimators.enumeration import (
    KINDS,
    make_data,
    objective,
    smooth_gradient,
    weights_of,
)

HIDDEN = [("classifier", 2), ("tagger", 1), ("tagger", 2), ("bags", 1), ("bags", 2)]


def hidden_data(kind):
    X, y = make_data(kind, max_length=3)
    if kind == "tagger":
        y = [[k if t == 0 else [None, {k, 0}][t % 2] for t, k in enumerate(each)] for each in y]
    return X, y


@pytest.mark.parametrize(("kind", "n_hidden_states"), HIDDEN)
@pytest.mark.parametrize("beta", [0.05, 1, 50, 1e4, np.inf])
@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_the_objective_never_rises_and_has_no_gap(kind, n_hidden_states, beta, solver):
    X, y = hidden_data(kind)
    model = KINDS[kind](beta=beta, n_hidden_states=n_hidden_states, solver=solver, random_state=0)
    model.fit(X, y)
    assert_allclose(model.objective_, objective(model, X, y))
    assert (np.diff(model.history_["objective"]) <= 0).all()
    assert not hasattr(model, "dual_gap_")
    assert len(model.coef_) == 3 * n_hidden_states


@pytest.mark.parametrize(("kind", "n_hidden_states"), HIDDEN)
@pytest.mark.parametrize("solver", ["auto", "lbfgs", "dual", "newton"])
def test_a_soft_fit_is_stationary(kind, n_hidden_states, solver):
    X, y = hidden_data(kind)
    model = KINDS[kind](n_hidden_states=n_hidden_states, solver=solver, tol=1e-10, random_state=0)
    assert_allclose(smooth_gradient(model.fit(X, y), X, y), 0, atol=1e-3)


@pytest.mark.parametrize("beta", [1, np.inf])
def test_sets_of_one_label_give_exactly_the_ordinary_fit(beta):
    X, y = make_data("tagger")
    model = ChainSoftmaxMarginTagger(beta=beta, random_state=0)
    as_sets = clone(model).fit(X, [[{k} for k in labels] for labels in y])
    assert_array_equal(weights_of(as_sets), weights_of(model.fit(X, y)))
    assert as_sets.dual_gap_ == model.dual_gap_


def test_constraints_fill_in_unknown_labels_and_score_skips_them():
    X = [[{"w": "New"}, {"w": "York"}, {"w": "is"}]]
    y = [[None, "I-LOC", {"O"}]]
    model = ChainSoftmaxMarginTagger(constraints="bio").fit([*X, [{}]], [*y, [{"B-LOC", "O"}]])
    assert model.predict(X)[0] == ["B-LOC", "I-LOC", "O"]
    assert model.score(X, [[None, {"I-LOC", "O"}, "B-LOC"]]) == 0.5


def xor(n, seed):
    rng = np.random.default_rng(seed)
    corners = rng.choice([-1, 1], (n, 2))
    return corners + 0.2 * rng.standard_normal((n, 2)), corners.prod(axis=1)


@pytest.mark.parametrize("beta", [1, np.inf])
def test_hidden_states_solve_xor(beta):
    model = SoftmaxMarginClassifier(beta=beta, n_init=3, random_state=0)
    assert model.fit(*xor(100, 0)).score(*xor(200, 1)) < 0.8
    assert model.set_params(n_hidden_states=2).fit(*xor(100, 0)).score(*xor(200, 1)) == 1
    assert set(model.predict_states(xor(200, 1)[0])) == {0, 1, 2, 3}


@pytest.mark.parametrize("beta", [1, np.inf])
def test_hidden_states_let_a_chain_count(beta):
    # Each label lasts two tokens, and no feature says which of the two a token is.
    y = [list("aabb" * 4)[:length] for length in range(4, 14)]
    X = [np.zeros((len(labels), 1)) for labels in y]
    model = ChainSoftmaxMarginTagger(beta=beta, C=10, n_init=5, random_state=0)
    assert model.fit(X, y).score(X, y) < 0.8
    assert model.set_params(n_hidden_states=2).fit(X, y).score(X, y) == 1


def test_restarts_keep_the_lowest_objective():
    model = SoftmaxMarginClassifier(beta=np.inf, n_hidden_states=2, random_state=0)
    X, y = make_data("classifier", n=40)
    objectives = [model.set_params(n_init=n).fit(X, y).objective_ for n in (1, 3, 8)]
    assert objectives == sorted(objectives, reverse=True)
    assert_allclose(model.objective_, objective(model, X, y))


@pytest.mark.parametrize("beta", [1, np.inf])
def test_bags_find_the_instance_that_speaks(beta):
    rng = np.random.default_rng(0)
    bags = [rng.standard_normal((rng.integers(2, 9), 3)) for _ in range(90)]
    y = np.arange(90) % 3
    for bag, label in zip(bags, y):
        bag[1, label] += 8
    model = MultiInstanceSoftmaxMarginClassifier(beta=beta, random_state=0).fit(bags[:60], y[:60])
    assert model.score(bags[60:], y[60:]) == 1
    assert {of[:, k].argmax() for of, k in zip(model.instance_scores(bags), y)} == {1}


def test_the_search_gives_bags_the_scores_of_a_grid_search():
    X, y = make_data("bags", n=24)
    model, grid = MultiInstanceSoftmaxMarginClassifier(random_state=0), {"C": [0.1, 10.0]}
    ours, plain = (
        search(model, grid, cv=2, scoring="neg_log_loss").fit(X, y).cv_results_["mean_test_score"]
        for search in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert_allclose(ours, plain, equal_nan=False)


@pytest.mark.parametrize(
    "X, message",
    [
        ([[[0.0]], [[0.0], [np.inf]]], "at bag 1, instance 1"),
        ([[{}], [{"x": np.inf}]], "at bag 1, instance 0"),
        (np.eye(2), r"\[bag\]\[instance\]\[feature\]"),
    ],
)
def test_errors_speak_of_bags_and_instances(X, message):
    with pytest.raises(ValueError, match=message):
        MultiInstanceSoftmaxMarginClassifier().fit(X, [0, 1])


def test_bags_of_one_instance_are_samples():
    X, y = make_data("classifier")
    model = MultiInstanceSoftmaxMarginClassifier(tol=1e-12).fit(X[:, np.newaxis], y)
    assert_allclose(model.coef_, SoftmaxMarginClassifier(tol=1e-12).fit(X, y).coef_, atol=1e-5)
