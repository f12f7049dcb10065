"""EntityErrors against enumeration, in which the span metrics count the errors."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    SoftmaxMarginClassifier,
    SoftmaxMarginSearchCV,
    TextTagger,
    export,
    runtime,
)
from sksoftmargin._core.schemes import check_scheme, mark_spans
from sksoftmargin._estimators.objective import fitted_problem, from_table
from sksoftmargin.costs import EntityErrors
from sksoftmargin.metrics import span_f1_scorer
from tests._estimators.enumeration import (
    distribution,
    entity_errors,
    enumerate_labellings,
    objective,
    set_weights,
    smooth_gradient,
    weights_of,
)

SPANS = [
    (1, []),
    (1, [("A", 0, 1)]),
    (3, []),
    (3, [("A", 0, 3)]),
    (3, [("A", 0, 1), ("A", 1, 3)]),
    (3, [("B", 0, 2), ("A", 2, 3)]),
    (3, [("B", 1, 2)]),
    (4, [("A", 1, 3)]),
    (4, [("A", 0, 1), ("A", 1, 2), ("B", 3, 4)]),
]


def make_data(scheme, seed=0, longest=4):
    spans = [each for each in SPANS if each[0] <= longest]
    y = [mark_spans(own, length, check_scheme(scheme)) for length, own in spans]
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((len(tags), 2)) for tags in y], y


def tagger(scheme="bio", prices=(0.7, 1.9), **parameters):
    cost = EntityErrors(*prices)
    return ChainSoftmaxMarginTagger(cost=cost, constraints=scheme, random_state=0, **parameters)


def with_random_weights(model, X, y):
    size = weights_of(model.partial_fit(X, y)).size
    return set_weights(model, np.random.default_rng(1).standard_normal(size))


def assert_equals_enumeration(model, X, y):
    """Check each loss, the gradient, the expected cost and the posterior."""
    problem, table = fitted_problem(model, X, y, None)
    evaluation, losses, mean_cost = problem.evaluate(table, problem.beta), [], 0.0
    for x, tags, posterior in zip(X, y, model.posterior(X, y)):
        of = enumerate_labellings(model, x)
        costs = of.costs(tags)
        masses = distribution(of.scores + costs, model.beta)
        assert_allclose(posterior, of.marginals(masses), atol=1e-9)
        losses.append(of.loss(tags, model.loss, model.beta))
        mean_cost += masses @ costs
    values, gradients = zip(*losses)
    assert_allclose(model.example_losses(X, y), values, rtol=1e-11, atol=1e-10)
    assert_allclose(evaluation.expected_cost, mean_cost, atol=1e-9)
    model.model_ = from_table(model, model.model_, problem, evaluation.gradient)
    assert_allclose(weights_of(model), sum(gradients), atol=1e-9)


@pytest.mark.parametrize("beta", [1e-3, 1, 30, 1e3, np.inf])
@pytest.mark.parametrize("scheme", ["bio", "bioes", "iob1", "BILUO", "bmes"])
def test_inference_with_the_cost_is_exact(scheme, beta):
    X, y = make_data(scheme)
    assert_equals_enumeration(with_random_weights(tagger(scheme, beta=beta), X, y), X, y)


@pytest.mark.parametrize("beta", [1, np.inf])
@pytest.mark.parametrize(
    ("scheme", "parameters"),
    [
        ("bio", {"prices": (0, 2), "fit_intercept": False}),
        ("bioes", {"prices": (3, 0)}),
        ("iob1", {"n_hidden_states": 2}),
        ("bioes", {"n_hidden_states": 2}),
        pytest.param("bio", {"transition_features": [1]}, marks=pytest.mark.slow),
    ],
)
def test_with_other_settings(scheme, parameters, beta):
    X, y = make_data(scheme, longest=3)
    model = with_random_weights(tagger(scheme, beta=beta, **parameters), X, y)
    if not model.fit_intercept:
        model.intercept_, model.start_, model.end_ = np.zeros((3, len(model.classes_)))
    assert_equals_enumeration(model, X, y)


def test_jensen_risk():
    X, y = make_data("bioes")
    assert_equals_enumeration(with_random_weights(tagger("bioes", loss="jensen_risk"), X, y), X, y)


@pytest.mark.parametrize("beta", [0.3, 3, np.inf])
@pytest.mark.parametrize("scheme", ["bio", "bioes", "iob1"])
def test_the_marginals_of_nodes_bound_the_expected_cost(scheme, beta):
    X, y = make_data(scheme)
    model = with_random_weights(tagger(scheme), X, y)
    labellings = [enumerate_labellings(model, x) for x in X]
    masses = [distribution(of.scores, beta) for of in labellings]
    nodes = np.vstack([of.marginals(p) for of, p in zip(labellings, masses)])
    mean = np.array([p @ of.costs(tags) for of, p, tags in zip(labellings, masses, y)])
    least, most = fitted_problem(model, X, y, None)[0].examples.target.cost_bounds(nodes)
    assert (least - 1e-12 <= mean).all() and (mean <= most + 1e-12).all()
    if beta == np.inf:  # Where one labelling has all the mass, the bounds meet.
        assert_allclose(least, most, atol=1e-12)


def assert_gap_is_a_proof(model, X, y):
    best = clone(model).set_params(tol=1e-7, solver="dual", warm_start=False).fit(X, y)
    assert_allclose(model.objective_, objective(model, X, y), rtol=1e-10)
    assert model.objective_ - model.dual_gap_ <= objective(best, X, y) * (1 + 1e-12)
    return best


@pytest.mark.parametrize(
    ("solver", "beta"),
    [("dual", 0.1), ("dual", 5), ("dual", 100), ("auto", np.inf), ("lbfgs", 1), ("online", 1)],
)
@pytest.mark.parametrize("scheme", ["bioes", "iob1"])
def test_the_gap_is_never_below_the_true_one(scheme, solver, beta):
    X, y = make_data(scheme, longest=3)
    model = tagger(scheme, beta=beta, solver=solver, tol=0.05).fit(X, y)
    best = assert_gap_is_a_proof(model, X, y)
    if beta < 10:
        assert_allclose(smooth_gradient(best, X, y), 0, atol=5e-3)


@pytest.mark.parametrize("scheme", ["bio", "iob1"])
def test_warm_starts_keep_the_gap_a_proof(scheme):
    X, y = make_data(scheme, longest=3)
    model = tagger(scheme, solver="dual", warm_start=True)
    steps = [
        {},
        {"cost__false_negative": 0.2},
        {"beta": 2.5, "cost__false_positive": 3},
        {"C": 3, "beta": 0.5},
        {"cost": 0.3},
        {"cost": EntityErrors(0, 1)},
        {"cost__false_positive": 0.1},
        {"beta": np.inf},
        {"cost__false_negative": 0.3},
    ]
    for step in steps:
        model.set_params(tol=0.5, **step).fit(X, y)
        bound = model.objective_ - model.dual_gap_
        cold = clone(model).set_params(tol=1e-5).fit(X, y)
        assert bound <= cold.objective_
        assert_allclose(model.set_params(tol=1e-5).fit(X, y).objective_, cold.objective_, rtol=2e-5)
    # A proof may rest on an earlier dual point than the last, from which a warm start goes on.
    model.set_params(beta=1, tol=1e-7).fit(X, y)
    assert model.set_params(tol=1e-5).fit(X, y).n_iter_ <= 2  # None of the dual's value is lost.


@pytest.mark.parametrize("prices", [(1, 1), (1, 6), (4, 1)])
def test_min_cost_minimises_the_expected_entity_errors(prices, tmp_path):
    X, y = make_data("bio", longest=3)
    model = with_random_weights(tagger("bio", prices, decoder="min_cost"), X, y)
    for x, predicted in zip(X, model.predict(X)):
        of = enumerate_labellings(model, x)
        tags = model.classes_[of.codes].tolist()
        costs = [prices @ entity_errors(true, tags) for true in tags]
        assert predicted == tags[np.argmin(distribution(of.scores, 1) @ costs)]
    export.save(model, tmp_path / "model")
    for copy in runtime.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert list(copy.predict(X)) == list(model.predict(X))


def test_cost_shows_entities_of_one_token():
    model = tagger("bio", (1, 4)).fit([np.eye(3)], [["B-A", "B-B", "O"]])
    assert model.cost_.tolist() == [[0, 5, 4], [5, 0, 4], [1, 1, 0]]


def test_a_search_equals_cold_fits():
    X, y = map(list, map(itertools.chain, *(make_data("bio", seed) for seed in range(2))))
    grid = {"cost__false_negative": [1, 4], "C": [0.3, 1]}
    searches = (
        search(tagger(tol=1e-6), grid, scoring=span_f1_scorer, cv=KFold(2)).fit(X, y)
        for search in (SoftmaxMarginSearchCV, GridSearchCV)
    )
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


def test_text_tagger():
    texts = ["We flew to Oslo.", "", "Lima is far.", "They moved to New York, by sea."]
    spans = [[(11, 15, "LOC")], [], [(0, 4, "LOC")], [(14, 22, "LOC")]]
    model = TextTagger().set_params(estimator__cost=EntityErrors(false_negative=3))
    assert model.fit(texts, spans).score(texts, spans) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"constraints": None}, "EntityErrors needs the name of a tag scheme"),
        ({"constraints": {"O": ["O"]}}, "EntityErrors needs the name of a tag scheme"),
        ({"loss": "risk"}, "a cost that adds up"),
        ({"solver": "newton"}, "a cost that adds up"),
        ({"cost__false_negative": -1}, "false_negative"),
        ({"cost": EntityErrors(0, 0), "beta": np.inf}, "cost of zero"),
        ({"constraints": "bioes"}, "No labelling that the constraints allow"),
    ],
)
def test_refuses_settings_by_name(parameters, message):
    with pytest.raises(ValueError, match=message):
        tagger().set_params(**parameters).fit(*make_data("bio"))


def test_refuses_other_labels_and_estimators():
    x, cost = np.eye(2), EntityErrors()
    with pytest.raises(ValueError, match="None or a set at sequence 1, token 0"):
        tagger().fit([x, x], [["B-A", "O"], [None, "O"]])
    with pytest.raises(ValueError, match=r"EntityErrors needs .* tags such as"):
        tagger().fit([x], [["noun", "verb"]])
    with pytest.raises(ValueError, match="not SoftmaxMarginClassifier"):
        SoftmaxMarginClassifier(cost=cost).fit(x, ["B-A", "O"])
    with pytest.raises(ValueError, match="not GraphSoftmaxMarginTagger"):
        GraphSoftmaxMarginTagger(cost=cost).fit([FactorGraph(x, [(0, 1)])], [["B-A", "O"]])
