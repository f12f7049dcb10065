"""The perceptron, MIRA, ``partial_fit`` and early stopping."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from tests._estimators.enumeration import (
    KINDS,
    enumerate_labellings,
    make_data,
    objective,
    penalty,
    set_weights,
    weights_of,
)

every_kind = pytest.mark.parametrize("kind", KINDS)
ONLINE_LOSSES = ["perceptron", "mira", "softmax_margin", "max_margin", "risk"]


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@pytest.mark.parametrize(("loss", "C"), [("perceptron", 1), ("mira", 0.1), ("mira", 100)])
def test_update_rules_match_their_definition(kind, loss, C):
    X, y = make_data(kind, n=31)
    mean = np.vstack(X).mean(axis=0)
    X = [x - mean for x in X]  # The rules step on centred features.
    # A cost without equal sums and a first step on one token leave few ties to break.
    cost = np.sqrt([[0, 2, 3], [5, 0, 7], [11, 13, 0]])
    model = KINDS[kind](loss=loss, C=C, cost=cost).partial_fit(X, y)
    found = weights_of(model)
    w, iterates = np.zeros(len(found)), []
    for x, labels in zip(X, y):
        of = enumerate_labellings(set_weights(model, w), x)
        hinge, gradient = of.loss(labels, loss, np.inf)
        if gradient.any():
            w = w - (min(C, hinge / (gradient @ gradient)) if loss == "mira" else 1) * gradient
        iterates.append(w)
    assert_allclose(found, np.mean(iterates, axis=0), atol=1e-12)


@pytest.mark.parametrize("loss", ["perceptron", "mira"])
def test_update_rules_learn_separable_data_and_claim_no_gap(loss):
    X, y = [np.eye(3), np.eye(3)[::-1], np.eye(3)[:1]], [[0, 1, 2], [2, 1, 0], [0]]
    model = ChainSoftmaxMarginTagger(loss=loss, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert not hasattr(model, "dual_gap_")


def growing_dicts(n=30):
    X, y = make_data("tagger", n=n)
    tokens = [
        [{"bin": f"{round(2 * a)}", f"age{index // 10}": b, "vector": [b, c]} for a, b, c in x]
        for index, x in enumerate(X)
    ]
    return tokens, y


@pytest.mark.parametrize("loss", ONLINE_LOSSES)
def test_batches_with_new_features_and_pickling_equal_one_pass(loss):
    X, y = growing_dicts()
    whole = (
        ChainSoftmaxMarginTagger(loss=loss).partial_fit(X[:10], y[:10]).partial_fit(X[10:], y[10:])
    )
    model = ChainSoftmaxMarginTagger(loss=loss).partial_fit(X[:10], y[:10])
    n_features = model.n_features_in_
    for start in range(10, 30):
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(X[start : start + 1], y[start : start + 1])
    assert model.n_features_in_ > n_features
    assert_array_equal(model.feature_names_in_, whole.feature_names_in_)
    assert_allclose(weights_of(model), weights_of(whole), atol=1e-12)

    # The same stream, with all columns there from the start.
    matrices = whole.vocabulary_.encode(X)
    fixed = clone(whole).partial_fit(matrices[:10], y[:10]).partial_fit(matrices[10:], y[10:])
    assert_allclose(weights_of(fixed), weights_of(whole), atol=1e-12)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
def test_a_stream_approaches_the_fit_on_all_of_it(kind):
    X, y = make_data(kind, n=1500, max_length=2)
    model = KINDS[kind](C=0.1)
    sizes = set()
    for start in range(0, 1500, 300):
        model.partial_fit(X[start : start + 300], y[start : start + 300])
        sizes.add(len(pickle.dumps(model)))
    reached = model.example_losses(X, y).sum() + penalty(model, X)
    assert reached < 1.1 * clone(model).fit(X, y).objective_
    assert max(sizes) < 1.02 * min(sizes)


@every_kind
@pytest.mark.parametrize("parameters", [{}, {"l1_ratio": 0.5}, {"loss": "perceptron"}])
def test_partial_fit_goes_on_from_a_fitted_model(kind, parameters):
    X, y = make_data(kind, n=200)
    model = KINDS[kind](random_state=0, **parameters).fit(X, y)
    before = weights_of(model)
    after = weights_of(model.partial_fit(X[:3], y[:3]))
    assert 0 < np.linalg.norm(after - before) < 0.05 * np.linalg.norm(before)
    assert not hasattr(model, "dual_gap_")


def test_partial_fit_takes_classes_and_refuses_what_cannot_change():
    x = np.eye(2)
    model = ChainSoftmaxMarginTagger().partial_fit([x], [["b", "b"]], classes=["c", "b", "a"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    for message, arguments, parameters in [
        ("'d' is not one of the classes", ([x], [["a", "d"]]), {}),
        ("differs from the earlier classes", ([x], [["a", "b"]], ["a", "b"]), {}),
        ("expecting 2 features", ([np.ones((2, 3))], [["a", "b"]]), {}),
        ("cannot use solver='dual'", ([x], [["a", "b"]]), {"solver": "dual"}),
        ("n_hidden_states", ([x], [["a", "b"]]), {"solver": "auto", "n_hidden_states": 2}),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(**parameters).partial_fit(*arguments)


def test_partial_fit_refuses_to_balance_classes_by_the_batch():
    with pytest.raises(ValueError, match="compute_class_weight"):
        SoftmaxMarginClassifier(class_weight="balanced").partial_fit(*make_data("classifier"))


@every_kind
@pytest.mark.parametrize(
    "parameters", [{"solver": "dual"}, {"solver": "lbfgs"}, {"solver": "online"}, {"loss": "mira"}]
)
@pytest.mark.parametrize(("last", "kept"), [(0.4, 1), (0.5, 3)])  # A tie goes to the later pass.
def test_early_stopping_keeps_the_best_weights(kind, parameters, last, kept):
    X, y = make_data(kind, n=40)
    curve, seen = [0.1, 0.5, 0.3, last], []

    def scoring(model, X_val, y_val):
        assert y_val == y[:5]
        seen.append(weights_of(model))
        return curve[len(seen) - 1]

    model = KINDS[kind](scoring=scoring, n_iter_no_change=2, tol=1e-9, random_state=0, **parameters)
    model.fit(X, y, X_val=X[:5], y_val=y[:5])
    assert model.history_["validation_score"].tolist() == curve
    assert_array_equal(weights_of(model), seen[kept])
    assert_allclose(model.objective_, objective(model, X, y))


@every_kind
def test_early_stopping_does_not_train_on_what_it_holds_out(kind):
    X, y = make_data(kind, n=40)
    held_out = set()

    def scoring(model, X_val, y_val):
        held_out.update(np.sum(x) for x in X_val)
        return model.score(X_val, y_val)

    model = KINDS[kind](
        early_stopping=True, validation_fraction=0.25, scoring=scoring, random_state=0
    )
    model.fit(X, y)
    is_training = np.array([np.sum(x) not in held_out for x in X], float)
    assert is_training.sum() == 30
    assert_allclose(model.objective_, objective(model, X, y, is_training))


def test_the_held_out_classes_are_stratified():
    X, y = make_data("classifier", n=50, labels=(0, 0, 0, 1, 2))

    def scoring(model, X_val, y_val):
        assert np.bincount(y_val).tolist() == [3, 1, 1]
        return 0.0

    for seed in range(5):
        SoftmaxMarginClassifier(early_stopping=True, scoring=scoring, random_state=seed).fit(X, y)


def test_early_stopping_on_dicts_with_a_named_scorer_and_bad_arguments():
    X, y = growing_dicts()
    model = ChainSoftmaxMarginTagger(random_state=0).fit(X[:20], y[:20], X_val=X[20:], y_val=y[20:])
    assert model.score(X[20:], y[20:]) == model.history_["validation_score"].max()
    with pytest.raises(ValueError, match="together"):
        model.fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="more than one sequence"):
        model.set_params(early_stopping=True).fit([np.eye(2)], [[0, 1]])

    X, y = make_data("classifier", n=40)
    model = SoftmaxMarginClassifier(scoring="neg_log_loss").fit(X, y, X_val=X, y_val=y)
    best = model.predict_log_proba(X)[np.arange(40), y].mean()
    assert_allclose(model.history_["validation_score"].max(), best)
