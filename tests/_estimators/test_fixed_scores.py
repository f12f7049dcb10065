"""Fixed scores in templates, against enumeration. The shared suites train with them too."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.base import clone

from sksoftmargin import FactorGraph, GraphSoftmaxMarginTagger, Template
from sksoftmargin.inspection import explain_prediction
from tests._estimators.enumeration import (
    distribution,
    enumerate_labellings,
    make_data,
    objective,
    soft_maximum,
)

NO = -np.inf
DIFFER = [[NO, 0], [0, NO]]
RING = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
# Each of these tables is submodular.
ATTRACTING = [
    [[0.5, 0], [-1, 0.3]],
    [[0, NO], [1, -2]],
    [[1, NO], [NO, 0]],
    [[NO, NO], [0, 3]],
    [[2, NO], [0, NO]],
    [[NO, 1], [NO, NO]],
    [[NO, NO], [NO, 1]],
]


def tagger(**parameters):
    return GraphSoftmaxMarginTagger(random_state=0, **parameters)


def chains(n=8):
    """Return the rings without their last edge. Belief propagation is exact on them."""
    X, y = make_data("graph", n=n)
    for graph in X:
        ring = graph.templates["ring"]
        ring.nodes, ring.features, ring.fixed = ring.nodes[:-1], ring.features[:-1], ring.fixed[:-1]
    return X, y


def binary_graphs(n):
    rng, y = np.random.default_rng(0), np.random.default_rng(1).integers(2, size=(n, 4))
    X, tables = [], np.array(ATTRACTING)
    for labels in y:
        fit = [np.flatnonzero(tables[:, *labels[list(edge)]] > NO) for edge in RING]
        chosen = [rng.choice(each) if rng.random() < 0.3 else 0 for each in fit]
        prior = np.where(np.arange(2) == labels[3], 0.0, rng.choice([NO, 1.0]))
        templates = {
            "ring": Template(RING, fixed=tables[chosen]),
            "prior": Template([[3]], tying=None, fixed=prior),
        }
        X.append(FactorGraph(rng.standard_normal((4, 2)), templates))
    return X, y.tolist()


@pytest.mark.parametrize("beta", [0.01, 1.0, 15.0])
@pytest.mark.parametrize("inference", ["junction_tree", "belief_propagation"])
def test_predictions_equal_enumeration(inference, beta):
    X, y = make_data("graph", n=8) if inference == "junction_tree" else chains()
    model = tagger(beta=beta, inference=inference, cost={0: {1: 1.3}}).fit(X, y)
    assert_allclose(model.objective_, objective(model, X, y), rtol=1e-7)
    cheapest = pickle.loads(pickle.dumps(model)).set_params(decoder="min_cost").predict(X)
    results = model.predict(X), model.predict_proba(X), model.labelling_log_proba(X, y), cheapest
    for index, (best, marginals, log_proba, cheap) in enumerate(zip(*results)):
        every = enumerate_labellings(model, X[index])
        masses = distribution(every.scores, beta)
        assert best == every.codes[every.scores.argmax()].tolist()
        assert_allclose(explain_prediction(model, X, index).score, every.scores.max())
        assert_allclose(marginals, every.marginals(masses), atol=1e-7)
        assert_allclose(log_proba, np.log(masses[every.agree_with(y[index])].sum()), atol=1e-6)
        risks = np.tensordot(every.indicators(), marginals @ model.cost_)
        assert_allclose(risks[every.agree_with(cheap)], [risks.min()], atol=1e-9)


def test_max_marginals_equal_enumeration():
    X, y = make_data("graph")
    model = tagger(beta=np.inf).fit(X, y)
    for graph, found in zip(X, model.decision_function(X)):
        every = enumerate_labellings(model, graph)
        assert_allclose(found.T, np.where(every.indicators().T, every.scores, NO).max(axis=-1))


@pytest.mark.parametrize("solver", ["dual", "lbfgs"])
def test_belief_propagation_has_the_exact_optimum_on_chains(solver):
    X, y = chains()
    exact = tagger(beta=2, tol=1e-6).fit(X, y)
    model = clone(exact).set_params(inference="belief_propagation", solver=solver).fit(X, y)
    assert_allclose(model.objective_, exact.objective_, rtol=2e-6)


@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_the_cut_is_exact_and_its_gap_holds(solver):
    X, y = binary_graphs(30)
    model = tagger(beta=np.inf, inference="graph_cut", solver=solver).fit(X, y)
    assert_allclose(model.objective_, objective(model, X, y))
    tight = clone(model).set_params(solver="dual", tol=1e-6).fit(X, y)
    assert model.objective_ - model.dual_gap_ <= tight.objective_
    assert tight.objective_ - tight.dual_gap_ <= model.objective_
    for graph, best in zip(X, model.predict(X)):
        every = enumerate_labellings(model, graph)
        assert best == every.codes[every.scores.argmax()].tolist()


@pytest.mark.parametrize("beta", [1.0, np.inf])
def test_belief_propagation_bounds_the_loss_on_loops_and_keeps_to_the_constraints(beta):
    X, y = make_data("graph")
    model = tagger(beta=beta, C=0.1, inference="belief_propagation").fit(X, y)
    for graph, truth, loss, best in zip(X, y, model.example_losses(X, y), model.predict(X)):
        every = enumerate_labellings(model, graph)
        (gold,) = every.scores[every.agree_with(truth)]
        assert loss >= soft_maximum(every.scores + every.costs(truth), beta) - gold - 1e-9
        assert every.agree_with(best).any()


@pytest.mark.parametrize("beta", [1.0, np.inf])
def test_hidden_states_share_the_fixed_scores_of_their_label(beta):
    X, y = make_data("graph", n=6, max_length=3)
    y = [[None, *labels[1:]] if len(labels) > 1 else labels for labels in y]
    model = tagger(beta=beta, n_hidden_states=2).fit(X, y)
    assert_allclose(model.objective_, objective(model, X, y))


@pytest.mark.parametrize("inference", ["junction_tree", "graph_cut", "belief_propagation"])
def test_constraints_may_be_added_in_prediction(inference):
    X, y = [FactorGraph([[1.0], [2.0], [-3.0]])], [[1, 1, 0]]
    model = tagger(beta=np.inf, inference=inference).fit(X, y)
    rule = Template([(0, 1)], tying=None, fixed=DIFFER)
    ruled = [FactorGraph(X[0].features, rule)]
    assert model.predict(ruled).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="allow no labelling of graph 0"):
        model.predict(ruled, allowed=[[1, 1, None]])


def test_templates_are_saved_with_their_fixed_scores_or_from_before_they_had_any():
    template = Template([(0, 1)], fixed=DIFFER)
    loaded = skops.io.loads(skops.io.dumps(template), ["sksoftmargin.Template"])
    assert loaded.fixed.tolist() == DIFFER
    del template.fixed
    X = [FactorGraph(np.eye(2), pickle.loads(pickle.dumps(template)))] * 2
    assert tagger().fit(X, [[0, 0], [1, 1]]).example_losses(X[:1], [[0, 0]]) < np.inf


@pytest.mark.parametrize(
    "parameters, fixed, y, message",
    [
        (
            {},
            DIFFER,
            ["a", "b", "b"],
            r"nodes \[1, 2\] of graph 1 the labels \['b', 'b'\].*'edges'",
        ),
        ({}, [[0, NO], [NO, NO]], ["a", None, "b"], r"nodes \[1, 2\] of graph 1 .* forbid"),
        ({}, DIFFER, ["a", None, "b"], "forbid all that y allows for graph 1"),
        ({"inference": "belief_propagation"}, DIFFER, ["a", None, "b"], "forbid all that y allows"),
        (
            {},
            np.eye(3),
            ["a", "b", "a"],
            "'edges' of graph 1 are for 3 labels, but the model has 2",
        ),
        ({"inference": "graph_cut", "beta": np.inf}, DIFFER, ["a", "b", "a"], "submodular, but"),
    ],
)
def test_fit_refuses_by_name(parameters, fixed, y, message):
    X = [FactorGraph(np.eye(3)), FactorGraph(np.eye(3), Template([(0, 1), (1, 2)], fixed=fixed))]
    with pytest.raises(ValueError, match=message):
        tagger(**parameters).fit(X, [["a", "b", "a"], y])
