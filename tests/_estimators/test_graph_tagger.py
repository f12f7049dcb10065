"""The graph tagger against the chain tagger, against enumeration, and across its inferences."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    SoftmaxMarginSearchCV,
    Template,
    grid_graph,
)
from tests._estimators.enumeration import penalty


def tagger(**parameters):
    return GraphSoftmaxMarginTagger(random_state=0, **parameters)


def images(count, size, seed=0, **options):
    rng = np.random.default_rng(seed)
    masks = (gaussian_filter(rng.standard_normal((count, size, size)), (0, 2, 2)) > 0).astype(int)
    noisy = masks + 0.6 * rng.standard_normal(masks.shape)
    return [grid_graph(image, **options) for image in noisy], masks


def ising(image):
    pixels = np.arange(image.size)[:, np.newaxis]
    data = Template(pixels, np.eye(2)[image.ravel()], tying=[[-1, 0], [0, -1]])
    return FactorGraph(image.size, {"data": data, **grid_graph(image).templates})


def scores_of(model, graph):
    """Return every labelling and its score, from the public attributes alone."""
    labellings = np.array(list(itertools.product(range(len(model.coef_)), repeat=graph.n_nodes)))
    nodes = np.asarray(graph.features) @ model.coef_.T + model.intercept_
    totals = nodes[np.arange(graph.n_nodes), labellings].sum(axis=1)
    for name, template in graph.templates.items():
        for scope, features in zip(template.nodes, template.features):
            table = np.tensordot(features, model.template_tables_[name], 1)
            totals += table[tuple(labellings[:, scope].T)]
    return labellings, totals


@pytest.fixture(scope="module")
def mixed():
    """A loop, a factor of three nodes, a second component and an isolated node."""
    rng = np.random.default_rng(0)
    ring = [(0, 1), (1, 2), (2, 3), (3, 0), (5, 4)]
    X = [
        FactorGraph(
            rng.standard_normal((7, 2)),
            {
                "ring": Template(ring, rng.standard_normal((5, 2))),
                "triple": Template([(2, 0, 1)], tying="symmetric"),
            },
        )
        for _ in range(6)
    ]
    return [*X, FactorGraph(np.ones((1, 2)))], [*rng.integers(3, size=(6, 7)), [2]]


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"beta": np.inf, "C": 0.1},
        {"loss": "log_likelihood", "solver": "lbfgs", "l1_ratio": 0.5},
        {"solver": "dual", "beta": 3, "cost": [[0, 1, 2], [3, 0, 1], [1, 1, 0]]},
        {"loss": "risk"},
        {"loss": "jensen_risk"},
        {"loss": "mira"},
    ],
    ids=str,
)
def test_a_chain_given_as_a_graph_has_the_chain_taggers_optimum(parameters):
    rng = np.random.default_rng(0)
    y = [rng.integers(3, size=length) for length in (1, 2, 5, 5, 7, 9)]
    X = [np.eye(3)[labels] + rng.standard_normal((len(labels), 3)) for labels in y]
    graphs = []
    for nodes in X:
        t = np.arange(len(nodes))
        templates = {"next": np.c_[t[:-1], t[1:]], "start": [[0]], "end": [[t[-1]]]}
        graphs.append(FactorGraph(nodes, templates))
    chain = ChainSoftmaxMarginTagger(tol=1e-9, random_state=0, **parameters).fit(X, y)
    model = tagger(tol=1e-9, **parameters).fit(graphs, y)
    assert_allclose(model.objective_, chain.objective_, rtol=1e-7)
    assert_allclose(model.coef_, chain.coef_, atol=1e-3)
    assert_allclose(model.template_tables_["next"][0], chain.transition_, atol=1e-3)
    assert_allclose(model.template_weights_["end"], chain.end_, atol=1e-3)


def test_predictions_and_the_objective_equal_enumeration(mixed):
    X, y = mixed
    model = tagger(beta=2).fit(X, y)
    assert (model.inference_, model.gap_is_proof_) == ("junction_tree", True)
    objective = penalty(model, X)
    results = model.predict(X), model.predict_proba(X), model.decision_function(X)
    for graph, truth, best, marginals, max_marginals in zip(X, y, *results):
        labellings, totals = scores_of(model, graph)
        has = labellings[..., np.newaxis] == np.arange(3)
        assert best == labellings[totals.argmax()].tolist()
        assert_allclose(marginals.T, has.T @ np.exp(2 * totals - logsumexp(2 * totals)))
        assert_allclose(max_marginals.T, np.where(has.T, totals, -np.inf).max(axis=-1))
        cost = (labellings != truth).sum(axis=1)
        objective += logsumexp(2 * (totals + cost)) / 2 - totals[cost.argmin()]
    assert_allclose(model.objective_, objective)


def test_partial_labels_are_summed_over(mixed):
    X, y = mixed
    y = [[None, {0, 1}, *labels[2:]] for labels in y[:-1]]
    model = tagger(loss="log_likelihood").fit(X[:-1], y)
    assert not model.gap_is_proof_
    for graph, labels, loss in zip(X, y, model.example_losses(X[:-1], y)):
        labellings, totals = scores_of(model, graph)
        fits = (labellings[:, 1] < 2) & (labellings[:, 2:] == labels[2:]).all(axis=1)
        assert_allclose(loss, logsumexp(totals) - logsumexp(totals[fits]))


@pytest.mark.parametrize("tying", ["potts", "symmetric", "full"])
@pytest.mark.parametrize("solver", ["auto", "dual"])
def test_the_cut_reaches_the_optimum_of_the_junction_tree(tying, solver):
    X, y = images(8, 6, tying=tying)
    exact = tagger(beta=np.inf, C=0.05, tol=1e-5, solver="dual").fit(X, y)
    cut = clone(exact).set_params(inference="graph_cut", solver=solver).fit(X, y)
    assert (exact.inference_, cut.gap_is_proof_) == ("junction_tree", True)
    assert_allclose(cut.objective_, exact.objective_, rtol=2e-5)
    assert cut.objective_ - cut.dual_gap_ <= exact.objective_
    assert_allclose(cut.template_tables_["edges"], exact.template_tables_["edges"], atol=0.02)


@pytest.mark.parametrize("parameters", [{}, {"l1_ratio": 0.5}, {"loss": "perceptron"}], ids=str)
def test_the_cut_keeps_the_weights_submodular(parameters):
    board = np.indices((4, 4)).sum(axis=0) % 2
    image = board + np.random.default_rng(0).standard_normal(board.shape)
    X, y = [grid_graph(image, tying="full")], [board]

    def attraction(inference):
        model = tagger(beta=np.inf, inference=inference, **parameters).fit(X, y)
        return model.template_weights_["edges"] @ [1, -1, -1, 1]

    assert attraction("junction_tree") < -0.1
    assert attraction("graph_cut") >= -1e-12


def test_a_cut_decodes_with_hundreds_of_edge_features():
    rng, edges = np.random.default_rng(0), [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
    X = [
        FactorGraph(rng.standard_normal((4, 2)), Template(edges, rng.random((5, 300)) / 300))
        for _ in range(8)
    ]
    model = tagger(beta=np.inf, inference="graph_cut").fit(X, rng.integers(2, size=(8, 4)))
    assert (model.template_tables_["edges"].reshape(300, 4) @ [1, -1, -1, 1]).min() >= -1e-12
    for graph, best in zip(X, model.predict(X)):
        labellings, totals = scores_of(model, graph)
        assert best == labellings[totals.argmax()].tolist()


def test_few_weights_on_many_pixels_are_proven_optimal_in_few_steps():
    X, y = images(4, 32, tying="symmetric")
    model = tagger(beta=np.inf, C=100, max_iter=150).fit(X, y)
    assert model.inference_ == "graph_cut" and model.dual_gap_ <= 1e-3 * model.objective_


def test_a_huge_beta_is_trained_by_a_cut_with_a_gap_that_holds():
    X, y = images(4, 5)
    cut = tagger(beta=1e5, C=0.1, inference="graph_cut").fit(X, y)
    exact = tagger(beta=1e5, C=0.1).fit(X, y)
    assert cut.objective_ - cut.dual_gap_ <= exact.objective_
    assert cut.objective_ >= exact.objective_ - exact.dual_gap_


@pytest.mark.parametrize("beta", [1.0, np.inf])
def test_belief_propagation_minimises_an_upper_bound(mixed, beta):
    X, y = mixed
    exact = tagger(beta=beta, C=0.1).fit(X, y)
    model = tagger(beta=beta, C=0.1, inference="belief_propagation").fit(X, y)
    assert not model.gap_is_proof_ and not hasattr(model, "decision_function")
    assert exact.objective_ < model.objective_ < 1.1 * exact.objective_
    for graph, truth, loss in zip(X, y, model.example_losses(X, y)):
        labellings, totals = scores_of(model, graph)
        cost = (labellings != truth).sum(axis=1)
        top = logsumexp(totals + cost) if beta == 1 else np.max(totals + cost)
        assert loss >= top - totals[cost.argmin()] - 1e-9


@pytest.mark.parametrize("beta, inference", [(1.0, "belief_propagation"), (np.inf, "graph_cut")])
def test_the_ising_model_has_two_weights_and_denoises(beta, inference):
    clean = images(6, 24)[1]
    noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < 0.1)
    X = list(map(ising, noisy))
    model = tagger(beta=beta, fit_intercept=False).fit(X[:3], clean[:3])
    assert model.inference_ == inference
    assert model.coef_.size == 0 and not model.intercept_.any()
    (data,), (edges,) = model.template_weights_.values()
    assert data < 0 and edges < 0
    assert model.score(X[3:], clean[3:]) > np.mean(noisy[3:] == clean[3:]) + 0.03


def test_a_wide_graph_is_tagged_beside_narrow_ones_without_changing_them():
    (X, y), (wide, masks) = images(10, 6), images(1, 24, seed=1)
    model = tagger(loss="log_likelihood").fit(X, y)
    assert model.inference_ == "junction_tree"
    assert_array_equal(model.predict_proba([*wide, X[0]])[1], model.predict_proba(X[:1])[0])
    assert model.score(wide, masks) > 0.88
    with pytest.raises(ValueError, match="graph 1 is too wide"):
        model.decision_function([X[0], *wide])


def test_pairs_that_repel_are_decoded_without_the_cut():
    board = np.indices((5, 5)).sum(axis=0) % 2
    X = [grid_graph(sign * (np.arange(25) == 0).reshape(5, 5)) for sign in (-1, 1)]
    model = tagger(inference="belief_propagation").fit(X, [board, 1 - board])
    assert model.score(X, [board, 1 - board]) == 1


def test_feature_dicts_empty_graphs_and_allowed_labels():
    X = [FactorGraph([{"w": w}, {}], [(0, 1)]) for w in "ab"] + [FactorGraph([])]
    y = [["x", "x"], ["é", "é"], []]
    model = tagger(C=10).fit(iter(X), y)
    assert model.predict(X).tolist() == y
    assert model.predict(X[:1], allowed=[[None, "é"]])[0][1] == "é"


@pytest.mark.parametrize("inference", ["junction_tree", "graph_cut", "belief_propagation"])
def test_graphs_need_no_factors(inference):
    X, y = [FactorGraph(np.eye(2)), FactorGraph(np.empty((0, 2)))], [[0, 1], []]
    model = tagger(beta=np.inf, inference=inference).fit(X, y)
    assert model.template_weights_ == {} and model.predict(X).tolist() == y


@pytest.mark.parametrize("beta, inference", [(1.0, "belief_propagation"), (np.inf, "graph_cut")])
def test_wide_graphs_learn_from_partial_labels(beta, inference):
    X, masks = images(4, 12)
    y = np.where(np.random.default_rng(0).random(masks.shape) < 0.3, None, masks)
    model = tagger(beta=beta, inference=inference).fit(X, y)
    assert model.score(X, masks) > 0.88


def test_a_weight_of_two_is_the_graph_given_twice(mixed):
    X, y = mixed
    weighted = tagger(tol=1e-10).fit(X, y, sample_weight=[2] + [1] * 6)
    repeated = tagger(tol=1e-10).fit([X[0], *X], [y[0], *y])
    assert_allclose(
        weighted.template_weights_["ring"], repeated.template_weights_["ring"], atol=1e-4
    )


def test_a_warm_start_may_change_the_inference():
    X, y = images(4, 5, tying="full")
    model = tagger(beta=np.inf, C=0.1, warm_start=True, inference="graph_cut", solver="dual")
    cold = model.fit(X, y).objective_
    model.set_params(inference="junction_tree").fit(X, y)
    assert model.objective_ - model.dual_gap_ <= cold
    assert_allclose(model.objective_, cold, rtol=2e-3)


@pytest.mark.parametrize("inference", ["junction_tree", "graph_cut", "belief_propagation"])
def test_threads_saving_and_streaming(inference):
    X, y = images(40, 7)
    beta = np.inf if inference == "graph_cut" else 1.0
    model = tagger(beta=beta, C=0.01, inference=inference).fit(X, y)
    threaded = clone(model).set_params(n_jobs=2).fit(X, y)
    assert_allclose(threaded.objective_, model.objective_, rtol=2e-3)
    trusted = ["sksoftmargin.GraphSoftmaxMarginTagger"]
    for copy in pickle.loads(pickle.dumps(model)), skops.io.loads(skops.io.dumps(model), trusted):
        assert copy.set_params(n_jobs=2).predict(X).tolist() == model.predict(X).tolist()
    streamed = clone(model).partial_fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])
    assert streamed.score(X, y) > 0.8


def test_it_works_inside_scikit_learn():
    X, y = images(12, 5)
    search = GridSearchCV(tagger(), {"C": [1e-6, 1.0]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.7
    stopped = tagger(early_stopping=True, validation_fraction=0.3).fit(X, y)
    assert stopped.history_["validation_score"].max() > 0.7


def test_the_warm_search_has_the_scores_of_a_grid_search():
    X, y = images(8, 4)
    model, grid = tagger(tol=1e-8), {"beta": [0.5, 2.0], "C": [0.01, 1.0]}
    warm, cold = (
        search(model, grid, cv=KFold(2), error_score="raise")
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for search in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert_allclose(warm, cold)


def test_calibration_keeps_the_labelling_and_gives_marginals():
    X, y = images(12, 5)
    calibrated = CalibratedTagger(tagger(loss="perceptron"), cv=2).fit(X, y)
    assert calibrated.predict(X).tolist() == calibrated.estimator_.predict(X).tolist()
    marginals = np.stack(calibrated.predict_proba(X))
    assert_allclose(marginals.sum(axis=-1), 1)
    assert abs(marginals.max(axis=-1).mean() - calibrated.score(X, y)) < 0.1
    assert not hasattr(calibrated, "predict_nbest")


PAIR = [FactorGraph(np.eye(2), [(0, 1)])]
WIDE = [FactorGraph(np.eye(40), np.column_stack(np.triu_indices(40, 1)))]
CUT = {"inference": "graph_cut", "beta": np.inf}


def pair(**template):
    return [FactorGraph(np.eye(2), Template([(0, 1)], **template))]


@pytest.mark.parametrize(
    "parameters, X, message",
    [
        ({"inference": "junction_tree"}, WIDE, "Graph 0 is too wide.* GB of memory"),
        ({"loss": "risk"}, WIDE, "loss='risk' needs exact marginals"),
        ({"solver": "newton"}, WIDE, "solver='newton' needs exact marginals"),
        ({"solver": "lbfgs", "beta": np.inf}, WIDE, "solver='lbfgs' needs marginals"),
        ({"inference": "graph_cut"}, PAIR, "needs beta=inf"),
        ({**CUT, "n_hidden_states": 2}, PAIR, "needs two labels"),
        (CUT, pair(features=[-1]), "negative features, but template 'edges' of graph 0"),
        (CUT, pair(features=[[1, 1]], tying=[[[0, 1], [1, 0]], [[0, -1], [-1, 0]]]), "a tying"),
        ({"inference": "loopy"}, PAIR, "inference must be one of"),
        ({"inference_max_iter": 0}, PAIR, "inference_max_iter must be"),
        ({}, pair(tying=np.eye(3, dtype=int)), "is for 3 labels, but the model has 2"),
        ({}, PAIR + pair(tying="potts"), "'edges' of graph 1 has .* 'potts'"),
        ({}, [FactorGraph(40, [range(40)])], r"1 x 2\^40 entries"),
    ],
)
def test_fit_refuses_by_name(parameters, X, message):
    model = tagger(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, [np.arange(graph.n_nodes) % 2 for graph in X])
    assert not hasattr(model, "inference_")


@pytest.mark.parametrize(
    "X, y, message",
    [
        (PAIR, [[0, 1]] * 2, "X has 1 graphs, but y has 2"),
        (PAIR, [0, 1], "y must be a list of graphs"),
        (PAIR, [[0, 0.5]], "at graph 0, node 1"),
        ([FactorGraph([[0], [np.nan]])], [[0, 1]], "at graph 0, node 1"),
        ([FactorGraph([{}, {"x": np.nan}])], [[0, 1]], "at graph 0, node 1"),
        ([*PAIR, FactorGraph(np.eye(3))], [[0, 1], [0, 1, 0]], "Graph 1 of X has 3 features"),
    ],
)
def test_errors_speak_of_graphs_and_nodes(X, y, message):
    with pytest.raises(ValueError, match=message):
        tagger().fit(X, y)
    with pytest.raises(ValueError, match="at sequence 0, token 0"):
        ChainSoftmaxMarginTagger().fit([[[np.nan]]], [[0]])


def test_the_columns_of_frames_are_checked():
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    model = tagger().fit([FactorGraph(frame, [(0, 1)])], [[0, 1]])
    with pytest.raises(ValueError, match="same order"):
        model.predict([FactorGraph(frame[["b", "a"]], [(0, 1)])])


def test_predict_refuses_what_training_did_not_have():
    model = tagger().fit(PAIR, [[0, 1]])
    with pytest.raises(ValueError, match="'other' of graph 1 was not seen in training"):
        model.predict([*PAIR, FactorGraph(np.eye(2), {"other": [(0, 1)]})])
    with pytest.raises(ValueError, match=r"has arity 2, 3 features .* but in training"):
        model.predict(pair(features=[[1, 2, 3]]))
    with pytest.raises(TypeError, match=r"pass \[X\]"):
        model.predict(PAIR[0])
    with pytest.raises(TypeError, match=r"X\[0\] is of type ndarray"):
        model.predict([np.eye(2)])
    with pytest.raises(ValueError, match="Graph 0 has 2 nodes in X, but 1 labels in allowed"):
        model.predict(PAIR, allowed=[[0]])
    (changed,) = pair()
    changed.templates["edges"].nodes[0, 1] = 9
    with pytest.raises(ValueError, match="Graph 0: Template 'edges' has node 9"):
        model.predict([changed])
