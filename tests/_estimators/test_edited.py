"""Whatever is assigned to a public object, there is an answer or an error, and never a crash."""

import contextlib
import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    MultiLabelSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
    Template,
)
from tests._estimators.enumeration import make_data

ERRORS = ValueError, TypeError, IndexError, KeyError, AttributeError
WORDS = "graph_cut", "junction_tree", "belief_propagation", "auto", "potts", "pots", None, -1
pytestmark = pytest.mark.filterwarnings("ignore")


def make_graphs(K=2):
    rng = np.random.default_rng(0)
    per_feature = np.arange(2 * K * K).reshape(2, K, K)
    edges = [(0, 1), (1, 2), (2, 3), (3, 0)]
    templates = [Template(edges, rng.random((4, 2)), per_feature, np.eye(K)) for _ in range(3)]
    X = [FactorGraph(rng.standard_normal((4, 2)), template) for template in templates]
    return X, (np.arange(12) // 2 % K).reshape(3, 4).tolist()


def spoil(value, rng):
    if isinstance(value, dict) and value and rng.random() < 0.8:
        key = rng.choice(list(value))
        return value | {key: spoil(value[key], rng)} if rng.random() < 0.8 else {}
    if not isinstance(value, np.ndarray) or not value.ndim:
        return WORDS[rng.integers(len(WORDS))]
    value = value if value.size else np.ones(np.maximum(value.shape, 1), value.dtype)
    axis = rng.integers(value.ndim)
    edits = [
        np.concatenate([value] * 40, axis),
        np.take(value, [0], axis),
        np.take(value, [], axis),
        value.T,
        value[np.newaxis],
        value[0],
        value + 10**6,
        -1 - value,
        value * np.nan,
        value.astype(np.float32),
        value.tolist(),
    ]
    return edits[rng.integers(len(edits))]


def ask_everything(model, X, y):
    for method in "predict", "predict_proba", "decision_function":
        with contextlib.suppress(*ERRORS):
            assert len(getattr(model, method)(X)) == len(y)
    for method in "example_losses", "partial_fit", "fit":
        with contextlib.suppress(*ERRORS):
            getattr(model, method)(X, y)


def make_case(name):
    options = {"warm_start": True, "max_iter": 2, "solver": "online", "random_state": 0}
    if name == "multi-label":
        X = np.random.default_rng(0).standard_normal((8, 3))
        return MultiLabelSoftmaxMarginClassifier(**options), X, (X > 0).astype(int)
    if name == "chain":
        return ChainSoftmaxMarginTagger(**options), *make_data("tagger")
    is_cut = name == "graph_cut"
    model = GraphSoftmaxMarginTagger(beta=np.inf if is_cut else 1, inference=name, **options)
    return model, *make_graphs(2 if is_cut else 3)


@pytest.mark.parametrize("name", [*WORDS[:3], "multi-label", "chain"])
def test_edited_models(name):
    fitted, X, y = make_case(name)
    rng, expected = np.random.default_rng(0), fitted.fit(X, y).predict(X).tolist()
    public = [key for key in vars(fitted) if key.endswith("_") and key != "history_"]
    for _ in range(120):
        model = copy.deepcopy(fitted)
        for key in rng.choice(public, rng.integers(1, 4), replace=False):
            setattr(model, key, spoil(getattr(model, key), rng))
        ask_everything(model, X, y)
    assert fitted.predict(X).tolist() == expected


@pytest.mark.parametrize("name", WORDS[:3])
def test_edited_graphs_and_templates(name):
    fitted, graphs, y = make_case(name)
    rng, expected = np.random.default_rng(0), fitted.fit(graphs, y).predict(graphs).tolist()
    for _ in range(120):
        X = copy.deepcopy(graphs)
        seed, chosen = rng.integers(2**32), X[: rng.choice([1, 3])]
        for graph in chosen:  # The same edit to one graph, or to all.
            own = np.random.default_rng(seed)
            owner = graph if own.random() < 0.3 else graph.templates["edges"]
            key = own.choice(list(vars(owner)))
            setattr(owner, key, spoil(getattr(owner, key), own))
        ask_everything(copy.deepcopy(fitted), X, y)
    assert fitted.predict(graphs).tolist() == expected


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("features", np.ones((4, 1)), "tying must have the shape"), ("tying", "pots", "'pots'")],
)
def test_an_edited_template_is_named(key, value, message):
    X, y = make_graphs()
    for graph in X:
        setattr(graph.templates["edges"], key, value)
    with pytest.raises(ValueError, match=f"Graph 0: Template 'edges': .*{message}"):
        GraphSoftmaxMarginTagger().fit(X, y)


def test_more_labels_than_the_templates_have_and_nan_are_refused():
    X, y = make_graphs()
    model = GraphSoftmaxMarginTagger().fit(X, y)
    model.coef_ = model.coef_ * np.nan
    with pytest.raises(ValueError, match="coef_ or intercept_ holds NaN"):
        model.predict(X)
    model.classes_, model.coef_, model.intercept_ = np.arange(9), np.ones((9, 2)), np.ones(9)
    with pytest.raises(ValueError, match="not those of 9 states"):
        model.predict(X)


@pytest.mark.parametrize("labels", [(0, 1), (0, 1, 2)])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_stream_goes_on_from_assigned_weights(labels, in_place):
    X, y = make_data("classifier", n=60, labels=labels)
    model = SoftmaxMarginClassifier().partial_fit(X, y)
    assigned = 50 * model.coef_
    if in_place:
        model.coef_[:] = assigned
    else:
        model.coef_ = assigned
    assert_allclose(model.partial_fit(X[:1], y[:1]).coef_, assigned, atol=0.5)


@pytest.mark.parametrize("name", ["junction_tree", "multi-label", "chain"])
def test_fitted_arrays_can_be_assigned_as_lists(name):
    fitted, X, y = make_case(name)
    model = copy.deepcopy(fitted.set_params(decoder="min_cost").fit(X, y))
    for key, value in vars(fitted).items():
        if key.endswith("_") and isinstance(value, np.ndarray) and value.size:
            setattr(model, key, value.tolist())
    assert model.predict(X).tolist() == fitted.predict(X).tolist()
    assert_allclose(model.example_losses(X, y), fitted.example_losses(X, y))


def test_renaming_the_classes_out_of_order_changes_no_state():
    X, y = make_data("classifier", n=60, labels=(0, 1, 2))
    model = SoftmaxMarginClassifier(n_hidden_states=2, random_state=0).fit(X, y)
    states = model.predict_states(X)
    model.classes_ = np.array(["low", "mid", "high"])
    assert model.predict_states(X).tolist() == states.tolist()
    assert model.predict(X).tolist() == model.classes_[states // 2].tolist()
