from itertools import product

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    SoftmaxMarginClassifier,
    SoftmaxMarginSearchCV,
)
from sksoftmargin.datasets import convert_tags
from sksoftmargin.metrics import span_recall_scorer
from tests._core.span_enumeration import best_choice, span_totals, spans_in

TAGS = [["B-a", "I-a", "I-a", "O"], ["O", "B-a", "B-a", "B-b"], ["B-b", "B-b", "O", "O"]]
WORDS = [list("BMES"), list("SSBE"), list("BEBE")]
FIELDS = [[7, 7, 8, 9], [9, 9, 9, 7], [8, 8, 7, 7]]


def random_model(y, seed=0, **params):
    rng = np.random.default_rng(seed)
    model = ChainSoftmaxMarginTagger(tol=0.5, random_state=0, **params)
    model.fit(rng.normal(size=(len(y), 4, 2)), y)
    for name in "coef_", "intercept_", "transition_", "start_", "end_":
        setattr(model, name, rng.normal(size=getattr(model, name).shape))
    return model, [rng.normal(size=(length, 2)) for length in (4, 0, 1, 3)]


def enumerated(model, x, beta, allowed=None, scheme=None):
    """The probability of each entity, from the weights alone."""
    if not len(x):
        return {}
    labels = model.classes_.repeat(model.n_hidden_states)
    paths = np.array(list(product(range(len(labels)), repeat=len(x))))
    scores = (x @ model.coef_.T + model.intercept_)[np.arange(len(x)), paths].sum(axis=1)
    scores += model.transition_[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    scores += model.start_[paths[:, 0]] + model.end_[paths[:, -1]]
    labellings = labels[paths].tolist()
    if model.constraints:
        is_valid = np.equal(convert_tags(labellings, model.constraints), labellings).all(axis=1)
        scores[~is_valid] = -np.inf
    for position, choices in enumerate(allowed or ()):
        if choices is not None:
            scores[~np.isin(labels[paths[:, position]], list(choices))] = -np.inf
    return span_totals(labellings, softmax(beta * scores), scheme)


def assert_entities(found, truth, spans):
    assert [each[:3] for each in found] == sorted(spans, key=lambda span: (*span[1:], span[0]))
    assert [each.probability for each in found] == pytest.approx([truth[e[:3]] for e in found])


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (TAGS, {}),
        (TAGS, {"constraints": "bio", "beta": 0.5}),
        (TAGS, {"constraints": "bio", "n_hidden_states": 2}),
        (convert_tags(TAGS, "iob1"), {"constraints": "iob1"}),
        (convert_tags(TAGS, "bmes"), {"constraints": "BMES", "beta": 2}),
    ],
)
@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_candidates_and_the_decoder_match_enumeration(y, params, calibrate, seed):
    tagger, X = random_model(y, seed, **params)
    model, beta = tagger, tagger.beta
    if calibrate:
        model = CalibratedTagger(FrozenEstimator(tagger)).fit([X[0]], tagger.predict([X[0]]))
        beta = 1 / model.temperature_
    choices = {"O", "B-a", *y[0][:2]}
    allowed = [[None, choices, None, None], [], [None], [choices, None, {"O"}]] if seed else None
    truths = [enumerated(tagger, x, beta, allowed and allowed[n]) for n, x in enumerate(X)]
    for truth, found, labels in zip(
        truths, model.predict_spans(X, allowed), model.predict(X, allowed)
    ):
        assert_entities(found, truth, spans_in(labels))
    for bound in 0.02, 0.2, 0.5:
        for truth, found in zip(truths, model.predict_spans(X, allowed, min_probability=bound)):
            assert_entities(found, truth, [span for span in truth if truth[span] >= bound])
        model.set_params(decoder="entities", threshold=bound)
        labellings = model.predict(X, allowed).tolist()
        for truth, found, labels in zip(truths, model.predict_spans(X, allowed), labellings):
            assert_entities(found, truth, best_choice(truth, bound))
            assert spans_in(labels) == best_choice(truth, bound)
        assert labellings == convert_tags(labellings, params.get("constraints", "bio"))
        states = np.concatenate(model.predict_states(X, allowed)).astype(int)
        assert tagger.classes_[states // tagger.n_hidden_states].tolist() == sum(labellings, [])  # noqa: RUF017


@pytest.mark.parametrize(
    "y", [FIELDS, [[{7: "O", 8: "x", 9: "B-x"}[k] for k in row] for row in FIELDS]]
)
def test_runs_match_enumeration(y):
    model, X = random_model(y, n_hidden_states=2)
    for x, labels in zip(X, model.predict(X)):
        truth = enumerated(model, x, 1, scheme="runs")
        model.set_params(decoder="map")
        assert_entities(model.predict_spans([x], scheme="runs")[0], truth, spans_in(labels, "runs"))
        assert_entities(model.predict_spans([x], scheme="runs", min_probability=0)[0], truth, truth)
        model.set_params(decoder="entities", threshold=0.1)
        assert_entities(model.predict_spans([x], scheme="runs")[0], truth, best_choice(truth, 0.1))
    with pytest.raises(ValueError, match=r"not a span tag.*scheme='runs'"):
        model.predict(X)


def test_forced_labels_and_constraints_hold_where_no_entity_is_chosen():
    model, X = random_model(TAGS, constraints="bio", decoder="entities", threshold=1)
    allowed = [[None, None, "I-a", None]]
    assert model.predict_spans(X[:1], allowed)[0] == []
    assert model.predict(X[:1], allowed)[0] == ["O", "B-a", "I-a", "O"]


@pytest.mark.parametrize("seed", range(5))
def test_labels_without_o_fill_the_gaps_between_the_chosen_entities(seed):
    model, X = random_model(WORDS, seed, constraints="bmes", decoder="entities", threshold=0.4)
    labellings = model.predict(X).tolist()
    assert labellings == convert_tags(labellings, "bmes")
    for labels, found in zip(convert_tags(labellings, "bio"), model.predict_spans(X)):
        assert {each[1:3] for each in found} <= {span[1:] for span in spans_in(labels)}


@pytest.mark.parametrize("search", [GridSearchCV, SoftmaxMarginSearchCV])
def test_a_lower_threshold_raises_recall_in_a_search(search):
    X = np.random.default_rng(0).normal(size=(30, 4, 2))
    tagger = ChainSoftmaxMarginTagger(cost=None, decoder="entities", random_state=0)
    fitted = search(tagger, {"threshold": [0.05, 0.9]}, scoring=span_recall_scorer, cv=2)
    low, high = fitted.fit(X, TAGS * 10).cv_results_["mean_test_score"]
    assert low > high


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            ChainSoftmaxMarginTagger(decoder="entities", beta=np.inf),
            "'entities' needs predict_proba",
        ),
        (ChainSoftmaxMarginTagger(threshold=1.5), "threshold must be"),
        (CalibratedTagger(ChainSoftmaxMarginTagger(), threshold=np.nan), "threshold must be"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.zeros((3, 4, 2)), TAGS)


def test_bad_arguments_and_other_estimators():
    model, X = random_model(TAGS)
    assert model.predict_spans([], min_probability=0.1).tolist() == []
    for name, value in ("min_probability", -0.1), ("scheme", "run"):
        with pytest.raises(ValueError, match=f"{name} must be"):
            model.predict_spans(X, **{name: value})
    with pytest.raises(ValueError, match="decoder must be one of 'map', 'min_cost', not"):
        SoftmaxMarginClassifier(decoder="entities").fit([[0], [1]], [0, 1])
