"""What a fitted model says, against the enumeration of all labellings."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from seqeval.metrics.sequence_labeling import get_entities
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from tests._estimators.enumeration import (
    distribution,
    enumerate_labellings,
    make_data,
    random_model,
    soft_maximum,
)

TAGS = ("B-a", "I-a", "I-b", "O")
BIOES = ("B-a", "E-a", "I-a", "O", "S-a")
COST = np.array([[0, 1, 4], [2, 0, 0.5], [7, 1, 0]])


def is_bio(tags):
    return all(tag[0] != "I" or tag[1:] == last[1:] for last, tag in zip(["O", *tags], tags))


def is_bioes(tags):
    return all((a[0] in "BI") == (b[0] in "IE") for a, b in itertools.pairwise(["O", *tags, "O"]))


def never_repeats(tags):
    return all(a != b for a, b in itertools.pairwise(tags))


RULES = [
    (TAGS, None, lambda tags: True),
    (TAGS, "bio", is_bio),
    (BIOES, "bioes", is_bioes),
    (TAGS, list(itertools.permutations(TAGS, 2)), never_repeats),
]


@st.composite
def cases(draw, betas=(1, 0.01, 30, 1e6)):
    """Return a tagger, the arguments for a sequence among others, and its allowed labellings."""
    seed, n_hidden = draw(st.integers(0, 2**32)), draw(st.sampled_from([1, 2]))
    rng = np.random.default_rng(seed)
    labels, constraints, is_valid = draw(st.sampled_from(RULES))
    model = random_model(
        "tagger",
        seed,
        labels=labels,
        constraints=constraints,
        beta=draw(st.sampled_from(betas)),
        n_hidden_states=n_hidden,
        cost=rng.uniform(0.1, 3, (len(labels),) * 2) * (1 - np.eye(len(labels))),
    )
    x = rng.standard_normal((rng.integers(1, 6 - n_hidden), 3))
    of = enumerate_labellings(model, x)
    of = of.where([is_valid(tags) for tags in model.classes_[of.codes].tolist()])
    X, allowed = [np.ones((2, 3)), [], x], None
    if draw(st.booleans()):
        possible = model.classes_[rng.choice(of.codes)].tolist()
        limits = [[None, tag, {tag, "O"}][rng.integers(3)] for tag in possible]
        of, allowed = of.where(of.agree_with(limits)), [[None, None], [], limits]
    return model, {"X": X, "allowed": allowed}, of


@given(cases(betas=(1, np.inf)))
def test_best_labelling_and_max_marginals(case):
    model, arguments, of = case
    best = of.scores.argmax()
    assert model.predict(**arguments)[-1] == model.classes_[of.codes[best]].tolist()
    assert model.predict_states(**arguments)[-1] == of.states[best].tolist()
    expected = np.where(of.indicators(), of.scores[:, None, None], -np.inf).max(axis=0)
    assert_allclose(model.decision_function(**arguments)[-1], expected, atol=1e-12)


@given(cases())
def test_marginals_of_tokens_and_of_pairs(case):
    model, arguments, of = case
    masses, hot = distribution(of.scores, model.beta), of.indicators()
    assert_allclose(model.predict_proba(**arguments)[-1], of.marginals(masses), atol=1e-9)
    pairs = np.einsum("l,lti,ltj->tij", masses, hot[:, :-1], hot[:, 1:])
    assert_allclose(model.predict_pairwise_proba(**arguments)[-1], pairs, atol=1e-9)


@settings(max_examples=80)
@given(cases(betas=(1, np.inf)), st.sampled_from([1, 2, 3, 7, 30, 700]))
def test_nbest(case, n):
    model, arguments, of = case
    ranking = {}
    for index in np.argsort(-of.scores):
        ranking.setdefault(tuple(model.classes_[of.codes[index]]), of.scores[index])
    labellings, scores = zip(*model.predict_nbest(n=n, **arguments)[-1])
    assert list(labellings) == list(map(list, ranking))[:n]
    assert_allclose(scores, list(ranking.values())[:n], atol=1e-12)


@given(cases())
def test_spans(case):
    model, arguments, of = case
    found = model.predict_spans(**arguments)[-1]
    spans = [(entity.type, entity.start, entity.stop - 1) for entity in found]
    assert spans == get_entities(model.predict(**arguments)[-1])
    entities = [get_entities(tags) for tags in model.classes_[of.codes].tolist()]
    masses = distribution(of.scores, model.beta)
    expected = [masses @ [span in each for each in entities] for span in spans]
    assert_allclose([entity.probability for entity in found], expected, atol=1e-8)


@given(cases(betas=(1, 0.01, 5)))
def test_least_expected_cost(case):
    model, arguments, of = case
    by_label = of.marginals(distribution(of.scores, model.beta)) @ model.cost_
    expected_costs = (of.indicators() * by_label).sum(axis=(1, 2))
    predicted = model.set_params(decoder="min_cost").predict(**arguments)[-1]
    chosen = of.agree_with(predicted)
    assert_allclose(expected_costs[chosen].max(), expected_costs.min(), atol=1e-10)
    states = of.states[chosen][of.scores[chosen].argmax()]
    assert model.predict_states(**arguments)[-1] == states.tolist()


@pytest.mark.parametrize("n_hidden_states", [1, 2])
def test_probability_of_a_labelling(n_hidden_states):
    model = random_model(
        "tagger", 0, labels=TAGS, constraints="bio", beta=2, n_hidden_states=n_hidden_states
    )
    x = np.eye(3)
    of = enumerate_labellings(model, x)
    of = of.where([is_bio(tags) for tags in model.classes_[of.codes].tolist()])
    y = [["B-a", "I-a", "O"], [None, {"O", "I-a"}, "O"], [None] * 3, ["O", "I-a", "O"]]
    expected = [distribution(of.scores, 2) @ of.agree_with(labels) for labels in y]
    assert_allclose(np.exp(model.labelling_log_proba([x] * 4, y)), expected)


def test_forms_of_constraints_agree_and_hold_in_training():
    pandas = pytest.importorskip("pandas")
    table = ~np.eye(3, dtype=bool)
    table[0, 2] = False
    pairs = [("a", "b"), ("b", "a"), ("b", "c"), ("c", "a"), ("c", "b")]
    mapping = {"a": ["b"], "b": {"a", "c"}, "c": ["a", "b", "absent"]}
    frame = pandas.DataFrame(table, list("abc"), list("abc")).iloc[::-1]
    X, y = [np.eye(3), np.ones((2, 3))], [list("abc"), list("ca")]
    for constraints in table, table.tolist(), pairs, set(pairs), mapping, frame:
        model = ChainSoftmaxMarginTagger(constraints=constraints).fit(X, y)
        of = enumerate_labellings(model, X[0])
        of = of.where(table[of.codes[:, :-1], of.codes[:, 1:]].all(axis=1))
        assert_allclose(model.example_losses(X, y)[0], of.loss(y[0], model.loss, 1)[0])
        assert not model.transition_[~table].any()


@pytest.mark.parametrize("kind", ["classifier", "bags"])
@pytest.mark.parametrize("beta", [0.3, 4, np.inf])
@pytest.mark.parametrize("n_hidden_states", [1, 3])
def test_class_scores_pool_instances_and_states(kind, beta, n_hidden_states):
    model = random_model(kind, 0, beta=beta, n_hidden_states=n_hidden_states)
    X, _ = make_data(kind, 1)
    labellings = [enumerate_labellings(model, x) for x in X]
    expected = np.array(
        [[soft_maximum(of.scores[of.agree_with(k)], beta) for k in range(3)] for of in labellings]
    )
    assert_allclose(model.decision_function(X), expected)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    if kind == "bags":
        pooled = [[soft_maximum(of, beta) for of in bag.T] for bag in model.instance_scores(X)]
        assert_allclose(pooled, expected)
    else:
        agreeing = [of.where(of.agree_with(k)) for of, k in zip(labellings, model.predict(X))]
        assert_array_equal(
            model.predict_states(X), [of.states[of.scores.argmax(), 0] for of in agreeing]
        )


@pytest.mark.parametrize("cost", [0, 2, COST + COST.T, COST])
@pytest.mark.parametrize("beta", [1e-6, 1, 20, 1e6])
def test_class_probabilities_are_stationary(cost, beta):
    model = random_model("classifier", 0, beta=beta, cost=cost)
    X, _ = make_data("classifier", 1)
    p = model.predict_proba(X)
    Q = softmax(beta * (model.decision_function(X)[:, np.newaxis] + model.cost_), axis=2)
    assert_allclose(np.einsum("ny,nyk->nk", p, Q), p, atol=1e-8)
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), p)


@pytest.mark.parametrize("cost", [1, COST])
@pytest.mark.parametrize("loss", ["softmax_margin", "log_likelihood"])
def test_probabilities_and_decisions_recover_the_population(cost, loss):
    frequencies = np.array([0.45, 0.35, 0.2])
    model = SoftmaxMarginClassifier(C=1e9, cost=cost, loss=loss, decoder="min_cost", tol=1e-12)
    model.fit(np.ones((3, 1)), [0, 1, 2], sample_weight=frequencies)
    assert_allclose(model.predict_proba([[1]]), [frequencies], atol=1e-5)
    assert model.predict([[1]]) == (frequencies @ model.cost_).argmin()


def test_ties_in_probability_are_broken_by_score():
    model = random_model("classifier", 0, spread=0.02, beta=1e4)
    X, _ = make_data("classifier", 1)
    by_score = model.predict(X)
    assert len(set(by_score)) > 1
    assert_array_equal(model.set_params(decoder="min_cost").predict(X), by_score)


def test_least_expected_cost_on_german_credit(data_dir):
    table = np.loadtxt(data_dir / "german" / "german.data-numeric", skiprows=1)
    X, y, cost = table[:, :-1], 1 * (table[:, -1] == table[:, -1].max()), np.array([[0, 1], [5, 0]])
    model = make_pipeline(StandardScaler(), SoftmaxMarginClassifier(cost=cost, decoder="min_cost"))
    predicted = cross_val_predict(model, X, y, cv=StratifiedKFold(10, shuffle=True, random_state=0))
    assert cost[y, predicted].mean() <= 0.57
