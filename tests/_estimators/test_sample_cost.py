import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    MultiLabelSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
    SoftmaxMarginSearchCV,
    TableTagger,
    Template,
    cross_val_marginals,
)
from tests._estimators.enumeration import (
    KINDS,
    distribution,
    enumerate_labellings,
    make_data,
    random_model,
    soft_maximum,
    weights_of,
)

MATRIX = np.array([[0, 1, 3], [2, 0, 0.5], [1, 4, 0]])


def random_costs(y, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.uniform(0, 3, np.shape(MATRIX[labels])) * (MATRIX[labels] > 0) for labels in y]


def enumerated(model, X, y, costs):
    """Yield each example's labellings, their costs, and whether they agree with y."""
    for x, labels, table in zip(X, y, costs):
        every, table = enumerate_labellings(model, x), np.atleast_2d(table)
        yield every, table[np.arange(len(table)), every.codes].sum(axis=1), every.agree_with(labels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("beta", [1e-3, 1, 30, np.inf])
@pytest.mark.parametrize("n_hidden_states", [1, 2])
def test_losses_and_posterior_match_enumeration(kind, beta, n_hidden_states):
    model = random_model(kind, 0, beta=beta, n_hidden_states=n_hidden_states)
    X, y = make_data(kind, seed=1, n=5, max_length=3)
    costs = random_costs(y)
    losses = model.example_losses(X, y, sample_cost=costs)
    posteriors = model.posterior(X, y, sample_cost=costs)
    for n, (every, cost, agrees) in enumerate(enumerated(model, X, y, costs)):
        plus, minus = every.scores + cost, every.scores[agrees]
        assert_allclose(losses[n], soft_maximum(plus, beta) - soft_maximum(minus, beta), atol=1e-9)
        expected = every.marginals(distribution(plus, beta))
        assert_allclose(np.atleast_2d(posteriors[n]), expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@pytest.mark.parametrize("solver", ["dual", "newton", "lbfgs"])
def test_the_gap_bounds_the_true_one_also_after_a_warm_start(kind, solver):
    X, y = make_data(kind, max_length=3)
    model = KINDS[kind](beta=2, solver=solver, fit_intercept=False, warm_start=True, random_state=0)
    for costs in [5 * table for table in random_costs(y, 1)], random_costs(y, 2):
        model.fit(X, y, sample_cost=costs)
    terms = [
        (every.features - every.features[agrees], cost)
        for every, cost, agrees in enumerated(model, X, y, costs)
    ]

    def objective(w):
        value = sum(soft_maximum(phi @ w + cost, 2) for phi, cost in terms)
        gradient = sum(distribution(phi @ w + cost, 2) @ phi for phi, cost in terms)
        return value + w @ w / 2, gradient + w

    least = minimize(objective, np.zeros(terms[0][0].shape[1]), jac=True, tol=1e-10).fun
    assert -1e-9 <= model.objective_ - least <= model.dual_gap_ + 1e-9 <= 1e-3 * least


def chain_graph(x):
    return FactorGraph(x, Template(np.arange(len(x) - 1)[:, np.newaxis] + [0, 1]))


@pytest.mark.parametrize("kind", [*KINDS, "graph"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rows_of_a_matrix_are_that_matrix(kind, method):
    X, y = make_data(kind.replace("graph", "tagger"))
    X = list(map(chain_graph, X)) if kind == "graph" else X
    model = KINDS.get(kind, GraphSoftmaxMarginTagger)(decoder="min_cost", random_state=0)
    expected = getattr(clone(model).set_params(cost=MATRIX), method)(X, y)
    getattr(model, method)(X, y, sample_cost=[MATRIX[labels] for labels in y])
    assert_allclose(model.cost_, MATRIX)
    assert_allclose(np.vstack(model.predict_proba(X)), np.vstack(expected.predict_proba(X)))
    assert model.predict(X).tolist() == expected.predict(X).tolist()


def test_multi_label_takes_the_cost_of_getting_each_label_wrong():
    rng = np.random.default_rng(0)
    X, y, costs = rng.normal(size=(20, 2)), rng.integers(2, size=(20, 3)), rng.random((20, 3))
    model = MultiLabelSoftmaxMarginClassifier(graph=[], tol=1e-9).fit(X, y, sample_cost=costs)
    margins = (2 * y - 1) * (X @ model.coef_.T + model.intercept_)
    losses = np.logaddexp(0, costs - margins).sum(axis=1)
    at_mean, ridge = model.coef_ @ X.mean(axis=0) + model.intercept_, 1e-3
    penalty = (np.sum(model.coef_**2) + ridge * np.sum(at_mean**2)) / 4
    assert_allclose(model.objective_, losses.sum() + penalty)
    by_state = costs[..., np.newaxis] * (1 - np.eye(2))[y]
    assert_allclose(model.example_losses(X, y, sample_cost=by_state), losses)


def test_the_fitted_cost_is_the_weighted_mean_of_all_batches():
    X, y = make_data("classifier", n=30)
    y, costs, weight = np.array(y), np.array(random_costs(y)), np.linspace(0, 2, 30)
    means = [np.average(costs[y == k], axis=0, weights=weight[y == k]) for k in range(3)]
    assert_allclose(SoftmaxMarginClassifier().fit(X, y, weight, sample_cost=costs).cost_, means)
    model = SoftmaxMarginClassifier()
    for rows in np.split(np.arange(30), [2, 9]):
        model.partial_fit(X[rows], y[rows], [0, 1, 2], weight[rows], sample_cost=costs[rows])
    assert_allclose(model.cost_, means)


def test_probabilities_stay_near_the_frequencies_under_costs_that_vary():
    y = np.repeat([0, 1], [900, 100])
    costs = np.array([[0, 1], [3, 0]])[y] * np.random.default_rng(0).uniform(0.8, 1.2, (1000, 1))
    model = SoftmaxMarginClassifier(C=100).fit(np.zeros((1000, 1)), y, sample_cost=costs)
    assert_allclose(model.predict_proba([[0]]), [[0.9, 0.1]], atol=0.005)


def test_early_stopping_trains_on_the_costs_of_the_rest():
    X, y = make_data("tagger", n=30)
    model = ChainSoftmaxMarginTagger(early_stopping=True, random_state=0)
    expected = clone(model).set_params(cost=MATRIX).fit(X, y)
    model.fit(X, y, sample_cost=[MATRIX[labels] for labels in y])
    assert_allclose(weights_of(model), weights_of(expected))


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@pytest.mark.parametrize("routes", [False, True])
def test_it_is_split_and_routed(kind, routes):
    X, y = make_data(kind, n=18)
    costs, model = random_costs(y), KINDS[kind](tol=1e-8, random_state=0)
    expected = [
        clone(model).set_params(C=C).fit(X[9:], y[9:], sample_cost=costs[9:]).objective_
        for C in (0.1, 1)
    ]
    with sklearn.config_context(enable_metadata_routing=routes):
        model = model.set_fit_request(sample_cost=True) if routes else model
        pipeline = Pipeline([("copy", FunctionTransformer()), ("model", model)])
        params = {"sample_cost" if routes else "model__sample_cost": costs}
        options = {"cv": KFold(2), "scoring": lambda fitted, X, y: fitted[-1].objective_}
        search = SoftmaxMarginSearchCV(pipeline, {"model__C": [0.1, 1]}, **options)
        found = search.fit(X, y, **params).cv_results_["split0_test_score"]
        scores = cross_validate(pipeline, X, y, params=params, **options)["test_score"]
    assert_allclose([*found, scores[0]], [*expected, expected[1]], rtol=1e-7)


def test_folds_may_lack_a_label():
    X, y = make_data("tagger", labels=(0, 2))
    y[0][0] = 1
    costs, tagger = [MATRIX[labels] for labels in y], ChainSoftmaxMarginTagger(random_state=0)
    by_matrix = clone(tagger).set_params(cost=lambda true, predicted: MATRIX[true, predicted])
    pipeline = Pipeline([("copy", FunctionTransformer()), ("model", tagger)])
    calibrated = CalibratedTagger(pipeline, cv=2).fit(X, y, sample_cost=costs)
    assert_allclose(
        calibrated.temperature_, CalibratedTagger(by_matrix, cv=2).fit(X, y).temperature_
    )
    found = cross_val_marginals(tagger, X, y, cv=2, sample_cost=costs)
    assert_allclose(np.vstack(found), np.vstack(cross_val_marginals(by_matrix, X, y, cv=2)))

    frames = [pd.DataFrame(table)[[2, 1, 0]] for table in costs]
    assert_allclose(tagger.fit(X[1:], y[1:], sample_cost=frames[1:]).cost_, MATRIX[::2, ::2])
    with pytest.raises(ValueError, match="fold may lack a label"):
        tagger.fit(X[1:], y[1:], sample_cost=costs[1:])


@pytest.mark.parametrize("as_table", [np.asarray, pd.DataFrame])
def test_a_table_has_costs_by_row(as_table):
    X, y = make_data("tagger")
    costs, lengths = random_costs(y), list(map(len, y))
    table = np.column_stack([np.repeat(np.arange(len(y)), lengths), np.vstack(X)])
    order = np.argsort(np.concatenate(list(map(np.arange, lengths))), kind="stable")
    by_row = as_table(np.vstack(costs)[order])
    scaler = StandardScaler().fit(np.vstack(X))
    for scale, sequences in (False, X), ("auto", list(map(scaler.transform, X))):
        model = TableTagger(group=0, scale=scale)
        model.fit(table[order], np.concatenate(y)[order], sample_cost=by_row)
        expected = ChainSoftmaxMarginTagger(random_state=0).fit(sequences, y, sample_cost=costs)
        assert_allclose(weights_of(model.estimator_), weights_of(expected))


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ([[[0, 1], [1, 0]]], "one table for each sequence, 2 in all, but has 1"),
        (3.0, "is of type float"),
        ([[[0, 1]], [[0, 0]]], r"sample_cost\[0\] must have a row for each token.*\(2, 2\)"),
        ([[[0, 1], [1]], [[0, 0]]], r"sample_cost\[0\] must be a table of numbers"),
        ([[[0, 1], [np.nan, 0]], [[0, 0]]], "finite.*nan in column 0 at sequence 0, token 1"),
        ([[[0, -1], [1, 0]], [[0, 0]]], "not negative.*sequence 0, token 0"),
        ([[[0, 1], [1, 2]], [[0, 0]]], "zero at the true label.*column 1 at sequence 0, token 1"),
        ([[[0, 1], [1, 0]], [[0, 1]]], "leaves open.*sequence 1, token 0"),
    ],
)
def test_bad_costs_are_named_and_change_nothing(costs, message):
    X, y = [[[0.0], [1.0]], [[2.0]]], [["a", "b"], [None]]
    model = ChainSoftmaxMarginTagger().fit(X, y, sample_cost=[[[0, 2], [3, 0]], [[0, 0]]])
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, sample_cost=costs)
    assert_array_equal(model.cost_, [[0, 2], [3, 0]])
