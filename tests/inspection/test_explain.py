import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from sklearn.datasets import load_iris, make_multilabel_classification

from sksoftmargin import (
    CalibratedTagger,
    ChainSoftmaxMarginTagger,
    FactorGraph,
    GraphSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    MultiLabelSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
    Template,
)
from sksoftmargin.inspection import Contribution, Explanation, explain_prediction


def total(explanation):
    assert explanation.score == approx(sum(term.score for term in explanation.contributions))
    return explanation.score


@pytest.mark.parametrize(
    "parameters", [{}, {"n_hidden_states": 2}, {"l1_ratio": 0.9}, {"fit_intercept": False}]
)
def test_terms_sum_to_the_score_of_any_labelling(fit_pipeline, sentences, parameters):
    pipeline, words = fit_pipeline(**parameters), sentences[0]
    ranking = pipeline[-1].prune().predict_nbest(pipeline[0].transform(words), 5)[2]
    assert explain_prediction(pipeline, words, 2).prediction == ranking[0][0]
    for labels, score in ranking:
        assert total(explain_prediction(pipeline, words, -2, y=labels)) == approx(score)


def test_each_term_is_the_weight_that_it_names():
    X = [[{"word": "in", "size": 2.0}, ["word:Oslo"]], []]
    model = ChainSoftmaxMarginTagger().fit(X, [["A", "B"], []])
    terms = explain_prediction(model, X).contributions
    assert {term[:4]: term.score for term in terms} == approx(
        {
            (0, "A", "word:in", 1): model.coef_[0, 2],
            (0, "A", "size", 2): 2 * model.coef_[0, 0],
            (0, "A", "<intercept>", 1): model.intercept_[0],
            (0, "A", "<start>", 1): model.start_[0],
            (1, "B", "word:Oslo", 1): model.coef_[1, 1],
            (1, "B", "<intercept>", 1): model.intercept_[1],
            (1, "B", "<after A>", 1): model.transition_[0, 1],
            (1, "B", "<end>", 1): model.end_[1],
        }
    )
    assert explain_prediction(model, X, 1) == ([], 0, [])
    assert explain_prediction(model, X, y=["B", None]).prediction[0] == "B"


def test_follows_the_decoder_of_a_wrapper(fit_pipeline, sentences):
    words, tags = sentences
    pipeline = fit_pipeline(loss="log_likelihood", cost={"B-L": {"O": 1e6, "I-L": 1e6}})
    model = CalibratedTagger(pipeline, cv="prefit", decoder="min_cost")
    model.fit(words, [["B-L", "O", "O"], *tags[1:]])
    assert explain_prediction(model, words).prediction == model.predict(words)[0] != tags[0]


@pytest.mark.parametrize("n_hidden_states", [1, 2])
@pytest.mark.parametrize("container", [np.asarray, sp.coo_array, np.ndarray.tolist])
def test_a_class_has_the_score_of_decision_function(container, n_hidden_states):
    X, y = load_iris(return_X_y=True)
    model = SoftmaxMarginClassifier(n_hidden_states=n_hidden_states, C=0.1, random_state=0)
    scores = model.fit(X, y).decision_function(X)[70]
    assert explain_prediction(model, container(X), 70).prediction == scores.argmax()
    assert [total(explain_prediction(model, container(X), 70, y=k)) for k in range(3)] == approx(
        scores
    )


def test_each_of_two_classes_stands_against_the_other():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = SoftmaxMarginClassifier().fit(X, y == 2)
    margin = model.decision_function(X)[0]
    assert total(explain_prediction(model, X, y=True)) == approx(margin)
    assert total(explain_prediction(model, X, y=False)) == approx(-margin)


def test_a_bag_is_explained_by_its_best_instance():
    bags = [[[0.0], [5.0], [1.0]], [[1.0], [0.0]], [[6.0], [0.0]], [[-4.0]]]
    model = MultiInstanceSoftmaxMarginClassifier(C=10).fit(bags, ["hot", "mild", "hot", "cold"])
    explanation = explain_prediction(model, bags)
    assert total(explanation) == approx(model.decision_function(bags)[0].max())
    assert {term.position for term in explanation.contributions} == {1, None}


def test_a_graph_has_a_term_for_each_template():
    rng = np.random.default_rng(0)
    ring = Template([(0, 1), (1, 2), (2, 0)], rng.standard_normal((3, 2)))
    X = [FactorGraph(rng.standard_normal((3, 2)), {"ring": ring, "all": [(2, 0, 1)]}) for _ in "ab"]
    model = GraphSoftmaxMarginTagger().fit(X, [list("abc"), list("cca")])
    X.append(FactorGraph(np.ones((2, 2)), {"ring": []}))
    for index, max_marginals in enumerate(model.decision_function(X)):
        assert total(explain_prediction(model, X, index)) == approx(max_marginals.max())
    terms = explain_prediction(model, X).contributions
    assert {term.feature for term in terms[-2:]} == {"<template ring>", "<template all>"}
    with pytest.raises(TypeError, match=r"pass \[X\]"):
        explain_prediction(model, X[0])


@pytest.mark.parametrize("container", [np.asarray, sp.coo_array])
def test_a_set_of_labels_has_their_features_and_interactions(container):
    X, Y = make_multilabel_classification(30, 4, n_classes=3, random_state=0)
    model = MultiLabelSoftmaxMarginClassifier(C=0.1).fit(X, Y)
    assert explain_prediction(model, container(X), 3).prediction == model.predict(X)[3].tolist()
    scores = model.coef_ @ X[3] + model.intercept_
    explanation = explain_prediction(model, container(X), 3, y=[1, 0, 1])
    assert total(explanation) == approx(scores[0] + scores[2] + model.interaction_[0, 2])
    assert explain_prediction(model, X, y=[0, 0, 0]) == ([0, 0, 0], 0, [])
    with pytest.raises(ValueError, match="each of the 3 labels"):
        explain_prediction(model, X, y=[0, 2])


def test_text_gathers_the_small_terms():
    terms = [Contribution(0, "A", name, 2.0, score) for name, score in zip("xyz", (3, -2, 1))]
    lines = Explanation(["A"], 2.0, terms).format(1).splitlines()
    assert lines == ["score +2.000", "0 A: +2.000", "  +3.000  x = 2", "  -1.000  <2 more>"]


def test_refusals(fit_pipeline, sentences):
    with pytest.raises(ValueError, match="one of the 4 examples"):
        explain_prediction(fit_pipeline(), sentences[0], 4)
    with pytest.raises(ValueError, match="constraints allow"):
        explain_prediction(fit_pipeline(), sentences[0], 1, y=["O", "I-L"])
    with pytest.raises(ValueError, match="one of the classes"):
        explain_prediction(SoftmaxMarginClassifier().fit([[0], [1]], [0, 1]), [[0]], y=2)
