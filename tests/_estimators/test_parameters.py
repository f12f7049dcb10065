"""Parameters: the forms they take, the values and pairings refused, and their documentation."""

import ast
import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpydoc.docscrape import NumpyDocString
from sklearn.model_selection import GridSearchCV

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin.costs import Balanced, Ordinal, PrecisionRecall
from tests._estimators.enumeration import KINDS, make_data, weights_of

every_kind = pytest.mark.parametrize("kind", KINDS)
HAMMING = 1 - np.eye(3)
LOPSIDED = np.array([[0, 5, 1], [1, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        ("hamming", HAMMING),
        (np.float32(2.5), 2.5 * HAMMING),
        (None, 0 * HAMMING),
        (LOPSIDED.tolist(), LOPSIDED),
        ({"a": {"b": 5, "absent": 9}, "c": {"a": 0}, "absent": {"a": 9}}, LOPSIDED),
        (pd.DataFrame(LOPSIDED, list("abc"), list("abc")).iloc[::-1, [1, 0, 2]], LOPSIDED),
        (lambda true, predicted: LOPSIDED["abc".index(true), "abc".index(predicted)], LOPSIDED),
        (PrecisionRecall(2, 3, 4, outside="b"), [[0, 3, 4], [2, 0, 2], [4, 3, 0]]),
        (Ordinal(scale=2), [[0, 2, 4], [2, 0, 2], [4, 2, 0]]),
        (Ordinal(["b", "absent", "c", "a"], power=2), [[0, 9, 1], [9, 0, 4], [1, 4, 0]]),
        (Balanced(power=0, scale=2), 2 * HAMMING),
    ],
)
def test_forms_of_cost(cost, expected):
    X, y = make_data("tagger", labels=list("abc"))
    assert_array_equal(ChainSoftmaxMarginTagger(cost=cost).fit(X, y).cost_, expected)


@every_kind
def test_the_balanced_cost_counts_weighted_labels(kind):
    X, y = make_data(kind)
    weight = np.arange(len(y))
    counts = np.bincount(np.hstack(y), np.repeat(weight, list(map(np.size, y))))
    cost = KINDS[kind](cost=Balanced(), random_state=0).fit(X, y, weight).cost_
    assert_allclose(cost, HAMMING * counts.mean() / counts[:, np.newaxis])


def test_an_ordinal_cost_takes_numbers_at_their_value():
    assert_array_equal(Ordinal().matrix([1, 2, 5], None)[0], [0, 1, 4])


def test_a_search_over_the_cost_of_misses_raises_recall():
    y = np.tile(["B", "O", "O"], 30)
    X = np.random.default_rng(0).normal(y == "B")[:, np.newaxis]
    model = SoftmaxMarginClassifier(cost=PrecisionRecall())
    search = GridSearchCV(
        model,
        {"cost__false_negative": [0.1, 10]},
        scoring=lambda fit, X, y: np.mean(fit.predict(X)[y == "B"] == "B"),
    ).fit(X, y)
    assert search.best_params_ == {"cost__false_negative": 10}
    assert model.cost.false_negative == 1


@pytest.mark.parametrize(
    ("class_weight", "factors"), [("balanced", [2 / 3, 4 / 3, 4 / 3]), ({0: 3, 9: 7}, [3, 1, 1])]
)
@pytest.mark.parametrize("kind", ["classifier", "bags"])
def test_class_weights_are_sample_weights(kind, class_weight, factors):
    X, y = make_data(kind, labels=(0, 0, 1, 2))
    weight = np.array(factors)[y]
    model = KINDS[kind](class_weight=class_weight, random_state=0).fit(X, y)
    assert_allclose(weights_of(model), weights_of(KINDS[kind](random_state=0).fit(X, y, weight)))


@every_kind
@pytest.mark.parametrize(
    ("name", "values"),
    {
        "beta": [0, -1, np.nan, "1", None, True, [1, 2]],
        "C": [0, np.inf, np.nan],
        "cost": [-1, np.nan, np.inf, "hinge", object(), Ordinal],
        "loss": ["hinge", None, ["risk"]],
        "l1_ratio": [-0.1, 1.1],
        "fit_intercept": ["no"],
        "decoder": ["viterbi"],
        "solver": ["sgd"],
        "tol": [-1, np.nan],
        "max_iter": [0, 1.5],
        "warm_start": [None],
        "early_stopping": ["auto"],
        "validation_fraction": [0, 1],
        "n_iter_no_change": [0],
        "scoring": [3, "no_such_scorer"],
        "n_hidden_states": [0, 2.0],
        "n_init": [0],
        "n_jobs": [0, 1.5],
        "random_state": ["seed", -1],
        "verbose": ["yes", -1],
    }.items(),
)
def test_bad_values_are_refused_by_name(kind, name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=name):
            KINDS[kind](**{name: value}).fit(*make_data(kind))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (
            {"loss": "perceptron", "solver": "newton"},
            "'newton' cannot train .*'perceptron'.*'online'",
        ),
        ({"loss": "mira", "solver": "dual"}, "'dual' cannot train .*'mira'"),
        ({"loss": "risk", "solver": "dual"}, "'dual' cannot train .*'risk'.*'lbfgs'"),
        ({"loss": "perceptron", "l1_ratio": 0.5}, "takes no l1_ratio"),
        *(
            ({"loss": loss, "beta": np.inf}, "needs a finite beta")
            for loss in ("log_likelihood", "risk", "jensen_risk")
        ),
        *(
            ({"loss": loss, "cost": 0}, "cost of zero")
            for loss in ("max_margin", "mira", "risk", "jensen_risk")
        ),
        ({"beta": np.inf, "cost": None}, "cost of zero"),
        ({"beta": np.inf, "decoder": "min_cost"}, "needs predict_proba"),
        ({"loss": "mira", "decoder": "min_cost"}, "needs predict_proba"),
        ({"cost": 1 - np.eye(4)}, r"shape \(4, 4\), but y has 3 classes.* mapping"),
        ({"cost": np.ones((3, 3))}, "diagonal of cost must be zero"),
        ({"cost": -HAMMING}, "-1.0 for true 0, predicted 1"),
        ({"cost": {0: {2: np.nan}}}, "nan for true 0, predicted 2"),
        ({"cost": {0: 2}}, r"cost\[0\] is 2"),
        ({"cost": {"0": {"1": 2}}}, "another type"),
        ({"cost": PrecisionRecall()}, "outside='O' is not one of the labels"),
        ({"cost": PrecisionRecall(-1, outside=0)}, "false_positive"),
        ({"cost": Ordinal([0, 1])}, "lacks the label 2"),
        ({"class_weight": [1, 2, 3]}, "mapping by label"),
        ({"class_weight": {0: -1}}, "-1 for 0"),
        ({"class_weight": dict.fromkeys(range(3), 0)}, "weight of zero"),
    ],
)
def test_bad_pairings_costs_and_class_weights(parameters, message):
    with pytest.raises(ValueError, match=message):
        SoftmaxMarginClassifier(**parameters).fit(*make_data("classifier"))


@pytest.mark.parametrize(
    ("loss", "ignored"),
    [
        ("max_margin", {"beta": 0.1}),
        ("mira", {"beta": 0.1}),
        ("log_likelihood", {"cost": 7}),
        ("perceptron", {"beta": 0.1, "cost": 0, "C": 9}),
    ],
)
def test_what_a_loss_ignores(loss, ignored):
    X, y = make_data("tagger")
    fits = [
        ChainSoftmaxMarginTagger(loss=loss, random_state=0, **parameters).fit(X, y)
        for parameters in ({}, ignored)
    ]
    assert_array_equal(*map(weights_of, fits))


@every_kind
@pytest.mark.parametrize(
    "parameters",
    [{"beta": np.inf}, {"loss": "max_margin"}, {"loss": "perceptron"}, {"loss": "mira"}],
)
def test_there_are_no_probabilities_without_a_temperature(kind, parameters):
    assert hasattr(KINDS[kind](), "predict_proba")
    model = KINDS[kind](random_state=0, **parameters)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model.fit(*make_data(kind)), "predict_proba")


def documented(thing, section):
    entries = NumpyDocString(inspect.getdoc(thing))[section]
    return {name: entry.type for entry in entries for name in entry.name.split(", ")}


@pytest.mark.parametrize("public", [*KINDS.values(), Balanced, Ordinal, PrecisionRecall])
def test_docstrings_match_signatures(public):
    methods = [
        method
        for name, method in inspect.getmembers(public, inspect.isfunction)
        if name[0] != "_" and method.__module__.startswith("sksoftmargin")
    ]
    for thing in public, *methods:
        parameters = dict(inspect.signature(thing).parameters)
        parameters.pop("self", None)
        types = documented(thing, "Parameters")
        assert list(types) == list(parameters), thing
        for name, parameter in parameters.items():
            if parameter.default is not parameter.empty:
                assert ast.literal_eval(types[name].split("default=")[1]) == parameter.default


@every_kind
def test_fitted_attributes_are_documented(kind):
    X, y = make_data(kind)
    if kind != "classifier":
        X = [[dict(zip("abc", token)) for token in x] for x in X]
    model = KINDS[kind]().fit(X, y).prune()
    fitted = {name for name in vars(model) if name.endswith("_")}
    assert fitted <= set(documented(KINDS[kind], "Attributes"))
